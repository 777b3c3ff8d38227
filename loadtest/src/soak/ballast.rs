//! Secrets and Pods that nothing refers to must cost next to nothing.

use std::time::Instant;

use anyhow::Result;
use serde_json::json;
use shoal_testbed::wait::PATIENCE;

use super::{Soak, authenticated};
use crate::{
    report::{Figure, Unit},
    rig::{Kind, Workloads},
};

const MIB_FOR_ALL: f64 = 5.0;
const SECRETS_PER_MIB: usize = 8;
const ACCOUNT: &str = "ballast";

impl Soak<'_> {
    pub(super) async fn ballast(&self) -> Result<()> {
        // A Secret in use and a ScaledJob give the operator its reasons to watch Secrets and Pods.
        let workloads = self.workloads("ballast").await?;
        self.provide(&workloads.group, "bearerToken", "unused")
            .await?;
        let trigger = |index| {
            workloads.set_active(index, index % 2 == 0);
            let mut trigger = authenticated(workloads.prometheus(index));
            trigger["metadata"]["authModes"] = "bearer".into();
            trigger
        };
        let triggers = |index| vec![trigger(index)];
        self.populate(&workloads, self.objects, triggers).await?;
        let asleep = self.objects | 1;
        workloads.create_scaled_job(asleep, trigger(asleep)).await?;

        let polls = || workloads.reads(0..self.objects);
        let start = polls();
        let mut advance = async |goal| self.reach(goal, || polls() - start).await;
        let before = self.warm_up(&mut advance).await?;
        self.load(&workloads).await?;
        // A shard that starts now meets the ballast in a list, and not one change at a time.
        if let Some(cluster) = &self.rig.local
            && let Some(shard) = cluster.shards().last()
        {
            shard.process.stop(PATIENCE).await;
            cluster.sandbox().restart(shard.name())?;
            shard.wait_until_ready().await?;
            cluster.wait_until_settled().await?;
            workloads
                .await_polls(0..self.objects, Instant::now())
                .await?;
        }
        let start = polls();
        let mut advance = async |goal| self.reach(goal, || polls() - start).await;
        let warm = self.warm_up(&mut advance).await?;
        let after = self.judge(warm.operations, &mut advance).await?;

        let growth = after.growth_since(&before).into_iter();
        let cost = growth.fold(0.0, |sum, mib| sum + mib.max(0.0));
        let (mib, pods) = (self.args.secrets_mib, self.args.pods);
        self.rig.journal.record(
            Figure::new("Cost of the ballast", cost, Unit::Mib)
                .at_most(MIB_FOR_ALL * f64::from(self.args.max_growth))
                .note(format!("{mib} MiB of Secrets and {pods} Pods")),
        );
        Ok(())
    }

    /// Into the namespaces of the objects, where an operator is most likely to be watching.
    async fn load(&self, workloads: &Workloads<'_>) -> Result<()> {
        let (journal, group) = (&self.rig.journal, &workloads.group);
        let filler = "x".repeat((1 << 20) / SECRETS_PER_MIB);
        let secret = async |index| {
            let secret = json!({"stringData": {"filler": filler}});
            group.create(Kind::Secret, index, secret).await
        };
        let secrets = self.args.secrets_mib as usize * SECRETS_PER_MIB;
        journal.each("Secrets", 0..secrets, secret).await?;

        let account = async |first| {
            let account = json!({"metadata": {"name": ACCOUNT}});
            group.create(Kind::ServiceAccount, first, account).await
        };
        journal.each("Accounts", group.firsts(), account).await?;
        let pod = async |index| {
            let mut pod = json!({"spec": Workloads::pod_spec()});
            pod["spec"]["serviceAccountName"] = ACCOUNT.into();
            group.create(Kind::Pod, index, pod).await
        };
        journal.each("Pods", 0..self.args.pods as usize, pod).await
    }
}
