//! Lets identical calls that overlap in time share one result.

use std::{collections::HashMap, hash::Hash, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

/// The calls in flight. Nothing is spawned and nothing is cached: the first caller does the work,
/// and if it is cancelled, the next one that is waiting starts afresh.
pub struct Flights<K, V>(Mutex<HashMap<K, Flight<V>>>);

struct Flight<V> {
    result: Arc<OnceCell<V>>,
    callers: usize,
}

impl<K, V> Default for Flights<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Flights<K, V> {
    /// The result of `call`, or of the call with an equal key that is already under way.
    pub async fn share<F: Future<Output = V>>(&self, key: &K, call: impl FnOnce() -> F) -> V {
        let seat = self.join(key);
        seat.result.get_or_init(call).await.clone()
    }

    fn join<'a>(&'a self, key: &'a K) -> Seat<'a, K, V> {
        let mut flights = self.0.lock();
        let flight = flights.entry(key.clone()).or_insert_with(|| Flight {
            result: Arc::default(),
            callers: 0,
        });
        flight.callers += 1;
        Seat {
            flights: self,
            key,
            result: flight.result.clone(),
        }
    }
}

/// One caller's part in a flight, which ends once it has a result or no callers.
struct Seat<'a, K: Eq + Hash, V> {
    flights: &'a Flights<K, V>,
    key: &'a K,
    result: Arc<OnceCell<V>>,
}

impl<K: Eq + Hash, V> Drop for Seat<'_, K, V> {
    fn drop(&mut self) {
        let mut flights = self.flights.0.lock();
        if let Some(flight) = flights.get_mut(self.key)
            && Arc::ptr_eq(&flight.result, &self.result)
        {
            flight.callers -= 1;
            if flight.callers == 0 || flight.result.initialized() {
                flights.remove(self.key);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn only_overlapping_calls_with_equal_keys_share_a_result() {
        let flights = Flights::default();
        let slow = || tokio::task::yield_now().map(|()| 1);
        let results = futures::join!(
            flights.share(&"a", slow),
            flights.share(&"a", || ready(2)),
            flights.share(&"b", || ready(3)),
        );
        assert_eq!(results, (1, 1, 3));
        assert_eq!(flights.share(&"a", || ready(4)).await, 4);
        assert!(flights.0.lock().is_empty());
    }

    #[tokio::test]
    async fn a_cancelled_caller_hands_over_and_leaves_nothing_behind() {
        let flights = Flights::default();
        let mut first = Box::pin(flights.share(&"a", pending));
        let mut second = Box::pin(flights.share(&"a", || ready(2)));
        assert!(futures::poll!(&mut first).is_pending());
        assert!(futures::poll!(&mut second).is_pending());
        drop(first);
        assert_eq!(second.await, 2);

        assert_eq!(flights.share(&"b", pending).now_or_never(), None);
        assert!(flights.0.lock().is_empty());
    }
}
