//! What the administrator's settings refuse, and the entry that would allow it.

use std::fmt::Display;

use crate::ConfigError;

/// A list that says who may use a credential, or where it may go.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setting {
    IdentityGrants,
    IdentityHosts,
    /// The annotation of the ClusterTriggerAuthentication with this name.
    AllowedHosts(String),
    /// Its entries are `NAMESPACE/NAME`.
    TokenAccounts,
    VaultAddresses,
    /// The audiences that a token file may have.
    VaultAudiences,
    /// The audience of the token that the chart projects for Vault.
    VaultProjection,
    SecretNames,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub message: String,
    /// The narrowest entry that would lift it.
    pub cure: Option<(Setting, String)>,
}

impl Refusal {
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            cure: None,
        }
    }

    pub fn cured_by(self, setting: Setting, entry: impl Display) -> Self {
        let cure = Some((setting, entry.to_string()));
        Self { cure, ..self }
    }
}

impl From<Refusal> for ConfigError {
    fn from(refusal: Refusal) -> Self {
        Self::refusal(refusal)
    }
}

/// What was found while triggers were built only to be looked at.
#[derive(Debug, Default)]
pub struct Audit {
    pub refusals: Vec<Refusal>,
    /// What may fail, but only a read can tell.
    pub doubts: Vec<String>,
}
