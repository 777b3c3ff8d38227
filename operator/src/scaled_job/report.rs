//! Keeps the status true, with one write for each change and none otherwise.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use shoal_api::{ConditionType, JobSequence, ScaledJobSpec, ScaledJobStatus};
use shoal_cluster::{Error, Priority};

use super::{Object, Turn};
use crate::{
    fleet::{Readiness, Standing},
    triggers::summary,
};

impl Turn<'_> {
    pub(super) async fn report(&mut self) {
        if self.state.standing.is_none() || self.state.progress.report.is_waiting() {
            return;
        }
        let outcome = self.store(None, Priority::Upkeep).await;
        self.state
            .progress
            .after_report::<Object>(self.shard, self.record, &outcome);
    }

    /// Writes the status if it differs. With `reservation`, that is stored in place of the ledger's.
    pub(super) async fn store(
        &mut self,
        reservation: Option<JobSequence>,
        priority: Priority,
    ) -> Result<(), Error> {
        let before: ScaledJobStatus = self.snapshot.status();
        let after = self.status(reservation, before.clone());
        if after == before {
            return Ok(());
        }
        let (shard, record) = (self.shard, self.record);
        record
            .write_status(shard, &mut self.snapshot, priority, &after)
            .await?;
        Standing::announce::<Object>(shard, record, &before.conditions, &after.conditions);
        match [before, after].map(|status| status.conditions.is_true(ConditionType::Active)) {
            [false, true] => record.inform(
                shard,
                "ScaledJobActive",
                "Scaling is performed because triggers are active",
            ),
            [true, false] => {
                record.inform(
                    shard,
                    "ScaledJobInactive",
                    "Scaling is not performed because triggers are not active",
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn status(
        &self,
        reservation: Option<JobSequence>,
        mut status: ScaledJobStatus,
    ) -> ScaledJobStatus {
        if let Some(mut standing) = self.state.standing.clone() {
            if let Some(refusal) = &self.state.refusal {
                standing.readiness = Readiness::Refused(refusal.clone());
            }
            standing.apply::<Object>(&mut status.conditions);
        }
        status.last_active_time = self.state.progress.activity.stamp().map(Time);
        if let Ok(spec) = self.snapshot.manifest.spec::<ScaledJobSpec>() {
            (status.triggers_types, status.authentications_types) = summary::types(&spec.triggers);
        }
        if let Some(plan) = self.stage().plan() {
            status.external_metric_names = summary::metric_names(&plan.triggers);
            status.triggers_activity = summary::activity(&plan.triggers);
        }
        // Where the CRD drops the field, writing it at every turn would never end.
        if let Some(stored) = status.job_sequence {
            let mut ledger = self.object.ledger.lock();
            ledger.absorb(stored);
            status.job_sequence = Some(ledger.sequence());
        }
        status.job_sequence = reservation.or(status.job_sequence);
        status
    }
}
