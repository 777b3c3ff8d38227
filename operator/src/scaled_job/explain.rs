//! What `kubectl shoal explain` is told of a ScaledJob.

use shoal_api::insight::{Explanation, JobFacts};

use super::Object;
use crate::shard::Shard;

impl Object {
    pub fn explain(&self, shard: &Shard) -> Explanation {
        let stage = self.stage.lock().clone();
        let mut explanation = stage.explain(shard, |plan| &plan.triggers);
        let plan = stage.plan();
        if let Some(plan) = plan.filter(|plan| plan.triggers.all_have_been_read()) {
            let (demand, readiness) = plan.demand();
            explanation.active = Some(demand.active);
            explanation.failing = readiness.fault().is_some();
            explanation.jobs = shard.jobs.with(self.record.key(), |family| {
                let counts = family.counts(&plan.pending_pod_conditions);
                JobFacts {
                    wanted: demand.jobs,
                    unfinished: counts.unfinished,
                    pending: counts.pending,
                }
            });
        }
        explanation
    }
}
