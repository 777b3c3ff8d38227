//! The registry of trigger types.

mod cron;
mod document;
mod external;
mod gcp_pubsub;
mod kubernetes;
mod metrics_api;
mod prometheus;
mod resource;

use crate::kind::Kind;

#[rustfmt::skip]
pub(crate) static KINDS: &[Kind] = &[
    resource::CPU,
    cron::KIND,
    external::POLLED,
    external::PUSHED,
    gcp_pubsub::KIND,
    kubernetes::resource::KIND,
    kubernetes::workload::KIND,
    resource::MEMORY,
    metrics_api::KIND,
    prometheus::KIND,
];
