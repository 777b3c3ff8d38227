//! A shard's side of the protocol: what it may do, given its Lease and the newest table it has seen.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{Epoch, Revision, Slot, SlotSet, Table};

#[derive(Clone, Debug)]
pub struct Ownership {
    id: String,
    table: Option<Arc<Table>>,
    /// Slots whose objects it keeps and answers for.
    held: SlotSet,
    /// Those of `held` that it has not been asked to hand over.
    writable: SlotSet,
    /// Those of `held` that were taken from a shard whose Lease had run out.
    seized: SlotSet,
    /// Slots that are on their way to it.
    incoming: SlotSet,
    writes_until: Option<Instant>,
}

impl Ownership {
    pub fn new(id: String) -> Self {
        Self {
            id,
            table: None,
            held: SlotSet::default(),
            writable: SlotSet::default(),
            seized: SlotSet::default(),
            incoming: SlotSet::default(),
            writes_until: None,
        }
    }

    /// Follows `table`, unless it is no newer than the last. Returns whether it did.
    pub fn follow(&mut self, table: Arc<Table>) -> bool {
        let epoch = table.revision().epoch;
        if self.revision().is_some_and(|known| known.epoch >= epoch) {
            return false;
        }
        self.held = table.slots_where(|grant| grant.owner.id == self.id);
        self.writable = table.slots_where(|g| g.owner.id == self.id && g.handover.is_none());
        self.incoming = table.slots_where(|g| g.next_owner().is_some_and(|it| it.id == self.id));
        let before = (self.table.as_deref()).filter(|it| it.revision().epoch.next() == epoch);
        let is_seized = |slot: &Slot| match before.and_then(|before| before.grant(*slot)) {
            Some(grant) if grant.owner.id == self.id => self.seized.contains(*slot),
            // A successor does not wait for the Lease to run out.
            Some(grant) => {
                !grant.is_moving()
                    && table
                        .owner(*slot)
                        .is_some_and(|it| it.name != grant.owner.name)
            }
            None => false,
        };
        self.seized = self.held.iter().filter(is_seized).collect();
        self.table = Some(table);
        true
    }

    /// Notes a successful renewal that was sent at `sent`. Writing stops well before the coordinator
    /// can take the Lease, which leaves time for a write under way to land.
    pub fn renewed(&mut self, sent: Instant, duration: Duration) {
        self.writes_until = Some(sent + duration * 7 / 10);
    }

    /// The table that it follows. It may acknowledge this once its writes outside
    /// [`writable`](Self::writable) have ended.
    pub fn revision(&self) -> Option<Revision> {
        self.table.as_deref().map(Table::revision)
    }

    pub fn held(&self) -> &SlotSet {
        &self.held
    }

    pub fn writable(&self) -> &SlotSet {
        &self.writable
    }

    pub fn incoming(&self) -> &SlotSet {
        &self.incoming
    }

    /// Whether the last owner of `slot` is known to have died, and not to have handed it over.
    pub fn has_seized(&self, slot: Slot) -> bool {
        self.seized.contains(slot)
    }

    /// When it received `slot`, if it holds it.
    pub fn epoch(&self, slot: Slot) -> Option<Epoch> {
        let grant = self.table.as_ref()?.grant(slot)?;
        self.held.contains(slot).then_some(grant.epoch)
    }

    /// The time by which any write must have ended, if that is still ahead.
    pub fn write_deadline(&self, now: Instant) -> Option<Instant> {
        self.writes_until.filter(|until| now < *until)
    }
}
