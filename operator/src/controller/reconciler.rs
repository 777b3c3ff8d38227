//! When to reconcile an object, and what its phase is afterwards.

use std::{
    sync::{Arc, Weak},
    time::Instant,
};

use parking_lot::Mutex;
use shoal_cluster::{Key, Sharded, digest};
use shoal_scaling::{
    Failure, Retry,
    retry::FailureKind,
    status::{Readiness, Report},
};

use super::{HasTriggers, Manifest, Phase, Reason, Record, Snapshot, notifier::Reasons};
use crate::{context::Context, triggers::Triggers};

const PANICKED: &str = "Shoal has met a bug of its own on this object; the shard's log says where";

/// A reconcile that is due.
pub struct Due<Plan> {
    pub is_edited: bool,
    /// What was in force until now.
    pub previous: Option<Arc<Plan>>,
}

impl<Plan: HasTriggers> Due<Plan> {
    pub fn triggers(&self) -> Option<Arc<Triggers>> {
        Some(self.previous.as_ref()?.triggers().clone())
    }
}

/// What one reconcile leaves for the next.
pub struct Reconciler {
    retry: Retry,
    /// The retry is only for a scaler that could not be built, which the triggers report.
    is_incomplete: bool,
    /// Still set at the start of a run if the last one panicked.
    is_running: bool,
    /// The manifest that was last reconciled.
    manifest: Weak<Manifest>,
    /// A digest of the version that the decisions were last told of.
    version: u32,
    /// A digest of the last warnings. `None` while they are the last owner's to have given.
    warned: Option<u32>,
}

impl Reconciler {
    pub fn new(snapshot: &Snapshot) -> Self {
        Self {
            retry: Retry::default(),
            is_incomplete: false,
            is_running: false,
            manifest: Weak::new(),
            version: digest(&snapshot.version) as u32,
            warned: snapshot.is_new().then_some(0),
        }
    }

    /// Begins a run, which must [`end`](Self::end), and says whether it is to reconcile.
    pub fn begin<Plan: HasTriggers>(
        &mut self,
        snapshot: &Snapshot,
        reasons: Reasons,
        phase: &Mutex<Phase<Plan>>,
    ) -> Option<Due<Plan>> {
        if std::mem::replace(&mut self.is_running, true) {
            // This run only says so in the status, since doing more might panic again.
            self.is_incomplete = false;
            let failure = Failure::new(FailureKind::Blocked, PANICKED);
            self.retry.failed(&failure, Instant::now());
            *phase.lock() = Phase::Failed(PANICKED.into());
            return None;
        }
        let is_edited = self.is_edited(snapshot);
        if !is_edited && !self.is_due(reasons) {
            return None;
        }
        let previous = phase.lock().plan();
        if is_edited {
            // The HPA must not set values of one manifest against the targets of another.
            *phase.lock() = Phase::Loading;
        }
        Some(Due {
            is_edited,
            previous,
        })
    }

    /// Ends a run. Returns when to come back, given that the decisions want to at `next`.
    pub fn end(&mut self, next: Option<Instant>) -> Option<Instant> {
        self.is_running = false;
        self.retry.at().into_iter().chain(next).min()
    }

    /// Whether the manifest is another than at the last call.
    pub fn is_edited(&mut self, snapshot: &Snapshot) -> bool {
        let is_other = self.manifest.as_ptr() != Arc::as_ptr(&snapshot.manifest);
        if is_other {
            if self.manifest.as_ptr() != Weak::new().as_ptr() {
                self.warned.get_or_insert(0);
            }
            self.manifest = Arc::downgrade(&snapshot.manifest);
            self.retry.clear();
        }
        is_other
    }

    /// Whether the status may be another than at the last call.
    pub fn has_new_status(&mut self, snapshot: &Snapshot) -> bool {
        let version = digest(&snapshot.version) as u32;
        std::mem::replace(&mut self.version, version) != version
    }

    /// Whether to reconcile an object that has not been edited.
    fn is_due(&self, reasons: Reasons) -> bool {
        reasons.has(Reason::Reconcile)
            || match self.retry.at() {
                Some(at) if at <= Instant::now() => true,
                Some(_) if !self.is_incomplete => false,
                _ => reasons.has(Reason::Evicted),
            }
    }

    /// Notes how reconciling went, and moves `phase` on.
    pub fn conclude<Plan: HasTriggers>(
        &mut self,
        key: &Key,
        phase: &Mutex<Phase<Plan>>,
        outcome: Result<Phase<Plan>, Failure>,
    ) {
        let current = phase.lock().clone();
        *phase.lock() = self.next_phase(key, current, outcome);
    }

    fn next_phase<Plan: HasTriggers>(
        &mut self,
        key: &Key,
        current: Phase<Plan>,
        outcome: Result<Phase<Plan>, Failure>,
    ) -> Phase<Plan> {
        let now = Instant::now();
        let failure = match outcome {
            Ok(phase) => {
                self.is_incomplete = (phase.plan()).is_some_and(|it| it.triggers().is_outdated());
                match self.is_incomplete {
                    true => (self.retry).failed(&Failure::new(FailureKind::Blocked, ""), now),
                    false => self.retry.clear(),
                }
                return phase;
            }
            Err(failure) => failure,
        };
        if std::mem::take(&mut self.is_incomplete) {
            self.retry.clear();
        }
        self.retry.failed(&failure, now);
        if failure.kind == FailureKind::Invalid {
            self.retry.clear();
        }
        if failure.is_lasting() {
            return Phase::Failed(failure.message);
        }
        // One conflict or handover is nothing to speak of.
        if self.retry.failures() == 3 {
            tracing::warn!(object = %key, "{}", failure.message);
        }
        match (current, self.retry.fault()) {
            (Phase::Loading, Some(fault)) => Phase::Failed(fault.clone()),
            // Trouble with the API server is no reason to drop a plan that is in force.
            (current, _) => current,
        }
    }

    /// Makes `report` tell of reconciles that keep failing.
    pub fn amend(&self, report: &mut Report) {
        let is_told = matches!(report.readiness, Some(Readiness::CheckFailed(_)));
        if let Some(fault) = (self.retry.fault()).filter(|_| !self.is_incomplete && !is_told) {
            report.readiness = Some(Readiness::CheckFailed(fault.clone()));
        }
    }

    /// Gives each warning an event, unless they have had theirs.
    pub fn warn<K: Sharded>(
        &mut self,
        context: &Context,
        record: &Record<K>,
        warnings: Option<Vec<String>>,
    ) {
        let Some(warnings) = warnings else {
            return;
        };
        let all = digest(&warnings) as u32;
        if self.warned.replace(all).is_some_and(|before| before != all) {
            for warning in warnings {
                record.warn(context, "KEDAScalerInfo", warning);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use shoal_api::ScaledObject;
    use shoal_cluster::Unparsed;
    use shoal_policy::Policies;
    use shoal_scaling::Pause;

    use super::*;
    use crate::{controller::Notifier, scaled_object::Plan};

    #[test]
    fn the_run_after_a_panic_reports_it_and_a_later_one_tries_again() {
        let object = json!({"metadata": {"name": "web"}}).to_string();
        let object: Unparsed<ScaledObject> = serde_json::from_str(&object).unwrap();
        let (snapshot, key) = (
            Snapshot::of(object, &Policies::default()),
            Key::new("shop", "web"),
        );
        let notifier = Notifier::new(key.clone(), Arc::default());
        let (mut reconciler, phase) = (
            Reconciler::new(&snapshot),
            Mutex::new(Phase::<Plan>::Loading),
        );

        assert!(
            reconciler
                .begin(&snapshot, notifier.take(), &phase)
                .is_some()
        );
        assert!(
            reconciler
                .begin(&snapshot, notifier.take(), &phase)
                .is_none()
        );
        assert!(matches!(&*phase.lock(), Phase::Failed(cause) if &**cause == PANICKED));
        assert!(reconciler.end(None).is_some());

        notifier.note(Reason::Reconcile);
        assert!(
            reconciler
                .begin(&snapshot, notifier.take(), &phase)
                .is_some()
        );
        reconciler.conclude(&key, &phase, Ok(Phase::Paused(Pause::Anywhere)));
        assert_eq!(reconciler.end(None), None);
    }
}
