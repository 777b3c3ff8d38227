//! The gRPC service between the adapter and the shards, generated from `shard.proto`.

tonic::include_proto!("shoal.v1");
