//! Logs in to a topic of Event Grid.

use std::sync::Arc;

use super::{Identity, WORKLOAD};
use crate::{
    ConfigError, Credentials,
    cloud::Tenant,
    http::{Address, Api, Endpoint},
};

/// With a workload identity, or else with the parameter `accessKey`.
pub fn event_grid(
    topic: &Address,
    credentials: &Credentials,
    tenant: Tenant,
) -> Result<Arc<Api>, ConfigError> {
    let mut endpoint = Endpoint::new(topic);
    if let Some(pod) = credentials
        .pod_identity
        .as_ref()
        .filter(|pod| pod.provider == WORKLOAD)
    {
        return Identity::workload(pod, tenant)?.api(
            endpoint,
            "https://eventgrid.azure.net",
            tenant,
        );
    }
    let key = credentials
        .auth
        .get("accessKey")
        .map(|key| key.expose().trim())
        .filter(|key| !key.is_empty());
    let key = key.ok_or_else(|| {
        ConfigError::new(
            "`authenticationRef` gives neither `accessKey` nor pod identity `azure-workload`",
        )
    })?;
    (endpoint.headers.set("aeg-sas-key", key))
        .map_err(|why| ConfigError::new(format!("`accessKey` {why}")))?;
    Api::shared(endpoint, tenant.backends)
}
