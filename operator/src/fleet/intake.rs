//! Keeps the fleet equal to the objects in the shard's slots, with one watch for all of them.

use std::sync::Arc;

use futures::{StreamExt, stream};
use kube::{core::PartialObjectMeta, runtime::watcher};
use shoal_api::labels;
use shoal_cluster::{
    Change, Key, OrMissing, Priority, Sharded, Unparsed,
    events::{Notice, Severity, Subject},
};
use shoal_sharding::{SlotSet, Tenure};
use tokio::sync::{mpsc, oneshot};

use super::{Doorbell, Fleet, Managed, Record};
use crate::{fence::Claim, metrics::METRICS, shard::Shard};

/// Past this many waiting to be confirmed, a deletion gets no event.
const MAX_DEPARTURES: usize = 1024;

/// Selects what carries the label of one of `slots`.
pub fn in_slots(slots: SlotSet) -> watcher::Config {
    watcher::Config::default().labels(&format!("{} in ({slots})", labels::SLOT))
}

fn claims(tenure: &Tenure) -> Vec<Claim> {
    let claim = |slot| {
        Some(Claim {
            slot,
            epoch: tenure.epoch(slot)?,
        })
    };
    tenure.held().iter().filter_map(claim).collect()
}

impl<T: Managed> Fleet<T> {
    pub(super) async fn take_in(&self, shard: &Shard) {
        let (departures, departed) = mpsc::channel(MAX_DEPARTURES);
        let mut tenure = shard.fence.tenure.subscribe();
        let follow = async {
            loop {
                let held = claims(&tenure.borrow_and_update());
                self.retain(|record| shard.fence.claim(record.claim.slot) == Some(record.claim));
                self.listed.lock().retain(|claim| held.contains(claim));
                tokio::select! {
                    _ = tenure.wait_for(|tenure| claims(tenure) != held) => {}
                    () = self.watch(shard, &held, &departures), if !held.is_empty() => {}
                }
            }
        };
        tokio::join!(follow, report_deletions::<T>(shard, departed));
    }

    async fn watch(&self, shard: &Shard, held: &[Claim], departures: &mpsc::Sender<Subject>) {
        let slots = held.iter().map(|claim| claim.slot).collect();
        let (owned_listed, owned_are_listed) = oneshot::channel();
        let objects = async {
            // Else a first turn would take an HPA or a Job that it has not heard of for missing.
            if owned_are_listed.await.is_err() {
                return;
            }
            let mut changes = shard.cluster.watch(in_slots(slots));
            while let Some(change) = changes.next().await {
                match change {
                    Change::Applied(object) => self.apply(object, held),
                    Change::Deleted(object) => {
                        let key = Key::of(&object.metadata);
                        self.labeller.remove(&key);
                        if let Some(object) = self.remove(&key) {
                            drop(departures.try_send(object.record().subject()));
                        }
                    }
                    Change::Listed(listing) => {
                        self.retain(|record| !listing.lacks(record.key()));
                        if listing.complete {
                            *self.listed.lock() = held.to_vec();
                        }
                    }
                    Change::Blind => self.listed.lock().clear(),
                }
            }
        };
        tokio::join!(T::watch_owned(shard, slots, owned_listed), objects);
    }

    fn apply(&self, object: Unparsed<T::Resource>, held: &[Claim]) {
        let key = Key::of(&object.metadata);
        if !T::Resource::is_labelled(&object.metadata) {
            self.labeller.add(key.clone());
        }
        // A cloned manifest may carry another object's slot. Its owner is whoever holds the right one.
        let slot = key.slot();
        let Ok(position) = held.binary_search_by_key(&slot, |claim| claim.slot) else {
            return;
        };
        match self.get(&key) {
            Some(known) if object.metadata.uid.as_deref() == Some(&known.record().uid) => {
                known.record().absorb(object);
            }
            _ => {
                self.remove(&key);
                let bell = Doorbell::new(key.clone(), self.agenda.clone());
                let adopted = Arc::new(T::adopt(Record::new(object, held[position], bell)));
                self.objects.write().insert(key, adopted.clone());
                self.measure();
                adopted.record().bell.ring(super::Reason::Reconcile);
            }
        }
    }

    fn remove(&self, key: &Key) -> Option<Arc<T>> {
        let object = self.objects.write().remove(key)?;
        object.record().retire();
        self.agenda.remove(key);
        self.measure();
        Some(object)
    }

    fn retain(&self, keep: impl Fn(&Record<T::Resource>) -> bool) {
        let leaving: Vec<_> = (self.objects.read().iter())
            .filter(|(_, object)| !keep(object.record()))
            .map(|(key, _)| key.clone())
            .collect();
        for key in leaving {
            self.remove(&key);
        }
        self.measure();
    }

    fn measure(&self) {
        let gauge = METRICS.objects.with_label_values(&[T::Resource::KIND]);
        gauge.set(self.objects.read().len() as i64);
    }
}

/// To a watch, losing the slot label looks just like deletion, so the API server is asked which it was.
async fn report_deletions<T: Managed>(shard: &Shard, mut departed: mpsc::Receiver<Subject>) {
    let report = async |subject: Subject| {
        let api = shard
            .cluster
            .api::<PartialObjectMeta<T::Resource>>(subject.key.namespace());
        let found = shard
            .cluster
            .call(Priority::Events, api.get(subject.key.name()))
            .await;
        if let Ok(found) = found.or_missing()
            && found.is_none_or(|object| object.metadata.uid.as_deref() != Some(&subject.uid))
        {
            shard.events.record(Notice {
                message: format!("{} was deleted", subject.kind),
                subject,
                severity: Severity::Warning,
                reason: T::REASONS.deleted,
            });
        }
    };
    stream::poll_fn(|cx| departed.poll_recv(cx))
        .for_each_concurrent(2, report)
        .await;
}
