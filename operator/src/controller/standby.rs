//! The objects of incoming slots, which are kept up to date but not run.

use std::sync::Arc;

use foldhash::HashMap;
use shoal_cluster::{Key, Listing, Unparsed};
use shoal_policy::Policies;
use shoal_sharding::{Slot, SlotSet};

use super::Snapshot;

/// An object that has no record yet.
pub(super) struct Arrival {
    pub uid: Arc<str>,
    pub snapshot: Snapshot,
}

impl Arrival {
    pub fn of<K>(object: Unparsed<K>, policies: &Policies) -> Self {
        Self {
            uid: object.metadata.uid.as_deref().unwrap_or_default().into(),
            snapshot: Snapshot::of(object, policies),
        }
    }
}

#[derive(Default)]
pub(super) struct Standby(HashMap<Slot, HashMap<Key, Arrival>>);

impl Standby {
    pub fn insert(&mut self, key: Key, arrival: Arrival) {
        self.0.entry(key.slot()).or_default().insert(key, arrival);
    }

    pub fn remove(&mut self, key: &Key) {
        if let Some(objects) = self.0.get_mut(&key.slot()) {
            objects.remove(key);
        }
    }

    /// `listing` is of a watch of `slots`.
    pub fn remove_unlisted(&mut self, slots: &SlotSet, listing: &Listing) {
        for (_, objects) in (self.0.iter_mut()).filter(|(slot, _)| slots.contains(**slot)) {
            objects.retain(|key, _| !listing.lacks(key));
        }
    }

    pub fn keep(&mut self, slots: &SlotSet) {
        self.0.retain(|slot, _| slots.contains(*slot));
    }

    pub fn take(&mut self, slot: Slot) -> Option<HashMap<Key, Arrival>> {
        self.0.remove(&slot)
    }
}
