//! Checks the manifest and builds the scalers.

use std::sync::Arc;

use shoal_api::{RolloutStrategy, ScaledJobSpec};
use shoal_credentials::Pod;
use shoal_scaling::{check_scaled_job, job_is_paused, jobs::JobPolicy, rules};

use super::{Plan, Turn};
use crate::{
    fleet::{Setback, Stage},
    triggers::{Blueprint, Renewed, Triggers},
};

const DEFAULT_HISTORY: usize = 100;

impl Turn<'_> {
    pub(super) async fn reconcile(&mut self, edited: bool, previous: Option<Arc<Triggers>>) {
        if edited {
            *self.object.stage.lock() = Stage::Loading;
            self.state.refusal = None;
        }
        let outcome = self.plan(previous).await;
        let is_incomplete = |plan: &Plan| plan.triggers.is_outdated();
        if let Some(stage) = self
            .state
            .progress
            .conclude(self.record.key(), outcome, is_incomplete)
        {
            if let Stage::Failed(_) = stage {
                self.object.vitals.count_error();
            }
            *self.object.stage.lock() = stage;
        }
    }

    async fn plan(&mut self, previous: Option<Arc<Triggers>>) -> Result<Stage<Plan>, Setback> {
        let (shard, record, manifest) = (self.shard, self.record, self.snapshot.manifest.clone());
        if !shard.cluster.observes_only() {
            // One that KEDA left would only hold up deletion.
            let finalizer = record.set_finalizer(shard, &mut self.snapshot, false).await;
            finalizer.map_err(|error| Setback::of("cannot remove the finalizer", &error))?;
        }
        if job_is_paused(&manifest.annotations()) {
            return Ok(Stage::Paused);
        }
        let spec: ScaledJobSpec = manifest.spec()?;
        rules::check_name(record.key().name())?;
        check_scaled_job(&spec)?;
        let pod = rules::job_pod(&spec)?;

        let blueprint = Blueprint {
            uid: &record.uid,
            generation: manifest.generation,
            bell: &record.bell,
            triggers: &spec.triggers,
            polling_interval: spec.polling_interval,
            for_formula: false,
            pod: Pod::Template(pod),
            container: spec.env_source_container_name.as_deref(),
            failures: &|_| 0,
        };
        let Renewed { triggers, warnings } = shard.scalers.renew(&blueprint, previous).await?;
        self.state.progress.warn(shard, record, warnings);

        let keep = |limit: Option<i32>| {
            limit.map_or(DEFAULT_HISTORY, |limit| limit.unsigned_abs() as usize)
        };
        let rollout = spec.rollout.clone().unwrap_or_default();
        let is_immediate = spec
            .rollout_strategy
            .or(rollout.strategy)
            .unwrap_or_default()
            == RolloutStrategy::Immediate;
        let plan = Plan {
            triggers,
            policy: JobPolicy::from_spec(&spec),
            keep_complete: keep(spec.successful_jobs_history_limit),
            keep_failed: keep(spec.failed_jobs_history_limit),
            rollout: is_immediate.then(|| rollout.propagation_policy.unwrap_or_default()),
            pending_pod_conditions: spec
                .scaling_strategy
                .unwrap_or_default()
                .pending_pod_conditions,
        };
        Ok(Stage::Scaling(plan.into()))
    }
}
