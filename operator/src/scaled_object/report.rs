//! Keeps the status true, with one write for each change and none otherwise.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use shoal_api::{
    ConditionType, Fallback, Gvkr, Health, HealthState, ScaledObjectSpec, ScaledObjectStatus,
};
use shoal_cluster::{Error, Priority, digest};
use shoal_scaling::fallback;

use super::{COMPOSITE_METRIC, Object, Plan, Turn, hpa::HpaHealth};
use crate::{
    fleet::{Stage, Standing},
    triggers::summary,
};

impl Turn<'_> {
    pub(super) async fn report(&mut self, standing: &Standing) {
        let progress = &self.state.progress;
        if progress.report.is_waiting()
            || progress.reported == self.facts(standing, self.readings())
        {
            return;
        }
        let outcome = Box::pin(self.store(standing, Priority::Upkeep, false)).await;
        self.state
            .progress
            .after_report::<Object>(self.shard, self.record, &outcome);
    }

    /// Writes the status if it differs, or if asked to `insist`.
    pub(super) async fn store(
        &mut self,
        standing: &Standing,
        priority: Priority,
        insist: bool,
    ) -> Result<(), Error> {
        // Taken first: if a read ends meanwhile, the next turn must see a difference.
        let readings = self.readings();
        let before: ScaledObjectStatus = self.snapshot.status();
        let after = self.status(standing, before.clone());
        if insist || after != before {
            let (shard, record) = (self.shard, self.record);
            record
                .write_status(shard, &mut self.snapshot, priority, &after)
                .await?;
            Standing::announce::<Object>(shard, record, &before.conditions, &after.conditions);
            match [before, after].map(|status| status.conditions.is_true(ConditionType::Fallback)) {
                [false, true] => record.inform(
                    shard,
                    "ScaledObjectFallbackActivated",
                    "ScaledObject fallback is active",
                ),
                [true, false] => {
                    record.inform(
                        shard,
                        "ScaledObjectFallbackDeactivated",
                        "ScaledObject fallback is no longer active",
                    );
                }
                _ => {}
            }
        }
        self.state.progress.reported = self.facts(standing, readings);
        Ok(())
    }

    /// All that can change the status between two reconciles. Comparing it is far cheaper than
    /// parsing the status at each poll.
    fn facts(&self, standing: &Standing, readings: u64) -> u64 {
        digest((
            standing,
            readings,
            self.state.progress.activity.stamp(),
            &self.snapshot.version,
        ))
    }

    fn readings(&self) -> u64 {
        let Some(plan) = self.stage().plan() else {
            return 0;
        };
        let sources = plan.triggers.sources.iter().fold(0, |others, source| {
            let state = source.state();
            digest((
                others,
                state.active,
                plan.metrics
                    .fallback
                    .map(|f| stored_failures(&f, state.failures)),
            ))
        });
        digest((sources, self.hpa_health()))
    }

    fn status(&self, standing: &Standing, mut status: ScaledObjectStatus) -> ScaledObjectStatus {
        standing.apply::<Object>(&mut status.conditions);
        let state = &*self.state;
        status.last_active_time = state.progress.activity.stamp().map(Time);
        status.original_replica_count = state.original_replicas;
        status.paused_replica_count = state.paused_at;
        if let Ok(spec) = self.snapshot.manifest.spec::<ScaledObjectSpec>() {
            (status.triggers_types, status.authentications_types) = summary::types(&spec.triggers);
        }
        if let Some(target) = &state.target {
            let resource = target.resource().clone();
            status.scale_target_kind = Some(target.full_kind());
            status.scale_target_gvkr = Some(Gvkr {
                group: resource.group,
                version: resource.version,
                kind: resource.kind,
                resource: resource.plural,
            });
        }
        if let Some(hpa) = &state.hpa {
            status.hpa_name = Some(hpa.key.name().into());
        }
        match self.stage() {
            Stage::Scaling(plan) => {
                describe(&plan, &mut status);
                plan.driver.apply(&mut status);
                if let Some(health) = self.hpa_health() {
                    health.apply(&mut status.conditions);
                }
            }
            Stage::Paused => {
                status.conditions.remove(ConditionType::HpaActive);
                status.conditions.remove(ConditionType::DirectScaling);
            }
            Stage::Loading | Stage::Failed(_) => {}
        }
        status
    }

    fn hpa_health(&self) -> Option<HpaHealth> {
        self.shard.hpas.health(&self.state.hpa.as_ref()?.key)
    }
}

fn describe(plan: &Plan, status: &mut ScaledObjectStatus) {
    let triggers = &plan.triggers;
    status.external_metric_names = summary::metric_names(triggers);
    status.triggers_activity = summary::activity(triggers);
    status.resource_metric_names = triggers
        .resources
        .iter()
        .map(|(_, metric)| metric.resource.into())
        .collect();
    status.composite_scaler_name = plan
        .metrics
        .modifiers
        .as_ref()
        .map(|_| COMPOSITE_METRIC.into());

    let mut engaged = false;
    status.health.clear();
    for (fallback, source) in plan
        .metrics
        .fallback
        .iter()
        .flat_map(|f| triggers.sources.iter().map(move |s| (f, s)))
    {
        let failures = source.state().failures;
        engaged |= fallback::engaged(fallback, failures);
        let health = Health {
            number_of_failures: Some(stored_failures(fallback, failures)),
            status: Some(if failures == 0 {
                HealthState::Happy
            } else {
                HealthState::Failing
            }),
        };
        status
            .health
            .insert(source.definition.metric.to_string(), health);
    }
    let (reason, message) = match engaged {
        true => (
            "FallbackExists",
            "At least one trigger is falling back on this scaled object",
        ),
        false => (
            "NoFallbackFound",
            "No fallbacks are active on this scaled object",
        ),
    };
    status
        .conditions
        .set(ConditionType::Fallback, engaged.into(), reason, message);
}

/// Counting stops once fallback has begun, so that a lasting failure causes no more writes.
fn stored_failures(fallback: &Fallback, failures: u32) -> i32 {
    i32::try_from(failures)
        .unwrap_or(i32::MAX)
        .min(fallback.failure_threshold.saturating_add(1))
}
