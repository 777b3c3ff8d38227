//! One ScaledObject, from its manifest to its workload's replica count.
//!
//! When something has changed, `reconcile` turns the manifest into a [`Plan`] and an HPA. After each
//! read of a trigger, `activation` moves the workload to or from zero, and `report` keeps the
//! status true. Between one replica and many the HPA decides, and asks for each `metric`;
//! or, in `direct` mode, the turn does. A shard that only watches does `observe` in place of all that.

mod activation;
mod deletion;
mod direct;
mod explain;
mod hpa;
mod metric;
mod observe;
mod reconcile;
mod report;
mod takeover;

use std::sync::Arc;

use parking_lot::Mutex;
use shoal_api::{ScaledObject, ScaledObjectStatus};
use shoal_scaling::{ActivationPolicy, Controls, MetricPolicy};
use shoal_sharding::SlotSet;
use tokio::{sync::oneshot, time::Instant};

use self::{
    direct::{Course, Driver},
    metric::Goal,
};
pub use self::{hpa::Hpas, metric::NoMetric};
use crate::{
    fleet::{Managed, Progress, Reason, Reasons, Record, Snapshot, Stage, Standing},
    series::Vitals,
    shard::Shard,
    targets::Target,
    triggers::{Evicted, Triggers},
};

/// The one external metric of an object with `scalingModifiers`.
pub const COMPOSITE_METRIC: &str = "composite-metric";

pub struct Object {
    pub record: Record<ScaledObject>,
    pub stage: Mutex<Stage<Plan>>,
    pub vitals: Vitals,
    /// Only an explanation ever waits for this.
    state: tokio::sync::Mutex<State>,
}

/// A valid manifest, ready for use.
pub struct Plan {
    pub triggers: Arc<Triggers>,
    pub metrics: MetricPolicy,
    pub controls: Controls,
    activation: ActivationPolicy,
    driver: Driver,
    target: Arc<Target>,
}

struct State {
    progress: Progress,
    /// Kept while the object is invalid or paused too, so that a missing workload is seen to appear.
    target: Option<Arc<Target>>,
    /// Built for a plan that has not come into force, because its HPA could not be written.
    unused_triggers: Option<Arc<Triggers>>,
    hpa: Option<hpa::Synced>,
    course: Course,
    original_replicas: Option<i32>,
    /// The paused count that the workload has been set to. It is set after each edit, and not held there.
    paused_at: Option<i32>,
    /// A push counts as activity until the next poll could have seen the work.
    pushed_until: Option<Instant>,
    /// While a scale-down waits for readings that are no older than this.
    confirming: Option<Instant>,
    /// What the last owner had settled on, until the first reconcile makes `trust` of it.
    inherited_activity: Option<bool>,
    trust: Option<takeover::Trust>,
}

/// One turn of one object.
struct Turn<'a> {
    shard: &'a Shard,
    object: &'a Object,
    record: &'a Record<ScaledObject>,
    state: &'a mut State,
    /// The version that this turn acts on.
    snapshot: Arc<Snapshot>,
}

impl Managed for Object {
    type Resource = ScaledObject;

    const REASONS: Reasons = Reasons {
        ready: "ScaledObjectReady",
        check_failed: "ScaledObjectCheckFailed",
        update_failed: "ScaledObjectUpdateFailed",
        paused: "ScaledObjectPaused",
        unpaused: "ScaledObjectUnpaused",
        deleted: "ScaledObjectDeleted",
    };

    fn adopt(record: Record<ScaledObject>) -> Self {
        let snapshot = record.latest();
        let status: ScaledObjectStatus = snapshot.status();
        let state = State {
            progress: Progress::inherit(
                &snapshot,
                &status.conditions,
                status.last_active_time.as_ref(),
            ),
            target: None,
            unused_triggers: None,
            hpa: None,
            course: Course::Unknown,
            original_replicas: status.original_replica_count,
            paused_at: status.paused_replica_count,
            pushed_until: None,
            confirming: None,
            inherited_activity: takeover::settled_activity(&status),
            trust: None,
        };
        Self {
            record,
            stage: Mutex::new(Stage::Loading),
            vitals: Vitals::default(),
            state: state.into(),
        }
    }

    fn record(&self) -> &Record<ScaledObject> {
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
        turn.run().await
    }

    async fn watch_owned(shard: &Shard, slots: SlotSet, listed: oneshot::Sender<()>) {
        shard.hpas.watch(shard, slots, listed).await;
    }
}

type Polled<'a> = Result<&'a Triggers, Evicted>;

impl Turn<'_> {
    // The rare steps are boxed, so that the common turn is a small task.
    async fn run(mut self) -> Option<Instant> {
        let began = Instant::now();
        let rings = self.record.bell.answer();
        // Only now, so that no ring is answered with an older version than the one it was for.
        self.snapshot = self.record.latest();
        let observes = self.shard.cluster.observes_only();
        if self.snapshot.terminating {
            if !observes {
                Box::pin(self.finalize()).await;
            }
            return self.state.progress.next_turn(began, None);
        }

        let edited = self.state.progress.take_in(&self.snapshot);
        let triggers = self.stage().plan().map(|plan| plan.triggers.clone());
        let reconcile = edited
            || self
                .state
                .progress
                .should_reconcile(rings, triggers.as_deref());
        if reconcile {
            Box::pin(self.reconcile(edited, triggers)).await;
        }

        if observes {
            return Box::pin(self.observe(began)).await;
        }

        let standing = match self.stage() {
            Stage::Loading => None,
            Stage::Failed(cause) => Some(Standing::failed(cause)),
            Stage::Paused => Some(Standing::paused()),
            Stage::Scaling(plan) => {
                if rings.has(Reason::Pushed) {
                    self.state.pushed_until = Some(began + plan.triggers.interval);
                    self.size_after_push(&plan, began);
                }
                let has_news = reconcile || !rings.is_empty();
                let triggers = match plan.driver.autoscaler() {
                    None => Some(self.poll_and_act(&plan, has_news).await),
                    Some(_) => self.act_and_poll(&plan, has_news).await,
                };
                let next = self.state.progress.next_turn(began, triggers);
                let check = self.state.trust.map(|trust| trust.until);
                return next.into_iter().chain(check.filter(|at| *at > began)).min();
            }
        };
        if let Some(standing) = standing {
            self.report(&standing).await;
        }
        self.state.progress.next_turn(began, None)
    }

    /// Beside an HPA, each trigger keeps its own time.
    async fn poll_and_act<'p>(&mut self, plan: &'p Plan, has_news: bool) -> Polled<'p> {
        let polled = self.poll(plan);
        // With nothing new but a read begun, the decision waits for that read to ring.
        if has_news || matches!(polled, Ok(false)) {
            self.act_and_report(plan).await;
        }
        polled.map(|_| &*plan.triggers)
    }

    /// Direct scaling decides on a whole poll, so the next begins only once the last has ended and
    /// had its say. `None` until then: the read under way rings when it ends.
    async fn act_and_poll<'p>(&mut self, plan: &'p Plan, has_news: bool) -> Option<Polled<'p>> {
        let is_reading = plan.triggers.is_being_read();
        let is_due = plan.triggers.due().is_some_and(|due| due <= Instant::now());
        if has_news || is_reading || !is_due {
            self.act_and_report(plan).await;
        }
        (!is_reading).then(|| self.poll(plan).map(|_| &*plan.triggers))
    }

    /// Whether a read was begun.
    fn poll(&self, plan: &Plan) -> Result<bool, Evicted> {
        let lag = plan.triggers.poll()?;
        Ok(lag
            .inspect(|lag| self.object.vitals.set_lag(*lag))
            .is_some())
    }

    async fn act_and_report(&mut self, plan: &Plan) {
        if !self.rests_on_trust(plan)
            && let Some(standing) = self.activate(plan).await
        {
            self.report(&standing).await;
        }
    }

    fn stage(&self) -> Stage<Plan> {
        self.object.stage.lock().clone()
    }
}
