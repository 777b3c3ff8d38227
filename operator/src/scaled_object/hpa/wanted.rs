//! The HPA that a ScaledObject should have.

use k8s_openapi::{
    api::autoscaling::v2::{
        ContainerResourceMetricSource, CrossVersionObjectReference, ExternalMetricSource,
        HPAScalingPolicy, HorizontalPodAutoscaler as Hpa,
        HorizontalPodAutoscalerBehavior as Behavior, HorizontalPodAutoscalerSpec, MetricIdentifier,
        MetricSpec, MetricTarget, ResourceMetricSource,
    },
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::LabelSelector},
};
use kube::api::ObjectMeta;
use shoal_api::{HorizontalPodAutoscalerConfig, ScaledObject, ScaledObjectSpec, labels};
use shoal_cluster::Key;
use shoal_scalers::{ResourceMetric, ResourceTarget};
use shoal_scaling::{Controls, Milli, TargetType, rules::DEFAULT_MAX_REPLICAS};

use crate::{
    fleet::{Record, Snapshot},
    scaled_object::{COMPOSITE_METRIC, Plan},
};

pub fn wanted(
    record: &Record<ScaledObject>,
    snapshot: &Snapshot,
    spec: &ScaledObjectSpec,
    plan: &Plan,
) -> Hpa {
    let (key, manifest) = (record.key(), &snapshot.manifest);
    let name = name(key, spec);
    let target = plan.target.resource();
    Hpa {
        metadata: ObjectMeta {
            namespace: Some(key.namespace().into()),
            labels: Some(manifest.labels_for(&name, key, labels::HPA_EXCLUDED_LABELS)),
            annotations: Some(manifest.annotations()),
            owner_references: Some(vec![record.owner_reference()]),
            name: Some(name),
            ..ObjectMeta::default()
        },
        spec: Some(HorizontalPodAutoscalerSpec {
            scale_target_ref: CrossVersionObjectReference {
                api_version: Some(target.api_version.clone()),
                kind: target.kind.clone(),
                name: plan.target.name().into(),
            },
            min_replicas: Some(spec.min_replica_count.unwrap_or(0).max(1)),
            max_replicas: spec.max_replica_count.unwrap_or(DEFAULT_MAX_REPLICAS),
            metrics: Some(metrics(plan, key.name())),
            behavior: behavior(
                config(spec).and_then(|config| config.behavior.clone()),
                plan.controls,
            ),
        }),
        status: None,
    }
}

pub fn name(key: &Key, spec: &ScaledObjectSpec) -> String {
    let given = config(spec)
        .and_then(|config| config.name.clone())
        .filter(|name| !name.is_empty());
    given.unwrap_or_else(|| format!("keda-hpa-{}", key.name()))
}

fn config(spec: &ScaledObjectSpec) -> Option<&HorizontalPodAutoscalerConfig> {
    spec.advanced
        .as_ref()?
        .horizontal_pod_autoscaler_config
        .as_ref()
}

fn metrics(plan: &Plan, owner: &str) -> Vec<MetricSpec> {
    let triggers = &plan.triggers;
    let mut metrics: Vec<_> = match &plan.metrics.modifiers {
        Some(modifiers) => vec![external(
            owner,
            COMPOSITE_METRIC,
            modifiers.target,
            modifiers.metric_type,
        )],
        None => (triggers.sources.iter().map(|source| &source.definition))
            .map(|one| external(owner, &one.metric, one.target, one.target_type))
            .collect(),
    };
    metrics.extend(
        triggers
            .resources
            .iter()
            .map(|(_, metric)| resource(metric)),
    );
    metrics.sort_by(|a, b| a.type_.cmp(&b.type_));
    metrics
}

fn external(owner: &str, name: &str, target: f64, target_type: TargetType) -> MetricSpec {
    let quantity = Quantity(Milli::truncated(target).to_string());
    let selector = LabelSelector {
        match_labels: Some([(labels::SCALED_OBJECT_NAME.into(), owner.into())].into()),
        match_expressions: None,
    };
    let (average_value, value) = match target_type {
        TargetType::AverageValue => (Some(quantity), None),
        TargetType::Value => (None, Some(quantity)),
    };
    let source = ExternalMetricSource {
        metric: MetricIdentifier {
            name: name.into(),
            selector: Some(selector),
        },
        target: MetricTarget {
            type_: target_type.as_str().into(),
            average_value,
            value,
            average_utilization: None,
        },
    };
    MetricSpec {
        type_: "External".into(),
        external: Some(source),
        ..MetricSpec::default()
    }
}

fn resource(metric: &ResourceMetric) -> MetricSpec {
    let target = match &metric.target {
        ResourceTarget::Utilization(percent) => MetricTarget {
            type_: "Utilization".into(),
            average_utilization: Some(*percent),
            ..MetricTarget::default()
        },
        ResourceTarget::AverageValue(quantity) => MetricTarget {
            type_: "AverageValue".into(),
            average_value: Some(Quantity(quantity.clone())),
            ..MetricTarget::default()
        },
    };
    let name = metric.resource.into();
    match metric.container.clone() {
        Some(container) => MetricSpec {
            type_: "ContainerResource".into(),
            container_resource: Some(ContainerResourceMetricSource {
                container,
                name,
                target,
            }),
            ..MetricSpec::default()
        },
        None => MetricSpec {
            type_: "Resource".into(),
            resource: Some(ResourceMetricSource { name, target }),
            ..MetricSpec::default()
        },
    }
}

/// Spells out the defaults that the API server would add, so that what is stored equals this.
fn behavior(written: Option<Behavior>, controls: Controls) -> Option<Behavior> {
    let is_paused = controls.scale_in_paused || controls.scale_out_paused;
    let written = written.or_else(|| is_paused.then(Behavior::default))?;
    let (mut up, mut down) = (
        written.scale_up.unwrap_or_default(),
        written.scale_down.unwrap_or_default(),
    );
    up.stabilization_window_seconds.get_or_insert(0);
    let policy = |type_: &str, value| HPAScalingPolicy {
        type_: type_.into(),
        value,
        period_seconds: 15,
    };
    let directions = [
        (
            &mut up,
            controls.scale_out_paused,
            vec![policy("Pods", 4), policy("Percent", 100)],
        ),
        (
            &mut down,
            controls.scale_in_paused,
            vec![policy("Percent", 100)],
        ),
    ];
    for (rules, is_paused, policies) in directions {
        rules.policies.get_or_insert(policies);
        rules.select_policy.get_or_insert_with(|| "Max".into());
        if is_paused {
            rules.select_policy = Some("Disabled".into());
        }
    }
    Some(Behavior {
        scale_up: Some(up),
        scale_down: Some(down),
    })
}
