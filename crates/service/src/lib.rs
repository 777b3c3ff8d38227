//! What every Shoal process has: logs, metrics, probes, TLS, a server and a clean exit.

mod admin;
mod agenda;
mod backoff;
pub mod flag;
mod logging;
pub mod memory;
pub mod metrics;
mod otlp;
mod process;
mod profile;
mod roots;
mod server;
pub mod tls;

pub use agenda::Agenda;
pub use backoff::Backoff;
pub use process::{Process, ProcessArgs, run};
pub use roots::RootArgs;
pub use server::{ClientCertificates, Server};

/// jemalloc returns freed memory to the system and can say how much is in use.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;
