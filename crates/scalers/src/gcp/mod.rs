//! What the Google Cloud triggers share: credentials, access tokens and Cloud Monitoring.

mod credentials;
mod key;
mod metadata;
mod monitoring;
mod series;
mod statistic;
mod throttle;
mod tokens;

pub(crate) use credentials::GoogleAuth;
pub(crate) use monitoring::{Monitoring, Project, Query};
pub(crate) use series::{MetricKind, Point, Sample};
pub(crate) use statistic::Statistic;

/// All that Shoal asks of Google.
const SCOPE: &str = "https://www.googleapis.com/auth/monitoring.read";
