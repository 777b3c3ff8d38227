//! Triggers as the operator uses them: a module for each type, and for what they share.

// A failed step of a test's set-up should fail the test.
#![allow(clippy::unwrap_used)]

mod authority;
mod cluster;
mod server;
mod spec;

mod auth;
mod cron;
mod external;
mod external_push;
mod faults;
mod kubernetes_workload;
mod prometheus;
mod registry;
mod resource;
mod sharing;
mod tls;
