//! What `kubectl shoal explain` is told of a ScaledJob.

use shoal_api::insight::{Explanation, JobFacts};
use shoal_scaling::jobs::JobCounts;

use super::state::{Object, Shared};
use crate::context::Context;

impl Object {
    pub fn explain(&self, context: &Context, shared: &Shared) -> Explanation {
        let phase = self.phase.lock().clone();
        let mut explanation = phase.explain(context);
        let Some(plan) = phase.plan() else {
            return explanation;
        };
        let Some(poll) = plan.triggers.reader.lock().poller.last().cloned() else {
            return explanation;
        };
        let (demand, _) = plan.policy.demand(&poll);
        explanation.active = Some(demand.active);
        explanation.failing = !poll.has_every_value();
        let (key, conditions) = (self.record.key(), &plan.pending_pod_conditions);
        let counts = (shared.jobs).with(key, conditions, |jobs| jobs.map(JobCounts::of));
        explanation.jobs = counts.map(|counts| JobFacts {
            wanted: demand.jobs,
            unfinished: counts.unfinished,
            pending: counts.pending,
        });
        explanation
    }
}
