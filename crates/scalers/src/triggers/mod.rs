//! The registry of trigger types.

mod cron;
mod prometheus;
mod resource;

use crate::kind::Kind;

#[rustfmt::skip]
pub(crate) static KINDS: &[Kind] = &[
    resource::CPU,
    cron::KIND,
    resource::MEMORY,
    prometheus::KIND,
];
