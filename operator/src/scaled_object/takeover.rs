//! Takes over an object on its last owner's word.
//!
//! Reading the replica counts of a lost shard's thousands of workloads takes many seconds. Those
//! whose triggers have changed meanwhile must not wait behind the rest, which are checked at leisure.

use shoal_api::{ConditionType, ScaledObjectStatus};
use shoal_cluster::Key;
use tokio::time::Instant;

use super::{Driver, Plan, Turn};
use crate::fleet::Activeness;

/// The last owner left the workload as its triggers wanted it.
#[derive(Clone, Copy)]
pub(super) struct Trust {
    active: bool,
    /// When the workload is to be checked.
    pub until: Instant,
}

/// Whether the triggers were active, if the status says that nothing was amiss or left to do.
pub(super) fn settled_activity(status: &ScaledObjectStatus) -> Option<bool> {
    let conditions = &status.conditions;
    let is_in_order = conditions.is_true(ConditionType::Ready)
        && !conditions.is_true(ConditionType::Paused)
        && !conditions.is_true(ConditionType::Fallback)
        && status.original_replica_count.is_some();
    let reason = &conditions.get(ConditionType::Active)?.reason;
    [(Activeness::Active, true), (Activeness::Idle, false)]
        .into_iter()
        .find(|(activeness, _)| is_in_order && reason == activeness.reason())
        .map(|(_, active)| active)
}

impl Turn<'_> {
    /// Only the first reconcile can trust, and only if the last owner's HPA is in place or there is
    /// nothing for one to do. A paused object has no `driver`.
    pub(super) fn trust(&mut self, driver: Option<&Driver>, hpa: Option<&str>) -> Option<Trust> {
        let active = self.state.inherited_activity.take()?;
        let hpa = hpa.map(|name| Key::new(self.record.key().namespace(), name));
        let is_looked_after = match driver?.autoscaler() {
            Some(_) => !active && hpa.is_none(),
            None => self.shard.hpas.fingerprint(&hpa?).is_some(),
        };
        is_looked_after.then(|| Trust {
            active,
            until: self.shard.targets.book_check(),
        })
    }

    /// Whether there is nothing to do yet, because the triggers say what they told the last owner.
    pub(super) fn rests_on_trust(&mut self, plan: &Plan) -> bool {
        let Some(trust) = self.state.trust else {
            return false;
        };
        let is_complete = plan.triggers.all_have_been_read();
        let states = plan.triggers.states();
        let active = plan.metrics.assess(&states, 1).active
            || plan.controls.force_activation
            || self.state.pushed_until.is_some();
        let agrees = active == trust.active || !active && !is_complete;
        let is_failing = states.iter().any(|state| state.failures > 0);
        if !agrees || is_failing || Instant::now() >= trust.until {
            self.state.trust = None;
            return false;
        }
        if active {
            // The cooldown counts from the last active poll.
            self.state.progress.observe(self.record.key(), true);
        }
        true
    }
}
