//! The gate that every write to a user's object passes.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use shoal_cluster::{CALL_LIMIT, Cluster, Error, Priority, within};
use shoal_sharding::{Epoch, Ownership, Slot};
use tokio::sync::watch;

/// The grant under which an object was taken on. If the slot leaves and comes back, another shard
/// may have acted in between, so the old token stays void.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FenceToken {
    pub slot: Slot,
    pub epoch: Epoch,
}

impl FenceToken {
    pub fn of(ownership: &Ownership, slot: Slot) -> Option<Self> {
        let epoch = ownership.epoch(slot)?;
        Some(Self { slot, epoch })
    }
}

pub struct Fence {
    cluster: Cluster,
    lease_duration: Duration,
    pub ownership: watch::Sender<Ownership>,
    /// The number of writes under way, for each slot that has any.
    writing: watch::Sender<HashMap<Slot, usize>>,
}

impl Fence {
    pub fn new(cluster: Cluster, lease_duration: Duration) -> Self {
        Self {
            cluster,
            lease_duration,
            ownership: watch::Sender::new(Ownership::new(String::new())),
            writing: watch::Sender::default(),
        }
    }

    pub fn health(&self) -> Result<(), &'static str> {
        let ownership = self.ownership.borrow();
        if ownership.write_deadline(Instant::now()).is_none() {
            Err(
                "the shard has no current Lease, so it scales nothing. Check its access to the API server",
            )
        } else if !ownership.held().is_empty() {
            Ok(())
        } else if ownership.incoming().is_empty() {
            Err("the shard has been given no slots. Check that a coordinator is running")
        } else {
            Err("the shard is listing the objects that it is about to take over")
        }
    }

    pub fn token(&self, slot: Slot) -> Option<FenceToken> {
        FenceToken::of(&self.ownership.borrow(), slot)
    }

    /// For how long at least nobody looked after `slot` before it came here. A shard that died has
    /// outlived its last renewal by a quarter of the Lease at most.
    pub fn unattended(&self, slot: Slot) -> Duration {
        match self.ownership.borrow().has_seized(slot) {
            true => self.lease_duration * 3 / 4,
            false => Duration::ZERO,
        }
    }

    /// Sends `request` if, once the rate limit admits it, `token` still allows writing and the
    /// write `is_wanted`.
    pub async fn write<T>(
        &self,
        token: FenceToken,
        priority: Priority,
        namespace: &str,
        is_wanted: impl FnOnce() -> bool,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Error> {
        let fenced = async {
            let (_write, deadline) = self
                .enter(token)
                .filter(|_| is_wanted())
                .ok_or(Error::Fenced)?;
            let left = deadline.saturating_duration_since(Instant::now());
            within(left.min(CALL_LIMIT), request).await
        };
        self.cluster.throttled(priority, namespace, fenced).await
    }

    /// Waits for the writes that began under an earlier ownership, and could not begin now.
    pub async fn settle(&self) {
        let writable = *self.ownership.borrow().writable();
        let mut writing = self.writing.subscribe();
        drop(
            writing
                .wait_for(|slots| slots.keys().all(|slot| writable.contains(*slot)))
                .await,
        );
    }

    fn enter(&self, token: FenceToken) -> Option<(Write<'_>, Instant)> {
        // Held until the write is counted, so that `settle` cannot miss it.
        let ownership = self.ownership.borrow();
        let deadline = ownership.write_deadline(Instant::now())?;
        let FenceToken { slot, epoch } = token;
        if !ownership.writable().contains(slot) || ownership.epoch(slot) != Some(epoch) {
            return None;
        }
        self.writing
            .send_modify(|slots| *slots.entry(slot).or_default() += 1);
        Some((Write { fence: self, slot }, deadline))
    }
}

struct Write<'a> {
    fence: &'a Fence,
    slot: Slot,
}

impl Drop for Write<'_> {
    fn drop(&mut self) {
        self.fence
            .writing
            .send_modify(|slots| match slots.get_mut(&self.slot) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(slots.remove(&self.slot)),
            });
    }
}
