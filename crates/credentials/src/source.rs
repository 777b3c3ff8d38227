//! The things that credentials are read from.

use std::{fmt, sync::Arc};

use k8s_openapi::api::core::v1::{ConfigMap, Secret, ServiceAccount};
use kube::{api::ObjectMeta, core::ApiResource};
use shoal_api::{ClusterTriggerAuthentication, TriggerAuthentication};
use shoal_cluster::{Key, digest};

use crate::{cloud, error::quoted, vault::Block};

/// The key holds the namespace, so nothing read for one namespace can answer for another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CredentialSource {
    pub kind: Kind,
    pub key: Key,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Kind {
    Secret,
    ConfigMap,
    Authentication,
    ClusterAuthentication,
    Workload(Arc<WorkloadKind>),
    /// Named after its service account.
    Token,
    /// Named by its path under the root folder.
    File,
    /// Named after the authentication that holds it.
    Vault(Block),
    /// Likewise.
    Cloud(cloud::Block),
    /// A service account, for its role.
    Account,
}

/// An [`ApiResource`] that can be ordered.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct WorkloadKind {
    group: String,
    version: String,
    api_version: String,
    kind: String,
    plural: String,
}

/// As much as metadata can tell about whether an object has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    Absent,
    Present(u64),
}

impl Kind {
    pub fn workload(resource: &ApiResource) -> Self {
        Self::Workload(Arc::new(WorkloadKind {
            group: resource.group.clone(),
            version: resource.version.clone(),
            api_version: resource.api_version.clone(),
            kind: resource.kind.clone(),
            plural: resource.plural.clone(),
        }))
    }

    /// `None` for what the API server does not store.
    pub fn resource(&self) -> Option<ApiResource> {
        Some(match self {
            Self::Secret => ApiResource::erase::<Secret>(&()),
            Self::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
            Self::Authentication => ApiResource::erase::<TriggerAuthentication>(&()),
            Self::ClusterAuthentication => ApiResource::erase::<ClusterTriggerAuthentication>(&()),
            Self::Workload(workload) => ApiResource {
                group: workload.group.clone(),
                version: workload.version.clone(),
                api_version: workload.api_version.clone(),
                kind: workload.kind.clone(),
                plural: workload.plural.clone(),
            },
            Self::Token | Self::File | Self::Vault(_) | Self::Cloud(_) => return None,
            Self::Account => ApiResource::erase::<ServiceAccount>(&()),
        })
    }

    /// A write to status leaves the generation alone. Secrets and ConfigMaps never advance theirs,
    /// and an annotation that says where credentials may go does not either.
    pub fn version(&self, metadata: &ObjectMeta) -> Version {
        let has_spec = !matches!(
            self,
            Self::Secret | Self::ConfigMap | Self::Account | Self::ClusterAuthentication
        );
        Version::Present(match metadata.generation {
            Some(generation) if has_spec => digest((&metadata.uid, generation)),
            _ => digest(&metadata.resource_version),
        })
    }

    /// How messages name an object of this kind.
    pub fn named(&self, name: &str) -> String {
        let kind = match self {
            Self::Secret => "Secret",
            Self::ConfigMap => "ConfigMap",
            Self::Authentication => "TriggerAuthentication",
            Self::ClusterAuthentication => "ClusterTriggerAuthentication",
            Self::Workload(workload) => &workload.kind,
            Self::Token | Self::Account => "ServiceAccount",
            Self::Cloud(_) => "the secret store of",
            Self::File => "file",
            Self::Vault(_) => "the Vault of",
        };
        format!("{kind} {}", quoted(name))
    }
}

impl fmt::Display for CredentialSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind.named(self.key.name()))
    }
}
