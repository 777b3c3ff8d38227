//! An observer's turn: it reads and decides as usual, and then only compares.

use std::time::Duration;

use jiff::Timestamp;
use shoal_api::ScaledObjectStatus;
use shoal_cluster::{Key, Priority};
use shoal_scaling::{Action, Assessment, Milli, TargetType};
use tokio::time::Instant;

use super::{Plan, Turn, activation::readiness};
use crate::{
    differences::{Aspect, Findings},
    fleet::Stage,
};

/// The HPA read its value at another moment. The two agree within this share of the largest of
/// them and the target.
const VALUE_TOLERANCE: f64 = 0.1;

impl Turn<'_> {
    pub(super) async fn observe(&mut self, began: Instant) -> Option<Instant> {
        let status: ScaledObjectStatus = self.snapshot.status();
        let (stage, mut found) = (self.stage(), Findings::default());
        let (mut triggers, mut interval) = (None, Duration::ZERO);
        let is_known = match &stage {
            Stage::Loading => false,
            Stage::Paused => true,
            Stage::Failed(cause) => {
                found.readiness(&status.conditions, Some(cause));
                true
            }
            Stage::Scaling(plan) => {
                let polled = self.poll(plan);
                // A read that has begun rings when it ends.
                let has_news = matches!(polled, Ok(false)) && plan.triggers.all_have_been_read();
                triggers = Some(polled.map(|_| &*plan.triggers));
                interval = plan.triggers.interval;
                has_news && self.compare(plan, &status, &mut found).await
            }
        };
        let differences = &self.object.vitals.differences;
        let review = is_known.then(|| differences.update(self.shard, self.record, interval, found));
        let next = self.state.progress.next_turn(began, triggers);
        next.into_iter().chain(review.flatten()).min()
    }

    /// False if too little is known.
    async fn compare(
        &mut self,
        plan: &Plan,
        status: &ScaledObjectStatus,
        found: &mut Findings,
    ) -> bool {
        let count = match plan.target.replicas(Priority::Upkeep).await {
            Ok(Some(replicas)) => Ok(replicas.count),
            Ok(None) => Err(format!("{} doesn't exist", plan.target)),
            Err(error) if error.is_lasting() => {
                Err(format!("cannot read {}: {error}", plan.target))
            }
            Err(_) => return false,
        };
        let count = match count {
            Ok(count) => count,
            Err(cause) => {
                found.readiness(&status.conditions, Some(&cause));
                return true;
            }
        };
        let triggers = plan.metrics.assess(&plan.triggers.states(), count);
        let active = triggers.active || plan.controls.force_activation;
        self.state.progress.observe(self.record.key(), active);
        found.readiness(&status.conditions, readiness(plan, &triggers).fault());
        // The rest would only repeat that.
        if triggers.failing {
            return true;
        }
        found.activity(&status.conditions, active);
        self.compare_metrics(plan, status.hpa_name.as_deref(), found);
        let wanted = self.count_to_set(plan, &triggers, count).await;
        if wanted != count {
            let detail = format!("the workload has {count} replicas, and Shoal would set {wanted}");
            found.add(Aspect::Replicas, detail);
        }
        true
    }

    fn compare_metrics(&self, plan: &Plan, hpa: Option<&str>, found: &mut Findings) {
        let hpa = hpa.map(|name| Key::new(self.record.key().namespace(), name));
        let Some(view) = hpa.and_then(|key| self.shard.hpas.view(&key)) else {
            return;
        };
        let goals = plan.goals();
        let ours = goals
            .iter()
            .map(|it| (it.metric, it.target_type, it.target));
        let theirs = view
            .0
            .iter()
            .map(|it| (&*it.name, it.target_type, it.target));
        let (ours, theirs) = (in_words(ours), in_words(theirs));
        if ours != theirs {
            let detail = format!("the HPA has [{theirs}], and Shoal would give it [{ours}]");
            found.add(Aspect::Metrics, detail);
        }
        let apart = goals.iter().find_map(|goal| {
            let theirs = view.0.iter().find(|it| it.name == goal.metric)?.value?;
            let [ours, theirs, target] = [goal.value()?, theirs, goal.target].map(Milli::to_f64);
            let is_apart = (ours - theirs).abs() > VALUE_TOLERANCE * ours.max(theirs).max(target);
            let name = goal.metric;
            is_apart.then(|| format!("the HPA sees {name} at {theirs}, and Shoal reads {ours}"))
        });
        if let Some(detail) = apart {
            found.add(Aspect::Value, detail);
        }
    }

    async fn count_to_set(&mut self, plan: &Plan, triggers: &Assessment, count: i32) -> i32 {
        let last_active = self.state.progress.activity.last_active();
        let action = (plan.activation).decide(triggers, count, last_active, Timestamp::now());
        match (action, self.governor(plan, count)) {
            (Action::Activate(to) | Action::Deactivate(to) | Action::RaiseToMinimum(to), _) => to,
            (_, None) => count,
            (_, Some(autoscaler)) => {
                // What the cluster has scaled uses up the policies' allowance here too.
                if let Some(steering) = self.state.course.steering()
                    && let Some((_, before)) = steering.decision
                {
                    let now = Instant::now().into();
                    autoscaler.note_scaled(&mut steering.history, before, count, now);
                }
                let decision = self.decide(plan, autoscaler, count).await;
                decision.map_or(count, |decision| decision.replicas)
            }
        }
    }
}

fn in_words<'a>(metrics: impl Iterator<Item = (&'a str, TargetType, Milli)>) -> String {
    let words = metrics.map(|(name, kind, target)| format!("{name} {} {target}", kind.as_str()));
    let mut words: Vec<_> = words.collect();
    words.sort();
    words.join(", ")
}
