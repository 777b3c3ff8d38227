//! How the rest of the shard asks for an object's turn.

use std::sync::{
    Arc,
    atomic::{AtomicU8, Ordering::SeqCst},
};

use shoal_cluster::Key;
use shoal_service::Agenda;
use tokio::time::Instant;

#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub enum Reason {
    /// Something that the status reports has changed.
    Report = 1,
    /// The manifest, the HPA or the scalers have changed.
    Reconcile = 2,
    /// A backend said, unasked, that there is work.
    Pushed = 4,
}

pub struct Doorbell {
    pub key: Key,
    agenda: Arc<Agenda<Key>>,
    reasons: AtomicU8,
}

/// The reasons given since the last turn.
#[derive(Clone, Copy)]
pub struct Rings(u8);

impl Rings {
    /// Nobody rang: the turn came because its time had.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn has(self, reason: Reason) -> bool {
        self.0 & reason as u8 != 0
    }
}

impl Doorbell {
    pub fn new(key: Key, agenda: Arc<Agenda<Key>>) -> Self {
        Self {
            key,
            agenda,
            reasons: AtomicU8::new(0),
        }
    }

    pub fn ring(&self, reason: Reason) {
        self.note(reason);
        self.agenda.add(self.key.clone(), Instant::now());
    }

    /// Leaves a reason for the next turn, without bringing that forward.
    pub fn note(&self, reason: Reason) {
        self.reasons.fetch_or(reason as u8, SeqCst);
    }

    pub fn answer(&self) -> Rings {
        Rings(self.reasons.swap(0, SeqCst))
    }
}
