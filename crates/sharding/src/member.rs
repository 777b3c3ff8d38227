//! A shard, and what its Lease says about it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Revision;

/// One life of an operator process. A process that loses its Lease comes back as another shard.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// Never used twice. Also the name of the shard's Lease.
    pub id: String,
    /// What people call it: the pod's name.
    pub name: String,
    /// The `host:port` of its gRPC service.
    pub address: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberState {
    /// Takes its share of slots.
    Serving,
    /// Wants no slots, but may still be writing to those that it has.
    Draining,
    /// Will never write again: it gave its Lease up, or the Lease was taken after it expired.
    Gone,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub shard: Arc<Shard>,
    pub state: MemberState,
    /// The newest table that it obeys: it has finished writing to every slot that this table does
    /// not give it outright.
    pub acknowledged: Option<Revision>,
}
