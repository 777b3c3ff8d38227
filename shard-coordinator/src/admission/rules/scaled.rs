//! The rules that a ScaledObject or ScaledJob can be held to by itself.

use shoal_api::{FallbackBehavior, ScaledJobSpec, ScaledObjectSpec, Trigger};
use shoal_scaling::{
    Invalid, Modifiers, check_scaled_job, check_scaled_object,
    rules::{check_name, is_resource},
};

use crate::{
    admission::verdict::{Refusal, Verdict},
    index::claim::{HPA_PREFIX, given},
};

const MAX_HPA_NAME: usize = 63;
pub const HPA_NAME_FIELD: &str = "spec.advanced.horizontalPodAutoscalerConfig.name";

pub fn object(name: &str, spec: &ScaledObjectSpec) -> Verdict {
    // The trigger's own check warns of its `metricType`.
    tolerate_metric_type(check_scaled_object(name, spec))?;
    check_hpa_name(name, spec)?;
    let has_formula = Modifiers::from_spec(spec)?.is_some();
    check_fallback(spec, has_formula)?;
    let warnings = idle_settings(spec).chain(trigger_warnings(&spec.triggers, has_formula));
    Ok(warnings.collect())
}

pub fn job(name: &str, spec: &ScaledJobSpec) -> Verdict {
    let metric_type = tolerate_metric_type(check_scaled_job(spec))?;
    let faults = check_name(name).err().into_iter().chain(metric_type);
    let faults = faults.map(|fault| fault.to_string());
    Ok(faults
        .chain(trigger_warnings(&spec.triggers, false))
        .collect())
}

/// The HPA name that the spec writes out, if any.
pub fn chosen_hpa_name(spec: &ScaledObjectSpec) -> Option<&str> {
    let config = spec
        .advanced
        .as_ref()?
        .horizontal_pod_autoscaler_config
        .as_ref();
    given(config?.name.as_deref())
}

pub fn hpa_name(name: &str, spec: &ScaledObjectSpec) -> String {
    chosen_hpa_name(spec).map_or_else(|| format!("{HPA_PREFIX}{name}"), String::from)
}

/// KEDA admits a trigger with a wrong `metricType`. That check comes last, so it hides no other.
fn tolerate_metric_type(checked: Result<(), Invalid>) -> Result<Option<Invalid>, Invalid> {
    match checked {
        Err(fault) if fault.field.ends_with(".metricType") => Ok(Some(fault)),
        other => other.map(|()| None),
    }
}

fn check_hpa_name(name: &str, spec: &ScaledObjectSpec) -> Result<(), Refusal> {
    if hpa_name(name, spec).len() <= MAX_HPA_NAME {
        return Ok(());
    }
    let (field, cause) = match chosen_hpa_name(spec) {
        Some(_) => (
            HPA_NAME_FIELD,
            format!("must be at most {MAX_HPA_NAME} characters"),
        ),
        None => (
            "metadata.name",
            format!(
                "must be at most {} characters to fit in the HPA's name, unless {HPA_NAME_FIELD} is set",
                MAX_HPA_NAME - HPA_PREFIX.len()
            ),
        ),
    };
    Err(Refusal::new("hpa-name-too-long", field, cause))
}

fn check_fallback(spec: &ScaledObjectSpec, has_formula: bool) -> Result<(), Refusal> {
    match spec.fallback {
        Some(_) if has_formula => Ok(()),
        Some(fallback) if fallback.behavior == FallbackBehavior::ScalingModifiers => {
            Err(Refusal::new(
                "scaling-modifiers-fallback",
                "spec.fallback.behavior",
                "scalingModifiers needs spec.advanced.scalingModifiers.formula",
            ))
        }
        Some(_) if spec.triggers.iter().all(is_resource) => Err(Refusal::new(
            "incorrect-fallback",
            "spec.fallback",
            "needs a trigger other than cpu and memory",
        )),
        _ => Ok(()),
    }
}

/// Settings that matter only to an object that can reach zero.
fn idle_settings(spec: &ScaledObjectSpec) -> impl Iterator<Item = String> {
    let stays_up = spec.min_replica_count > Some(0) && spec.idle_replica_count != Some(0);
    let caches = (spec.triggers.iter()).any(|trigger| trigger.use_cached_metrics == Some(true));
    let polling = (stays_up && !caches && spec.polling_interval.is_some()).then_some(
        "spec.pollingInterval: has no effect unless minReplicaCount or idleReplicaCount is 0, \
         or a trigger sets useCachedMetrics",
    );
    let cooldown = (stays_up && spec.cooldown_period.is_some()).then_some(
        "spec.cooldownPeriod: has no effect unless minReplicaCount or idleReplicaCount is 0",
    );
    polling.into_iter().chain(cooldown).map(String::from)
}

fn trigger_warnings(triggers: &[Trigger], has_formula: bool) -> impl Iterator<Item = String> {
    triggers
        .iter()
        .enumerate()
        .flat_map(move |(index, trigger)| {
            let faults = shoal_scalers::check(
                &trigger.kind,
                &trigger.metadata,
                trigger.metric_type.as_deref(),
                trigger.authentication_ref.is_some(),
                has_formula,
            );
            let placed = move |fault| format!("spec.triggers[{index}]: {fault}");
            faults.into_iter().map(placed)
        })
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;
    use serde_json::{Value, json};

    use super::*;

    fn trigger() -> Value {
        let metadata =
            json!({"serverAddress": "http://p.invalid", "query": "up", "threshold": "1"});
        json!({"type": "prometheus", "name": "up", "metadata": metadata})
    }

    fn with(mut base: Value, changes: Value) -> Value {
        let changes = changes.as_object().unwrap().clone();
        base.as_object_mut().unwrap().extend(changes);
        base
    }

    /// A valid spec of either kind, with `changes` laid over it.
    fn spec<T: DeserializeOwned>(changes: Value) -> T {
        let valid =
            json!({"scaleTargetRef": {"name": "web"}, "jobTargetRef": {}, "triggers": [trigger()]});
        serde_json::from_value(with(valid, changes)).unwrap()
    }

    fn fields(verdict: Verdict) -> Vec<String> {
        let field = |warning: String| warning.split(':').next().unwrap().to_owned();
        verdict.unwrap().into_iter().map(field).collect()
    }

    #[test]
    fn each_refusal_has_kedas_reason() {
        let cpu = json!({"type": "cpu", "metadata": {}});
        let fallback = json!({"failureThreshold": 1, "replicas": 1});
        let by_formula = with(fallback.clone(), json!({"behavior": "scalingModifiers"}));
        for (changes, reason) in [
            (json!({"minReplicaCount": 101}), "incorrect-replicas"),
            (json!({"idleReplicaCount": 0}), "incorrect-replicas"),
            (
                json!({"triggers": [trigger(), trigger()]}),
                "incorrect-triggers",
            ),
            (
                json!({"triggers": [cpu], "fallback": fallback}),
                "incorrect-fallback",
            ),
            (
                json!({"fallback": by_formula}),
                "scaling-modifiers-fallback",
            ),
            (
                json!({"advanced": {"scalingModifiers": {"formula": "up"}}}),
                "scaling-modifiers",
            ),
        ] {
            assert_eq!(object("web", &spec(changes)).unwrap_err().reason, reason);
        }
        let formula = json!({"scalingModifiers": {"formula": "up ?? 1", "target": "1"}});
        let valid = json!({"fallback": by_formula, "advanced": formula});
        assert_eq!(object("web", &spec(valid)), Ok(vec![]));
    }

    #[test]
    fn a_name_must_leave_room_for_the_hpas_unless_that_is_chosen() {
        let reason = |length, hpa_length| {
            let config = json!({"name": "h".repeat(hpa_length)});
            let spec = spec(json!({"advanced": {"horizontalPodAutoscalerConfig": config}}));
            object(&"n".repeat(length), &spec).err().map(|r| r.reason)
        };
        assert_eq!(reason(54, 0), None);
        assert_eq!(reason(55, 0), Some("hpa-name-too-long"));
        assert_eq!(reason(63, 63), None);
        assert_eq!(reason(1, 64), Some("hpa-name-too-long"));
        assert_eq!(reason(64, 1), Some("name-too-long"));
    }

    #[test]
    fn intervals_draw_a_warning_only_where_they_do_nothing() {
        let set = json!({"pollingInterval": 5, "cooldownPeriod": 5, "minReplicaCount": 1});
        let warned = |changes| fields(object("web", &spec(with(set.clone(), changes))));
        let cached = with(trigger(), json!({"useCachedMetrics": true}));
        assert_eq!(
            warned(json!({})),
            ["spec.pollingInterval", "spec.cooldownPeriod"]
        );
        assert_eq!(
            warned(json!({"triggers": [cached]})),
            ["spec.cooldownPeriod"]
        );
        assert!(warned(json!({"minReplicaCount": 0})).is_empty());
        assert!(warned(json!({"idleReplicaCount": 0})).is_empty());
    }

    #[test]
    fn what_keda_admits_but_cannot_scale_draws_a_warning() {
        let metric_type =
            |kind| json!({"triggers": [with(trigger(), json!({"metricType": kind}))]});
        assert_eq!(
            fields(object("web", &spec(metric_type("Utilization")))),
            ["spec.triggers[0]"]
        );
        assert_eq!(
            fields(job(&"n".repeat(64), &spec(metric_type("Value")))),
            ["metadata.name", "spec.triggers[0].metricType"]
        );
    }
}
