//! Everything that the index knows, as plain data.

use std::{
    collections::{HashMap, VecDeque},
    time::{Duration, Instant},
};

use shoal_cluster::Key;

use super::{Claim, Ledger};

/// Long enough for an admitted object to come back through the watch. One that something else
/// then refused never does, and holds its claims for this long.
const RESERVATION: Duration = Duration::from_secs(5);
const MAX_RESERVATIONS: usize = 10_000;

#[derive(Default)]
pub struct Census {
    pub objects: Ledger,
    pub jobs: Ledger,
    /// Only those that Shoal does not manage.
    pub hpas: Ledger,
    pub admitted: Reservations,
}

impl Census {
    /// Notes what a stored ScaledObject claims, and returns what it gained or lost.
    pub fn store(&mut self, key: &Key, claims: Vec<Claim>) -> Vec<Claim> {
        let changed = self.objects.set(key, claims);
        self.release_if_stored(key);
        changed
    }

    /// Holds the claims of a ScaledObject that has been admitted, until it is seen to be stored.
    pub fn reserve(&mut self, key: &Key, claims: Vec<Claim>, now: Instant) {
        let admitted = &mut self.admitted;
        admitted.ledger.set(key, claims);
        admitted.latest.insert(key.clone(), now);
        admitted.queue.push_back((now, key.clone()));
        admitted.expire(now);
        self.release_if_stored(key);
    }

    fn release_if_stored(&mut self, key: &Key) {
        if self.admitted.ledger.claims(key) == self.objects.claims(key) {
            self.admitted.ledger.set(key, Vec::new());
        }
    }
}

#[derive(Default)]
pub struct Reservations {
    pub ledger: Ledger,
    /// Oldest first. A key may be here more than once, and only its `latest` entry counts.
    queue: VecDeque<(Instant, Key)>,
    latest: HashMap<Key, Instant>,
}

impl Reservations {
    pub fn expire(&mut self, now: Instant) {
        loop {
            let overfull = self.queue.len() > MAX_RESERVATIONS;
            let is_due = |(made, _): &mut (Instant, Key)| overfull || *made + RESERVATION <= now;
            let Some((made, key)) = self.queue.pop_front_if(is_due) else {
                return;
            };
            if self.latest.get(&key) == Some(&made) {
                self.latest.remove(&key);
                self.ledger.set(&key, Vec::new());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claims(name: &str) -> Vec<Claim> {
        vec![Claim::hpa_name("shop", name)]
    }

    fn reserved(census: &Census) -> usize {
        census.admitted.ledger.keys().count()
    }

    #[test]
    fn a_reservation_ends_when_that_version_of_the_object_arrives() {
        let (mut census, key) = (Census::default(), Key::new("shop", "web"));
        census.reserve(&key, claims("new"), Instant::now());
        census.store(&key, claims("old"));
        assert_eq!(reserved(&census), 1);
        census.store(&key, claims("new"));
        assert_eq!(reserved(&census), 0);
        census.reserve(&key, claims("new"), Instant::now());
        assert_eq!(reserved(&census), 0);
    }

    #[test]
    fn a_reservation_that_is_never_stored_runs_out_from_its_last_renewal() {
        let (mut census, key, start) = (Census::default(), Key::new("shop", "web"), Instant::now());
        census.reserve(&key, claims("a"), start);
        census.reserve(&key, claims("a"), start + RESERVATION / 2);
        census.admitted.expire(start + RESERVATION);
        assert_eq!(reserved(&census), 1);
        census.admitted.expire(start + RESERVATION * 2);
        assert_eq!(reserved(&census), 0);
    }

    #[test]
    fn reservations_are_bounded() {
        let (mut census, now) = (Census::default(), Instant::now());
        for n in 0..MAX_RESERVATIONS + 10 {
            census.reserve(&Key::new("shop", &n.to_string()), claims("a"), now);
        }
        assert_eq!(reserved(&census), MAX_RESERVATIONS);
    }
}
