//! An observer's turn: it reads and counts as usual, and then only compares.

use std::time::Duration;

use shoal_api::{Conditions, ScaledJobStatus};
use shoal_cluster::digest;
use tokio::time::Instant;

use super::{Plan, Turn};
use crate::{
    differences::{Aspect, Findings},
    fleet::Stage,
};

impl Turn<'_> {
    pub(super) async fn observe(&mut self, began: Instant) -> Option<Instant> {
        let ScaledJobStatus { conditions, .. } = self.snapshot.status();
        let (stage, mut found) = (self.stage(), Findings::default());
        let (mut triggers, mut interval) = (None, Duration::ZERO);
        let is_known = match &stage {
            Stage::Loading => false,
            Stage::Paused => true,
            Stage::Failed(cause) => {
                found.readiness(&conditions, Some(cause));
                true
            }
            Stage::Scaling(plan) => {
                let polled = plan.triggers.poll_together();
                if let Ok(Some(lag)) = polled {
                    self.object.vitals.set_lag(lag);
                    plan.triggers.settled().await;
                    self.compare(plan, &conditions, &mut found);
                }
                let has_news = matches!(polled, Ok(Some(_)));
                triggers = Some(polled.map(|_| &*plan.triggers));
                interval = plan.triggers.interval;
                has_news
            }
        };
        let differences = &self.object.vitals.differences;
        let review = is_known.then(|| differences.update(self.shard, self.record, interval, found));
        let next = self.state.progress.next_turn(began, triggers);
        next.into_iter().chain(review.flatten()).min()
    }

    fn compare(&mut self, plan: &Plan, conditions: &Conditions, found: &mut Findings) {
        let (demand, readiness) = plan.demand();
        found.readiness(conditions, readiness.fault());
        if readiness.fault().is_some() {
            return;
        }
        found.activity(conditions, demand.active);
        let jobs = self.shard.jobs.with(self.record.key(), |family| {
            let all = family.jobs.keys().fold(0, |all, key| all ^ digest(key));
            (all, family.counts(&plan.pending_pod_conditions))
        });
        let Some((all, counts)) = jobs else {
            return;
        };
        // Between the other autoscaler's polls a busy queue always lacks Jobs.
        let is_still = std::mem::replace(&mut self.state.seen_jobs, all) == all;
        let lacking = plan.policy.jobs_to_create(demand, counts);
        if is_still && lacking > 0 {
            let unfinished = counts.unfinished;
            let detail = format!("{unfinished} Jobs are unfinished, and Shoal would add {lacking}");
            found.add(Aspect::Jobs, detail);
        }
    }
}
