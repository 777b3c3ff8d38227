//! What `kubectl shoal explain` is told of a ScaledObject.

use std::time::Duration;

use jiff::Timestamp;
use shoal_api::insight::{DecisionFacts, Explanation, FormulaFacts};
use shoal_cluster::Priority;
use shoal_scaling::{Action, Answer, Assessment, fallback};
use tokio::time::timeout;

use super::{Object, Plan, State};
use crate::shard::Shard;

/// For the replica count, and again for a turn to end. Past it, the explanation goes without.
const PATIENCE: Duration = Duration::from_secs(1);

impl Object {
    pub async fn explain(&self, shard: &Shard) -> Explanation {
        let stage = self.stage.lock().clone();
        let mut explanation = stage.explain(shard, |plan| &plan.triggers);
        let Some(plan) = stage.plan() else {
            return explanation;
        };
        // Anyone who may read the object can ask, so this yields to every other call.
        let replicas = timeout(PATIENCE, plan.target.replicas(Priority::Events)).await;
        let replicas = replicas.ok().and_then(|read| Some(read.ok()??.count));
        explanation.replicas = replicas;
        explanation.direct = plan.driver.autoscaler().is_some();
        if !plan.triggers.all_have_been_read() {
            return explanation;
        }
        let count = replicas.unwrap_or(1);
        let triggers = plan.metrics.assess(&plan.triggers.states(), count);
        explanation.active = Some(triggers.active || plan.controls.force_activation);
        explanation.failing = triggers.failing;
        add_goals(&mut explanation, &plan, count);
        if let Ok(mut state) = timeout(PATIENCE, self.state.lock()).await {
            add_state(&mut explanation, &plan, &triggers, &mut state);
        }
        explanation
    }
}

fn add_goals(explanation: &mut Explanation, plan: &Plan, count: i32) {
    for goal in plan.goals() {
        let (mut value, mut error) = (None, None);
        match goal.answer {
            Answer::Value(result) => value = Some(result),
            Answer::FormulaFailed(cause) => error = Some(cause),
            Answer::TriggerFailed(_) => {}
            Answer::Fallback(to) => {
                explanation.fallback_replicas = Some(fallback::replicas(&to, count));
            }
        }
        explanation.formula = (plan.metrics.modifiers.as_ref()).map(|modifiers| FormulaFacts {
            value,
            error,
            target: modifiers.target,
            activation_target: modifiers.activation_target,
        });
    }
}

fn add_state(explanation: &mut Explanation, plan: &Plan, triggers: &Assessment, state: &mut State) {
    let (last_active, now) = (state.progress.activity.last_active(), Timestamp::now());
    let action = |count| plan.activation.decide(triggers, count, last_active, now);
    if explanation.replicas.map(action) == Some(Action::CoolDown) {
        let left = plan.activation.cooled_at(last_active).duration_since(now);
        explanation.cooldown_left_seconds = Some(left.as_secs().unsigned_abs());
    }
    if let Some(steering) = state.course.steering() {
        explanation.decision = steering.decision.map(|(decision, _)| DecisionFacts {
            replicas: decision.replicas,
            wanted: decision.wanted,
            restraint: decision.restraint.map(|why| why.to_string()),
            fault: steering.fault.clone(),
        });
    }
}
