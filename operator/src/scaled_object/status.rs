//! Keeps the status true, with one write for each change and none otherwise.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use shoal_api::{ConditionType, Gvkr, Health, HealthState, ScaledObjectSpec, ScaledObjectStatus};
use shoal_budget::throttled;
use shoal_cluster::{Priority, digest};
use shoal_scaling::{
    Controls, Failure, Mode,
    assessment::COMPOSITE_METRIC,
    fallback,
    object::Purpose,
    status::{Report, SCALED_OBJECT},
};

use super::{
    hpa::HpaHealth,
    state::{Object, Plan, Run},
};
use crate::{
    controller::{Phase, Transition, describe_circumstances},
    triggers::summary::{self, Summary},
};

impl Run<'_> {
    pub(super) async fn write_status(
        &mut self,
        report: &Report,
        purpose: Purpose,
    ) -> Result<(), Failure> {
        let summary = self.phase().plan().map(|plan| {
            // Counting stops once fallback has begun.
            let threshold = plan.policy.metrics.fallback.map(|it| it.failure_threshold);
            let most = threshold.map_or(0, |it| it.unsigned_abs().min(i32::MAX as u32 - 1) + 1);
            let summary = Summary::of(&plan.triggers, most);
            // After that, so that no error reaches the status before its event.
            let failed = match plan.policy.metrics.modifiers {
                Some(_) => "KEDAMetricSourceFailed",
                None => summary::SCALER_FAILED,
            };
            summary::record_events(self.context, self.record, &plan.triggers, failed);
            summary
        });
        let (summary, decisions) = (summary.unwrap_or_default(), &self.state.decisions);
        let own = (decisions.activity().stamp(), decisions.paused_at());
        let facts = digest((
            report,
            &summary,
            own,
            self.hpa_health(),
            self.throttled_by(),
        ));
        if purpose == Purpose::Fence || !self.state.status.is_current(&self.snapshot, facts) {
            Box::pin(self.store(report, &summary, purpose)).await?;
            self.state.status.set_current(&self.snapshot, facts);
        }
        Ok(())
    }

    async fn store(
        &mut self,
        report: &Report,
        summary: &Summary,
        purpose: Purpose,
    ) -> Result<(), Failure> {
        let before: ScaledObjectStatus = self.snapshot.status();
        let mut after = self.status(report, summary, before.clone());
        after.conditions.stamp(&before.conditions, Timestamp::now());
        // Until there is a verdict on this manifest, the conditions are still those of an earlier one.
        let observed = report
            .readiness
            .as_ref()
            .map(|_| self.snapshot.manifest.generation);
        let is_behind = observed.is_some()
            && self
                .state
                .status
                .is_behind(&self.snapshot, before.observed_generation);
        let priority = match purpose {
            Purpose::Report | Purpose::Wake if after == before && !is_behind => return Ok(()),
            Purpose::Report => Priority::Upkeep,
            Purpose::Wake | Purpose::Fence => Priority::Scaling,
        };
        after.observed_generation = observed.or(before.observed_generation);
        let (context, record, snapshot) = (self.context, self.record, &mut self.snapshot);
        let conditions = [&before.conditions, &after.conditions];
        let change = Transition {
            before: &before.conditions,
            after: &after.conditions,
            is_edited: is_behind,
        };
        (self.state.status)
            .write::<Object>(context, record, snapshot, priority, &after, change)
            .await?;
        observed.inspect(|it| self.state.status.set_observed(*it));
        let (reason, message) = match conditions.map(|it| it.is_true(ConditionType::Fallback)) {
            [false, true] => ("ScaledObjectFallbackActivated", "is active"),
            [true, false] => ("ScaledObjectFallbackDeactivated", "is no longer active"),
            _ => return Ok(()),
        };
        record.inform(context, reason, format!("ScaledObject fallback {message}"));
        Ok(())
    }

    fn status(
        &self,
        report: &Report,
        summary: &Summary,
        mut status: ScaledObjectStatus,
    ) -> ScaledObjectStatus {
        report.apply(&SCALED_OBJECT, &summary.complaints, &mut status.conditions);
        let manifest = &self.snapshot.manifest;
        let paused_by = manifest.limits().stopped_by().filter(|_| {
            !Controls::from_annotations(&manifest.annotations()).is_ok_and(|it| it.paused)
        });
        describe_circumstances(
            report,
            &summary.notes,
            paused_by,
            self.throttled_by(),
            &mut status.conditions,
        );
        let state = &*self.state;
        status.last_active_time = state.decisions.activity().stamp().map(Time);
        // A stored count stands, even if this shard heard of it only after it had looked for itself.
        status.original_replica_count = status.original_replica_count.or(state.original_replicas);
        status.paused_replica_count = state.decisions.paused_at();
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
        match self.phase() {
            Phase::Scaling(plan) => {
                describe_triggers(&plan, summary, &mut status);
                describe_mode(plan.policy.mode, &mut status);
                if let Some(health) = self.hpa_health() {
                    health.apply(&mut status.conditions);
                }
            }
            Phase::Failed(_) if !state.rivalry.yields() => {}
            _ => {
                status.conditions.remove(ConditionType::HpaActive);
                status.conditions.remove(ConditionType::DirectScaling);
            }
        }
        status
    }

    fn throttled_by(&self) -> Option<&'static str> {
        throttled::by(self.record.key().namespace())
    }

    fn hpa_health(&self) -> Option<HpaHealth> {
        self.shared.hpas.health(&self.state.hpa.as_ref()?.key)
    }
}

fn describe_triggers(plan: &Plan, summary: &Summary, status: &mut ScaledObjectStatus) {
    let (triggers, metrics) = (&plan.triggers, &plan.policy.metrics);
    status.external_metric_names = summary::metric_names(triggers);
    status.triggers_activity = summary.activity(triggers);
    let resources = triggers.resources.iter();
    status.resource_metric_names = resources.map(|(_, it)| it.resource.into()).collect();
    status.composite_scaler_name = metrics.modifiers.as_ref().map(|_| COMPOSITE_METRIC.into());

    let mut engaged = false;
    status.health.clear();
    if let Some(fallback) = &metrics.fallback {
        for (spec, &failures) in metrics.specs.iter().zip(&summary.failures) {
            engaged |= fallback::engaged(fallback, failures);
            let health = Health {
                number_of_failures: failures.try_into().ok(),
                status: Some(match failures {
                    0 => HealthState::Happy,
                    _ => HealthState::Failing,
                }),
            };
            status.health.insert(spec.metric.to_string(), health);
        }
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
    (status.conditions).set(ConditionType::Fallback, engaged.into(), reason, message);
}

fn describe_mode(mode: Mode, status: &mut ScaledObjectStatus) {
    let (conditions, kind) = (&mut status.conditions, ConditionType::DirectScaling);
    match mode {
        Mode::Hpa => conditions.remove(kind),
        Mode::Direct => {
            let how = "The shard sets the replica count, without an HPA";
            conditions.set(kind, true.into(), "ScaledDirectly", how);
            conditions.remove(ConditionType::HpaActive);
            status.hpa_name = None;
        }
    }
}
