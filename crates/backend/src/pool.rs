//! Shares one client among all the triggers that ask for it with an equal key.

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

/// How long state outlives its last holder. A trigger that is rebuilt is back by its next read.
const STATE_LINGERS: Duration = Duration::from_secs(600);

/// Holds clients weakly, so each closes with its last user. Any pair of key and client types gets
/// a table of its own on first use.
#[derive(Default)]
pub struct Pool(Mutex<HashMap<TypeId, Box<dyn AnyTable>>>);

type Table<K, V> = HashMap<K, Weak<V>>;

trait AnyTable: Any + Send {
    fn sweep(&mut self);
    fn open(&self) -> usize;
}

impl<K: Eq + Hash + Send + 'static, V: Send + Sync + 'static> AnyTable for Table<K, V> {
    fn sweep(&mut self) {
        self.retain(|_, client| client.strong_count() > 0);
        self.shrink_to(self.len() * 2);
    }

    fn open(&self) -> usize {
        self.values()
            .filter(|client| client.strong_count() > 0)
            .count()
    }
}

/// State that is held strongly, with the last time that it was seen to have a holder.
type States<K, V> = HashMap<K, (Arc<V>, Instant)>;

impl<K: Eq + Hash + Send + 'static, V: Send + Sync + 'static> AnyTable for States<K, V> {
    fn sweep(&mut self) {
        let now = Instant::now();
        self.retain(|_, (state, held)| {
            if Arc::strong_count(state) > 1 {
                *held = now;
            }
            now - *held < STATE_LINGERS
        });
        self.shrink_to(self.len() * 2);
    }

    fn open(&self) -> usize {
        0
    }
}

impl Pool {
    pub fn get<K, V, E>(&self, key: K, make: impl FnOnce(&K) -> Result<V, E>) -> Result<Arc<V>, E>
    where
        K: Eq + Hash + Send + 'static,
        V: Send + Sync + 'static,
    {
        if let Some(client) = self.with(|table: &mut Table<K, V>| table.get(&key)?.upgrade()) {
            return Ok(client);
        }
        // Made outside the lock: it can be slow, and may itself need a shared client.
        let made = Arc::new(make(&key)?);
        Ok(self.with(|table: &mut Table<K, V>| {
            let entry = table.entry(key).or_default();
            entry.upgrade().unwrap_or_else(|| {
                *entry = Arc::downgrade(&made);
                made.clone()
            })
        }))
    }

    pub fn state<K, V>(&self, key: K) -> Arc<V>
    where
        K: Eq + Hash + Send + 'static,
        V: Default + Send + Sync + 'static,
    {
        self.with(|table: &mut States<K, V>| {
            let fresh = || (Arc::default(), Instant::now());
            table.entry(key).or_insert_with(fresh).0.clone()
        })
    }

    fn with<T: AnyTable + Default, R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        let mut tables = self.0.lock();
        let table = tables
            .entry(TypeId::of::<T>())
            .or_insert_with(|| Box::new(T::default()));
        let table: &mut dyn Any = table.as_mut();
        action(
            table
                .downcast_mut()
                .expect("a table is filed under its own type"),
        )
    }

    /// Forgets the keys, and so the credentials, of closed clients.
    pub fn sweep(&self) {
        self.0.lock().values_mut().for_each(|table| table.sweep());
    }

    pub fn open(&self) -> usize {
        self.0.lock().values().map(|table| table.open()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_is_shared_while_used_and_its_key_is_then_forgotten() {
        let pool = Pool::default();
        let key = Arc::new("a");
        let first = pool.get(key.clone(), |_| Ok::<_, ()>(1)).unwrap();
        let second = pool.get(key.clone(), |_| Ok::<_, ()>(2)).unwrap();
        let other = pool.get(Arc::new("b"), |_| Ok::<_, ()>(3)).unwrap();
        pool.sweep();
        assert_eq!((*first, *second, *other, pool.open()), (1, 1, 3, 2));

        drop((first, second));
        assert_eq!(pool.open(), 1);
        pool.sweep();
        assert_eq!(Arc::strong_count(&key), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn state_outlives_its_last_holder_for_a_while() {
        let pool = Pool::default();
        let state = || pool.state::<_, Mutex<u8>>("a");
        let after = async |time| {
            tokio::time::advance(time).await;
            pool.sweep();
            *state().lock()
        };
        let held = state();
        *held.lock() = 7;
        assert_eq!(after(STATE_LINGERS * 2).await, 7);
        drop(held);
        assert_eq!(after(STATE_LINGERS / 2).await, 7);
        assert_eq!(after(STATE_LINGERS / 2).await, 0);
    }

    #[test]
    fn making_a_client_may_use_the_pool() {
        let pool = Pool::default();
        let outer = pool
            .get("a", |_| pool.get("a", |_| Ok::<_, ()>(7)))
            .unwrap();
        assert_eq!((**outer, pool.open()), (7, 2));
    }
}
