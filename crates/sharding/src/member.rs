//! What a shard's Lease says about it.

use std::sync::Arc;

use crate::{Revision, Shard};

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
    /// It is still listing the objects of slots for which that table makes it the standby.
    pub is_preparing: bool,
    /// The ids of earlier shards in its pod, which it knows for certain to have ended.
    pub predecessors: Vec<String>,
}
