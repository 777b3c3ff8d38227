//! Fleet after fleet comes and goes under new names. Each sample is taken with none there.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::json;
use shoal_testbed::wait::PATIENCE;
use tokio::time::sleep;

use super::Soak;
use crate::{
    report::{Figure, Unit},
    rig::{Kind, Subject, Workloads},
};

const MIB_ABOVE_IDLE: f64 = 5.0;
/// How long an allocator gets to hand memory back.
const RELEASE_LIMIT: Duration = Duration::from_secs(60);

impl Soak<'_> {
    pub(super) async fn churn(&self) -> Result<()> {
        let journal = &self.rig.journal;
        if self.rig.local.is_none() {
            journal.say("No shard joins or leaves, since they are not this run's");
        }
        let (idle, workloads) = (self.sample(0).await?, self.workloads("churn").await?);
        let (mut names, mut polls) = (0, 0);
        let advance = async |goal: usize| {
            let fleet = names..names + self.objects;
            names = fleet.end;
            polls += self.live(&workloads, fleet, goal - polls).await?;
            Ok(polls)
        };
        self.endure(advance).await?;
        journal.record(Figure::count("Objects that came and went", names));

        let start = Instant::now();
        loop {
            let growth = self.sample(0).await?.growth_since(&idle);
            let most = growth.into_iter().fold(f64::NAN, f64::max);
            if most <= MIB_ABOVE_IDLE || start.elapsed() > RELEASE_LIMIT {
                journal.record(
                    Figure::new("Memory above idle", most, Unit::Mib)
                        .at_most(MIB_ABOVE_IDLE)
                        .note("of the process that kept most, with the fleet deleted"),
                );
                return Ok(());
            }
            journal.progress("Waiting for memory to be handed back");
            sleep(Duration::from_secs(5)).await;
        }
    }

    /// One fleet's life, of at least `polls` polls. Returns how many there were.
    async fn live(&self, all: &Workloads<'_>, fleet: Range<usize>, polls: usize) -> Result<usize> {
        let (journal, group) = (&self.rig.journal, &all.group);
        for index in fleet.clone() {
            all.set_active(index, index % 2 == 0);
        }
        let triggers = |index| vec![all.prometheus(index)];
        all.create_deployments(fleet.clone()).await?;
        all.create_scaled_objects(fleet.clone(), triggers).await?;
        all.await_hpas(fleet.len()).await?;

        let guest = match &self.rig.local {
            Some(cluster) => Some((cluster, cluster.add_shard().await?)),
            None => None,
        };
        let edit = async |index| {
            let mut trigger = all.prometheus(index);
            trigger["metadata"]["activationThreshold"] = "0.5".into();
            let edit = json!({"spec": {"maxReplicaCount": 7, "triggers": [trigger]}});
            group.patch(Kind::ScaledObject, index, "", edit).await
        };
        journal.each("Edits", fleet.clone(), edit).await?;
        self.reach(polls, || all.reads(fleet.clone())).await?;
        if let Some((cluster, shard)) = guest {
            cluster.wait_until_settled().await?;
            shard.process.stop(PATIENCE).await;
            cluster.wait_until_settled().await?;
        }
        all.await_polls(fleet.clone(), Instant::now()).await?;

        let delete = async |index| group.delete(Kind::ScaledObject, index).await;
        journal.each("Deletions", fleet.clone(), delete).await?;
        let forgotten = async || Ok(fleet.len().saturating_sub(self.objects_held().await?));
        journal
            .count_to("Forgotten", fleet.len(), forgotten)
            .await?;
        // No garbage collector may be running.
        let collect = async |index| {
            group.delete(Kind::HorizontalPodAutoscaler, index).await?;
            group.delete(Kind::Deployment, index).await
        };
        journal.each("Leftovers", fleet.clone(), collect).await?;
        let gone = async || Ok(fleet.len().saturating_sub(all.hpas.objects().len()));
        journal.count_to("HPAs gone", fleet.len(), gone).await?;
        Ok(all.reads(fleet) as usize)
    }

    /// The objects that the local shards still hold. Another cluster has objects of its own.
    async fn objects_held(&self) -> Result<usize> {
        let shards = self.rig.local.iter().flat_map(|cluster| cluster.shards());
        let shards: Vec<_> = shards.map(|shard| Subject::from(&shard)).collect();
        let pages = try_join_all(shards.iter().map(Subject::metrics)).await?;
        let counts = pages
            .iter()
            .flatten()
            .map(|page| page.total("shoal_objects"));
        Ok(counts.sum::<Result<f64>>()? as usize)
    }
}
