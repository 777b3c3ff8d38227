//! Starts real servers on free loopback ports, for tests and for `shoal-loadtest`.
//!
//! Nothing here is tied to a tokio runtime, so a server can live in a `static` that many tests
//! share. Nothing outlives the process that started it, however that process ends.

mod authority;
pub mod cluster;
pub mod control_plane;
mod counting_backend;
pub mod external;
pub mod google;
mod http;
pub mod kafka;
mod metrics;
mod prometheus;
mod sandbox;
pub mod tools;
pub mod wait;
pub mod webhook;
pub mod workload;

pub use authority::{Authority, Identity};
pub use cluster::Cluster;
pub use control_plane::ControlPlane;
pub use counting_backend::CountingBackend;
pub use external::ExternalScaler;
pub use google::Google;
pub use http::LoopbackServer;
pub use kafka::Kafka;
pub use metrics::{Metrics, Sample};
pub use prometheus::Prometheus;
pub use sandbox::{Death, Process, Sandbox, Signal};
