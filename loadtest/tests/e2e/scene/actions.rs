//! What a test makes and changes.

use std::time::Instant;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1;
use kube::api::Patch;
use serde_json::{Value, json};
use shoal_api::labels::SCALING_MODE;
use shoal_testbed::workload::prometheus_trigger;

use super::{Scene, until};

/// Adds the fields of `more` to `base`.
pub fn with(mut base: Value, more: Value) -> Value {
    for (key, value) in more.as_object().into_iter().flatten() {
        base[key] = match value {
            Value::Object(_) if base[key].is_object() => with(base[key].take(), value.clone()),
            _ => value.clone(),
        };
    }
    base
}

pub fn scale_down_after(seconds: u32) -> Value {
    let behavior = json!({"scaleDown": {"stabilizationWindowSeconds": seconds}});
    json!({"advanced": {"horizontalPodAutoscalerConfig": {"behavior": behavior}}})
}

/// Makes a Prometheus trigger send the bearer token of this TriggerAuthentication.
pub fn with_bearer(trigger: Value, authentication: &str) -> Value {
    with(
        trigger,
        json!({"metadata": {"authModes": "bearer"}, "authenticationRef": {"name": authentication}}),
    )
}

impl Scene<'_> {
    /// A trigger on this scene's backend that asks for one replica per 10 of `value`.
    pub fn trigger(&self, query: &str, value: f64) -> Value {
        self.backend.set(query, value);
        prometheus_trigger(&self.backend.url(), query, 10.0)
    }

    /// A Deployment, and a ScaledObject that polls each second and has no cooldown. Unless `spec`
    /// has triggers, its one trigger's query is `name`.
    pub async fn workload(&self, name: &str, replicas: i32, value: f64, spec: Value) -> Result<()> {
        self.deployment(name, replicas).await?;
        let usual = json!({"pollingInterval": 1, "cooldownPeriod": 0, "triggers": [self.trigger(name, value)]});
        self.scaled_object(name, with(usual, spec)).await.map(drop)
    }

    /// The same, with the annotation that asks for `mode`.
    pub async fn workload_in(
        &self,
        mode: &str,
        name: &str,
        replicas: i32,
        value: f64,
        spec: Value,
    ) -> Result<()> {
        self.deployment(name, replicas).await?;
        let usual = json!({"scaleTargetRef": {"name": name}, "pollingInterval": 1, "cooldownPeriod": 0, "triggers": [self.trigger(name, value)]});
        let metadata = json!({"name": name, "annotations": {SCALING_MODE: mode}});
        self.apply(json!({"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": metadata, "spec": with(usual, spec)})).await.map(drop)
    }

    pub async fn secret(&self, name: &str, key: &str, value: &str) -> Result<()> {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {key: value}});
        self.apply(secret).await.map(drop)
    }

    pub async fn authentication(&self, name: &str, spec: Value) -> Result<()> {
        let (kind, metadata) = ("TriggerAuthentication", json!({"name": name}));
        self.apply(json!({"apiVersion": "keda.sh/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})).await.map(drop)
    }

    /// A Secret with the key `token`, and a TriggerAuthentication that makes it a bearer token.
    pub async fn bearer_token(&self, name: &str, token: &str) -> Result<()> {
        self.secret(name, "token", token).await?;
        let reference = json!({"parameter": "bearerToken", "name": name, "key": "token"});
        self.authentication(name, json!({"secretTargetRef": [reference]}))
            .await
    }

    pub async fn edit(&self, name: &str, patch: Value) -> Result<()> {
        self.scaled_objects()
            .patch(name, &Default::default(), &Patch::Merge(patch))
            .await?;
        Ok(())
    }

    /// Sets one of KEDA's `autoscaling.keda.sh/` annotations, or with `None` removes it.
    pub async fn annotate(&self, name: &str, annotation: &str, value: Option<&str>) -> Result<()> {
        let annotation = format!("autoscaling.keda.sh/{annotation}");
        self.edit(
            name,
            json!({"metadata": {"annotations": {annotation: value}}}),
        )
        .await
    }

    /// With no node, only such pods of a workload are ever ready.
    pub async fn add_ready_pod(&self, workload: &str, name: &str) -> Result<()> {
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "labels": {"app": workload}},
            "spec": {"containers": [{"name": "app", "image": "app.invalid/never-pulled"}]},
        });
        until("a service account", async || self.apply(pod.clone()).await).await?;
        self.start_pod(name, "Ready").await
    }

    /// Says that a pod runs and has this condition, as its kubelet would.
    pub async fn start_pod(&self, name: &str, condition: &str) -> Result<()> {
        let status = json!({"status": {"phase": "Running", "conditions": [{"type": condition, "status": "True"}]}});
        self.api::<v1::Pod>()
            .patch_status(name, &Default::default(), &Patch::Merge(status))
            .await?;
        Ok(())
    }

    /// Answers `query` with 0 from now on, and returns when it was last asked before that.
    pub fn drain(&self, query: &str) -> Result<Instant> {
        let last = self.backend.times(query).pop().context("never asked")?;
        self.backend.set(query, 0.0);
        Ok(last)
    }
}
