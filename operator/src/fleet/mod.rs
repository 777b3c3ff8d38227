//! The objects of one kind that this shard owns.

mod doorbell;
mod intake;
mod packed;
mod record;
mod retry;
mod scheduler;
mod stage;
mod status;

use std::{collections::HashMap, sync::Arc};

use futures::future::join;
use parking_lot::{Mutex, RwLock};
use shoal_cluster::{Key, Labeller, Sharded};
use shoal_service::Agenda;
use shoal_sharding::SlotSet;
use tokio::{sync::oneshot, time::Instant};
use tokio_util::task::AbortOnDropHandle;

pub use self::{
    doorbell::{Doorbell, Reason},
    intake::{in_slots, selecting},
    record::{Record, Snapshot},
    retry::{Retry, Setback},
    stage::{Progress, Stage},
    status::{Activeness, Readiness, Reasons, Standing},
};
use crate::{fence::Claim, shard::Shard};

/// What the fleet needs of a ScaledObject or a ScaledJob.
pub trait Managed: Send + Sync + 'static {
    type Resource: Sharded;
    const REASONS: Reasons;

    fn adopt(record: Record<Self::Resource>) -> Self;

    fn record(&self) -> &Record<Self::Resource>;

    /// Does whatever is due, and says when to come back. An object has one turn at a time.
    fn turn(&self, shard: &Shard) -> impl Future<Output = Option<Instant>> + Send;

    /// Watches what the objects in `slots` own, and signals `listed` once all of that is known.
    /// Another call may be watching the shard's other slots.
    fn watch_owned(
        shard: &Shard,
        slots: SlotSet,
        listed: oneshot::Sender<()>,
    ) -> impl Future<Output = ()>;
}

pub struct Fleet<T: Managed> {
    objects: RwLock<HashMap<Key, Arc<T>>>,
    agenda: Arc<Agenda<Key>>,
    /// The claims, in the order of their slots, whose objects have all been listed.
    listed: Mutex<Vec<Claim>>,
    labeller: Labeller<T::Resource>,
}

impl<T: Managed> Default for Fleet<T> {
    fn default() -> Self {
        Self {
            objects: RwLock::default(),
            agenda: Arc::default(),
            listed: Mutex::default(),
            labeller: Labeller::default(),
        }
    }
}

impl<T: Managed> Fleet<T> {
    pub async fn run(self: &Arc<Self>, shard: &Arc<Shard>) {
        // A task of its own, so that a poll wakes none of the watches.
        let turns = AbortOnDropHandle::new(tokio::spawn(self.clone().give_turns(shard.clone())));
        tokio::select! {
            ended = turns => panic!("the scheduler has ended: {ended:?}"),
            _ = join(self.take_in(shard), self.labeller.run(&shard.cluster)) => {}
        }
    }

    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.objects.read().get(key).cloned()
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.objects.read().values().cloned().collect()
    }

    /// Whether an object that is not here, in the slot of `claim`, does not exist.
    pub fn has_listed(&self, claim: Claim) -> bool {
        let listed = self.listed.lock();
        let found = listed.binary_search_by_key(&claim.slot, |listed| listed.slot);
        found.is_ok_and(|position| listed[position] == claim)
    }

    pub fn health(&self) -> Result<(), String> {
        match self.listed.lock().is_empty() {
            true => Err(format!(
                "has not listed its {}s and what they own",
                T::Resource::KIND
            )),
            false => Ok(()),
        }
    }
}
