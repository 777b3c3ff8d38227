//! Knows a workload's replica count without asking for it at each poll.
//!
//! A watch of metadata does not show the count, but it shows the generation, and while that stays
//! the same so does the count. Nothing is kept of workloads that nobody follows.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::api::autoscaling::v1::Scale;
use kube::{Resource, api::ObjectMeta};
use shoal_cluster::{Change, Key, digest};

use crate::fleet::{Doorbell, Reason};

#[derive(Clone, Debug, PartialEq)]
pub struct Replicas {
    pub count: i32,
    /// A resourceVersion at which the workload had that count.
    pub version: Arc<str>,
}

impl From<Scale> for Replicas {
    fn from(scale: Scale) -> Self {
        Self {
            count: scale.spec.and_then(|spec| spec.replicas).unwrap_or(0),
            version: scale.metadata.resource_version.unwrap_or_default().into(),
        }
    }
}

#[derive(Default)]
pub struct Sightings {
    by_key: HashMap<Key, Sighting>,
    blind: bool,
}

#[derive(Default)]
struct Sighting {
    followers: Vec<Arc<Doorbell>>,
    /// `Some(None)` if the workload is known not to exist.
    known: Option<Option<Replicas>>,
    /// Digests of the uid and generation, and of the resourceVersion, that the watch last showed.
    generation: u64,
    version: u64,
}

/// What the watch had shown when a call went out, to tell whether the answer was overtaken.
#[derive(Clone, Copy, Debug)]
pub struct Asked(u64);

impl Sightings {
    pub fn follow(&mut self, key: Key, bell: Arc<Doorbell>) {
        let followers = &mut self.by_key.entry(key).or_default().followers;
        followers.reserve_exact(1);
        followers.push(bell);
    }

    pub fn unfollow(&mut self, key: &Key, bell: &Arc<Doorbell>) {
        let Some(Sighting { followers, .. }) = self.by_key.get_mut(key) else {
            return;
        };
        if let Some(position) = followers.iter().position(|other| Arc::ptr_eq(other, bell)) {
            followers.swap_remove(position);
        }
        if followers.is_empty() {
            self.by_key.remove(key);
        }
    }

    pub fn recall(&mut self, key: &Key) -> Result<Option<Replicas>, Asked> {
        let known = self
            .by_key
            .get(key)
            .and_then(|sighting| sighting.known.clone());
        known
            .filter(|_| !self.blind)
            .ok_or_else(|| self.forget(key))
    }

    pub fn forget(&mut self, key: &Key) -> Asked {
        Asked(self.by_key.get_mut(key).map_or(0, |sighting| {
            sighting.known = None;
            sighting.generation
        }))
    }

    pub fn learn(&mut self, key: &Key, asked: Asked, answer: Option<Replicas>) {
        let Some(sighting) = self.by_key.get_mut(key) else {
            return;
        };
        let is_latest = answer
            .as_ref()
            .is_some_and(|answer| digest(&*answer.version) == sighting.version);
        if asked.0 == sighting.generation || is_latest {
            sighting.known = Some(answer);
        } else if answer.is_none() {
            sighting.ring();
        }
    }

    pub fn take_in<K: Resource>(&mut self, change: Change<K>) {
        match change {
            Change::Applied(object) => {
                if let Some(sighting) = self.by_key.get_mut(&Key::of(object.meta())) {
                    sighting.see(object.meta());
                }
            }
            Change::Deleted(object) => {
                if let Some(sighting) = self.by_key.get_mut(&Key::of(object.meta())) {
                    sighting.lose();
                }
            }
            Change::Listed(listing) => {
                self.blind &= !listing.complete;
                let missed = self.by_key.iter_mut().filter(|(key, _)| listing.lacks(key));
                missed.for_each(|(_, sighting)| sighting.lose());
            }
            Change::Blind => self.blind = true,
        }
    }
}

impl Sighting {
    fn see(&mut self, metadata: &ObjectMeta) {
        let version = metadata.resource_version.as_deref().unwrap_or_default();
        // For a kind that has no generations, any change may be to the count.
        let generation = digest((&metadata.uid, metadata.generation.ok_or(version)));
        match &mut self.known {
            Some(Some(known)) if *known.version == *version => {}
            Some(Some(known)) if generation == self.generation => known.version = version.into(),
            Some(None) => {
                self.known = None;
                self.ring();
            }
            _ => self.known = None,
        }
        (self.generation, self.version) = (generation, digest(version));
    }

    fn lose(&mut self) {
        (self.known, self.generation, self.version) = (None, fastrand::u64(..), 0);
    }

    fn ring(&self) {
        self.followers
            .iter()
            .for_each(|bell| bell.ring(Reason::Reconcile));
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::Deployment;

    use super::*;

    fn followed() -> (Sightings, Key, Arc<Doorbell>) {
        let (mut sightings, key) = (Sightings::default(), Key::new("shop", "web"));
        let bell = Arc::new(Doorbell::new(key.clone(), Arc::default()));
        sightings.follow(key.clone(), bell.clone());
        (sightings, key, bell)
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
        })
    }

    #[test]
    fn the_count_holds_until_the_generation_changes() {
        let (mut sightings, key, _) = followed();
        let asked = sightings.recall(&key).unwrap_err();
        sightings.learn(&key, asked, replicas(3, "10"));
        sightings.take_in(seen(1, "10"));
        sightings.take_in(seen(1, "11"));
        assert_eq!(sightings.recall(&key).unwrap(), replicas(3, "11"));
        sightings.take_in(seen(2, "12"));
        assert!(sightings.recall(&key).is_err());
    }

    #[test]
    fn an_answer_that_the_watch_overtook_is_not_kept() {
        let (mut sightings, key, _) = followed();
        let asked = sightings.recall(&key).unwrap_err();
        sightings.take_in(seen(2, "12"));
        sightings.learn(&key, asked, replicas(3, "10"));
        assert!(sightings.recall(&key).is_err());
        sightings.learn(&key, asked, replicas(5, "12"));
        assert_eq!(sightings.recall(&key).unwrap(), replicas(5, "12"));
    }

    #[test]
    fn nothing_is_trusted_while_the_watch_is_refused() {
        let (mut sightings, key, _) = followed();
        let asked = sightings.recall(&key).unwrap_err();
        sightings.learn(&key, asked, replicas(3, "10"));
        sightings.take_in(Change::<Deployment>::Blind);
        assert!(sightings.recall(&key).is_err());
    }

    #[test]
    fn a_missing_workload_rings_when_it_appears_and_is_forgotten_with_its_follower() {
        let (mut sightings, key, bell) = followed();
        let asked = sightings.recall(&key).unwrap_err();
        sightings.learn(&key, asked, None);
        assert_eq!(sightings.recall(&key).unwrap(), None);
        sightings.take_in(seen(1, "10"));
        assert!(bell.answer().has(Reason::Reconcile));
        sightings.unfollow(&key, &bell);
        assert!(sightings.by_key.is_empty());
    }
}
