//! Widgets stand in for Deployments where the API server could not hold so many of those.

use anyhow::Result;
use serde_json::json;

use super::{Kind, Rig, Workloads};

impl Rig {
    pub async fn define_widgets(&self) -> Result<()> {
        let widget = Kind::Widget.resource();
        let scale = json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas", "labelSelectorPath": ".spec.selector"});
        let version = json!({
            "name": widget.version,
            "served": true,
            "storage": true,
            "subresources": {"scale": scale},
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        });
        let names = json!({"kind": widget.kind, "plural": widget.plural});
        let crd = json!({
            "metadata": {"name": format!("{}.{}", widget.plural, widget.group)},
            "spec": {"group": widget.group, "scope": "Namespaced", "names": names, "versions": [version]},
        });
        self.cluster()?
            .control_plane()
            .install(serde_json::from_value(crd)?)
            .await
    }
}

impl Workloads<'_> {
    /// Its pods have the label `app` with its name.
    pub async fn create_widget(&self, index: usize, replicas: i64) -> Result<()> {
        let spec =
            json!({"replicas": replicas, "selector": format!("app={}", self.group.name(index))});
        self.group
            .create(Kind::Widget, index, json!({"spec": spec}))
            .await
    }
}
