//! `surge`: how soon replica counts follow their metrics, in direct mode and under the HPA.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use anyhow::Result;
use clap::{ValueEnum, value_parser};
use kube::ResourceExt;
use serde_json::{Value, json};
use shoal_api::labels::SCALING_MODE;
use shoal_testbed::cluster::Options;
use tokio::time::timeout;

use crate::{
    interrupt::Interrupt,
    report::{Figure, Unit},
    rig::{self, Kind, Mirror, Rig, Workloads, flag_name, quantile},
};

/// In a smaller fleet no time is judged.
const JUDGED_FROM: usize = 1000;
const SINGLE_CHANGES: usize = 50;
const SINGLE_CHANGE_SECONDS: f64 = 1.0;
const SECONDS_BEYOND_INTERVAL: f64 = 15.0;
const TIMES_A_BARE_CLIENT: f64 = 1.3;

#[derive(clap::Args)]
pub struct Args {
    /// How many ScaledObjects. All are active
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(2..=250_000))]
    objects: u32,

    /// The polling interval, in seconds
    #[arg(long, default_value_t = 30, value_parser = value_parser!(u32).range(1..=120))]
    interval: u32,

    /// A mode to leave out. KEDA has no direct mode
    #[arg(long)]
    skip: Option<Mode>,

    /// How long to wait for the HPA controller
    #[arg(long, default_value = "20m", value_parser = rig::duration)]
    hpa_limit: Duration,

    #[command(flatten)]
    rig: rig::Args,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Mode {
    Direct,
    Hpa,
}

pub async fn run(args: Args, interrupt: Interrupt) -> Result<()> {
    let work = async |rig: &Rig| measure(rig, &args).await;
    rig::conduct("surge", &args.rig, Options::default(), interrupt, work).await
}

struct Surge<'a> {
    rig: &'a Rig,
    args: &'a Args,
    size: usize,
    workloads: Workloads<'a>,
    /// Each workload's replica count, and when it was first seen.
    counts: Mirror<(i64, Instant)>,
}

async fn measure(rig: &Rig, args: &Args) -> Result<()> {
    let size = args.objects as usize;
    let mut workloads = Workloads::new(rig, "surge", size, args.interval).await?;
    let runs = |mode| args.skip != Some(mode);
    workloads.annotations = annotations(if runs(Mode::Direct) {
        Mode::Direct
    } else {
        Mode::Hpa
    });
    let mut seen = HashMap::new();
    let counts = workloads.group.mirror(Kind::Deployment, move |deployment| {
        let now = (
            deployment.data["spec"]["replicas"].as_i64().unwrap_or(1),
            Instant::now(),
        );
        let known = seen.entry(deployment.name_any()).or_insert(now);
        if known.0 != now.0 {
            *known = now;
        }
        *known
    });
    let surge = Surge {
        rig,
        args,
        size,
        workloads,
        counts,
    };

    let bare = surge.prepare().await?;
    if runs(Mode::Direct) {
        rig.journal.section("Direct mode");
        surge.single_changes().await?;
        surge.direct(bare).await?;
    }
    if runs(Mode::Hpa) {
        rig.journal.section("HPA mode");
        surge.under_hpa().await?;
    }
    Ok(())
}

fn annotations(mode: Mode) -> Value {
    json!({SCALING_MODE: flag_name(&mode)})
}

impl Surge<'_> {
    /// Leaves every workload at one replica. Returns the seconds that a bare client took for that.
    async fn prepare(&self) -> Result<f64> {
        let (journal, workloads, all) = (&self.rig.journal, &self.workloads, 0..self.size);
        journal.section(format!("{} active objects", self.size));
        workloads.create_deployments(all.clone()).await?;
        let scale = async |index| {
            let one = json!({"spec": {"replicas": 1}});
            workloads.ask_for(index, 1);
            (workloads
                .group
                .patch(Kind::Deployment, index, "/scale", one))
            .await
        };
        let start = Instant::now();
        journal.each("A bare client", all.clone(), scale).await?;
        let bare = start.elapsed().as_secs_f64();
        journal.record(
            Figure::new("A bare client's time", bare, Unit::Seconds)
                .note("to scale each workload once, with no status and no event"),
        );
        let triggers = |index| vec![workloads.prometheus(index)];
        workloads
            .create_scaled_objects(all.clone(), triggers)
            .await?;
        workloads.await_polls(all, start).await?;
        self.rig.writes_once_quiet(self.interval()).await?;
        Ok(bare)
    }

    async fn single_changes(&self) -> Result<()> {
        let sample = (0..self.size).step_by(self.size.div_ceil(SINGLE_CHANGES));
        let sample: Vec<_> = sample.collect();
        let start = self.ask_for(2, sample.iter().copied());
        self.await_count(2, sample.len()).await?;
        let delay = |&index: &usize| {
            let name = self.workloads.group.name(index);
            let poll = self
                .rig
                .backend
                .times(&name)
                .into_iter()
                .find(|at| *at >= start)?;
            let (_, scaled) = *self.counts.objects().get(&name)?;
            Some(scaled.saturating_duration_since(poll).as_secs_f64())
        };
        let delays: Vec<_> = sample.iter().filter_map(delay).collect();
        let median = quantile(delays.clone(), 0.5);
        let note = format!(
            "the slowest of {}; the median is {median:.3} s",
            delays.len()
        );
        self.rig.journal.record(
            Figure::new(
                "A single change, after its poll",
                quantile(delays, 1.0),
                Unit::Seconds,
            )
            .at_most(self.bar(SINGLE_CHANGE_SECONDS))
            .note(note),
        );
        Ok(())
    }

    async fn direct(&self, bare: f64) -> Result<()> {
        let before = self.rig.writes_once_quiet(self.interval()).await?;
        let start = self.ask_for(3, 0..self.size);
        let outcome = self.await_count(3, self.size).await;
        self.report(
            3,
            start,
            self.bar(self.deadline().max(bare * TIMES_A_BARE_CLIENT)),
        );
        outcome?;
        let writes = self.rig.writes_once_quiet(self.interval()).await? - &before;
        let (journal, size) = (&self.rig.journal, self.size as f64);
        journal.record(
            Figure::new("API writes for each", writes.total() / size, Unit::Mean)
                .note(writes.breakdown(size)),
        );
        journal.record(Figure::count("HPAs", self.workloads.hpas.objects().len()).at_most(0.0));
        Ok(())
    }

    async fn under_hpa(&self) -> Result<()> {
        let (journal, group) = (&self.rig.journal, &self.workloads.group);
        let switch = async |index| {
            let patch = json!({"metadata": {"annotations": annotations(Mode::Hpa)}});
            group.patch(Kind::ScaledObject, index, "", patch).await
        };
        journal.each("Switched", 0..self.size, switch).await?;
        self.workloads.await_hpas(self.size).await?;
        self.rig.writes_once_quiet(self.interval()).await?;
        if let Some(cluster) = &self.rig.local {
            cluster.control_plane().ensure_hpa_controller().await?;
        }
        let has_status =
            |hpa: &kube::api::DynamicObject| hpa.data["status"]["conditions"].is_array();
        let hpas = group.mirror(Kind::HorizontalPodAutoscaler, has_status);
        let seen = async || Ok(hpas.count(|has_status| *has_status));
        journal.count_to("HPAs in use", 1, seen).await?;
        drop(hpas);

        let start = self.ask_for(4, 0..self.size);
        let outcome = timeout(self.args.hpa_limit, self.await_count(4, self.size)).await;
        self.report(4, start, None);
        outcome.unwrap_or(Ok(()))
    }

    /// Returns when the change began.
    fn ask_for(&self, replicas: i64, objects: impl Iterator<Item = usize>) -> Instant {
        let start = Instant::now();
        objects.for_each(|index| self.workloads.ask_for(index, replicas));
        start
    }

    async fn await_count(&self, replicas: i64, goal: usize) -> Result<()> {
        let count = async || Ok(self.counts.count(|(count, _)| *count == replicas));
        let what = format!("Workloads at {replicas}");
        self.rig.journal.count_to(&what, goal, count).await
    }

    fn report(&self, replicas: i64, start: Instant, bar: Option<f64>) {
        let delay = |&(count, at): &(i64, Instant)| match count == replicas {
            true => at.saturating_duration_since(start).as_secs_f64(),
            false => f64::INFINITY,
        };
        let delays: Vec<_> = self.counts.objects().values().map(delay).collect();
        let within = |limit: f64| delays.iter().filter(|delay| **delay < limit).count();
        let (done, waited) = (within(f64::INFINITY), start.elapsed().as_secs_f64());
        let timely = within(self.deadline()) as f64 * 100.0 / self.size as f64;
        let too_many = self.counts.count(|(count, _)| *count > replicas);
        for figure in [
            Figure::new(
                "99% have their new count",
                quantile(delays.clone(), 0.99),
                Unit::Seconds,
            )
            .at_most(bar),
            Figure::new("Scaled within an interval and 15 s", timely, Unit::Percent),
            Figure::count("Workloads scaled", done).note(format!("in {waited:.0} s")),
            Figure::count("Workloads scaled too far", too_many).at_most(0.0),
        ] {
            self.rig.journal.record(figure);
        }
    }

    fn interval(&self) -> Duration {
        Duration::from_secs(self.args.interval.into())
    }

    fn deadline(&self) -> f64 {
        self.interval().as_secs_f64() + SECONDS_BEYOND_INTERVAL
    }

    fn bar(&self, limit: f64) -> Option<f64> {
        (self.size >= JUDGED_FROM).then_some(limit)
    }
}
