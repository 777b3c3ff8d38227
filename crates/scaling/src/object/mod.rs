//! The decisions for one ScaledObject.
//!
//! [`State::decide`] is told what has happened, and returns one [`Step`]. Each effect's outcome comes
//! back as the next event, so everything is weighed afresh before each write. `scaling` has the
//! rules for an object that is neither paused nor invalid, and `steering` those of an awake workload.

mod effect;
mod policy;
mod scaling;
mod steering;
#[cfg(test)]
mod tests;
mod trial;

use std::{sync::Arc, time::Instant};

use jiff::SignedDuration;
use shoal_api::{ConditionType, ScaledObjectStatus};

use self::steering::Steering;
pub use self::{
    effect::{Cause, Change, Effect, Event, Purpose, Wakeup},
    policy::Policy,
};
use crate::{
    Activity, Failure, Mode, Now, Pause, Retry, Step,
    activity::Takeover,
    direct::{Decision, usage::Measurement},
    poll::Poller,
    retry::FailureKind,
    status::{ActiveState, Readiness, Report},
};

/// A status is written before its workload is woken, and for this long the second write may be outstanding.
const WAKING: SignedDuration = SignedDuration::from_mins(1);

/// What the manifest has come to.
pub enum Desired<'a> {
    Invalid(&'a Arc<str>),
    Paused(Pause),
    Scaling(&'a Policy, &'a mut Poller),
}

/// There is one for every object, so what few of them have is boxed.
pub struct State {
    activity: Activity,
    inherited: Inherited,
    workload: WorkloadState,
    /// A push counts as activity until the next poll could have seen the work.
    pushed_until: Option<Box<Instant>>,
    /// Whether the HPA leaves the workload at its idle count. `None` until that is known.
    hpa_rests: Option<bool>,
    paused_at: Option<i32>,
    /// Changes are only noted, and someone else makes them.
    is_shadowing: bool,
    read: Retry,
    scale: Retry,
    report: Retry,
    /// Only between a wakeup and the wait that ends it.
    run: Option<Box<Run>>,
}

/// What the last owner left, until the workload has first been looked at.
struct Inherited {
    has_status: bool,
    /// Its status says that no trigger is active, and no cooldown is running.
    was_idle: bool,
    /// Whether the triggers were active, if nothing was amiss or left to do.
    settled: Option<bool>,
    /// While the triggers agree with `settled`, the workload is not looked at before this.
    check_at: Option<Box<Instant>>,
}

/// What is known of the workload's past.
enum WorkloadState {
    Unknown,
    Asleep,
    Awake(Box<Steering>),
}

/// What has been learnt and done since the wakeup.
#[derive(Default)]
struct Run {
    wakeup: Wakeup,
    began: Option<Instant>,
    replicas: Option<Result<i32, Failure>>,
    ready_pods: Option<Result<u32, Failure>>,
    usage: Option<Result<Measurement, Failure>>,
    /// The status has been written ahead of a change.
    prepared: Option<Purpose>,
    /// A write was declined, so there is no point in the next.
    is_declined: bool,
    has_reported: bool,
}

impl State {
    /// Carries on from a status, which is `None` for a new object.
    pub fn new(stored: Option<&ScaledObjectStatus>, takeover: Takeover) -> Self {
        let empty = ScaledObjectStatus::default();
        let status = stored.unwrap_or(&empty);
        let (conditions, stamp) = (&status.conditions, status.last_active_time.as_ref());
        let left = ActiveState::of(conditions);
        let was_active = left.is_some_and(ActiveState::is_active);
        let is_waking =
            was_active && stamp.is_some_and(|it| takeover.at.duration_since(it.0) < WAKING);
        let is_in_order = !is_waking
            && conditions.is_true(ConditionType::Ready)
            && !conditions.is_true(ConditionType::Paused)
            && !conditions.is_true(ConditionType::Fallback)
            && status.original_replica_count.is_some()
            && left.is_some_and(|state| state != ActiveState::CoolingDown);
        Self {
            activity: Activity::inherit(was_active, stamp.map(|time| time.0), takeover),
            inherited: Inherited {
                has_status: stored.is_some(),
                was_idle: left == Some(ActiveState::Idle),
                settled: is_in_order.then_some(was_active),
                check_at: None,
            },
            workload: WorkloadState::Unknown,
            pushed_until: None,
            hpa_rests: None,
            paused_at: status.paused_replica_count,
            is_shadowing: false,
            read: Retry::default(),
            scale: Retry::default(),
            report: Retry::default(),
            run: None,
        }
    }

    pub fn decide(&mut self, desired: Desired, event: Event, now: Now) -> Step<Effect> {
        let mut run = self.run.take().unwrap_or_default();
        self.absorb(&mut run, &desired, event, now.instant);
        let step = match desired {
            Desired::Invalid(cause) => self.while_invalid(&run, cause, now),
            Desired::Paused(pause) => self.while_paused(&run, pause, now.instant),
            Desired::Scaling(policy, poller) => self.while_scaling(&mut run, policy, poller, now),
        };
        self.run = matches!(step, Step::Do(_)).then_some(run);
        step
    }

    /// Notes the work that `poller` has seen and no decision has, since a reconcile may replace it.
    pub fn note_work(&mut self, policy: &Policy, poller: &mut Poller, now: Now) {
        let active = (poller.last()).filter(|poll| policy.metrics.assess(&poll.samples, 0).active);
        if let Some(at) = active.map(|poll| poll.ended()).max(poller.take_active_at()) {
            self.activity.saw_work(now.wall_at(at));
        }
    }

    /// What failed under the last manifest may work under this one.
    pub fn edited(&mut self) {
        for retry in [&mut self.read, &mut self.scale, &mut self.report] {
            retry.clear();
        }
    }

    /// The manifest names another workload.
    pub fn retargeted(&mut self) {
        (self.workload, self.hpa_rests) = (WorkloadState::Unknown, None);
    }

    /// Reading the replica counts of a lost shard's thousands of workloads takes many seconds, and
    /// those whose triggers have changed must not wait behind the rest. So the first manifest may
    /// take the last owner's word, and have the workload checked at the time that `book` gives.
    /// Returns whether it does. A paused object has no `policy`.
    pub fn defer_check(
        &mut self,
        policy: Option<&Policy>,
        has_hpa: bool,
        book: impl FnOnce() -> Instant,
    ) -> bool {
        let is_first = self.inherited.check_at.take().is_none();
        let settled = self.inherited.settled.take().filter(|_| is_first);
        let has_floor = |it: &Policy| it.is_narrowed && it.range.idle.unwrap_or(it.range.min) > 0;
        let is_looked_after = |policy: &Policy| match policy.mode {
            // The rule may have begun while the object had no owner.
            _ if settled == Some(false) && has_floor(policy) => false,
            Mode::Direct => !has_hpa,
            _ => has_hpa && policy.hpa_idle_count().is_none(),
        };
        if settled.is_some() && policy.is_some_and(is_looked_after) {
            // No poll can tell that such an object's count is enough, so it waits only for its first.
            let needs_count =
                |it: &Policy| it.mode == Mode::Direct && (it.has_resources || it.is_narrowed);
            if settled == Some(true) && policy.is_some_and(needs_count) {
                return true;
            }
            (self.inherited.settled, self.inherited.check_at) = (settled, Some(book().into()));
        }
        self.inherited.check_at.is_some()
    }

    /// Whether the HPA should leave the workload at its idle count. It has `replicas` now.
    pub fn rests_hpa(&mut self, policy: &Policy, replicas: Option<i32>) -> bool {
        let is_asleep = replicas.map(|count| policy.activation.is_asleep(count));
        self.hpa_rests = policy.hpa_idle_count().and(self.hpa_rests.or(is_asleep));
        self.hpa_rests == Some(true)
    }

    pub fn activity(&self) -> &Activity {
        &self.activity
    }

    /// Whether a recent push still counts as activity.
    pub fn is_pushed(&self, now: Instant) -> bool {
        (self.pushed_until.as_deref()).is_some_and(|until| now < *until)
    }

    /// The count that the workload has been paused at.
    pub fn paused_at(&self) -> Option<i32> {
        self.paused_at
    }

    /// The last decision between one replica and many, and why a value gave no count.
    pub fn decision(&self) -> Option<(Decision, Option<&Arc<str>>)> {
        let WorkloadState::Awake(steering) = &self.workload else {
            return None;
        };
        Some((steering.decision?, steering.fault()))
    }

    fn absorb(&mut self, run: &mut Run, desired: &Desired, event: Event, now: Instant) {
        match event {
            Event::Wakeup(wakeup) => {
                *run = Run {
                    wakeup,
                    began: Some(now),
                    ..Run::default()
                };
                // The status that was inherited was not the last owner's last word.
                if wakeup.stamp.is_some_and(|it| self.activity.absorb(it)) {
                    (self.inherited.settled, self.inherited.check_at) = (None, None);
                }
            }
            Event::Done => {}
            Event::Replicas(replicas) => {
                self.read.after(&replicas, now);
                run.replicas = Some(replicas);
            }
            Event::ReadyPods(pods) => run.ready_pods = Some(pods),
            Event::Measured(usage) => run.usage = Some(usage),
            Event::StatusWritten(Purpose::Report, outcome) => {
                self.report.after(&outcome, now);
                run.has_reported = true;
            }
            Event::StatusWritten(purpose, Ok(())) => run.prepared = Some(purpose),
            // Work must not wait for a status that cannot be written. A successor that finds the
            // workload awake under an idle status grants the cooldown all the same.
            Event::StatusWritten(Purpose::Wake, Err(failure))
                if failure.kind != FailureKind::Conflict =>
            {
                run.prepared = Some(Purpose::Wake)
            }
            Event::HpaRested(rests, Ok(())) => self.hpa_rests = Some(rests),
            Event::Scaled(change, Ok(())) => {
                self.scale.clear();
                (run.replicas, run.prepared) = (Some(Ok(change.to)), None);
                if let (
                    WorkloadState::Awake(steering),
                    Desired::Scaling(policy, _),
                    Cause::Metrics(..),
                ) = (&mut self.workload, desired, change.cause)
                    && let Some(autoscaler) = &policy.autoscaler
                {
                    steering.scaled(autoscaler, change, now);
                }
            }
            Event::Scaled(_, Err(failure)) => {
                if let (WorkloadState::Awake(steering), FailureKind::Transient) =
                    (&mut self.workload, failure.kind)
                {
                    steering.may_have_scaled(now);
                }
                self.change_failed(run, &failure, now);
            }
            Event::HpaRested(_, Err(failure)) => {
                // It may have landed all the same.
                self.hpa_rests = None;
                self.change_failed(run, &failure, now);
            }
            Event::StatusWritten(_, Err(failure)) => self.change_failed(run, &failure, now),
        }
    }

    fn change_failed(&mut self, run: &mut Run, failure: &Failure, now: Instant) {
        self.scale.failed(failure, now);
        run.is_declined = failure.kind == FailureKind::Declined;
        self.is_shadowing |= run.is_declined;
    }

    fn while_invalid(&mut self, run: &Run, cause: &Arc<str>, now: Now) -> Step<Effect> {
        // Active becomes Unknown, so the stamp is all that a successor will have.
        self.activity.set_active(false);
        if let WorkloadState::Awake(steering) = &mut self.workload {
            steering.lapse(now.instant);
        }
        self.conclude(run, Some(Report::invalid(cause.clone())), None, now.instant)
    }

    fn while_paused(&mut self, run: &Run, pause: Pause, now: Instant) -> Step<Effect> {
        (self.workload, self.hpa_rests) = (WorkloadState::Unknown, None);
        self.paused_at = self.paused_at.filter(|count| Pause::At(*count) == pause);
        let (Pause::At(to) | Pause::AtMost(to)) = pause else {
            return self.conclude(run, Some(Report::paused(Readiness::Ready)), None, now);
        };
        let report = |state: &Self| Report::paused(state.fault().unwrap_or(Readiness::Ready));
        match run.replicas {
            None => return Step::Do(Effect::GetReplicas),
            Some(Ok(from)) if from <= to && pause == Pause::AtMost(to) => self.scale.clear(),
            Some(Ok(from)) if from == to => {
                self.paused_at = Some(to);
                self.scale.clear();
            }
            Some(Ok(from)) => {
                let cause = Cause::Pause;
                if let Some(effect) =
                    self.carry_out(run, Change { from, to, cause }, report(self), now)
                {
                    return Step::Do(effect);
                }
            }
            Some(Err(_)) => {}
        }
        self.conclude(run, Some(report(self)), None, now)
    }

    /// The next write on the way to `change`, unless one has failed.
    fn carry_out(&self, run: &Run, change: Change, report: Report, now: Instant) -> Option<Effect> {
        if run.is_declined || self.scale.is_waiting(now) {
            return None;
        }
        let purpose = match change.cause {
            _ if change.to < change.from => Some(Purpose::Fence),
            Cause::Activation => Some(Purpose::Wake),
            _ => None,
        };
        Some(match purpose.filter(|it| run.prepared != Some(*it)) {
            Some(purpose) => Effect::WriteStatus(report, purpose),
            None => Effect::Scale {
                change,
                is_retry: self.scale.failures() > 0,
            },
        })
    }

    /// A call that has kept failing.
    fn fault(&self) -> Option<Readiness> {
        let faults = [
            ("ErrorGettingCurrentReplicas", &self.read),
            ("FailedRescale", &self.scale),
        ];
        (faults.into_iter()).find_map(|(why, it)| Some(Readiness::Fault(why, it.fault()?.clone())))
    }

    /// Ends the run with a report, if there is one to give, and then waits for `next` or a retry.
    fn conclude(
        &self,
        run: &Run,
        report: Option<Report>,
        next: Option<Instant>,
        now: Instant,
    ) -> Step<Effect> {
        if let Some(report) = report.filter(|_| !run.has_reported && !self.report.is_waiting(now)) {
            return Step::Do(Effect::WriteStatus(report, Purpose::Report));
        }
        // This run has not asked again for a count that it could not read.
        let read = self
            .read
            .at()
            .filter(|_| matches!(run.replicas, Some(Err(_))));
        let retries = [&self.scale, &self.report].map(|retry| retry.waits_until(now));
        Step::wait_for(retries.into_iter().chain([read, next]))
    }
}
