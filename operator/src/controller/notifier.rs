//! How the rest of the shard has an object run.

use std::sync::{
    Arc,
    atomic::{AtomicU8, Ordering::SeqCst},
};

use shoal_cluster::Key;
use shoal_service::WorkQueue;
use tokio::time::Instant;

#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub enum Reason {
    /// A poll has ended, or something that the status reports has changed.
    Decide = 1,
    /// The manifest, the HPA or the scalers have changed.
    Reconcile = 2,
    /// A backend said, unasked, that there is work.
    Pushed = 4,
    /// The cache has closed the scalers.
    Evicted = 8,
}

pub struct Notifier {
    pub key: Key,
    queue: Arc<WorkQueue<Key>>,
    reasons: AtomicU8,
}

/// The reasons given since the last run.
#[derive(Clone, Copy)]
pub struct Reasons(u8);

impl Reasons {
    /// Nobody asked: the run came because its time had.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn has(self, reason: Reason) -> bool {
        self.0 & reason as u8 != 0
    }
}

impl Notifier {
    pub fn new(key: Key, queue: Arc<WorkQueue<Key>>) -> Self {
        Self {
            key,
            queue,
            reasons: AtomicU8::new(0),
        }
    }

    pub fn notify(&self, reason: Reason) {
        self.note(reason);
        self.queue.add(self.key.clone(), Instant::now());
    }

    /// Leaves a reason for the next run, without bringing that forward.
    pub fn note(&self, reason: Reason) {
        self.reasons.fetch_or(reason as u8, SeqCst);
    }

    pub fn take(&self) -> Reasons {
        Reasons(self.reasons.swap(0, SeqCst))
    }
}
