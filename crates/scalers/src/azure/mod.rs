//! What the Azure triggers share: clouds, Entra ID's tokens, connection strings and their signatures.

pub(crate) mod bus;
mod cloud;
mod connection;
mod entra;
mod event_grid;
mod storage;

pub(crate) use bus::Namespace;
pub(crate) use cloud::Cloud;
pub(crate) use connection::Connection;
pub(crate) use entra::{Grant, Identity, Tokens};
pub use event_grid::event_grid;
pub(crate) use storage::Storage;

/// The name of the pod identity.
pub(crate) const WORKLOAD: &str = "azure-workload";
