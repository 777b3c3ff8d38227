//! One ScaledJob, from its manifest to its Jobs.
//!
//! At each poll the `index` counts the Jobs that exist and the `ledger` those that are on their way.
//! `launch` starts what is missing, `cleanup` deletes what is old, and `report` keeps the status true.
//! A shard that only watches does `observe` in place of all that.

mod cleanup;
mod explain;
mod index;
mod launch;
mod ledger;
mod observe;
mod reconcile;
mod report;
mod template;

use std::sync::Arc;

use parking_lot::Mutex;
use shoal_api::{PropagationPolicy, ScaledJob, ScaledJobStatus};
use shoal_scaling::jobs::JobPolicy;
use shoal_sharding::SlotSet;
use tokio::{sync::oneshot, time::Instant};

pub use self::index::Jobs;
use self::ledger::Ledger;
use crate::{
    fleet::{Managed, Progress, Reason, Reasons, Record, Retry, Snapshot, Stage, Standing},
    series::Vitals,
    shard::Shard,
    triggers::Triggers,
};

pub struct Object {
    pub record: Record<ScaledJob>,
    pub stage: Mutex<Stage<Plan>>,
    pub vitals: Vitals,
    ledger: Mutex<Ledger>,
    /// Only the turn locks this, so nobody ever waits for it.
    state: tokio::sync::Mutex<State>,
}

/// A valid manifest, ready for use.
pub struct Plan {
    pub triggers: Arc<Triggers>,
    policy: JobPolicy,
    pending_pod_conditions: Vec<String>,
    keep_complete: usize,
    keep_failed: usize,
    /// How the Jobs of earlier specs are deleted, if they are.
    rollout: Option<PropagationPolicy>,
}

struct State {
    progress: Progress,
    cleanup: Retry,
    /// What the last poll found.
    standing: Option<Standing>,
    /// The generation that the object had when it came to this shard.
    first_generation: i64,
    /// Why the last Jobs could not be made, if that will not pass by itself.
    refusal: Option<Arc<str>>,
    /// For an observer: a digest of the Jobs that there were at the last poll.
    seen_jobs: u64,
}

/// One turn of one object.
struct Turn<'a> {
    shard: &'a Shard,
    object: &'a Object,
    record: &'a Record<ScaledJob>,
    state: &'a mut State,
    /// The version that this turn acts on.
    snapshot: Arc<Snapshot>,
}

impl Managed for Object {
    type Resource = ScaledJob;

    const REASONS: Reasons = Reasons {
        ready: "ScaledJobReady",
        check_failed: "ScaledJobCheckFailed",
        update_failed: "ScaledJobUpdateFailed",
        paused: "ScaledJobPaused",
        unpaused: "ScaledJobUnpaused",
        deleted: "ScaledJobDeleted",
    };

    fn adopt(record: Record<ScaledJob>) -> Self {
        let snapshot = record.latest();
        let status: ScaledJobStatus = snapshot.status();
        let state = State {
            progress: Progress::inherit(
                &snapshot,
                &status.conditions,
                status.last_active_time.as_ref(),
            ),
            cleanup: Retry::default(),
            standing: None,
            first_generation: snapshot.manifest.generation,
            refusal: None,
            seen_jobs: 0,
        };
        Self {
            ledger: Mutex::new(Ledger::new(
                record.key().name(),
                &record.uid,
                status.job_sequence.unwrap_or_default(),
            )),
            record,
            stage: Mutex::new(Stage::Loading),
            vitals: Vitals::default(),
            state: state.into(),
        }
    }

    fn record(&self) -> &Record<ScaledJob> {
        &self.record
    }

    async fn turn(&self, shard: &Shard) -> Option<Instant> {
        let mut state = self.state.lock().await;
        let turn = Turn {
            shard,
            object: self,
            record: &self.record,
            state: &mut state,
            snapshot: self.record.latest(),
        };
        Box::pin(turn.run()).await
    }

    async fn watch_owned(shard: &Shard, slots: SlotSet, listed: oneshot::Sender<()>) {
        shard.jobs.watch(shard, slots, listed).await;
    }
}

impl Turn<'_> {
    async fn run(mut self) -> Option<Instant> {
        let began = Instant::now();
        let rings = self.record.bell.answer();
        // Only now, so that no ring is answered with an older version than the one it was for.
        self.snapshot = self.record.latest();
        let observes = self.shard.cluster.observes_only();
        if self.snapshot.terminating && !observes {
            *self.object.stage.lock() = Stage::Failed("the ScaledJob is being deleted".into());
            let released = self
                .record
                .set_finalizer(self.shard, &mut self.snapshot, false)
                .await;
            self.state.progress.act.after(&released);
            return self.state.progress.next_turn(began, None);
        }

        let edited = self.state.progress.take_in(&self.snapshot);
        let triggers = self.stage().plan().map(|plan| plan.triggers.clone());
        if edited
            || self
                .state
                .progress
                .should_reconcile(rings, triggers.as_deref())
        {
            self.reconcile(edited, triggers).await;
        }
        if observes {
            return self.observe(began).await;
        }
        self.remove_strays().await;

        let plan = self.stage().plan();
        let mut triggers = None;
        match (self.stage(), &plan) {
            (_, Some(plan)) => {
                if rings.has(Reason::Pushed) {
                    plan.triggers.insist_on(began);
                }
                triggers = Some(self.poll(plan).await.map(|()| &*plan.triggers));
            }
            (Stage::Failed(cause), _) => self.stand_still(Standing::failed(cause)),
            (Stage::Paused, _) => self.stand_still(Standing::paused()),
            _ => self.state.standing = None,
        }
        self.report().await;
        self.state.progress.next_turn(began, triggers)
    }

    fn stand_still(&mut self, standing: Standing) {
        self.object.ledger.lock().abandon();
        self.state.standing = Some(standing);
    }

    fn stage(&self) -> Stage<Plan> {
        self.object.stage.lock().clone()
    }
}
