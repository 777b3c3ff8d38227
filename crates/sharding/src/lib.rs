//! Who may act on which object. Nothing here does I/O or reads a clock.
//!
//! Every object hashes to a [`Slot`], and the [`Table`] gives each slot to one shard. The
//! coordinator follows the shards' Leases with a [`LeaseTracker`], and derives each table from the last
//! with [`next_table`]; a shard follows the tables through its [`Ownership`].

mod handover;
mod lease_tracker;
mod member;
mod ownership;
mod placement;
#[cfg(test)]
mod simulation;
mod slot;
mod table;

pub use handover::next_table;
pub use lease_tracker::{Heartbeat, LeaseTracker};
pub use member::{Member, MemberState};
pub use ownership::Ownership;
pub use slot::{InvalidSlot, Slot, SlotSet};
pub use table::{DecodeError, Epoch, Grant, Handover, Revision, Shard, Standby, Table};
