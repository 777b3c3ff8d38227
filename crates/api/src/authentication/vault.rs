//! HashiCorp Vault as a source of credentials.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HashiCorpVault {
    /// Vault's URL.
    pub address: String,
    /// How to log in.
    pub authentication: VaultAuthentication,
    /// The values to read.
    #[schemars(length(min = 1))]
    pub secrets: Vec<VaultSecret>,
    /// The Vault Enterprise namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// What to log in with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credential: Option<VaultCredential>,
    /// For kubernetes login: the role to assume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// For kubernetes login: the path where that method is mounted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mount: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum VaultAuthentication {
    Token,
    Kubernetes,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VaultCredential {
    /// For token login: the token. Anyone who can read this object can see it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<InlineSecret>,
    /// For kubernetes login: the path of a token file in the operator's pod. The administrator
    /// must have allowed Vault's address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account: Option<String>,
    /// For kubernetes login: the service account to log in as. The administrator must have
    /// allowed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,
}

/// A secret that is written in the spec itself. `Debug` hides it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct InlineSecret(String);

impl InlineSecret {
    pub fn new(secret: impl Into<String>) -> Self {
        Self(secret.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for InlineSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

/// Sets a parameter from a value in Vault.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VaultSecret {
    /// The trigger parameter to set.
    pub parameter: String,
    /// The secret's path in Vault.
    pub path: String,
    /// The key within the secret.
    pub key: String,
    /// The secrets engine: secret or secretV2 for key/value, or pki. Empty means key/value.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<VaultSecretType>,
    /// For pki: the certificate to request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pki_data: Option<VaultPkiData>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum VaultSecretType {
    #[default]
    #[serde(rename = "")]
    Generic,
    SecretV2,
    Secret,
    Pki,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VaultPkiData {
    /// The certificate's common name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub common_name: Option<String>,
    /// Alternative host names and email addresses, separated by commas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alt_names: Option<String>,
    /// Alternative IP addresses, separated by commas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ip_sans: Option<String>,
    /// Alternative URIs, separated by commas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uri_sans: Option<String>,
    /// Alternative names given by OID, separated by commas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_sans: Option<String>,
    /// How long the certificate is valid, such as 24h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl: Option<String>,
    /// The encoding that Vault replies in, such as pem.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
}
