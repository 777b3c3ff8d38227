//! Keeps the controller equal to the objects in the shard's slots, with one watch for all of them.
//!
//! Slots that are gained get a second watch, which lists only their objects. Then one watch carries
//! on from the two. No slot is ever in both. An incoming slot counts as gained, but its objects are kept on
//! standby until the shard holds it. If its watch is not up to date by then, it is listed again.

use std::{future::pending, pin::pin, sync::Arc, time::Duration};

use futures::{
    StreamExt,
    future::maybe_done,
    stream::{self, BoxStream},
};
use jiff::Timestamp;
use kube::{ResourceExt, core::NamespaceResourceScope, runtime::watcher};
use shoal_cluster::{
    Change, Key, Metadata, OrMissing, Priority, Sharded, Unparsed, Watchable,
    events::{Notice, Severity, Subject},
};
use shoal_scaling::activity::Takeover;
use shoal_sharding::SlotSet;
use tokio::{
    sync::{Notify, mpsc, oneshot},
    task::yield_now,
    time::sleep,
};

use super::{Controller, Managed, Notifier, Reason, Record, standby::Arrival};
use crate::{context::Context, fence::FenceToken, metrics::METRICS};

/// Past this many waiting to be confirmed, a deletion gets no event.
const MAX_DEPARTURES: usize = 1024;

/// How often to see whether the second watch has caught up.
const MERGE_EVERY: Duration = Duration::from_secs(5);

impl<T: Managed> Controller<T> {
    pub(super) async fn take_in(&self) {
        let context = &*self.context;
        let (departures, departed) = mpsc::channel(MAX_DEPARTURES);
        let follow = async {
            loop {
                let known = *self.slots.borrow().listed();
                let gained = self.slots.borrow().followed().without(&known);
                self.watches.forget(gained);
                let caught_up = async {
                    while !self.slots.borrow().is_all_listed() {
                        sleep(MERGE_EVERY).await;
                    }
                };
                tokio::select! {
                    () = self.follow_ownership() => {}
                    () = caught_up, if !known.is_empty() && !gained.is_empty() => {}
                    () = Box::pin(self.watch(known, &departures)), if !known.is_empty() => {}
                    () = Box::pin(self.watch(gained, &departures)), if !gained.is_empty() => {}
                }
            }
        };
        tokio::join!(
            follow,
            self.follow_scope(),
            report_deletions::<T>(context, departed)
        );
    }

    /// Drops and takes over objects as the table says. Returns once other watches are needed.
    async fn follow_ownership(&self) {
        let mut ownership = self.context.fence.ownership.subscribe();
        loop {
            let (tokens, followed) = {
                let ownership = ownership.borrow_and_update();
                let (held, incoming) = (ownership.held(), ownership.incoming());
                let tokens = held.iter().filter_map(|it| FenceToken::of(&ownership, it));
                let ahead = T::IS_LISTED_AHEAD.then(|| held.union(incoming));
                (Vec::from_iter(tokens), ahead.unwrap_or(*held))
            };
            let (behind, mut stale) = (self.watches.behind(), SlotSet::default());
            let needs_other_watches = self.slots.send_if_modified(|slots| {
                let has_changed = slots.follow(followed, &tokens);
                stale = slots.relist_stale(&tokens, &behind);
                has_changed || !stale.is_empty()
            });
            if needs_other_watches {
                let slots = self.slots.borrow();
                self.retain(|record| slots.token(record.token.slot) == Some(record.token));
                self.standby.lock().keep(&followed.without(&stale));
                return;
            }
            for token in tokens {
                self.take_over(token).await;
            }
            (ownership.changed().await).expect("the fence outlives the controller");
        }
    }

    async fn take_over(&self, token: FenceToken) {
        self.slots.send_if_modified(|slots| slots.hold(token));
        let Some(arrivals) = self.standby.lock().take(token.slot) else {
            return;
        };
        for (key, mut arrival) in arrivals {
            // A policy may have changed since it was listed.
            if let Some(new) = (arrival.snapshot).under(&self.context.policies, key.namespace()) {
                arrival.snapshot = new;
            }
            self.admit(key, arrival, token);
        }
        // The objects of one slot begin their polls while the next slot's are taken in.
        yield_now().await;
    }

    /// Watches at least the objects in `slots`, or their HPAs. An observer cannot count on labels.
    pub fn watch_slots<K>(&self, slots: SlotSet) -> BoxStream<'static, Change<K>>
    where
        K: Watchable<Scope = NamespaceResourceScope, DynamicType = ()>,
    {
        match self.context.cluster.observes_only() {
            true => self.context.cluster.watch(watcher::Config::default()),
            // The watch makes up for a list that is behind, and a write that rests on it gets a conflict.
            false => self.watches.labelled(slots, watcher::ListSemantic::Any),
        }
    }

    async fn follow_scope(&self) {
        let mut scopes = self.context.cluster.scopes();
        while scopes.changed().await.is_ok() {
            self.all().iter().for_each(|it| self.review(it.record()));
        }
    }

    /// Lets an object rest while it is out of scope, and then takes it over as from another shard.
    fn review(&self, record: &Record<T::Resource>) {
        match (record.is_aside(), record.exclusion(&self.context)) {
            (false, Some(_)) => {
                record.stand_aside(&self.context);
                record.notifier.notify(Reason::Reconcile);
            }
            (true, None) => self.adopt(record.afresh()),
            _ => {}
        }
    }

    async fn watch(&self, slots: SlotSet, departures: &mpsc::Sender<Subject>) {
        let context = &*self.context;
        let (owned_listed, owned_are_listed) = oneshot::channel();
        let needed = Notify::new();
        let owned = async {
            needed.notified().await;
            T::watch_owned(self, slots, owned_listed).await;
        };
        // Else a first run would take an HPA or a Job that it has not heard of for missing.
        let know_owned = async {
            needed.notify_one();
            if owned_are_listed.await.is_err() {
                pending().await
            }
        };
        let objects = async {
            let mut know_owned = pin!(maybe_done(know_owned));
            if !T::IS_WATCHED_LAZILY || !self.objects.read().is_empty() {
                know_owned.as_mut().await;
            } else {
                // A watch that starts later must not carry on from one that has long since stopped.
                self.watches.forget_all_but::<Unparsed<T::Resource>>(slots);
            }
            let mut changes = self.watch_slots::<Unparsed<T::Resource>>(slots);
            while let Some(change) = changes.next().await {
                match change {
                    Change::Applied(object) => {
                        let is_labelled = T::Resource::is_labelled(&object.metadata);
                        if !is_labelled && !context.cluster.observes_only() {
                            let key = Key::of(&object.metadata);
                            if (context.cluster.scope()).covers(key.namespace(), object.labels()) {
                                self.labeller.add(key);
                            }
                            // The coordinator has yet to say whether a copy shares its workload.
                            if T::Resource::HAS_RIVALS && object.status.is_none() {
                                continue;
                            }
                        }
                        know_owned.as_mut().await;
                        self.apply(object, slots);
                    }
                    Change::Deleted(object) => {
                        let key = Key::of(&object.metadata);
                        self.labeller.remove(&key);
                        if !slots.contains(key.slot()) {
                            continue;
                        }
                        self.standby.lock().remove(&key);
                        if let Some(object) = self.remove(&key) {
                            drop(departures.try_send(object.record().subject()));
                        }
                    }
                    Change::Listed(listing) => {
                        self.retain(|record| {
                            !slots.contains(record.token.slot) || !listing.lacks(record.key())
                        });
                        self.standby.lock().remove_unlisted(&slots, &listing);
                        if listing.complete {
                            self.slots.send_modify(|it| it.set_listed(&slots, true));
                        }
                    }
                    Change::Blind => self.slots.send_modify(|it| it.set_listed(&slots, false)),
                }
            }
        };
        tokio::join!(owned, objects);
    }

    fn apply(&self, object: Unparsed<T::Resource>, slots: SlotSet) {
        let (key, policies) = (Key::of(&object.metadata), &self.context.policies);
        // A cloned manifest may carry another object's slot. Its owner is whoever holds the right one.
        if !slots.contains(key.slot()) {
            return;
        }
        let token = self.slots.borrow().token(key.slot());
        match (token, self.get(&key)) {
            (None, _) => (self.standby.lock()).insert(key, Arrival::of(object, policies)),
            (_, Some(known)) if object.metadata.uid.as_deref() == Some(&known.record().uid) => {
                known.record().absorb(object, policies);
                self.review(known.record());
            }
            (Some(token), _) => self.admit(key, Arrival::of(object, policies), token),
        }
    }

    fn admit(&self, key: Key, arrival: Arrival, token: FenceToken) {
        let notifier = Notifier::new(key, self.queue.clone());
        self.adopt(Record::new(arrival.uid, arrival.snapshot, token, notifier));
    }

    fn adopt(&self, record: Record<T::Resource>) {
        let key = record.key().clone();
        self.remove(&key);
        let takeover = Takeover {
            at: Timestamp::now(),
            unattended: self.context.fence.unattended(key.slot()),
        };
        let adopted = Arc::new(T::adopt(record, takeover));
        self.objects.write().insert(key, adopted.clone());
        self.measure();
        adopted.record().notifier.notify(Reason::Reconcile);
    }

    fn remove(&self, key: &Key) -> Option<Arc<T>> {
        let object = self.objects.write().remove(key)?;
        object.record().retire();
        self.queue.remove(key);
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
async fn report_deletions<T: Managed>(context: &Context, mut departed: mpsc::Receiver<Subject>) {
    let report = async |subject: Subject| {
        let api = context
            .cluster
            .api::<Metadata<T::Resource>>(subject.key.namespace());
        let found = context
            .cluster
            .call(
                Priority::Events,
                subject.key.namespace(),
                api.get(subject.key.name()),
            )
            .await;
        if let Ok(found) = found.or_missing()
            && found.is_none_or(|object| object.metadata.uid.as_deref() != Some(&subject.uid))
        {
            context.events.record(Notice {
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
