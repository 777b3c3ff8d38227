//! How far an object has got, and what one turn leaves for the next.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use shoal_api::{ConditionType, Conditions, insight::Explanation};
use shoal_cluster::{Error, Key, Sharded, digest};
use shoal_scaling::{Activity, activity::HEARTBEAT};
use tokio::time::Instant;

use super::{Managed, Reason, Record, Retry, Setback, Snapshot, doorbell::Rings, record::Manifest};
use crate::{
    shard::Shard,
    triggers::{Evicted, Triggers, summary},
};

/// For a cache so small that scalers are evicted before they can be used.
const AFTER_EVICTION: Duration = Duration::from_secs(1);

pub enum Stage<Plan> {
    /// The latest manifest has not been taken in yet.
    Loading,
    Failed(Arc<str>),
    Paused,
    Scaling(Arc<Plan>),
}

impl<Plan> Clone for Stage<Plan> {
    fn clone(&self) -> Self {
        match self {
            Self::Loading => Self::Loading,
            Self::Failed(cause) => Self::Failed(cause.clone()),
            Self::Paused => Self::Paused,
            Self::Scaling(plan) => Self::Scaling(plan.clone()),
        }
    }
}

impl<Plan> Stage<Plan> {
    pub fn plan(&self) -> Option<Arc<Plan>> {
        match self {
            Self::Scaling(plan) => Some(plan.clone()),
            _ => None,
        }
    }

    /// The part of an explanation that the stage alone gives.
    pub fn explain(&self, shard: &Shard, triggers: fn(&Plan) -> &Triggers) -> Explanation {
        let mut explanation = Explanation {
            shard: shard.name.clone(),
            ..Explanation::default()
        };
        match self {
            Self::Loading => explanation.loading = true,
            Self::Failed(cause) => explanation.fault = Some(cause.to_string()),
            Self::Paused => explanation.paused = true,
            Self::Scaling(plan) => explanation.triggers = summary::facts(triggers(plan)),
        }
        explanation
    }
}

pub struct Progress {
    pub activity: Activity,
    reconcile: Retry,
    /// For writes that scale.
    pub act: Retry,
    pub report: Retry,
    /// A digest of what was last compared with the status, and of the version that held it.
    pub reported: u64,
    /// The manifest that was last reconciled.
    manifest: Weak<Manifest>,
    /// A digest of the last warnings. `None` while they are the last owner's to have given.
    warned: Option<u64>,
}

impl Progress {
    pub fn inherit(snapshot: &Snapshot, conditions: &Conditions, stamp: Option<&Time>) -> Self {
        let active = conditions.is_true(ConditionType::Active);
        Self {
            activity: Activity::inherit(active, stamp.map(|time| time.0), Timestamp::now()),
            reconcile: Retry::default(),
            act: Retry::default(),
            report: Retry::default(),
            reported: 0,
            manifest: Weak::new(),
            warned: snapshot.is_new().then_some(0),
        }
    }

    /// Whether the manifest is another than at the last call.
    pub fn take_in(&mut self, snapshot: &Snapshot) -> bool {
        let is_other = self.manifest.as_ptr() != Arc::as_ptr(&snapshot.manifest);
        if is_other {
            if self.manifest.as_ptr() != Weak::new().as_ptr() {
                self.warned.get_or_insert(0);
            }
            self.manifest = Arc::downgrade(&snapshot.manifest);
            self.act.clear();
            self.report.clear();
        }
        is_other
    }

    /// Whether to reconcile an object that has not been edited.
    pub fn should_reconcile(&self, rings: Rings, triggers: Option<&Triggers>) -> bool {
        let is_evicted =
            || triggers.is_some_and(Triggers::is_evicted) && !self.reconcile.is_waiting();
        rings.has(Reason::Reconcile) || self.reconcile.is_due() || is_evicted()
    }

    /// Notes how reconciling went, and returns the stage that follows, unless that stays as it is.
    pub fn conclude<Plan>(
        &mut self,
        key: &Key,
        outcome: Result<Stage<Plan>, Setback>,
        is_incomplete: impl FnOnce(&Plan) -> bool,
    ) -> Option<Stage<Plan>> {
        self.reported = 0;
        let cause = match outcome.map_err(|setback| setback.in_view_of(&self.reconcile)) {
            Ok(stage) => {
                match stage.plan().is_some_and(|plan| is_incomplete(&plan)) {
                    true => self.reconcile.failed(true),
                    false => self.reconcile.clear(),
                }
                return Some(stage);
            }
            Err(Setback::Passing(cause) | Setback::Failing(cause)) => {
                // One conflict or handover is nothing to speak of.
                if self.reconcile.failures() == 2 {
                    tracing::warn!(object = %key, "{cause}");
                }
                self.reconcile.failed(false);
                return None;
            }
            Err(Setback::Invalid(cause)) => {
                self.reconcile.clear();
                cause
            }
            Err(Setback::Lacking(cause)) => {
                self.reconcile.failed(true);
                cause
            }
        };
        // Active becomes Unknown, so the stamp is all that a successor will have.
        self.observe(key, false);
        Some(Stage::Failed(cause))
    }

    /// Gives each warning an event, unless they have had theirs.
    pub fn warn<K: Sharded>(
        &mut self,
        shard: &Shard,
        record: &Record<K>,
        warnings: Option<Vec<String>>,
    ) {
        let Some(warnings) = warnings else {
            return;
        };
        let all = digest(&warnings);
        if self.warned.replace(all).is_some_and(|before| before != all) {
            for warning in warnings {
                record.warn(shard, "KEDAScalerInfo", warning);
            }
        }
    }

    /// Notes how a write of the status went.
    pub fn after_report<T: Managed>(
        &mut self,
        shard: &Shard,
        record: &Record<T::Resource>,
        outcome: &Result<(), Error>,
    ) {
        if let Err(error) = outcome
            && error.is_lasting()
            && !error.is_not_found()
            && self.report.failures() == 0
        {
            record.warn(
                shard,
                T::REASONS.update_failed,
                format!("cannot write the status: {error}"),
            );
        }
        self.report.after(outcome);
    }

    pub fn observe(&mut self, key: &Key, active: bool) {
        let extra = (key.digest() >> 16) % (HEARTBEAT.as_secs().unsigned_abs() / 5);
        let heartbeat = HEARTBEAT + SignedDuration::from_secs(extra.cast_signed());
        self.activity.observe(active, Timestamp::now(), heartbeat);
    }

    /// When the turn that `began` should be followed by another.
    pub fn next_turn(
        &self,
        began: Instant,
        triggers: Option<Result<&Triggers, Evicted>>,
    ) -> Option<Instant> {
        let poll = triggers.and_then(|triggers| match triggers {
            Ok(triggers) => triggers.due(),
            Err(Evicted) => Some(Instant::now() + AFTER_EVICTION),
        });
        // A retry that was due already has either been made, or is no longer needed.
        let retries = [&self.reconcile, &self.act, &self.report].map(Retry::at);
        retries
            .into_iter()
            .flatten()
            .filter(|at| *at > began)
            .chain(poll)
            .min()
    }
}
