//! KEDA's rules, as plain functions of an object and of what is known of the cluster.

pub mod authentication;
pub mod conflicts;
pub mod event_source;
pub mod requests;
pub mod scaled;
