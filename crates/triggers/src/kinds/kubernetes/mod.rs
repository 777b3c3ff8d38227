//! The triggers that read the cluster itself, each within its own namespace.

pub(super) mod api;
mod contents;
pub(super) mod resource;
pub(super) mod workload;
