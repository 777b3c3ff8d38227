//! Registers the adapter with the API server's aggregation layer.

use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::{Api, Client};
use serde_json::json;

use super::NAMESPACE;
use crate::{
    Authority,
    wait::{self, PATIENCE},
    workload::Namespace,
};

const NAME: &str = "v1beta1.external.metrics.k8s.io";
const SERVICE: &str = "shoal-adapter";

/// Endpoints may not be loopback addresses, but an external name may resolve to one.
pub async fn create_service(namespace: &Namespace) -> Result<()> {
    let service = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": SERVICE},
        "spec": {"type": "ExternalName", "externalName": "localhost"},
    });
    namespace.apply(service).await.map(drop)
}

/// Creates the APIService, and waits until it is Available.
pub async fn register(client: Client, port: u16, authority: &Authority) -> Result<()> {
    let api = Api::<APIService>::all(client);
    let registration = serde_json::from_value(json!({
        "metadata": {"name": NAME},
        "spec": {
            "group": "external.metrics.k8s.io",
            "version": "v1beta1",
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            "service": {"namespace": NAMESPACE, "name": SERVICE, "port": port},
            "caBundle": STANDARD.encode(authority.certificate()),
        },
    }))?;
    api.create(&Default::default(), &registration).await?;

    wait::until(format!("{NAME} to be Available"), PATIENCE, async || {
        let status = api.get(NAME).await?.status.unwrap_or_default();
        let mut conditions = status.conditions.into_iter().flatten();
        let available = conditions
            .find(|condition| condition.type_ == "Available")
            .context("no such condition")?;
        let message = available.message.unwrap_or_default();
        ensure!(available.status == "True", message);
        Ok(())
    })
    .await
}
