//! What cpu and memory triggers need of their workload.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Container, LimitRange},
    apimachinery::pkg::api::resource::Quantity,
};
use shoal_admission::{Refusal, scaled::given};
use shoal_api::Trigger;
use shoal_scaling::{Milli, rules::is_resource};

/// Each measured container needs a request or a limit, of its own or by default.
pub fn check(
    triggers: &[Trigger],
    containers: &[Container],
    ranges: &[LimitRange],
) -> Result<(), Refusal> {
    for (index, trigger) in triggers.iter().enumerate() {
        let resource = trigger.kind.as_str();
        if !is_resource(trigger) || has_default(ranges, resource) {
            continue;
        }
        let only = given(trigger.metadata.get("containerName").map(String::as_str));
        let lacking = containers
            .iter()
            .filter(|container| only.is_none_or(|name| name == container.name))
            .find(|container| {
                let mut own = container.resources.iter();
                !own.any(|own| sets(&own.requests, resource) || sets(&own.limits, resource))
            });
        if let Some(Container { name, .. }) = lacking {
            return Err(Refusal::new(
                "missing-requests",
                &format!("spec.triggers[{index}]"),
                format!(
                    "the container {name:?} has no {resource} request or limit, and no LimitRange gives it one"
                ),
            ));
        }
    }
    Ok(())
}

fn has_default(ranges: &[LimitRange], resource: &str) -> bool {
    let specs = ranges.iter().flat_map(|range| &range.spec);
    specs
        .flat_map(|spec| &spec.limits)
        .filter(|item| item.type_ == "Container")
        .any(|item| sets(&item.default_request, resource) || sets(&item.default, resource))
}

fn sets(amounts: &Option<BTreeMap<String, Quantity>>, resource: &str) -> bool {
    let amount = amounts.as_ref().and_then(|amounts| amounts.get(resource));
    amount.is_some_and(|amount| amount.0.parse().is_ok_and(|amount: Milli| amount.0 > 0))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    /// Whether a cpu trigger passes, on a pod whose `app` has requests and whose `proxy` has these.
    fn passes(metadata: Value, proxy: Value, limits: Value) -> bool {
        let trigger = from_value(json!({"type": "cpu", "metadata": metadata})).unwrap();
        let containers: Vec<_> = from_value(json!([
            {"name": "app", "resources": {"requests": {"cpu": "1"}}},
            {"name": "proxy", "resources": proxy},
        ]))
        .unwrap();
        let range = from_value(json!({"spec": {"limits": limits}})).unwrap();
        check(&[trigger], &containers, &[range]).is_ok()
    }

    #[test]
    fn every_measured_container_needs_an_amount_above_zero() {
        let own = |resources| passes(json!({}), resources, json!([]));
        assert!(own(json!({"requests": {"cpu": "1m"}})));
        assert!(own(json!({"limits": {"cpu": "2"}})));
        assert!(!own(json!({"requests": {"cpu": "0", "memory": "1Gi"}})));
        assert!(passes(
            json!({"containerName": "app"}),
            json!({}),
            json!([])
        ));
        assert!(!passes(
            json!({"containerName": "proxy"}),
            json!({}),
            json!([])
        ));
    }

    #[test]
    fn only_a_default_for_containers_stands_in() {
        let by_default = |item| passes(json!({}), json!({}), json!([item]));
        assert!(by_default(
            json!({"type": "Container", "default": {"cpu": "1"}})
        ));
        assert!(by_default(
            json!({"type": "Container", "defaultRequest": {"cpu": "1"}})
        ));
        assert!(!by_default(
            json!({"type": "Container", "default": {"memory": "1Gi"}})
        ));
        assert!(!by_default(json!({"type": "Pod", "default": {"cpu": "1"}})));
    }
}
