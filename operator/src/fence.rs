//! The gate that every write to a user's object passes.

use std::{collections::HashMap, time::Instant};

use shoal_cluster::{CALL_LIMIT, Cluster, Error, Priority, within};
use shoal_sharding::{Epoch, Slot, Tenure};
use tokio::sync::watch;

/// The grant under which an object was taken on. If the slot leaves and comes back, another shard
/// may have acted in between, so the old claim stays void.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Claim {
    pub slot: Slot,
    pub epoch: Epoch,
}

pub struct Fence {
    cluster: Cluster,
    pub tenure: watch::Sender<Tenure>,
    /// The number of writes under way, for each slot that has any.
    writing: watch::Sender<HashMap<Slot, usize>>,
}

impl Fence {
    pub fn new(cluster: Cluster) -> Self {
        Self {
            cluster,
            tenure: watch::Sender::new(Tenure::new(String::new())),
            writing: watch::Sender::default(),
        }
    }

    pub fn health(&self) -> Result<(), &'static str> {
        let tenure = self.tenure.borrow();
        if tenure.write_deadline(Instant::now()).is_none() {
            Err("holds no live Lease")
        } else if tenure.held().is_empty() {
            Err("has been given no slots; is the coordinator running?")
        } else {
            Ok(())
        }
    }

    pub fn claim(&self, slot: Slot) -> Option<Claim> {
        let epoch = self.tenure.borrow().epoch(slot)?;
        Some(Claim { slot, epoch })
    }

    /// Sends `request` if, once the rate limit admits it, `claim` still allows writing and the
    /// write `is_wanted`.
    pub async fn write<T>(
        &self,
        claim: Claim,
        priority: Priority,
        is_wanted: impl FnOnce() -> bool,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Error> {
        let fenced = async {
            let (_write, deadline) = self
                .enter(claim)
                .filter(|_| is_wanted())
                .ok_or(Error::Fenced)?;
            let left = deadline.saturating_duration_since(Instant::now());
            within(left.min(CALL_LIMIT), request).await
        };
        self.cluster.throttled(priority, fenced).await
    }

    /// Waits for the writes that began under an earlier tenure, and could not begin now.
    pub async fn settle(&self) {
        let writable = *self.tenure.borrow().writable();
        let mut writing = self.writing.subscribe();
        drop(
            writing
                .wait_for(|slots| slots.keys().all(|slot| writable.contains(*slot)))
                .await,
        );
    }

    fn enter(&self, claim: Claim) -> Option<(Write<'_>, Instant)> {
        // Held until the write is counted, so that `settle` cannot miss it.
        let tenure = self.tenure.borrow();
        let deadline = tenure.write_deadline(Instant::now())?;
        let Claim { slot, epoch } = claim;
        if !tenure.writable().contains(slot) || tenure.epoch(slot) != Some(epoch) {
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
