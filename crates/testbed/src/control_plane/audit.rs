//! Reads who asked the API server for what, from its audit log.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Deserialize;

/// One line for each request: a watch when it starts, anything else when it has been answered.
pub const POLICY: &str = "\
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- level: None
  users: [admin, kube-controller-manager, 'system:apiserver']
- level: Metadata
  verbs: [watch]
  omitStages: [ResponseComplete]
- level: Metadata
";

/// A request to the API server. Parts that do not apply to it are empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiRequest {
    pub received: Timestamp,
    pub user: String,
    /// Kubernetes' verb, such as `list`, `watch` or `patch`.
    pub verb: String,
    pub uri: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    /// The HTTP status of the answer.
    pub code: Option<u16>,
}

impl ApiRequest {
    pub fn is_write(&self) -> bool {
        ["create", "update", "patch", "delete", "deletecollection"].contains(&self.verb.as_str())
    }
}

pub fn read(path: &Path) -> Result<Vec<ApiRequest>> {
    let log = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    log.split_inclusive(|&byte| byte == b'\n')
        // The last line may be half written.
        .filter(|line| line.ends_with(b"\n"))
        .map(|line| Ok(serde_json::from_slice::<Event>(line)?.into()))
        .collect()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    request_received_timestamp: Timestamp,
    user: User,
    verb: String,
    #[serde(rename = "requestURI")]
    request_uri: String,
    #[serde(default)]
    object_ref: ObjectRef,
    #[serde(default)]
    response_status: ResponseStatus,
}

#[derive(Deserialize)]
struct User {
    #[serde(default)]
    username: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ObjectRef {
    resource: String,
    subresource: String,
    namespace: String,
    name: String,
}

#[derive(Default, Deserialize)]
struct ResponseStatus {
    code: Option<u16>,
}

impl From<Event> for ApiRequest {
    fn from(event: Event) -> Self {
        Self {
            received: event.request_received_timestamp,
            user: event.user.username,
            verb: event.verb,
            uri: event.request_uri,
            resource: event.object_ref.resource,
            subresource: event.object_ref.subresource,
            namespace: event.object_ref.namespace,
            name: event.object_ref.name,
            code: event.response_status.code,
        }
    }
}
