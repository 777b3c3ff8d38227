//! Where the operator finds its own AWS identity.

use std::path::PathBuf;

use crate::{Secret, http::Address};

/// The sources of credentials are in the order in which they are tried.
#[derive(Clone, Default)]
pub struct Settings {
    pub access_key_id: Option<Secret>,
    pub secret_access_key: Option<Secret>,
    pub session_token: Option<Secret>,
    /// With the token file, IAM roles for service accounts.
    pub role_arn: Option<String>,
    pub web_identity_token_file: Option<PathBuf>,
    /// With its token file, EKS Pod Identity.
    pub container_url: Option<Address>,
    pub container_token_file: Option<PathBuf>,
    /// The node's role.
    pub instance_metadata_url: Option<Address>,
    /// For a secret store that names none.
    pub region: Option<String>,
    /// In place of every service.
    pub endpoint: Option<Address>,
}
