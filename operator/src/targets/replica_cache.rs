//! Knows a workload's replica count without asking for it at each poll.
//!
//! A watch of metadata does not show the count, but it shows the generation, and while that stays
//! the same so does the count. Nothing is kept of workloads that nobody follows.

use std::sync::Arc;

use foldhash::HashMap;
use kube::{Resource, api::ObjectMeta};
use shoal_cluster::{Change, Key, digest};
use shoal_proto::WorkloadChange;

use crate::controller::{Notifier, Reason};

#[derive(Clone, Debug, PartialEq)]
pub struct Replicas {
    pub count: i32,
    /// A resourceVersion at which the workload had that count.
    pub version: Arc<str>,
    /// Of its pods, at that version. It is kept only where it has been asked for.
    pub selector: Option<Arc<String>>,
}

#[derive(Default)]
pub struct ReplicaCache {
    /// Boxed, since up to half of a table is empty.
    by_key: HashMap<Key, Box<Entry>>,
    blind: bool,
}

#[derive(Default)]
struct Entry {
    followers: Vec<Follower>,
    /// `Some(None)` if the workload is known not to exist.
    known: Option<Option<Replicas>>,
    /// A digest of the uid and generation that the watch last showed.
    generation: u64,
    /// The [`number`] of that resourceVersion.
    version: u64,
}

struct Follower {
    notifier: Arc<Notifier>,
    /// It is told of every change to the count, and not only that the workload has appeared.
    wants_changes: bool,
    wants_selector: bool,
}

/// What the watch had shown when a call went out, to tell whether the answer was overtaken.
#[derive(Clone, Copy, Debug)]
pub struct Asked(u64);

impl ReplicaCache {
    pub fn follow(&mut self, key: Key, notifier: Arc<Notifier>) {
        let followers = &mut self.by_key.entry(key).or_default().followers;
        followers.reserve_exact(1);
        followers.push(Follower {
            notifier,
            wants_changes: false,
            wants_selector: false,
        });
    }

    pub fn notify_of_changes(&mut self, key: &Key, notifier: &Arc<Notifier>) {
        let followers = self.by_key.get_mut(key).map(|entry| &mut entry.followers);
        for follower in followers.into_iter().flatten() {
            follower.wants_changes |= Arc::ptr_eq(&follower.notifier, notifier);
        }
    }

    pub fn keep_selector(&mut self, key: &Key) {
        let followers = self.by_key.get_mut(key).map(|entry| &mut entry.followers);
        followers
            .into_iter()
            .flatten()
            .for_each(|it| it.wants_selector = true);
    }

    pub fn unfollow(&mut self, key: &Key, notifier: &Arc<Notifier>) {
        let Some(followers) = self.by_key.get_mut(key).map(|it| &mut it.followers) else {
            return;
        };
        if let Some(position) = followers
            .iter()
            .position(|other| Arc::ptr_eq(&other.notifier, notifier))
        {
            followers.swap_remove(position);
        }
        if followers.is_empty() {
            self.by_key.remove(key);
        }
    }

    pub fn recall(&mut self, key: &Key) -> Result<Option<Replicas>, Asked> {
        let known = self.by_key.get(key).and_then(|entry| entry.known.clone());
        known
            .filter(|_| !self.blind)
            .ok_or_else(|| self.forget(key))
    }

    pub fn forget(&mut self, key: &Key) -> Asked {
        Asked(self.by_key.get_mut(key).map_or(0, |entry| {
            entry.known = None;
            entry.generation
        }))
    }

    pub fn learn(&mut self, key: &Key, asked: Asked, mut answer: Option<Replicas>) {
        let Some(entry) = self.by_key.get_mut(key) else {
            return;
        };
        if let Some(answer) = &mut answer
            && !entry.followers.iter().any(|it| it.wants_selector)
        {
            answer.selector = None;
        }
        let is_latest = answer
            .as_ref()
            .is_some_and(|answer| number(&answer.version) == entry.version);
        if asked.0 == entry.generation || is_latest {
            entry.known = Some(answer);
        } else if answer.is_none() {
            entry.notify();
        }
    }

    pub fn followed(&self) -> impl Iterator<Item = &Key> {
        self.by_key.keys()
    }

    /// Unlike a watch, the coordinator may repeat a change.
    pub fn take_in_relayed(&mut self, change: WorkloadChange) {
        let entry = self
            .by_key
            .get_mut(&Key::new(&change.namespace, &change.name));
        match entry.filter(|entry| entry.version < change.version) {
            Some(entry) if change.is_deleted => entry.lose(),
            Some(entry) => entry.see(&ObjectMeta {
                uid: Some(change.uid),
                generation: change.generation,
                resource_version: Some(change.version.to_string()),
                ..ObjectMeta::default()
            }),
            None => {}
        }
    }

    pub fn take_in<K: Resource>(&mut self, change: Change<K>) {
        match change {
            Change::Applied(object) => {
                if let Some(entry) = self.by_key.get_mut(&Key::of(object.meta())) {
                    entry.see(object.meta());
                }
            }
            Change::Deleted(object) => {
                if let Some(entry) = self.by_key.get_mut(&Key::of(object.meta())) {
                    entry.lose();
                }
            }
            Change::Listed(listing) => {
                self.blind &= !listing.complete;
                let missed = self.by_key.iter_mut().filter(|(key, _)| listing.lacks(key));
                for (_, entry) in missed {
                    entry.doubt();
                    entry.lose();
                }
            }
            Change::Blind => self.blind = true,
        }
    }
}

/// Only the versions of Kubernetes' own kinds are sure to be numbers, and only those are put in order.
fn number(version: &str) -> u64 {
    version.parse().unwrap_or_else(|_| digest(version))
}

impl Entry {
    fn see(&mut self, metadata: &ObjectMeta) {
        let version = metadata.resource_version.as_deref().unwrap_or_default();
        // For a kind that has no generations, any change may be to the count.
        let generation = digest((&metadata.uid, metadata.generation.ok_or(version)));
        match &mut self.known {
            Some(Some(known)) if *known.version == *version => {}
            Some(Some(known)) if generation == self.generation => {
                (known.version, known.selector) = (version.into(), None)
            }
            _ => self.doubt(),
        }
        (self.generation, self.version) = (generation, number(version));
    }

    /// Forgets the count, and tells those who wait for it to change or for the workload to appear.
    fn doubt(&mut self) {
        if self.known.take() == Some(None) {
            return self.notify();
        }
        let eager = self.followers.iter().filter(|it| it.wants_changes);
        eager.for_each(|it| it.notifier.notify(Reason::Decide));
    }

    fn lose(&mut self) {
        (self.known, self.generation, self.version) = (None, fastrand::u64(..), 0);
    }

    fn notify(&self) {
        self.followers
            .iter()
            .for_each(|it| it.notifier.notify(Reason::Reconcile));
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::Deployment;

    use super::*;

    fn followed() -> (ReplicaCache, Key, Arc<Notifier>) {
        let (mut cache, key) = (ReplicaCache::default(), Key::new("shop", "web"));
        let notifier = Arc::new(Notifier::new(key.clone(), Arc::default()));
        cache.follow(key.clone(), notifier.clone());
        (cache, key, notifier)
    }

    fn seen(generation: i64, version: &str) -> Change<Deployment> {
        let metadata = ObjectMeta {
            namespace: Some("shop".into()),
            name: Some("web".into()),
            generation: Some(generation),
            resource_version: Some(version.into()),
            ..ObjectMeta::default()
        };
        Change::Applied(Deployment {
            metadata,
            ..Deployment::default()
        })
    }

    fn replicas(count: i32, version: &str) -> Option<Replicas> {
        Some(Replicas {
            count,
            version: version.into(),
            selector: None,
        })
    }

    #[test]
    fn the_count_holds_until_the_generation_changes() {
        let (mut cache, key, _) = followed();
        let asked = cache.recall(&key).unwrap_err();
        cache.learn(&key, asked, replicas(3, "10"));
        cache.take_in(seen(1, "10"));
        cache.take_in(seen(1, "11"));
        assert_eq!(cache.recall(&key).unwrap(), replicas(3, "11"));
        cache.take_in(seen(2, "12"));
        assert!(cache.recall(&key).is_err());
    }

    #[test]
    fn an_answer_that_the_watch_overtook_is_not_kept() {
        let (mut cache, key, _) = followed();
        let asked = cache.recall(&key).unwrap_err();
        cache.take_in(seen(2, "12"));
        cache.learn(&key, asked, replicas(3, "10"));
        assert!(cache.recall(&key).is_err());
        cache.learn(&key, asked, replicas(5, "12"));
        assert_eq!(cache.recall(&key).unwrap(), replicas(5, "12"));
    }

    #[test]
    fn nothing_is_trusted_while_the_watch_is_refused() {
        let (mut cache, key, _) = followed();
        let asked = cache.recall(&key).unwrap_err();
        cache.learn(&key, asked, replicas(3, "10"));
        cache.take_in(Change::<Deployment>::Blind);
        assert!(cache.recall(&key).is_err());
    }

    #[test]
    fn a_missing_workload_notifies_when_it_appears_and_is_forgotten_with_its_follower() {
        let (mut cache, key, notifier) = followed();
        let asked = cache.recall(&key).unwrap_err();
        cache.learn(&key, asked, None);
        assert_eq!(cache.recall(&key).unwrap(), None);
        cache.take_in(seen(1, "10"));
        assert!(notifier.take().has(Reason::Reconcile));
        cache.unfollow(&key, &notifier);
        assert!(cache.by_key.is_empty());
    }
}
