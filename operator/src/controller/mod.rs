//! The objects of one kind that this shard owns.

mod backlog;
mod failure;
mod intake;
mod notifier;
mod packed;
mod phase;
mod reconciler;
mod record;
mod scheduler;
mod slots;
mod snapshot;
mod standby;
mod status;

use std::{sync::Arc, time::Instant};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use shoal_cluster::{Key, Labeller, Sharded, SlotWatches};
use shoal_policy::Changes;
use shoal_scaling::{Now, activity::Takeover, status::Reasons};
use shoal_service::WorkQueue;
use shoal_sharding::SlotSet;
use tokio::sync::{oneshot, watch};

use self::{backlog::Backlog, standby::Standby};
pub use self::{
    failure::{call_failed, unreadable},
    notifier::{Notifier, Reason},
    phase::{HasTriggers, Phase},
    reconciler::{Due, Reconciler},
    record::Record,
    slots::Slots,
    snapshot::{Manifest, Snapshot},
    status::{StatusWriter, Transition, describe_circumstances},
};
use crate::{context::Context, fence::FenceToken};

pub fn now() -> Now {
    Now {
        instant: Instant::now(),
        wall: jiff::Timestamp::now(),
    }
}

/// What the controller needs of a ScaledObject or a ScaledJob.
pub trait Managed: Sized + Send + Sync + 'static {
    type Resource: Sharded;
    /// What all objects of this kind use together.
    type Shared: Send + Sync;
    const REASONS: Reasons;
    /// Whether what the objects own is so costly to list that this waits for the first object.
    const IS_WATCHED_LAZILY: bool;
    /// Whether a slot's objects, and what they own, may be listed while its last owner still writes.
    const IS_LISTED_AHEAD: bool;

    fn adopt(record: Record<Self::Resource>, takeover: Takeover) -> Self;

    fn record(&self) -> &Record<Self::Resource>;

    /// Does whatever is due, and says when to come back. An object has one run at a time.
    fn run(
        &self,
        context: &Context,
        shared: &Self::Shared,
    ) -> impl Future<Output = Option<Instant>> + Send;

    /// Watches what the objects in `slots` own, and signals `listed` once all of that is known.
    /// Another call may be watching the shard's other slots.
    fn watch_owned(
        controller: &Controller<Self>,
        slots: SlotSet,
        listed: oneshot::Sender<()>,
    ) -> impl Future<Output = ()>;
}

pub struct Controller<T: Managed> {
    pub context: Arc<Context>,
    pub shared: T::Shared,
    pub watches: SlotWatches,
    objects: RwLock<HashMap<Key, Arc<T>>>,
    queue: Arc<WorkQueue<Key>>,
    slots: watch::Sender<Slots>,
    standby: Mutex<Standby>,
    backlog: Backlog,
    labeller: Labeller<T::Resource>,
}

impl<T: Managed> Controller<T> {
    pub fn new(context: Arc<Context>, shared: T::Shared) -> Self {
        Self {
            watches: SlotWatches::new(context.cluster.clone()),
            context,
            shared,
            objects: RwLock::default(),
            queue: Arc::default(),
            slots: watch::Sender::default(),
            standby: Mutex::default(),
            backlog: Backlog::default(),
            labeller: Labeller::default(),
        }
    }

    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.objects.read().get(key).cloned()
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.objects.read().values().cloned().collect()
    }

    pub fn slots(&self) -> watch::Receiver<Slots> {
        self.slots.subscribe()
    }

    /// Whether an object that is not here, in the slot of `token`, does not exist.
    pub fn has_listed(&self, token: FenceToken) -> bool {
        let slots = self.slots.borrow();
        slots.token(token.slot) == Some(token) && slots.listed().contains(token.slot)
    }

    /// Whether it knows the objects of all of the shard's slots.
    pub fn is_complete(&self) -> bool {
        self.slots.borrow().complete() == *self.context.fence.ownership.borrow().held()
    }

    pub fn impose(&self, changes: &Changes) {
        for (key, object) in self.objects.read().iter() {
            if changes.include(key.namespace()) {
                object.record().impose(&self.context.policies);
            }
        }
    }

    pub fn health(&self) -> Result<(), String> {
        let kind = T::Resource::KIND;
        let slots = self.slots.borrow();
        let complete = slots.complete();
        if complete.is_empty() {
            return Err(format!("has not listed its {kind}s and what they own"));
        }
        match self.backlog.is_cleared(complete == *slots.followed()) {
            true => Ok(()),
            false => Err(format!("is still taking over its {kind}s")),
        }
    }
}
