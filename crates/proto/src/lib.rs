//! The shards' gRPC service, generated from `shard.proto`, and the way to call it.

mod corked;
mod dial;

pub use dial::{Client, PATIENCE, dial};

tonic::include_proto!("shoal.v1");
