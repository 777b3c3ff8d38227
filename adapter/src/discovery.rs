//! The documents by which clients learn what this API offers.

use serde_json::{Value, json};

pub const GROUP: &str = "external.metrics.k8s.io";
pub const VERSION: &str = "v1beta1";
pub const GROUP_VERSION: &str = "external.metrics.k8s.io/v1beta1";

/// The document at `path`, if there is one.
pub fn document(path: &str) -> Option<Value> {
    let segments: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
    let version = json!({"groupVersion": GROUP_VERSION, "version": VERSION});
    let group = json!({
        "kind": "APIGroup",
        "apiVersion": "v1",
        "name": GROUP,
        "versions": [version],
        "preferredVersion": version,
    });
    Some(match segments[..] {
        ["apis"] => json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": [group]}),
        ["apis", GROUP] => group,
        // An empty list makes kubectl complain. This placeholder cannot be listed or deleted, so
        // the garbage collector and namespace deletion leave it alone.
        ["apis", GROUP, VERSION] => json!({
            "kind": "APIResourceList",
            "apiVersion": "v1",
            "groupVersion": GROUP_VERSION,
            "resources": [{
                "name": "externalmetrics",
                "singularName": "",
                "namespaced": true,
                "kind": "ExternalMetricValueList",
                "verbs": ["get"],
            }],
        }),
        // Without these, the API server logs an error each time that it asks.
        ["openapi", "v2"] => json!({
            "swagger": "2.0",
            "info": {"title": "shoal-adapter", "version": env!("CARGO_PKG_VERSION")},
            "paths": {},
        }),
        ["openapi", "v3"] => json!({"paths": {}}),
        _ => return None,
    })
}
