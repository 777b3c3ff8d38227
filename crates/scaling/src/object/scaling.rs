//! From the polls of an object that is neither paused nor invalid to its workload's replica count.

use std::time::{Duration, Instant};

use super::{
    Cause, Change, Effect, Policy, Run, State, WorkloadState,
    steering::{Situation, Steer, Steering},
};
use crate::{
    Action, Assessment, Mode, Now, Step,
    direct::History,
    poll::Poller,
    status::{ActiveState, Readiness, Report},
};

/// A cooldown that has no longer to go is not worth a write of the status.
const NEARLY_COOLED: Duration = Duration::from_secs(1);

impl State {
    pub(super) fn while_scaling(
        &mut self,
        run: &mut Run,
        policy: &Policy,
        poller: &mut Poller,
        now: Now,
    ) -> Step<Effect> {
        self.paused_at = None;
        if std::mem::take(&mut run.wakeup.is_pushed) {
            self.take_push(policy, poller, now);
        }
        run.wakeup.has_news |= poller.take_new();
        if let Some(reads) = poller.start_due(now.instant) {
            // With nothing new but a poll begun, the decision waits for that to end.
            run.wakeup.has_news |= reads.lag.is_none();
            return Step::Do(Effect::Read(reads));
        }
        let is_waiting = poller.is_polling() && !poller.is_stalled(now.instant);
        if is_waiting && (!run.wakeup.has_news || poller.last().is_none()) {
            return self.wait(run, None, poller, None, now);
        }
        if self.takes_last_owners_word(policy, poller, now) {
            let check = self.inherited.check_at.as_deref().copied();
            return self.wait(run, None, poller, check, now);
        }
        match run.replicas {
            None => Step::Do(Effect::GetReplicas),
            Some(Ok(count)) => self.act(run, policy, poller, count, now),
            Some(Err(_)) => {
                // Activity is tracked even so, and a cooldown stays whole.
                let triggers = self.assess(policy, poller, 1, now);
                let report = self.report(policy, poller, &triggers, now.instant);
                self.wait(run, self.read.fault().and(report), poller, None, now)
            }
        }
    }

    fn act(
        &mut self,
        run: &mut Run,
        policy: &Policy,
        poller: &mut Poller,
        count: i32,
        now: Now,
    ) -> Step<Effect> {
        let activation = &policy.activation;
        let is_up = activation.rest().is_some_and(|rest| count > rest);
        if std::mem::take(&mut self.inherited.was_idle) && is_up && !policy.controls.scale_in_paused
        {
            // The last owner may have woken it, and not lived to say so.
            self.activity.saw_work(now.wall);
        }
        let triggers = self.assess(policy, poller, count, now);
        let action = activation.decide(&triggers, count, &self.activity, now.wall);
        let to = |to, cause| {
            let from = count;
            Steer::Change(Change { from, to, cause })
        };
        let steer = match action {
            Action::Activate(count) => to(count, Cause::Activation),
            Action::Deactivate(count) => to(count, Cause::Deactivation),
            Action::RaiseToMinimum(count) => to(count, Cause::Minimum),
            Action::Hold | Action::CoolDown => match policy.limited(count) {
                Some(count) => to(count, Cause::Limit),
                None => self.steer(run, policy, poller, count, now.instant),
            },
        };
        if activation.is_asleep(count) {
            self.workload = WorkloadState::Asleep;
        }
        let change = match steer {
            Steer::Hold => None,
            Steer::CountReadyPods => return Step::Do(Effect::CountReadyPods),
            Steer::Measure { is_afresh } => return Step::Do(Effect::Measure { is_afresh }),
            Steer::Warn(cause) => return Step::Do(Effect::Warn(cause)),
            Steer::Change(change) => Some(change),
        };
        let hpa_rests = self.hpa_change(policy, action, count);
        if change.is_none() && hpa_rests.is_none() {
            self.scale.clear();
        }

        let mut report = self.report(policy, poller, &triggers, now.instant);
        let mut cooled = None;
        if let Some(report) = report.as_mut().filter(|_| action == Action::CoolDown) {
            report.activity = Some(ActiveState::CoolingDown);
            let end = now.instant_at(activation.cooled_at(&self.activity));
            cooled = end.map(|end| end + Duration::from_millis(1));
        }

        let may_write = !run.is_declined && !self.scale.is_waiting(now.instant);
        if may_write && change.is_some_and(|it| needs_fresher_poll(run, it, poller)) {
            return match poller.start_now(now.instant) {
                Some(reads) => Step::Do(Effect::Read(reads)),
                None => self.wait(run, None, poller, None, now),
            };
        }
        let before = report.clone().unwrap_or(Report {
            readiness: None,
            activity: None,
            paused: policy.controls.scale_in_paused || policy.controls.scale_out_paused,
        });
        match (
            change.and_then(|change| self.carry_out(run, change, before, now.instant)),
            hpa_rests.filter(|_| may_write),
        ) {
            (Some(effect @ Effect::WriteStatus(..)), _) | (Some(effect), None) => Step::Do(effect),
            // Before the scale, which the HPA would otherwise undo.
            (_, Some(rests)) => Step::Do(Effect::RestHpa(rests)),
            (None, None) => {
                let is_brief = cooled.is_some_and(|end| end < now.instant + NEARLY_COOLED);
                self.wait(run, report.filter(|_| !is_brief), poller, cooled, now)
            }
        }
    }

    /// What the triggers say together. It notes any activity.
    fn assess(&mut self, policy: &Policy, poller: &mut Poller, count: i32, now: Now) -> Assessment {
        let unknown = || Assessment {
            failing: true,
            ..Assessment::default()
        };
        let poll = poller.last();
        let mut all = poll.map_or_else(unknown, |it| policy.metrics.assess(&it.samples, count));
        let mut work = poll.filter(|_| all.active).map(|poll| poll.ended());
        if let Some(early) = poller.early(now.instant)
            && policy.metrics.assess(&early, count).active
        {
            (all.active, work) = (true, early.iter().map(|sample| sample.at).max());
        }
        if policy.controls.force_activation {
            work = Some(now.instant);
        }
        if let Some(at) = work.max(poller.take_active_at()) {
            self.activity.saw_work(now.wall_at(at));
        }
        all.active |= self.is_pushed(now.instant);
        let active = all.active || policy.controls.force_activation;
        if active || poller.last().is_some() {
            self.activity.set_active(active);
        }
        all
    }

    /// `None` while too little is known to say anything.
    fn report(
        &self,
        policy: &Policy,
        poller: &Poller,
        triggers: &Assessment,
        now: Instant,
    ) -> Option<Report> {
        let (controls, has_poll) = (policy.controls, poller.last().is_some());
        let steering = match &self.workload {
            WorkloadState::Awake(steering) => steering.lasting_fault(now).cloned(),
            WorkloadState::Unknown | WorkloadState::Asleep => None,
        };
        let steering = steering.map(|it| Readiness::Fault("FailedComputeMetricsReplicas", it));
        let readiness =
            (self.fault().or(steering)).or(has_poll.then(|| policy.readiness(triggers)));
        let activity = match triggers.active {
            _ if controls.force_activation => Some(ActiveState::Forced),
            true => Some(ActiveState::Active),
            false => has_poll.then_some(ActiveState::Idle),
        };
        (readiness.is_some() || activity.is_some()).then_some(Report {
            readiness,
            activity,
            paused: controls.scale_in_paused || controls.scale_out_paused,
        })
    }

    fn steer(
        &mut self,
        run: &Run,
        policy: &Policy,
        poller: &mut Poller,
        count: i32,
        now: Instant,
    ) -> Steer {
        let autoscaler =
            (policy.autoscaler.as_deref()).filter(|_| !policy.activation.is_asleep(count));
        let exact = || {
            let (metrics, poll) = (&policy.metrics, poller.last()?);
            let early = poller.early(now);
            let answers = metrics.answers(early.as_deref().unwrap_or(&poll.samples));
            let wanted = answers.filter_map(|answer| answer.count(count)).max()?;
            (wanted > count || policy.must_step_down(count, wanted)).then_some(wanted)
        };
        let is_direct = policy.mode == Mode::Direct;
        let exact = autoscaler.filter(|_| !is_direct).and_then(|_| exact());
        let Some(autoscaler) = autoscaler.filter(|_| is_direct || exact.is_some()) else {
            self.workload = WorkloadState::Unknown;
            return Steer::Hold;
        };
        let mut steering = match std::mem::replace(&mut self.workload, WorkloadState::Unknown) {
            WorkloadState::Awake(steering) => steering,
            WorkloadState::Asleep if is_direct => Steering::new(History::default(), count).into(),
            WorkloadState::Asleep | WorkloadState::Unknown => {
                let history = History::begin(count, self.inherited.has_status || !is_direct, now);
                Steering::new(history, count).into()
            }
        };
        let situation = Situation {
            policy,
            autoscaler,
            count,
            ready_pods: run.ready_pods.as_ref(),
            usage: run.usage.as_ref(),
            now,
        };
        if self.is_shadowing {
            steering.follow(&situation);
        }
        let steer = match exact {
            Some(wanted) => steering.complete(&situation, wanted, poller),
            None => steering.steer(&situation, poller),
        };
        self.workload = WorkloadState::Awake(steering);
        steer
    }

    /// Whether the HPA should now let the workload rest, if that is not what it does.
    fn hpa_change(&self, policy: &Policy, action: Action, count: i32) -> Option<bool> {
        policy.hpa_idle_count()?;
        let rests = policy.activation.is_asleep(match action {
            Action::Activate(to) | Action::Deactivate(to) | Action::RaiseToMinimum(to) => to,
            Action::Hold | Action::CoolDown => count,
        });
        (self.hpa_rests != Some(rests)).then_some(rests)
    }

    /// A push tells of work but not of how much, and in direct mode no HPA will come to ask.
    fn take_push(&mut self, policy: &Policy, poller: &mut Poller, now: Now) {
        self.pushed_until = Some(Box::new(now.instant + poller.interval()));
        self.activity.saw_work(now.wall);
        let is_fresh =
            (poller.last()).is_some_and(|it| now.instant < it.ended() + poller.freshness());
        let is_sized = is_fresh && matches!(self.workload, WorkloadState::Awake(_));
        if policy.mode == Mode::Direct && !is_sized {
            poller.poll_by(now.instant);
        }
    }

    /// Whether there is nothing to do yet, because the triggers say what they told the last owner.
    fn takes_last_owners_word(&mut self, policy: &Policy, poller: &mut Poller, now: Now) -> bool {
        let check = self.inherited.check_at.as_deref().copied();
        let Some((was_active, until)) = self.inherited.settled.zip(check) else {
            return false;
        };
        let active = self.assess(policy, poller, 1, now).active || policy.controls.force_activation;
        let is_sound = poller.last().is_none_or(|poll| poll.has_every_value());
        let agrees = active == was_active || !active && poller.last().is_none();
        // Nobody else follows a direct object's metrics.
        let may_need_more = active
            && policy.mode == Mode::Direct
            && !is_content_at_minimum(policy, poller, now.instant);
        if !(agrees && is_sound && now.instant < until) || may_need_more {
            (self.inherited.settled, self.inherited.check_at) = (None, None);
        }
        self.inherited.settled.is_some()
    }

    fn wait(
        &self,
        run: &Run,
        report: Option<Report>,
        poller: &Poller,
        until: Option<Instant>,
        now: Now,
    ) -> Step<Effect> {
        let poll = poller.next_time(now.instant);
        let next = until.map_or(poll, |until| until.min(poll));
        self.conclude(run, report, Some(next), now.instant)
    }
}

/// Whether the last poll asks for no more than an awake workload has in any case.
fn is_content_at_minimum(policy: &Policy, poller: &Poller, now: Instant) -> bool {
    let poll = poller.last().filter(|_| !poller.is_stalled(now));
    (policy.autoscaler.as_deref().zip(poll)).is_some_and(|(autoscaler, poll)| {
        let at_minimum = Situation {
            policy,
            autoscaler,
            count: autoscaler.bounded(0),
            ready_pods: None,
            usage: None,
            now,
        };
        Steering::wanted(&at_minimum, &poll.samples).is_ok_and(|it| it <= at_minimum.count)
    })
}

/// Work may have arrived since a poll that is most of an interval old, so no replica is removed on
/// one. Its age counts until the run began, or slow writes could keep every poll from being fresh.
fn needs_fresher_poll(run: &Run, change: Change, poller: &Poller) -> bool {
    let follows_from_poll = match change.cause {
        Cause::Deactivation => true,
        Cause::Metrics(_, readings) => change.to < change.from && readings.is_some(),
        _ => false,
    };
    follows_from_poll && poller.last().map(|it| it.ended() + poller.freshness()) < run.began
}
