//! Where the operator finds its own identities, and who may use them.

use super::{aws, azure, gcp};

/// In the patterns, `*` stands for any text.
#[derive(Clone)]
pub struct CloudSettings {
    /// Patterns of `NAMESPACE=IDENTITY`. An identity is a role's ARN, an Azure client's id, the path
    /// of a Google key in the operator's pod, or `operator`.
    pub identity_grants: Vec<String>,
    /// Patterns of the hosts that these identities may be shown to. `clouds` stands for those of each
    /// credential's own service. A host must pass TLS verification unless its pattern begins with `unverified:`.
    pub identity_hosts: Vec<String>,
    pub aws: aws::Settings,
    pub azure: azure::Settings,
    pub gcp: gcp::Settings,
}

impl Default for CloudSettings {
    fn default() -> Self {
        Self {
            identity_grants: Vec::new(),
            identity_hosts: vec!["clouds".into()],
            aws: aws::Settings::default(),
            azure: azure::Settings::default(),
            gcp: gcp::Settings::default(),
        }
    }
}
