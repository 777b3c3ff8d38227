//! Lets a deleted object go, after putting its workload back if it asked for that.

use shoal_api::{ScaledObjectSpec, ScaledObjectStatus, labels::FINALIZER};

use super::{
    Turn,
    reconcile::{replicas_of, restores},
};
use crate::fleet::{Setback, Stage};

/// A workload that cannot be restored must not keep its namespace from being deleted.
const MAX_ATTEMPTS: u32 = 5;

impl Turn<'_> {
    pub(super) async fn finalize(&mut self) {
        *self.object.stage.lock() = Stage::Failed("the ScaledObject is being deleted".into());
        if self.state.progress.take_in(&self.snapshot) {
            self.state.target = None;
        }
        let attempts = &self.state.progress.act;
        if !self.snapshot.has_finalizer(FINALIZER) || attempts.is_waiting() {
            return;
        }
        let may_retry = attempts.failures() < MAX_ATTEMPTS;
        match self.restore().await {
            Ok(()) => {}
            Err(Setback::Passing(_) | Setback::Failing(_)) if may_retry => {
                return self.state.progress.act.failed(false);
            }
            Err(
                Setback::Passing(cause)
                | Setback::Failing(cause)
                | Setback::Lacking(cause)
                | Setback::Invalid(cause),
            ) => {
                tracing::warn!(object = %self.record.key(), %cause, "the original replica count is not restored");
            }
        }
        let released = self
            .record
            .set_finalizer(self.shard, &mut self.snapshot, false)
            .await;
        self.state.progress.act.after(&released);
    }

    async fn restore(&mut self) -> Result<(), Setback> {
        let spec: ScaledObjectSpec = self.snapshot.manifest.spec()?;
        let Some(original) = self.state.original_replicas.filter(|_| restores(&spec)) else {
            return Ok(());
        };
        // The HPA would outlive the object by a moment, and might undo the restoring.
        if !self.snapshot.has_finalizer("orphan") {
            let status: ScaledObjectStatus = self.snapshot.status();
            self.remove_hpas(status.hpa_name.as_deref()).await?;
        }
        let target = self.find_target(&spec).await?;
        let replicas = replicas_of(&target).await?;
        if replicas.count != original {
            let scaled = target
                .scale(self.shard, self.record, &self.snapshot, &replicas, original)
                .await;
            scaled.map_err(|error| Setback::of(format!("cannot scale {target}"), &error))?;
        }
        Ok(())
    }
}
