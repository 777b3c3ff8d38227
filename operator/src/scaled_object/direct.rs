//! Direct scaling: after each poll, the turn does what an HPA would.

use std::collections::BTreeMap;

use shoal_api::{ConditionType, ScaledObjectSpec, ScaledObjectStatus};
use shoal_cluster::Error;
use shoal_scaling::{
    Answer, Controls, Invalid, Mode,
    direct::{Autoscaler, Decision, History, Proposal, Restraint},
    fallback,
    rules::is_resource,
};
use tokio::time::Instant;

use super::{Goal, Plan, Turn};
use crate::{
    fleet::{Stage, Standing},
    shard::Shard,
    targets::Replicas,
};

/// Who sets the replica count between one and many.
pub enum Driver {
    Hpa,
    /// Direct scaling was asked for, but only an HPA can read cpu and memory.
    HpaForResources,
    Direct(Box<Autoscaler>),
}

/// What direct scaling knows of the workload's past.
pub enum Course {
    Unknown,
    Asleep,
    Awake(Box<Steering>),
}

pub struct Steering {
    /// A digest of the workload that all this is about.
    target: u64,
    pub history: History,
    /// The readings that have been acted on. A metric of type Value would compound if used twice.
    settled: Option<Instant>,
    /// The last decision, and the count that it started from.
    pub decision: Option<(Decision, i32)>,
    /// Why a value could not be turned into a replica count.
    pub fault: Option<String>,
}

impl Driver {
    pub fn choose(
        shard: &Shard,
        annotations: &BTreeMap<String, String>,
        spec: &ScaledObjectSpec,
        controls: Controls,
    ) -> Result<Self, Invalid> {
        let mode = Mode::asked(annotations)?.unwrap_or(shard.mode);
        // An observer works out every count, to have something to compare.
        if mode == Mode::Hpa && !shard.cluster.observes_only() {
            return Ok(Self::Hpa);
        }
        if spec.triggers.iter().any(is_resource) {
            return Ok(Self::HpaForResources);
        }
        let autoscaler = Autoscaler::new(spec, controls, &shard.tuning)?;
        Ok(Self::Direct(autoscaler.into()))
    }

    pub fn autoscaler(&self) -> Option<&Autoscaler> {
        match self {
            Self::Direct(autoscaler) => Some(autoscaler),
            Self::Hpa | Self::HpaForResources => None,
        }
    }

    pub fn apply(&self, status: &mut ScaledObjectStatus) {
        let (conditions, kind) = (&mut status.conditions, ConditionType::DirectScaling);
        match self {
            Self::Hpa => conditions.remove(kind),
            Self::HpaForResources => {
                let why = "The HPA is kept, since only it can read cpu and memory triggers";
                conditions.set(kind, false.into(), "ResourceTriggers", why);
            }
            Self::Direct(_) => {
                let how = "The shard sets the replica count, without an HPA";
                conditions.set(kind, true.into(), "ScaledDirectly", how);
                conditions.remove(ConditionType::HpaActive);
                status.hpa_name = None;
            }
        }
    }
}

impl Course {
    /// Keeps the past only while the same workload is still scaled directly.
    pub fn carry_over(&mut self, stage: &Stage<Plan>) {
        match (stage, &mut *self) {
            (Stage::Failed(_), Self::Awake(steering)) => {
                steering.history.lapse(Instant::now().into())
            }
            (Stage::Loading | Stage::Failed(_), _) => {}
            (Stage::Scaling(plan), Self::Awake(steering))
                if plan.driver.autoscaler().is_some()
                    && plan.target.digest() == steering.target => {}
            _ => *self = Self::Unknown,
        }
    }

    pub fn steering(&mut self) -> Option<&mut Steering> {
        match self {
            Self::Awake(steering) => Some(steering),
            Self::Unknown | Self::Asleep => None,
        }
    }
}

impl Turn<'_> {
    /// The autoscaler, if the workload is scaled directly and is awake with `count` replicas.
    pub(super) fn governor<'p>(&mut self, plan: &'p Plan, count: i32) -> Option<&'p Autoscaler> {
        let autoscaler = plan.driver.autoscaler()?;
        if !autoscaler.governs(count) {
            self.state.course = Course::Asleep;
            return None;
        }
        let history = match self.state.course {
            Course::Awake(_) => return Some(autoscaler),
            Course::Asleep => History::default(),
            Course::Unknown => {
                History::begin(count, !self.snapshot.is_new(), Instant::now().into())
            }
        };
        self.state.course = Course::Awake(Box::new(Steering {
            target: plan.target.digest(),
            history,
            settled: None,
            decision: None,
            fault: None,
        }));
        Some(autoscaler)
    }

    /// A push tells of work but not of how much, and no HPA will come to ask.
    pub(super) fn size_after_push(&mut self, plan: &Plan, pushed: Instant) {
        if plan.driver.autoscaler().is_some() {
            let is_awake = self.state.course.steering().is_some();
            let fresh = plan.triggers.fresh_since();
            plan.triggers
                .insist_on(if is_awake { fresh } else { pushed });
        }
    }

    /// Sets the replica count that the readings ask for, unless they have had their say.
    pub(super) async fn steer(
        &mut self,
        plan: &Plan,
        autoscaler: &Autoscaler,
        from: &Replicas,
        confirming: Option<Instant>,
        standing: &Standing,
    ) {
        // Half a poll would set one trigger's new value against another's old one.
        if plan.triggers.is_being_read() {
            self.state.confirming = confirming;
            return;
        }
        let settled = self.state.course.steering().and_then(|it| it.settled);
        let Some(readings) = plan.triggers.round_after(settled) else {
            return;
        };
        let Some(decision) = self.decide(plan, autoscaler, from.count).await else {
            return;
        };
        let to = decision.replicas;
        if to == from.count {
            self.state.progress.act.clear();
        } else {
            let is_unconfirmed = to < from.count && !self.has_fresh_readings(plan, confirming);
            if is_unconfirmed || self.state.progress.act.is_waiting() {
                return;
            }
            let outcome = self.scale(plan, from, to, standing).await;
            self.tell_of_rescale(plan, from.count, decision, &outcome);
            self.state.progress.act.after(&outcome);
            if outcome.is_err() {
                return;
            }
        }
        let now = Instant::now();
        if decision.restraint == Some(Restraint::Rate) {
            plan.triggers.poll_by(now + self.shard.tuning.sync_period);
        }
        if let Some(steering) = self.state.course.steering() {
            steering.settled = Some(readings);
            autoscaler.note_scaled(&mut steering.history, from.count, to, now.into());
        }
    }

    /// `None` unless the [`governor`](Self::governor) has found the workload awake.
    pub(super) async fn decide(
        &mut self,
        plan: &Plan,
        autoscaler: &Autoscaler,
        current: i32,
    ) -> Option<Decision> {
        let (mut proposals, mut ready_pods, mut fault) = (Vec::new(), None, None);
        for goal in plan.goals() {
            let proposal = propose(plan, autoscaler, &goal, current, &mut ready_pods).await;
            proposals.push(proposal.unwrap_or_else(|cause| {
                fault = Some(format!("{} gives no replica count: {cause}", goal.metric));
                None
            }));
        }
        let steering = self.state.course.steering()?;
        if let Some(fault) = fault.as_ref().filter(|_| steering.fault.is_none()) {
            (self.record).warn(self.shard, "FailedComputeMetricsReplicas", fault);
        }
        let now = Instant::now().into();
        let decision = autoscaler.decide(&mut steering.history, current, &proposals, now);
        (steering.decision, steering.fault) = (Some((decision, current)), fault);
        Some(decision)
    }

    /// The reasons are the HPA's own.
    fn tell_of_rescale(&self, plan: &Plan, from: i32, to: Decision, outcome: &Result<(), Error>) {
        let change = format!("{} from {from} to {}", plan.target, to.replicas);
        match outcome {
            Ok(()) => {
                let wanted = to.wanted.map(|n| format!("; the metrics ask for {n}"));
                let restraint = to.restraint.map(|why| format!("; {why}"));
                let why: String = wanted.into_iter().chain(restraint).collect();
                let message = format!("Scaled {change}{why}");
                self.record.inform(self.shard, "SuccessfulRescale", message);
            }
            Err(error) if self.is_news(error) => {
                let message = format!("Failed to scale {change}: {error}");
                self.record.warn(self.shard, "FailedRescale", message);
            }
            Err(_) => {}
        }
    }
}

/// The replicas that one metric asks for. `None` if it has no value, which is reported elsewhere.
/// `ready_pods` are counted once, by the first metric that needs them.
async fn propose(
    plan: &Plan,
    autoscaler: &Autoscaler,
    goal: &Goal<'_>,
    current: i32,
    ready_pods: &mut Option<u32>,
) -> Result<Option<i32>, String> {
    if let Answer::Fallback(fallback) = &goal.answer {
        return Ok(Some(fallback::replicas(fallback, current)));
    }
    let Some(value) = goal.value() else {
        return Ok(None);
    };
    if goal.target.0 <= 0 {
        return Err("its target must be 0.001 or more".into());
    }
    let proposal = autoscaler.propose(value, goal.target, goal.target_type, current);
    if matches!(proposal, Proposal::PerReadyPod(_)) && ready_pods.is_none() {
        let counted = plan.target.ready_pods().await;
        *ready_pods = Some(counted.map_err(|error| format!("cannot count the pods: {error}"))?);
    }
    let replicas = proposal.given(ready_pods.unwrap_or(0));
    Ok(Some(
        replicas.ok_or("its type is Value, and no pod is ready")?,
    ))
}
