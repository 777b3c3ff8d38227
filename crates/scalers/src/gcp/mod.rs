//! What the Google Cloud triggers share: credentials, access tokens and Cloud Monitoring.

mod credentials;
mod federation;
mod key;
mod metadata;
mod monitoring;
mod series;
mod statistic;
mod tokens;

pub(crate) use credentials::{GoogleAuth, Identity};
pub(crate) use monitoring::{Monitoring, Project, Query};
pub(crate) use series::{MetricKind, Point, Sample};
pub(crate) use statistic::Statistic;
pub(crate) use tokens::Tokens;

use crate::{Backends, ConfigError, http::Address, params::Value};

/// What a token may do. Each use asks for the least that Google has.
pub(crate) type Scope = &'static str;

pub(crate) const MONITORING: Scope = "https://www.googleapis.com/auth/monitoring.read";
pub(crate) const STORAGE: Scope = "https://www.googleapis.com/auth/devstorage.read_only";
pub(crate) const CLOUD_PLATFORM: Scope = "https://www.googleapis.com/auth/cloud-platform";

pub(crate) fn address(service: &str, backends: &Backends) -> Result<Address, ConfigError> {
    let usual =
        || Address::parse(&format!("https://{service}.googleapis.com")).map_err(ConfigError::new);
    backends
        .settings()
        .cloud
        .google_endpoint
        .clone()
        .map_or_else(usual, Ok)
}
