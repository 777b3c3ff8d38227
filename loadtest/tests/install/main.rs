//! The Helm chart: what it renders, what the API server makes of that, and its life on a real node.

#![allow(clippy::unwrap_used, reason = "a test's helpers may panic too")]

mod chart;
mod lifecycle;
mod permissions;
mod reader;
mod shop;
mod terminal;
