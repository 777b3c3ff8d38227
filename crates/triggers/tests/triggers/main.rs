//! Triggers as the operator uses them: a module for each type, and for what they share.

// A failed step of a test's set-up should fail the test.
#![allow(clippy::unwrap_used)]

mod authority;
mod checks;
mod cluster;
mod server;
mod spec;

mod auth;
mod clouds;
mod cron;
mod examples;
mod external;
mod external_push;
mod faults;
mod gcp_identity;
mod gcp_pubsub;
mod kafka;
mod kubernetes_resource;
mod kubernetes_workload;
mod lending;
mod metrics_api;
mod plaintext;
mod prometheus;
mod redirects;
mod registry;
mod resource;
mod retries;
mod servers;
mod sharing;
mod tls;
mod unreachable;
