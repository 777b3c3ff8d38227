//! `faults`: things break under load, in seeded order, while a checker watches.

mod checker;
mod inflict;
mod rewrites;

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::{ValueEnum, value_parser};
use fastrand::Rng;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, ResourceExt};
use shoal_testbed::{
    cluster::{Extras, Options},
    wait::{self, PATIENCE},
};

use self::{
    checker::Checker,
    inflict::{Fault, Trial},
    rewrites::Rewrites,
};
use crate::{
    interrupt::Interrupt,
    report::{Figure, Unit},
    rig::{self, Rig, alongside},
};

const SECONDS_TO_REPLACE_A_SHARD: f64 = 15.0;
/// A smaller run is judged by counts alone.
const TIMED_FROM: usize = 2000;

#[derive(clap::Args)]
pub struct Args {
    /// The faults to inflict [default: all]
    #[arg(long = "fault", value_delimiter = ',')]
    faults: Vec<Fault>,

    /// Decides the order of the faults, and their victims
    #[arg(long, default_value_t = 1)]
    seed: u64,

    /// How many times to inflict each fault
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u8).range(1..=20))]
    rounds: u8,

    /// ScaledObjects. There is also one ScaledJob for every 100, and at least 4
    #[arg(long, default_value_t = 2000, value_parser = value_parser!(u32).range(20..=250_000))]
    objects: u32,

    /// With each fault, one object in this many gets work and another loses it
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u32).range(4..))]
    swing_every: u32,

    /// The polling interval, in seconds
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..=120))]
    interval: u32,

    /// How long the adapter stays frozen, and the API server answers 429
    #[arg(long, default_value = "15s", value_parser = rig::duration)]
    hold: Duration,

    /// The shards' Lease duration in seconds, in place of Shoal's default
    #[arg(long, conflicts_with = "kubeconfig", value_parser = value_parser!(u8).range(4..=60))]
    lease: Option<u8>,

    #[command(flatten)]
    rig: rig::Args,
}

pub async fn run(args: Args, interrupt: Interrupt) -> Result<()> {
    ensure!(args.rig.shards > 1, "a lone shard has none to replace it");
    let mut options = Options {
        coordinators: 2,
        gates: true,
        ..Options::default()
    };
    if let Some(seconds) = args.lease {
        options.operator = Extras::default().arg(format!("--lease-duration={seconds}s"));
    }
    let work = async |rig: &Rig| {
        rig.journal.section("Before any fault");
        let trial = Trial {
            rig,
            hold: args.hold,
            checker: Checker::populate(
                rig,
                args.objects as usize,
                args.interval,
                args.swing_every as usize,
            )
            .await?,
        };
        alongside(trial.checker.probe(), trial.run(&args)).await
    };
    rig::conduct("faults", &args.rig, options, interrupt, work).await
}

/// Each of the faults once in every round, with a number that picks its victim.
fn schedule(faults: &[Fault], rounds: u8, seed: u64) -> Vec<(Fault, usize)> {
    let mut rng = Rng::with_seed(seed);
    let round = |_| {
        let with_victim = |fault: &Fault| (*fault, rng.u16(..).into());
        let mut round: Vec<_> = faults.iter().map(with_victim).collect();
        rng.shuffle(&mut round);
        round
    };
    (0..rounds).flat_map(round).collect()
}

impl Trial<'_> {
    async fn run(&self, args: &Args) -> Result<()> {
        let (rig, chosen) = (self.rig, &args.faults);
        let settled = self.checker.await_obedience(Instant::now()).await;
        self.checker.conclude(settled).await?;
        rig.writes_once_quiet(Duration::from_secs(30)).await?;

        let is_shoal = rig.table().await?.is_some();
        let mut faults = Fault::value_variants().to_vec();
        faults.retain(|fault| chosen.is_empty() || chosen.contains(fault));
        faults.retain(|fault| {
            let why = match fault {
                Fault::StripLabels if !is_shoal => "this installation has no slots",
                Fault::StripLabels => return true,
                _ if rig.local.is_some() => return true,
                _ => "it would reach beyond the run's own namespaces",
            };
            rig.journal.skip(&rig::flag_name(fault), why);
            false
        });
        let schedule = schedule(&faults, args.rounds, args.seed);
        for (number, (fault, pick)) in (1..).zip(schedule) {
            let name = rig::flag_name(&fault);
            rig.journal.section(format!("Fault {number}: {name}"));
            let outcome = self.suffer(fault, pick).await;
            self.checker.conclude(outcome).await?;
        }
        Ok(())
    }

    async fn suffer(&self, fault: Fault, pick: usize) -> Result<()> {
        let journal = &self.rig.journal;
        let rewrites = match fault {
            Fault::KillShard => Some(Rewrites::watch(self.rig, &self.checker).await?),
            _ => None,
        };
        let harm = self.inflict(fault, pick).await?;
        let seconds = || harm.since.elapsed().as_secs_f64();
        self.await_owners(harm.lost_shard()).await?;
        if harm.lost_shard().is_some() || fault == Fault::DeleteTable {
            journal.record(Figure::new("Slots owned again", seconds(), Unit::Seconds));
        }
        self.await_repair(&harm).await?;
        self.checker.await_obedience(harm.since).await?;
        let is_timed = fault == Fault::KillShard && self.checker.size >= TIMED_FROM;
        journal.record(
            Figure::new("Recovery", seconds(), Unit::Seconds)
                .at_most(is_timed.then_some(SECONDS_TO_REPLACE_A_SHARD))
                .note(&harm.story),
        );

        // A victim that comes back with stale ideas is the other half of the test.
        self.mend(&harm).await?;
        self.await_owners(None).await?;
        if let Some(rewrites) = rewrites {
            journal.record(rewrites.count().await?);
        }
        Ok(())
    }

    /// Waits until every slot rests with a shard that has a Lease, and every shard but this has some.
    async fn await_owners(&self, but: Option<&str>) -> Result<()> {
        let leases = Api::<Lease>::namespaced(self.rig.client.clone(), &self.rig.home);
        wait::until("every slot to have an owner", PATIENCE, async || {
            self.rig
                .journal
                .progress("Waiting for every slot to have an owner");
            let table = self.rig.table().await?.context("there is no table")?;
            ensure!(table.is_settled(), "some slots are unowned or moving");
            let (owners, leases) = (table.shards(), leases.list(&Default::default()).await?);
            for owner in &owners {
                let has_lease = leases.iter().any(|lease| lease.name_any() == owner.id);
                ensure!(has_lease, "{} has no Lease", owner.name);
            }
            if let Some(cluster) = &self.rig.local {
                let shards = cluster.shards();
                let able = shards.iter().map(|shard| shard.name());
                let able: BTreeSet<_> = able.filter(|name| Some(*name) != but).collect();
                let owners: BTreeSet<_> = owners.iter().map(|it| it.name.as_str()).collect();
                ensure!(owners == able, "{owners:?} hold slots, and {able:?} could");
            }
            Ok(())
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_seed_alone_decides_the_order_and_each_round_has_every_fault() {
        let all = Fault::value_variants();
        assert_eq!(schedule(all, 2, 7), schedule(all, 2, 7));
        assert_ne!(schedule(all, 2, 7), schedule(all, 2, 8));
        for round in schedule(all, 2, 7).chunks(all.len()) {
            assert!(
                all.iter()
                    .all(|fault| round.iter().any(|it| it.0 == *fault))
            );
        }
    }
}
