//! Wakes the workload and puts it to sleep.

use jiff::Timestamp;
use shoal_cluster::{Error, Priority};
use shoal_scaling::{Action, Assessment};
use tokio::time::Instant;

use super::{Plan, Turn};
use crate::{
    fleet::{Activeness, Readiness, Reason, Setback, Standing},
    targets::Replicas,
    triggers::summary,
};

impl Turn<'_> {
    /// Acts on the latest readings. `None` while too little is known to report anything.
    pub(super) async fn activate(&mut self, plan: &Plan) -> Option<Standing> {
        let replicas = plan.target.replicas(Priority::Scaling).await;
        // Activity is tracked even while the count is unknown, so that a cooldown stays whole.
        let count = replicas
            .as_ref()
            .ok()
            .and_then(Option::as_ref)
            .map_or(1, |replicas| replicas.count);
        // Before the readings, which may only become more complete.
        let is_complete = plan.triggers.all_have_been_read();
        let mut triggers = plan.metrics.assess(&plan.triggers.states(), count);
        triggers.active |= self
            .state
            .pushed_until
            .is_some_and(|until| Instant::now() < until);
        let active = triggers.active || plan.controls.force_activation;
        if !active && !is_complete {
            return None;
        }
        self.state.progress.observe(self.record.key(), active);

        let mut standing = Standing {
            readiness: readiness(plan, &triggers),
            activeness: Some(match active {
                true if plan.controls.force_activation => Activeness::Forced,
                true => Activeness::Active,
                false => Activeness::Idle,
            }),
            paused: plan.controls.scale_in_paused || plan.controls.scale_out_paused,
        };
        // After the standing is drawn up, so that no error reaches the status before its event.
        summary::complain(self.shard, self.record, &plan.triggers);
        let target = &plan.target;
        match replicas {
            Ok(Some(replicas)) => self.act(plan, &triggers, &replicas, &mut standing).await,
            Ok(None) => {
                standing.readiness = Readiness::NoReplicaCount(format!("{target} doesn't exist"))
            }
            Err(error) => {
                let retry = &mut self.state.progress.act;
                let setback =
                    Setback::of(format!("cannot read {target}"), &error).in_view_of(retry);
                let (Setback::Lacking(cause) | Setback::Invalid(cause)) = setback else {
                    retry.failed(false);
                    return None;
                };
                standing.readiness = Readiness::NoReplicaCount(cause.to_string());
            }
        }
        is_complete.then_some(standing)
    }

    async fn act(
        &mut self,
        plan: &Plan,
        triggers: &Assessment,
        replicas: &Replicas,
        standing: &mut Standing,
    ) {
        let last_active = self.state.progress.activity.last_active();
        let action =
            plan.activation
                .decide(triggers, replicas.count, last_active, Timestamp::now());
        let confirming = self.state.confirming.take();
        if action == Action::CoolDown {
            standing.activeness = Some(Activeness::CoolingDown);
        }
        let autoscaler = self.governor(plan, replicas.count);
        let count = match (action, autoscaler) {
            (Action::Hold | Action::CoolDown, Some(autoscaler)) => {
                let steer = self.steer(plan, autoscaler, replicas, confirming, standing);
                return Box::pin(steer).await;
            }
            (Action::Hold | Action::CoolDown, None) => return self.state.progress.act.clear(),
            (Action::Deactivate(_), _) if !self.has_fresh_readings(plan, confirming) => {
                return standing.activeness = Some(Activeness::CoolingDown);
            }
            (Action::Activate(to) | Action::Deactivate(to) | Action::RaiseToMinimum(to), _) => to,
        };
        if self.state.progress.act.is_waiting() {
            return;
        }
        let outcome = Box::pin(self.scale(plan, replicas, count, standing)).await;
        self.tell(plan, action, replicas.count, &outcome);
        self.state.progress.act.after(&outcome);
        if outcome.is_ok() && plan.driver.autoscaler().is_some() {
            // A workload that has just woken may need more than its minimum.
            self.record.bell.ring(Reason::Report);
        }
    }

    /// Work may have arrived since a reading that is most of an interval old, so no replica is removed
    /// on one. `confirming` is what the last turn left in the state.
    pub(super) fn has_fresh_readings(&mut self, plan: &Plan, confirming: Option<Instant>) -> bool {
        let since = confirming.unwrap_or_else(|| plan.triggers.fresh_since());
        let are_fresh = plan.triggers.insist_on(since);
        self.state.confirming = (!are_fresh).then_some(since);
        are_fresh
    }

    pub(super) async fn scale(
        &mut self,
        plan: &Plan,
        from: &Replicas,
        to: i32,
        standing: &Standing,
    ) -> Result<(), Error> {
        if to < from.count {
            // Fails if anyone else has spoken for the object, such as an owner that came after us.
            self.store(standing, Priority::Scaling, true).await?;
        }
        plan.target
            .scale(self.shard, self.record, &self.snapshot, from, to)
            .await
    }

    /// Whether a failure to scale deserves an event.
    pub(super) fn is_news(&self, error: &Error) -> bool {
        let is_routine = error.is_conflict() || matches!(error, Error::Fenced);
        !is_routine && self.state.progress.act.failures() == 0
    }

    fn tell(&self, plan: &Plan, action: Action, from: i32, outcome: &Result<(), Error>) {
        let (shard, record, target) = (self.shard, self.record, &plan.target);
        match (action, outcome) {
            (_, Err(error)) if !self.is_news(error) => {}
            (Action::Activate(to), Ok(())) => {
                let message = format!("Scaled {target} from {from} to {to}, {}", cause(plan));
                record.inform(shard, "KEDAScaleTargetActivated", message);
            }
            (Action::Deactivate(to), Ok(())) => {
                record.inform(
                    shard,
                    "KEDAScaleTargetDeactivated",
                    format!("Deactivated {target} from {from} to {to}"),
                );
            }
            (Action::RaiseToMinimum(to), Ok(())) => {
                tracing::info!(object = %record.key(), "raised {target} from {from} to its minimum of {to}");
            }
            (Action::Activate(to) | Action::RaiseToMinimum(to), Err(error)) => {
                let message = format!("Failed to scale {target} from {from} to {to}: {error}");
                record.warn(shard, "KEDAScaleTargetActivationFailed", message);
            }
            (Action::Deactivate(to), Err(error)) => {
                let message = format!("Failed to deactivate {target} from {from} to {to}: {error}");
                record.warn(shard, "KEDAScaleTargetDeactivationFailed", message);
            }
            (Action::Hold | Action::CoolDown, _) => {}
        }
    }
}

pub(super) fn readiness(plan: &Plan, triggers: &Assessment) -> Readiness {
    // Fallback is the author's answer to a backend that fails, but not to a mistake of their own.
    let is_mistake = triggers.formula_error.is_some()
        || plan.triggers.sources.iter().any(|s| s.definition.unbuilt);
    let is_covered = !triggers.active
        && plan
            .metrics
            .fallback
            .is_some_and(|fallback| fallback.replicas > 0);
    if !is_mistake && (!triggers.failing || is_covered) {
        return Readiness::Ready;
    }
    let formula = (triggers.formula_error.as_ref())
        .map(|error| format!("spec.advanced.scalingModifiers.formula: {error}"));
    Readiness::failing(&plan.triggers, triggers.active, formula)
}

fn cause(plan: &Plan) -> String {
    if plan.controls.force_activation {
        return "caused by forced activation annotation".into();
    }
    let active = plan
        .triggers
        .sources
        .iter()
        .filter(|source| source.state().active);
    let names: Vec<_> = active
        .map(|source| source.definition.scaler_name())
        .collect();
    match names.is_empty() {
        true => "caused by a push, the formula or fallback".into(),
        false => format!("triggered by {}", names.join(";")),
    }
}
