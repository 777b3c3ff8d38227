//! For backends that are not read over HTTP: addresses, dialling, and shared pools of connections.

mod address;
pub(crate) mod backoff;
mod capped;
mod connections;
mod dial;
pub(crate) mod grpc;
pub(crate) mod grpc_address;
pub(crate) mod metadata;
mod multiplexed;
mod rotation;

pub use address::Address;
pub use capped::Capped;
pub use connections::{Connections, Driver, MAX_CONNECTIONS, Query};
pub use dial::{Dialer, Stream};
pub use multiplexed::Multiplexed;
pub use rotation::Rotation;
