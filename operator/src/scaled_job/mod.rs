//! One ScaledJob, from its manifest to its Jobs.
//!
//! When something has changed, `reconcile` turns the manifest into a [`Plan`]. Then each run shows
//! [`shoal_scaling::jobs`] the Jobs in the `index`, and asks what to do, step by step. The `writer`
//! carries that out and keeps the `status` true; in a shard that only watches, the `observer` compares
//! it with the cluster instead. The types that all these share are in `state`.

mod explain;
mod index;
mod observer;
mod reconcile;
mod state;
mod status;
mod template;
pub mod trial;
mod writer;

use std::time::Instant;

use parking_lot::Mutex;
use shoal_api::{ScaledJob, ScaledJobStatus};
use shoal_cluster::Key;
use shoal_scaling::{
    Retry, Step,
    activity::Takeover,
    jobs::{self, Desired, Effect, Event, Job, Sequence, Wakeup},
    status::{Reasons, SCALED_JOB},
};
use shoal_sharding::SlotSet;
use tokio::sync::oneshot;

pub use self::state::{Object, Shared};
use self::{
    observer::Observer,
    state::{Executor, Plan, Run, State},
    writer::Writer,
};
use crate::{
    context::Context,
    controller::{Controller, Managed, Phase, Reason, Reconciler, Record, StatusWriter, now},
    metrics::ObjectMetrics,
};

impl Managed for Object {
    type Resource = ScaledJob;
    type Shared = Shared;

    const REASONS: Reasons = SCALED_JOB;
    const IS_WATCHED_LAZILY: bool = true;
    /// Only a list made after the handover is sure to show every Job that the last owner created.
    const IS_LISTED_AHEAD: bool = false;

    fn adopt(record: Record<ScaledJob>, takeover: Takeover) -> Self {
        let snapshot = record.latest();
        let sequence = Sequence::new(record.key().name(), &record.uid);
        let template = template::hash(&snapshot.manifest).ok();
        let decisions = jobs::State::new(
            sequence,
            &snapshot.status(),
            template,
            takeover,
            Instant::now(),
        );
        let state = State {
            reconciler: Reconciler::new(&snapshot),
            status: StatusWriter::new(&snapshot),
            deletion: Retry::default(),
            is_refused: false,
            comparison: None,
        };
        Self {
            record,
            phase: Mutex::new(Phase::Loading),
            metrics: ObjectMetrics::default(),
            jobs: Default::default(),
            decisions: decisions.into(),
            state: state.into(),
        }
    }

    fn record(&self) -> &Record<ScaledJob> {
        &self.record
    }

    async fn run(&self, context: &Context, shared: &Shared) -> Option<Instant> {
        if let Some(reason) = self.record.stand_aside(context) {
            *self.phase.lock() = Phase::Failed(reason);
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
        };
        match context.cluster.observes_only() {
            true => Box::pin(run.with(Observer::default())).await,
            false => Box::pin(run.with(Writer::default())).await,
        }
    }

    async fn watch_owned(
        controller: &Controller<Self>,
        slots: SlotSet,
        listed: oneshot::Sender<()>,
    ) {
        let on_new_job = |owner: &Key, job: &Key| {
            if let Some(object) = controller.get(owner)
                && object.decisions.lock().job_appeared(job.name())
            {
                object.record.notifier.notify(Reason::Decide);
            }
        };
        let feed = index::Feed {
            context: &controller.context,
            watches: &controller.watches,
            slots,
            on_new_job: &on_new_job,
        };
        controller.shared.jobs.watch(feed, listed).await;
    }
}

impl Run<'_> {
    async fn with(mut self, mut executor: impl Executor) -> Option<Instant> {
        let reasons = self.record.notifier.take();
        // Only now, so that no reason is answered with an older version than the one it was for.
        self.snapshot = self.record.latest();
        if self.snapshot.terminating {
            *self.object.phase.lock() = Phase::Failed("the ScaledJob is being deleted".into());
            let released = executor.remove_finalizer(&mut self).await;
            self.state.deletion.after(&released, Instant::now());
            return self.state.deletion.at();
        }

        let due = (self.state.reconciler).begin(&self.snapshot, reasons, &self.object.phase);
        if let Some(due) = due {
            Box::pin(self.reconcile(&mut executor, due)).await;
        }

        let phase = self.phase();
        if let Phase::Loading = phase {
            return self.state.reconciler.end(None);
        }
        let status = (self.state.reconciler.has_new_status(&self.snapshot))
            .then(|| self.snapshot.status::<ScaledJobStatus>());
        let mut event = Event::Wakeup(Wakeup {
            is_pushed: reasons.has(Reason::Pushed),
            sequence: status.and_then(|status| status.job_sequence),
        });
        let next = loop {
            event = match self.decide(&phase, event) {
                Step::Do(effect) => executor.execute(&mut self, effect).await,
                Step::Wait(next) => break next,
            };
        };
        self.publish(&phase);
        let next = next.into_iter().chain(executor.finish(&self)).min();
        self.state.reconciler.end(next)
    }

    /// Leaves the count of Jobs where problems and the history find it.
    fn publish(&self, phase: &Phase<Plan>) {
        let plan = phase.plan();
        let facts = plan
            .as_ref()
            .and_then(|plan| self.object.demand(plan, self.shared));
        let mut is_at_maximum = false;
        if let Some((plan, (demand, Some(counts)))) = plan.zip(facts) {
            is_at_maximum = plan.policy.count.is_at_maximum(demand, counts);
            plan.triggers
                .note_history(counts.unfinished as i32, self.shared.scalers.len());
        }
        self.object.jobs.lock().set_at_maximum(is_at_maximum);
    }

    /// The next step that takes time.
    fn decide(&self, phase: &Phase<Plan>, event: Event) -> Step<Effect> {
        let desired = match phase {
            Phase::Loading => return Step::Wait(None),
            Phase::Failed(cause) => Desired::Invalid(cause),
            Phase::Paused(_) => Desired::Paused,
            Phase::Scaling(plan) => {
                let (key, conditions) = (self.record.key(), &plan.pending_pod_conditions);
                return (self.shared.jobs)
                    .with(key, conditions, |jobs| self.poll(plan, jobs, event));
            }
        };
        (self.object.decisions.lock()).decide(desired, None, event, now())
    }

    /// Reads are begun here, under the lock that they are decided under.
    fn poll(&self, plan: &Plan, jobs: Option<&[Job]>, mut event: Event) -> Step<Effect> {
        let mut decisions = self.object.decisions.lock();
        let mut readings = plan.triggers.reader.lock();
        loop {
            let desired = Desired::Scaling(&plan.policy, &mut readings.poller);
            match decisions.decide(desired, jobs, event, now()) {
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
}
