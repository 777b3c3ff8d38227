//! Compares HPAs in what the operator sets, whatever the API server's spelling.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::autoscaling::v2::{HorizontalPodAutoscaler as Hpa, HorizontalPodAutoscalerSpec as Spec},
    apimachinery::pkg::api::resource::Quantity,
};
use kube::ResourceExt;
use shoal_api::labels::APP_VERSION;
use shoal_scaling::Milli;
use xxhash_rust::xxh3::xxh3_64;

/// Annotation: the fingerprint of what was last asked for. Others may add labels to an HPA, so only
/// this can tell that one has been taken off the ScaledObject.
pub const APPLIED: &str = "shoal.dev/applied";

/// Leaves out Shoal's version, so that an upgrade rewrites no HPA.
pub fn fingerprint(hpa: &Hpa) -> u64 {
    let without = |map: &'_ BTreeMap<String, String>, left_out| {
        map.iter()
            .filter(|(key, _)| *key != left_out)
            .map(|(k, v)| (k.clone(), v.clone()))
            .collect::<Vec<_>>()
    };
    let parts = (
        without(hpa.labels(), APP_VERSION),
        without(hpa.annotations(), APPLIED),
        controller_uid(hpa),
        spec(hpa),
    );
    xxh3_64(&serde_json::to_vec(&parts).expect("these are plain data"))
}

/// Whether `stored` has all that is `wanted`, and perhaps labels and annotations of others.
pub fn covers(stored: &Hpa, wanted: &Hpa) -> bool {
    let has_all = |stored: &BTreeMap<String, String>, wanted: &BTreeMap<String, String>| {
        wanted
            .iter()
            .all(|(key, value)| key == APP_VERSION || stored.get(key) == Some(value))
    };
    has_all(stored.labels(), wanted.labels())
        && has_all(stored.annotations(), wanted.annotations())
        && controller_uid(stored) == controller_uid(wanted)
        && spec(stored) == spec(wanted)
}

fn controller_uid(hpa: &Hpa) -> Option<&str> {
    let controller = hpa
        .owner_references()
        .iter()
        .find(|owner| owner.controller == Some(true));
    controller.map(|owner| owner.uid.as_str())
}

/// With every quantity in one form.
fn spec(hpa: &Hpa) -> Spec {
    let mut spec = hpa.spec.clone().unwrap_or_default();
    let targets = spec.metrics.iter_mut().flatten().flat_map(|metric| {
        let external = metric.external.as_mut().map(|source| &mut source.target);
        let resource = metric.resource.as_mut().map(|source| &mut source.target);
        let container = metric
            .container_resource
            .as_mut()
            .map(|source| &mut source.target);
        external.or(resource).or(container)
    });
    let rules = spec
        .behavior
        .iter_mut()
        .flat_map(|behavior| [&mut behavior.scale_up, &mut behavior.scale_down]);
    let tolerances = rules.flatten().map(|rules| &mut rules.tolerance);
    let quantities = targets.flat_map(|target| [&mut target.value, &mut target.average_value]);
    for Quantity(text) in quantities.chain(tolerances).flatten() {
        if let Ok(amount) = text.parse::<Milli>() {
            *text = amount.to_string();
        }
    }
    spec
}
