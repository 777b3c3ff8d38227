//! What another autoscaler's HPA aims at and last saw, for an observer to compare with its own.

use k8s_openapi::{
    api::autoscaling::v2::{
        HorizontalPodAutoscaler as Hpa, HorizontalPodAutoscalerSpec, HorizontalPodAutoscalerStatus,
    },
    apimachinery::pkg::api::resource::Quantity,
};
use shoal_cluster::{Unparsed, parse};
use shoal_scaling::{Milli, TargetType};

/// The external metrics.
pub struct View(pub Vec<Metric>);

pub struct Metric {
    pub name: String,
    pub target: Milli,
    pub target_type: TargetType,
    /// For all replicas together.
    pub value: Option<Milli>,
}

fn milli(quantity: &Option<Quantity>) -> Option<Milli> {
    quantity.as_ref()?.0.parse().ok()
}

impl View {
    pub fn of(hpa: &Unparsed<Hpa>) -> Self {
        let spec: HorizontalPodAutoscalerSpec =
            parse("spec", hpa.spec.as_deref()).unwrap_or_default();
        let status: HorizontalPodAutoscalerStatus =
            parse("status", hpa.status.as_deref()).unwrap_or_default();
        let replicas = status.current_replicas.filter(|count| *count > 0);
        let value = |name: &str| {
            let mut seen = (status.current_metrics.iter().flatten()).flat_map(|it| &it.external);
            let current = &seen.find(|it| it.metric.name == name)?.current;
            let total = |each: Milli| Some(Milli(each.0.saturating_mul(replicas?.into())));
            milli(&current.value).or_else(|| total(milli(&current.average_value)?))
        };
        let externals = spec.metrics.into_iter().flatten();
        let metrics = externals.filter_map(|metric| {
            let source = metric.external?;
            let target = &source.target;
            Some(Metric {
                target: milli(&target.value).or(milli(&target.average_value))?,
                target_type: TargetType::parse(Some(&target.type_)).ok()?,
                value: value(&source.metric.name),
                name: source.metric.name,
            })
        });
        Self(metrics.collect())
    }
}
