//! The triggers that read the cluster itself, each within its own namespace.

mod api;
pub(super) mod workload;
