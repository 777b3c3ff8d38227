//! `large`: a very large fleet in direct mode, at rest and while its shards are replaced.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::value_parser;
use serde_json::json;
use shoal_api::labels::SCALING_MODE;
use shoal_testbed::{
    cluster::{Component, Extras, Options},
    wait::PATIENCE,
};

use super::{Bars, Fleet};
use crate::{
    interrupt::Interrupt,
    report::{Figure, Unit},
    rig::{self, Kind, Rig, Workloads, longest_gap},
};

const SECONDS_BEYOND_INTERVAL: f64 = 5.0;
/// For the statuses of new objects, which trail behind their polls.
pub(super) const QUIET_LIMIT: Duration = Duration::from_mins(20);

#[derive(clap::Args)]
pub struct Args {
    /// The sizes that the fleet grows to. Shards are restarted at the first, and the last is measured at rest
    #[arg(long, default_value = "50000,100000", value_delimiter = ',')]
    #[arg(value_parser = value_parser!(u32).range(2..=1_000_000))]
    objects: Vec<u32>,

    /// The polling interval, in seconds
    #[arg(long, default_value_t = 30, value_parser = value_parser!(u32).range(1..=120))]
    interval: u32,

    /// Add shards until there are this many, replace each in turn, and go back to --shards
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u8).range(1..=64))]
    restart: u8,

    #[command(flatten)]
    rig: rig::Args,
}

/// A page with a series for each of so many objects is of no use to anyone.
pub(super) fn options() -> Options {
    Options {
        operator: Extras::default().arg("--per-object-metrics=false"),
        ..Options::default()
    }
}

pub async fn run(args: Args, interrupt: Interrupt) -> Result<()> {
    ensure!(
        args.objects.is_sorted_by(|one, next| one < next),
        "each size in --objects must be larger than the one before"
    );
    let work = async |rig: &Rig| measure(rig, &args).await;
    rig::conduct("large", &args.rig, options(), interrupt, work).await
}

async fn measure(rig: &Rig, args: &Args) -> Result<()> {
    let largest = args.objects.last().map_or(0, |&size| size as usize);
    let mut fleet = Fleet::of_widgets(rig, largest, args.interval).await?;
    fleet.bars = Bars {
        mib: &[(100_000, 400.0)],
        writes_per_second: Some(20.0),
        ..Bars::default()
    };
    let idle = fleet.idle().await?;
    for size in args.objects.iter().map(|&size| size as usize) {
        let (new, start) = (
            std::mem::replace(&mut fleet.size, size)..size,
            Instant::now(),
        );
        rig.journal.section(format!("Growing to {size} objects"));
        let workloads = &fleet.workloads;
        let create = async |index| {
            // A new owner must read the count of a workload at once only if it needs more than its minimum.
            let replicas = if index % 4 == 0 { 2 } else { 1 };
            workloads.ask_for(index, replicas);
            workloads.create_widget(index, replicas).await?;
            workloads
                .create_scaled_object(index, vec![workloads.prometheus(index)])
                .await
        };
        rig.journal.each("Objects", new.clone(), create).await?;
        workloads.await_polls(new.clone(), start).await?;
        rig.writes_once_quiet(QUIET_LIMIT).await?;
        if new.start == 0 {
            fleet.restart(args.restart.into()).await?;
        }
    }
    fleet.steady(&idle).await?;
    let scaled = rig.writes().await?.to("widgets/scale");
    rig.journal
        .record(Figure::new("Workloads scaled without cause", scaled, Unit::Count).at_most(0.0));
    Ok(())
}

impl<'a> Fleet<'a> {
    /// One that has no object yet, and whose objects will scale Widgets in direct mode.
    pub(super) async fn of_widgets(rig: &'a Rig, room: usize, interval: u32) -> Result<Self> {
        rig.define_widgets().await?;
        let mut workloads = Workloads::new(rig, "app", room, interval).await?;
        (workloads.target, workloads.annotations) = (Kind::Widget, json!({SCALING_MODE: "direct"}));
        Ok(Self {
            rig,
            workloads,
            size: 0,
            interval: Duration::from_secs(interval.into()),
            rounds: 2,
            bars: Bars::default(),
        })
    }

    /// Replaces each shard as a Deployment does: the old one is stopped once the new one is ready.
    async fn restart(&self, shards: usize) -> Result<()> {
        let (journal, cluster) = (&self.rig.journal, self.rig.cluster()?);
        let stop = async |shard: &Component| {
            journal.say(format!("Stopping {}", shard.name()));
            shard.process.stop(PATIENCE).await
        };
        let usual = cluster.shards().len();
        while cluster.shards().len() < shards {
            cluster.add_shard().await?;
        }
        self.settle().await?;

        let old = cluster.shards();
        journal.section(format!(
            "Restarting {} shards under {} objects",
            old.len(),
            self.size
        ));
        let (before, start) = (self.rig.writes().await?, Instant::now());
        for shard in &old {
            cluster.add_shard().await?;
            stop(shard).await;
        }
        journal.record(Figure::new(
            "All replaced",
            start.elapsed().as_secs_f64(),
            Unit::Seconds,
        ));
        self.settle().await?;
        let end = Instant::now();
        let gap = |index| {
            longest_gap(
                &self.rig.backend.times(&self.workloads.group.name(index)),
                start,
                end,
            )
        };
        let longest = (0..self.size).map(gap).max().unwrap_or_default();
        journal.record(
            Figure::new(
                "Longest time without a poll",
                longest.as_secs_f64(),
                Unit::Seconds,
            )
            .at_most(self.bar(self.interval.as_secs_f64() + SECONDS_BEYOND_INTERVAL)),
        );
        let writes = self.rig.writes_once_quiet(self.interval).await? - &before;
        journal.record(
            Figure::new(
                "Objects rewritten",
                writes.clone().on_objects().total(),
                Unit::Count,
            )
            .at_most(0.0)
            .note(writes.on_objects().breakdown(1.0)),
        );

        for shard in cluster.shards().iter().skip(usual) {
            stop(shard).await;
        }
        self.settle().await
    }

    /// Waits until every object has been polled by the shard that it stays with.
    async fn settle(&self) -> Result<()> {
        self.rig.cluster()?.wait_until_settled().await?;
        self.workloads
            .await_polls(0..self.size, Instant::now())
            .await
    }
}
