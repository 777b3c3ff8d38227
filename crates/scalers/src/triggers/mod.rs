//! The registry of trigger types.

mod cron;
mod external;
mod kubernetes;
mod prometheus;
mod resource;

use crate::kind::Kind;

#[rustfmt::skip]
pub(crate) static KINDS: &[Kind] = &[
    resource::CPU,
    cron::KIND,
    external::POLLED,
    external::PUSHED,
    kubernetes::workload::KIND,
    resource::MEMORY,
    prometheus::KIND,
];
