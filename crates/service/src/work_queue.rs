//! Keys that are due at some time, each worked on by one worker at most.

use std::{collections::BTreeSet, hash::Hash};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

/// The room for more is given back after a burst.
const USUALLY_TAKEN: usize = 64;

/// A key is in the queue once however often it is added, so its size is bounded by the keys.
pub struct WorkQueue<K> {
    inner: Mutex<Inner<K>>,
    changed: Notify,
}

struct Inner<K> {
    due: HashMap<K, Instant>,
    /// The entries of `due` that are not `taken`.
    order: BTreeSet<(Instant, K)>,
    taken: HashSet<K>,
}

impl<K> Default for WorkQueue<K> {
    fn default() -> Self {
        let inner = Inner {
            due: HashMap::default(),
            order: BTreeSet::new(),
            taken: HashSet::default(),
        };
        Self {
            inner: Mutex::new(inner),
            changed: Notify::new(),
        }
    }
}

impl<K: Clone + Hash + Ord> WorkQueue<K> {
    /// Makes `key` due at `at`, unless it is due earlier already.
    pub fn add(&self, key: K, at: Instant) {
        let mut inner = self.inner.lock();
        if inner.due.get(&key).is_some_and(|due| *due <= at) {
            return;
        }
        if let Some(later) = inner.due.insert(key.clone(), at) {
            inner.order.remove(&(later, key.clone()));
        }
        if !inner.taken.contains(&key) {
            self.enqueue(&mut inner, key, at);
        }
    }

    pub fn remove(&self, key: &K) {
        let mut inner = self.inner.lock();
        if let Some(at) = inner.due.remove(key) {
            inner.order.remove(&(at, key.clone()));
        }
    }

    /// Waits for the next key that is due, which is not given out again until it is
    /// [`done`](Self::done). Meant for a single caller; cancelling it loses nothing.
    pub async fn next(&self) -> K {
        loop {
            let earliest = {
                let mut inner = self.inner.lock();
                let earliest = inner.order.first().map(|(at, _)| *at);
                if earliest.is_some_and(|at| at <= Instant::now())
                    && let Some((_, key)) = inner.order.pop_first()
                {
                    inner.due.remove(&key);
                    inner.taken.insert(key.clone());
                    return key;
                }
                earliest
            };
            match earliest {
                Some(at) => drop(timeout_at(at, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }

    pub fn done(&self, key: K) {
        let mut inner = self.inner.lock();
        inner.taken.remove(&key);
        if inner.taken.is_empty() {
            inner.taken.shrink_to(USUALLY_TAKEN);
        }
        if let Some(at) = inner.due.get(&key).copied() {
            self.enqueue(&mut inner, key, at);
        }
    }

    fn enqueue(&self, inner: &mut Inner<K>, key: K, at: Instant) {
        if inner.order.first().is_none_or(|(first, _)| at < *first) {
            self.changed.notify_one();
        }
        inner.order.insert((at, key));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::timeout;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    async fn next(queue: &WorkQueue<char>) -> Option<char> {
        timeout(SECOND * 60, queue.next()).await.ok()
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_comes_once_at_the_earliest_time_asked_for() {
        let (queue, start) = (WorkQueue::default(), Instant::now());
        for (key, seconds) in [('a', 5), ('b', 3), ('a', 2), ('a', 9), ('c', 1)] {
            queue.add(key, start + SECOND * seconds);
        }
        queue.remove(&'c');
        assert_eq!(next(&queue).await, Some('a'));
        assert_eq!(start.elapsed(), SECOND * 2);
        queue.done('a');
        assert_eq!(next(&queue).await, Some('b'));
        assert_eq!(next(&queue).await, None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_added_while_it_is_worked_on_waits_until_that_is_done() {
        let queue = WorkQueue::default();
        queue.add('a', Instant::now());
        assert_eq!(next(&queue).await, Some('a'));
        queue.add('a', Instant::now());
        assert_eq!(next(&queue).await, None);
        let (again, ()) = tokio::join!(next(&queue), async { queue.done('a') });
        assert_eq!(again, Some('a'));
    }
}
