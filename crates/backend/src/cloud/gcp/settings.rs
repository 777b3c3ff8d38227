//! Where the operator finds its own Google identity, and Google's services.

use std::path::PathBuf;

use crate::{http::Address, params::Value};

#[derive(Clone)]
pub struct Settings {
    /// A key or a federation's settings, in place of the metadata server.
    pub credentials: Option<PathBuf>,
    /// The `host` or `host:port` of the metadata server, which gives the workload identity.
    pub metadata_host: String,
    /// The workload identity's project, in place of the one that the metadata server names.
    pub project: Option<String>,
    /// The absolute path of the folder that `credentialsFromEnvFile` may read from. A namespace
    /// needs a grant for each key in it.
    pub credentials_dir: Option<PathBuf>,
    pub monitoring_url: Address,
    /// In place of Cloud Storage and Secret Manager.
    pub endpoint: Option<Address>,
}

impl Settings {
    pub const METADATA_HOST: &str = "metadata.google.internal";
    pub const MONITORING_URL: &str = "https://monitoring.googleapis.com";
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            credentials: None,
            metadata_host: Self::METADATA_HOST.into(),
            project: None,
            credentials_dir: None,
            monitoring_url: Address::parse(Self::MONITORING_URL).expect("it is a URL"),
            endpoint: None,
        }
    }
}
