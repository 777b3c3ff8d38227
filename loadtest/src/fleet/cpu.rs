//! `cpu`: a fleet that scales on cpu in direct mode. Its pods are real objects, but nothing runs
//! them, and a stand-in for metrics-server has their samples.

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::value_parser;
use serde_json::json;
use shoal_testbed::MetricsApi;

use super::{
    Fleet,
    large::{self, QUIET_LIMIT},
};
use crate::{
    interrupt::Interrupt,
    report::{Figure, Unit},
    rig::{self, Kind, Rig, Workloads},
};

/// What a pod uses at its target, of the 100 that it requests.
const MILLICORES: u32 = 50;
/// One workload in so many gets a higher load, and later so many more pods.
const EVERY: usize = 20;
/// An HPA asks for the scale and for the samples.
const HPA_REQUESTS: f64 = 2.0;
const DECIDED_PERCENT: f64 = 99.0;
const BYTES_PER_POD: f64 = 300.0;
/// A poll may be this late, and still counts for its interval.
const LAG: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// How many ScaledObjects. Each has one pod at first
    #[arg(long, default_value_t = 20_000, value_parser = value_parser!(u32).range(20..=250_000))]
    objects: u32,

    /// The polling interval, in seconds
    #[arg(long, default_value_t = 15, value_parser = value_parser!(u32).range(1..=120))]
    interval: u32,

    /// For how many polling intervals to measure
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u32).range(2..=500))]
    rounds: u32,

    #[command(flatten)]
    rig: rig::Args,
}

pub async fn run(args: Args, interrupt: Interrupt) -> Result<()> {
    let work = async |rig: &Rig| {
        let mut fleet = Fleet::of_widgets(rig, args.objects as usize, args.interval).await?;
        (fleet.size, fleet.rounds) = (args.objects as usize, args.rounds);
        let samples = MetricsApi::start(rig.cluster()?.control_plane()).await?;
        let run = Run { fleet, samples };
        run.create().await?;
        let mib = run.at_rest().await?;
        run.add_pods(mib).await?;
        run.raise_the_load().await
    };
    rig::conduct("cpu", &args.rig, large::options(), interrupt, work).await
}

struct Run<'a> {
    fleet: Fleet<'a>,
    samples: MetricsApi,
}

impl Run<'_> {
    async fn create(&self) -> Result<()> {
        let Fleet {
            rig,
            workloads,
            size,
            ..
        } = &self.fleet;
        rig.journal.section(format!("Growing to {size} objects"));
        let group = &workloads.group;
        let account = async |first| {
            group
                .create(
                    Kind::ServiceAccount,
                    first,
                    json!({"metadata": {"name": "default"}}),
                )
                .await
        };
        rig.journal
            .each("Accounts", group.firsts(), account)
            .await?;
        let trigger = json!({"type": "cpu", "metricType": "Utilization", "metadata": {"value": MILLICORES.to_string()}});
        let create = async |index| {
            self.add_pod(index, 0).await?;
            workloads.create_widget(index, 1).await?;
            workloads
                .create_scaled_object(index, vec![trigger.clone()])
                .await
        };
        rig.journal.each("Objects", 0..*size, create).await?;
        rig.writes_once_quiet(QUIET_LIMIT).await?;
        self.await_reads().await
    }

    /// Returns the MiB in use.
    async fn at_rest(&self) -> Result<Option<f64>> {
        let Fleet {
            rig,
            size,
            interval,
            rounds,
            ..
        } = self.fleet;
        rig.journal.section(format!("Steady at {size} objects"));
        let (requests, start) = (self.requests().await?, Instant::now());
        let memory = self.fleet.watch_memory(interval * rounds + LAG).await?;
        let intervals = start.elapsed().div_duration_f64(interval);
        let each = (self.requests().await? - requests) / size as f64 / intervals;
        let mib = self.fleet.record_memory(&memory);

        let reads = Vec::from_iter((0..size).map(|index| self.reads(index)));
        let read_in = |round| {
            let window = start + interval * round..start + interval * (round + 1) + LAG;
            reads
                .iter()
                .filter(|times| times.iter().any(|it| window.contains(it)))
                .count()
        };
        let fewest = (0..rounds).map(read_in).min().unwrap_or(0);
        rig.journal.record(
            Figure::new(
                "Objects measured in the worst interval",
                fewest as f64 * 100.0 / size as f64,
                Unit::Percent,
            )
            .at_least(self.fleet.bar(DECIDED_PERCENT))
            .note("as the metrics API saw it"),
        );
        rig.journal.record(
            Figure::new(
                "API requests for each object and interval",
                each,
                Unit::Mean,
            )
            .at_most(self.fleet.bar(HPA_REQUESTS / 5.0))
            .note(format!(
                "an HPA makes {HPA_REQUESTS}, apart from its writes"
            )),
        );
        Ok(mib)
    }

    /// Doubles the number of pods, with no change of the load on each.
    async fn add_pods(&self, before: Option<f64>) -> Result<()> {
        let Fleet {
            rig,
            workloads,
            interval,
            ..
        } = &self.fleet;
        let added = self.sample().len() * EVERY;
        rig.journal.section(format!("With {added} more pods"));
        // The count comes first, as it would. Pods that are not there yet change nothing.
        let grow = async |index| {
            let count = json!({"spec": {"replicas": EVERY + 1}});
            workloads
                .group
                .patch(Kind::Widget, index, "", count)
                .await?;
            for number in 1..=EVERY {
                self.add_pod(index, number).await?;
            }
            Ok(())
        };
        rig.journal.each("Workloads", self.sample(), grow).await?;
        self.await_reads().await?;
        let memory = self.fleet.watch_memory(*interval * 2).await?;
        if let Some((now, then)) = self.fleet.record_memory(&memory).zip(before) {
            let bytes = (now - then) * f64::from(1 << 20) / added as f64;
            rig.journal.record(
                Figure::new("Each further pod", bytes, Unit::Bytes)
                    .at_most(self.fleet.bar(BYTES_PER_POD)),
            );
        }
        let scaled = rig.writes().await?.to("widgets/scale");
        rig.journal.record(
            Figure::new("Workloads scaled without cause", scaled, Unit::Count).at_most(0.0),
        );
        Ok(())
    }

    /// Shows that a sample which is read is acted on.
    async fn raise_the_load(&self) -> Result<()> {
        let Fleet {
            rig,
            workloads,
            interval,
            ..
        } = &self.fleet;
        let (group, goal) = (&workloads.group, self.sample().len());
        rig.journal
            .section(format!("Doubling the load on {goal} workloads"));
        let start = Instant::now();
        // The neighbours of those that have grown.
        for index in self.sample().map(|index| index + 1) {
            self.samples.set_cpu(
                &group.namespace(index),
                &self.pod(index, 0),
                &group.name(index),
                2 * MILLICORES,
            );
        }
        let scaled = async || {
            tokio::time::sleep(LAG / 2).await;
            Ok(rig.writes().await?.to("widgets/scale") as usize)
        };
        rig.journal
            .count_to("Workloads scaled", goal, scaled)
            .await?;
        let bar = self.fleet.bar((*interval + 3 * LAG).as_secs_f64());
        rig.journal.record(
            Figure::new("All scaled", start.elapsed().as_secs_f64(), Unit::Seconds).at_most(bar),
        );
        Ok(())
    }

    fn sample(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        (0..self.fleet.size - 1).step_by(EVERY)
    }

    fn pod(&self, index: usize, number: usize) -> String {
        format!("{}-{number}", self.fleet.workloads.group.name(index))
    }

    /// It has been ready for long, and uses what it should.
    async fn add_pod(&self, index: usize, number: usize) -> Result<()> {
        let group = &self.fleet.workloads.group;
        let (app, name, mut spec) = (
            group.name(index),
            self.pod(index, number),
            Workloads::pod_spec(),
        );
        spec["containers"][0]["resources"] = json!({"requests": {"cpu": "100m"}});
        self.samples
            .set_cpu(&group.namespace(index), &name, &app, MILLICORES);
        let pod = json!({"metadata": {"name": name, "labels": {"app": app}}, "spec": spec});
        group.create(Kind::Pod, index, pod).await?;
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:01:00Z"});
        let status = json!({"status": {"phase": "Running", "startTime": "2020-01-01T00:00:00Z", "conditions": [ready]}});
        let api = group.api(Kind::Pod, index);
        api.patch_status(&name, &Default::default(), &kube::api::Patch::Merge(status))
            .await?;
        Ok(())
    }

    fn reads(&self, index: usize) -> Vec<Instant> {
        self.samples.times(
            &self.fleet.workloads.group.namespace(index),
            &self.pod(index, 0),
        )
    }

    /// Waits until every object has been measured once more.
    async fn await_reads(&self) -> Result<()> {
        let (size, since) = (self.fleet.size, Instant::now());
        let mut waiting = Vec::from_iter(0..size);
        let count = async || {
            waiting.retain(|index| self.reads(*index).last() < Some(&since));
            Ok(size - waiting.len())
        };
        self.fleet
            .rig
            .journal
            .count_to("Objects measured", size, count)
            .await
    }

    /// All that the API server has answered or passed on, whoever asked.
    async fn requests(&self) -> Result<f64> {
        let counts = self.fleet.rig.request_counts().await?;
        let own = counts.iter().filter(|it| {
            it.labels
                .get("group")
                .is_none_or(|it| it != "metrics.k8s.io")
        });
        Ok(own.map(|it| it.value).sum::<f64>() + self.samples.lists() as f64)
    }
}
