//! For backends that are not read over HTTP: addresses, dialling, and shared pools of connections.

mod address;
mod connections;
mod dial;
pub mod grpc;
mod grpc_address;
pub mod metadata;
mod multiplexed;
mod rotation;
mod stream;

pub use address::Address;
pub use connections::{Connections, Driver, MAX_CONNECTIONS, Query};
pub use dial::Dialer;
pub use grpc_address::GrpcAddress;
pub use multiplexed::Multiplexed;
pub use rotation::Rotation;
pub use stream::{Capped, Stream};
