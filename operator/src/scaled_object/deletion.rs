//! Lets a deleted object go, after putting its workload back if it asked for that.

use std::time::Instant;

use shoal_api::{ScaledObjectSpec, ScaledObjectStatus, labels::FINALIZER};
use shoal_cluster::Priority;
use shoal_scaling::Failure;

use super::{reconcile::restores, state::Run};
use crate::controller::{call_failed, unreadable};

/// A workload that cannot be restored must not keep its namespace from being deleted.
const MAX_ATTEMPTS: u32 = 5;

impl Run<'_> {
    pub(super) async fn finalize(&mut self) {
        if self.state.reconciler.is_edited(&self.snapshot) {
            self.state.target = None;
        }
        if !self.snapshot.has_finalizer(FINALIZER) {
            return self.state.deletion.clear();
        }
        if self.state.deletion.is_waiting(Instant::now()) {
            return;
        }
        if let Err(failure) = self.restore().await {
            if !failure.is_lasting() && self.state.deletion.failures() < MAX_ATTEMPTS {
                return self.state.deletion.failed(&failure, Instant::now());
            }
            let cause = failure.message;
            tracing::warn!(object = %self.record.key(), %cause, "the original replica count is not restored");
        }
        let released = (self.record).set_finalizer(self.context, &mut self.snapshot, false);
        let released =
            (released.await).map_err(|it| call_failed("cannot remove the finalizer", &it));
        self.state.deletion.after(&released, Instant::now());
    }

    async fn restore(&mut self) -> Result<(), Failure> {
        let spec: ScaledObjectSpec = self.snapshot.manifest.spec().map_err(unreadable)?;
        let is_ours = restores(&spec) && !self.state.rivalry.yields();
        let stored = (self.snapshot.status::<ScaledObjectStatus>()).original_replica_count;
        let Some(original) = stored.or(self.state.original_replicas).filter(|_| is_ours) else {
            return Ok(());
        };
        // The HPA would outlive the object by a moment, and might undo the restoring.
        if !self.snapshot.has_finalizer("orphan") {
            self.remove_hpas(self.recorded_hpa().as_deref()).await?;
        }
        let target = self.find_target(&spec).await?;
        let replicas = target.replicas(Priority::Upkeep).await?;
        if replicas.count != original {
            let scaled = target.scale(
                self.context,
                self.record,
                &self.snapshot,
                &replicas,
                original,
            );
            (scaled.await)
                .map_err(|error| call_failed(format!("cannot scale {target}"), &error))?;
        }
        Ok(())
    }
}
