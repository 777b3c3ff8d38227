//! Shares out a backend's few connections, so that no namespace and no crowd of slow queries can take them all.

use std::{
    hash::Hash,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Instant,
};

use crate::{Backends, ConfigError};

pub const SLOW: Duration = Duration::from_secs(1);
/// A read that is given up sooner than this spent its time in the queue, which is not its fault.
const FAIR_CHANCE: Duration = Duration::from_millis(100);

/// The most permits that are held back from one namespace, and again from the slow triggers.
const RESERVE: usize = 8;

/// How many of `total` permits one namespace may hold, and how many all slow triggers together.
pub fn shares(total: usize) -> (usize, usize) {
    let namespace = total - (total / 2).min(RESERVE);
    (namespace, (namespace - (total / 8).min(RESERVE)).max(1))
}

struct Backend {
    all: Arc<Semaphore>,
    slow: Arc<Semaphore>,
}

/// One namespace's part of a backend.
struct Share {
    backend: Arc<Backend>,
    own: Arc<Semaphore>,
    /// Less than the slow lane, or a trigger that was slow once would never get the time to mend.
    slow: Arc<Semaphore>,
}

fn lane(size: usize) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(size))
}

impl Backend {
    fn new(total: usize) -> Self {
        Self {
            all: lane(total),
            slow: lane(shares(total).1),
        }
    }
}

impl Share {
    fn new(backend: Arc<Backend>, total: usize) -> Self {
        let (own, slow) = shares(total);
        Self {
            backend,
            own: lane(own),
            slow: lane(slow.max(2) - 1),
        }
    }
}

/// One trigger's place at its backend.
///
/// A trigger whose last read was slow queues with the other slow ones. The rest queue by namespace,
/// which holds back a crowd of slow triggers until each has shown itself.
pub struct FairQueue {
    share: Arc<Share>,
    slow: AtomicBool,
}

impl FairQueue {
    /// Triggers with an equal `key` share `total` permits.
    pub fn new<K>(key: K, total: usize, backends: &Backends) -> Result<Self, ConfigError>
    where
        K: Eq + Hash + Send + 'static,
    {
        let total = total.min(usize::from(u16::MAX));
        let backend = backends.shared_part(key, |_| Ok(Backend::new(total)))?;
        // A share keeps its backend alive, so no other backend can have this address.
        let key = (
            Arc::as_ptr(&backend).addr(),
            backends.namespace().to_owned(),
        );
        let share = backends.shared_part(key, |_| Ok(Share::new(backend, total)))?;
        let slow = AtomicBool::new(false);
        Ok(Self { share, slow })
    }

    /// Waits for a permit, which lasts until it is dropped.
    pub async fn wait(&self) -> Permit {
        let Share { backend, own, slow } = &*self.share;
        let lanes = match self.slow.load(Relaxed) {
            true => &[slow, &backend.slow, &backend.all][..],
            false => &[own, &backend.all],
        };
        let mut permit = Permit::default();
        for (place, &lane) in permit.0.iter_mut().zip(lanes) {
            // The semaphores are never closed.
            *place = lane.clone().acquire_owned().await.ok();
        }
        permit
    }

    /// Waits for a permit, runs `work` with it, and notes whether that was slow.
    pub async fn take<F: Future>(&self, work: impl FnOnce(Permit) -> F) -> F::Output {
        let permit = self.wait().await;
        let mut stopwatch = Stopwatch {
            slow: &self.slow,
            started: Instant::now(),
            finished: false,
        };
        let output = work(permit).await;
        stopwatch.finished = true;
        output
    }

    /// Like [`take`](Self::take), for work that is over when it returns or is dropped.
    pub async fn run<F: Future>(&self, work: F) -> F::Output {
        self.take(async |_permit| work.await).await
    }
}

#[derive(Default)]
pub struct Permit([Option<OwnedSemaphorePermit>; 3]);

struct Stopwatch<'a> {
    slow: &'a AtomicBool,
    started: Instant,
    finished: bool,
}

impl Drop for Stopwatch<'_> {
    fn drop(&mut self) {
        let took = self.started.elapsed();
        if self.finished {
            self.slow.store(took >= SLOW, Relaxed);
        } else if took >= FAIR_CHANCE {
            self.slow.store(true, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures::{FutureExt, future::join_all};

    use super::*;

    #[test]
    fn one_tenants_slow_triggers_leave_a_place_for_anothers() {
        let backend = Arc::new(Backend::new(8));
        let share = || Arc::new(Share::new(backend.clone(), 8));
        let slow = |share| FairQueue {
            share,
            slow: true.into(),
        };
        let crowd = vec![share(); 10].into_iter().map(slow).collect::<Vec<_>>();
        let mut stuck = join_all(crowd.iter().map(|queue| queue.run(pending::<()>())));
        assert!((&mut stuck).now_or_never().is_none());
        assert_eq!(crowd[0].run(async {}).now_or_never(), None);
        assert_eq!(slow(share()).run(async {}).now_or_never(), Some(()));
    }
}
