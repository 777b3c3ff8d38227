//! Shares out a backend's few connections, so that slow queries cannot take them all.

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

use crate::{ConfigError, kind::Context};

pub(crate) const SLOW: Duration = Duration::from_secs(1);
/// A read that is given up sooner than this spent its time in the queue, which is not its fault.
const FAIR_CHANCE: Duration = Duration::from_millis(100);

/// How many of `total` turns one namespace may hold, and how many all slow triggers together.
pub(crate) const fn shares(total: usize) -> (usize, usize) {
    (total.div_ceil(2), (total * 3).div_ceil(8))
}

struct Backend {
    all: Arc<Semaphore>,
    slow: Arc<Semaphore>,
}

struct Tenant {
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

impl Tenant {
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
pub struct Turns {
    tenant: Arc<Tenant>,
    slow: AtomicBool,
}

impl Turns {
    /// Triggers with an equal `key` share `total` turns.
    pub fn new<K>(key: K, total: usize, context: &Context) -> Result<Self, ConfigError>
    where
        K: Eq + Hash + Send + 'static,
    {
        let total = total.min(usize::from(u16::MAX));
        let backend = context.backends.shared(key, |_| Ok(Backend::new(total)))?;
        // A tenant keeps its backend alive, so no other backend can have this address.
        let key = (
            Arc::as_ptr(&backend).addr(),
            context.trigger.namespace.to_owned(),
        );
        let tenant = (context.backends).shared(key, |_| Ok(Tenant::new(backend, total)))?;
        let slow = AtomicBool::new(false);
        Ok(Self { tenant, slow })
    }

    /// Waits for a turn, and runs `work` in it. The turn lasts until its value is dropped.
    pub async fn take<F: Future>(&self, work: impl FnOnce(Turn) -> F) -> F::Output {
        let Tenant { backend, own, slow } = &*self.tenant;
        let lanes = match self.slow.load(Relaxed) {
            true => &[slow, &backend.slow, &backend.all][..],
            false => &[own, &backend.all],
        };
        let mut turn = Turn(Vec::new());
        for &lane in lanes {
            // The semaphores are never closed.
            turn.0.extend(lane.clone().acquire_owned().await);
        }
        let mut stopwatch = Stopwatch {
            slow: &self.slow,
            started: Instant::now(),
            finished: false,
        };
        let output = work(turn).await;
        stopwatch.finished = true;
        output
    }

    /// Like [`take`](Self::take), for work that is over when it returns or is dropped.
    pub async fn run<F: Future>(&self, work: F) -> F::Output {
        self.take(async |_turn| work.await).await
    }
}

pub struct Turn(Vec<OwnedSemaphorePermit>);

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
        let tenant = || Arc::new(Tenant::new(backend.clone(), 8));
        let slow = |tenant| Turns {
            tenant,
            slow: true.into(),
        };
        let crowd = vec![tenant(); 10].into_iter().map(slow).collect::<Vec<_>>();
        let mut stuck = join_all(crowd.iter().map(|turns| turns.run(pending::<()>())));
        assert!((&mut stuck).now_or_never().is_none());
        assert_eq!(crowd[0].run(async {}).now_or_never(), None);
        assert_eq!(slow(tenant()).run(async {}).now_or_never(), Some(()));
    }
}
