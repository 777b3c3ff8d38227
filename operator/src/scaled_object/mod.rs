//! One ScaledObject, from its manifest to its workload's replica count.
//!
//! The coordinator's `labelling` gives the object its slot. [`crate::controller`] then sees it in
//! its `intake`, and its `scheduler` calls `run` below. The last step is a write in [`crate::targets`].
//!
//! When something has changed, `reconcile` turns the manifest into a [`Plan`]. Then each run asks
//! [`shoal_scaling::object`] what to do, step by step. The `writer` carries that out and keeps the
//! `status` true; in a shard that only watches, the `observer` compares it with the cluster instead.
//! Between one replica and many the HPA decides, unless scaling is direct, and asks for each `metric`.
//! The types that all these share are in `state`.

mod deletion;
mod explain;
mod hpa;
pub mod hpa_wait;
mod metric;
mod observer;
mod reconcile;
mod replicas;
mod rival;
mod state;
mod status;
pub mod trial;
mod writer;

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use shoal_api::{ScaledObject, ScaledObjectStatus};
use shoal_cluster::{Key, Priority};
use shoal_scaling::{
    Failure, Mode, Pause, Retry, Step,
    activity::Takeover,
    direct::usage::Measurement,
    object::{self, Desired, Effect, Event, Wakeup},
    retry::FailureKind,
    status::Readiness,
    status::{Reasons, SCALED_OBJECT},
};
use shoal_sharding::SlotSet;
use tokio::sync::oneshot;

pub use self::{
    metric::NoMetric,
    state::{Object, Plan, Shared},
};
use self::{
    observer::Observer,
    state::{Executor, Run, State},
    writer::Writer,
};
use crate::{
    context::Context,
    controller::{
        Controller, Managed, Phase, Reason, Reconciler, Record, StatusWriter, call_failed, now,
    },
    metrics::{METRICS, ObjectMetrics},
};

/// A paused count is checked this often too, since the watch of the workload may be refused.
const PAUSED_CHECK: Duration = Duration::from_secs(30);

impl Managed for Object {
    type Resource = ScaledObject;
    type Shared = Shared;

    const REASONS: Reasons = SCALED_OBJECT;
    const IS_WATCHED_LAZILY: bool = false;
    const IS_LISTED_AHEAD: bool = true;

    fn adopt(record: Record<ScaledObject>, takeover: Takeover) -> Self {
        let snapshot = record.latest();
        let status: ScaledObjectStatus = snapshot.status();
        let mut rivalry = rival::Rivalry::default();
        if snapshot.is_new() && !snapshot.is_from_coordinator {
            rivalry.suspect();
        }
        let state = State {
            decisions: object::State::new((!snapshot.is_new()).then_some(&status), takeover),
            reconciler: Reconciler::new(&snapshot),
            status: StatusWriter::new(&snapshot),
            target: None,
            workload: 0,
            unused_triggers: None,
            hpa: None,
            pods: None,
            hold: None,
            original_replicas: status.original_replica_count,
            rivalry,
            deletion: Retry::default(),
        };
        Self {
            record,
            phase: Mutex::new(Phase::Loading),
            metrics: ObjectMetrics::default(),
            hpa_wait: Default::default(),
            replicas: Default::default(),
            state: state.into(),
        }
    }

    fn record(&self) -> &Record<ScaledObject> {
        &self.record
    }

    async fn run(&self, context: &Context, shared: &Shared) -> Option<Instant> {
        if let Some(reason) = self.record.stand_aside(context) {
            *self.phase.lock() = Phase::Failed(reason);
            self.hpa_wait.suspend();
            return None;
        }
        let mut state = self.state.lock().await;
        let run = Run {
            context,
            shared,
            object: self,
            record: &self.record,
            state: &mut state,
            snapshot: self.record.latest(),
            replicas: None,
        };
        match context.cluster.observes_only() {
            true => Box::pin(run.with(Observer::default())).await,
            false => run.with(Writer).await,
        }
    }

    async fn watch_owned(
        controller: &Controller<Self>,
        slots: SlotSet,
        listed: oneshot::Sender<()>,
    ) {
        let notifier = |owner: &Key| Some(controller.get(owner)?.record.notifier.clone());
        let (hpas, changes) = (&controller.shared.hpas, controller.watch_slots(slots));
        let followed = || *controller.slots().borrow().followed();
        hpas.watch(
            &controller.context,
            slots,
            followed,
            changes,
            notifier,
            listed,
        )
        .await;
    }
}

impl Run<'_> {
    // The rare steps are boxed, so that the common run is a small task.
    async fn with(mut self, mut executor: impl Executor) -> Option<Instant> {
        let reasons = self.record.notifier.take();
        // Only now, so that no reason is answered with an older version than the one it was for.
        self.snapshot = self.record.latest();
        if self.snapshot.terminating {
            *self.object.phase.lock() = Phase::Failed("the ScaledObject is being deleted".into());
            return Box::pin(executor.finalize(&mut self)).await;
        }

        let due = (self.state.reconciler).begin(&self.snapshot, reasons, &self.object.phase);
        let has_news = due.is_some() || !reasons.is_empty();
        if let Some(due) = due {
            Box::pin(self.reconcile(&mut executor, due)).await;
        }

        let phase = self.phase();
        if let Phase::Loading = phase {
            return self.state.reconciler.end(None);
        }
        let status = (self.state.reconciler.has_new_status(&self.snapshot))
            .then(|| self.snapshot.status::<ScaledObjectStatus>());
        let mut event = Event::Wakeup(Wakeup {
            has_news,
            is_pushed: reasons.has(Reason::Pushed),
            stamp: status.and_then(|status| Some(status.last_active_time?.0)),
        });
        let next = loop {
            event = match self.decide(&phase, event) {
                Step::Do(effect) => self.execute(&mut executor, effect).await,
                Step::Wait(next) => break next,
            };
        };
        let has_hpa = matches!(&phase, Phase::Scaling(plan) if plan.policy.mode == Mode::Hpa);
        if !has_hpa || self.replicas.as_ref().is_some_and(|it| it.count == 0) {
            self.object.hpa_wait.suspend();
        }
        self.publish(&phase);
        let is_held = matches!(phase, Phase::Paused(Pause::At(_) | Pause::AtMost(_)));
        let check = (is_held || self.state.hold.is_some()).then(|| Instant::now() + PAUSED_CHECK);
        let times = [next, check, executor.next_run()];
        (self.state.reconciler).end(times.into_iter().flatten().min())
    }

    /// The next step that takes time. Reads are begun here, under the lock that they are decided under.
    /// When one brings news, `triggers::reader` queues the object again with [`Reason::Decide`].
    fn decide(&mut self, phase: &Phase<Plan>, mut event: Event) -> Step<Effect> {
        let decisions = &mut self.state.decisions;
        let plan = match phase {
            Phase::Loading => return Step::Wait(None),
            Phase::Failed(cause) => {
                let desired = self
                    .state
                    .hold
                    .map_or(Desired::Invalid(cause), Desired::Paused);
                return decisions.decide(desired, event, now());
            }
            Phase::Paused(pause) => return decisions.decide(Desired::Paused(*pause), event, now()),
            Phase::Scaling(plan) => plan,
        };
        let mut readings = plan.triggers.reader.lock();
        loop {
            let desired = Desired::Scaling(&plan.policy, &mut readings.poller);
            match decisions.decide(desired, event, now()) {
                Step::Do(Effect::Read(reads)) => {
                    reads.lag.inspect(|lag| self.object.metrics.set_lag(*lag));
                    if let Err(retry) = plan.triggers.start(&mut readings, reads) {
                        return Step::Wait(Some(retry));
                    }
                }
                other => return other,
            }
            event = Event::Done;
        }
    }

    async fn execute(&mut self, executor: &mut impl Executor, effect: Effect) -> Event {
        match effect {
            Effect::Read(_) => Event::Done,
            Effect::GetReplicas => {
                let replicas = async { self.target()?.replicas(Priority::Scaling).await }.await;
                self.replicas = replicas.as_ref().ok().cloned();
                Event::Replicas(replicas.map(|replicas| replicas.count))
            }
            Effect::CountReadyPods => Event::ReadyPods(Box::pin(self.ready_pods()).await),
            Effect::Measure { is_afresh } => {
                Event::Measured(Box::pin(self.measure(is_afresh)).await)
            }
            Effect::WriteStatus(mut report, purpose) => {
                if let (Phase::Failed(cause), Some(_)) = (self.phase(), self.state.hold) {
                    (report.readiness, report.paused) =
                        (Some(Readiness::CheckFailed(cause)), false);
                }
                self.state.reconciler.amend(&mut report);
                Event::StatusWritten(purpose, executor.write_status(self, report, purpose).await)
            }
            Effect::RestHpa(rests) => {
                Event::HpaRested(rests, Box::pin(executor.rest_hpa(self, rests)).await)
            }
            Effect::Scale { change, is_retry } => {
                let outcome = Box::pin(executor.scale(self, change, is_retry)).await;
                Event::Scaled(change, outcome)
            }
            Effect::Warn(cause) => {
                (self.record).warn(self.context, "FailedComputeMetricsReplicas", &*cause);
                Event::Done
            }
        }
    }

    async fn measure(&mut self, is_afresh: bool) -> Result<Measurement, Failure> {
        let changed = || Failure::new(FailureKind::Conflict, "the object has changed");
        let plan = self.phase().plan().ok_or_else(changed)?;
        self.state.pods.take_if(|_| is_afresh);
        let measured = (self.shared.usage)
            .measure(&plan.target, &plan.triggers, &mut self.state.pods)
            .await;
        METRICS
            .measurements
            .with_label_values(&[if measured.is_ok() { "ok" } else { "error" }])
            .inc();
        measured
    }

    async fn ready_pods(&self) -> Result<u32, Failure> {
        let pods = self.target()?.ready_pods().await;
        pods.map_err(|error| call_failed("cannot count the pods", &error))
    }
}
