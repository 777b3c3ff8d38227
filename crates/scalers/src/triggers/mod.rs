//! The registry of trigger types.

mod cron;
mod document;
mod external;
mod gcp_pubsub;
#[cfg(feature = "kafka")]
mod kafka;
mod kubernetes;
mod metrics_api;
mod prometheus;
mod resource;

use crate::kind::Kind;

#[rustfmt::skip]
pub(crate) static KINDS: &[Kind] = &[
    #[cfg(feature = "kafka")] kafka::APACHE_KAFKA,
    resource::CPU,
    cron::KIND,
    external::POLLED,
    external::PUSHED,
    gcp_pubsub::KIND,
    #[cfg(feature = "kafka")] kafka::KAFKA,
    kubernetes::resource::KIND,
    kubernetes::workload::KIND,
    resource::MEMORY,
    metrics_api::KIND,
    prometheus::KIND,
];
