//! Logs in to a topic of Event Grid.

use std::collections::BTreeMap;

use super::{Identity, WORKLOAD};
use crate::{
    ConfigError, Credentials,
    cloud::{Audience, Tenant},
    http::{Address, Client, Endpoint},
};

const RESOURCE: &str = "https://eventgrid.azure.net";

/// With a workload identity, or else with the parameter `accessKey`. Unless the topic `is_tenants`,
/// an administrator has chosen it.
pub fn event_grid(
    topic: &Address,
    is_tenants: bool,
    credentials: &Credentials,
    tenant: Tenant,
) -> Result<Client, ConfigError> {
    let mut endpoint = Endpoint::new(topic);
    if let Some(pod) = credentials
        .pod_identity
        .as_ref()
        .filter(|pod| pod.provider == WORKLOAD)
    {
        return super::client(Identity::workload(pod, tenant)?, endpoint, RESOURCE, tenant);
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
    let backends = match is_tenants {
        true => credentials.confine(tenant.backends, &BTreeMap::new(), &[]),
        false => tenant.backends.clone(),
    };
    let backends = backends.for_service(endpoint.destination(), |it| {
        Audience::Azure(RESOURCE).runs(it)
    });
    Client::new(endpoint, &backends)
}
