//! Keeps a new shard unready while it works off what it has inherited.
//!
//! It must read the count of each active workload in direct mode. A rolling update that did not wait for
//! that would have many shards do so at once, and their objects go unpolled behind a busy API server.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::Instant;

/// So many runs may be waiting in a shard that has caught up.
const FEW: usize = 64;
/// Objects whose calls hang must not stop an update.
const LONGEST: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Backlog {
    /// The runs that wait for something.
    runs: AtomicUsize,
    first_asked: OnceLock<Instant>,
    is_cleared: AtomicBool,
}

impl Backlog {
    pub fn set(&self, runs: usize) {
        self.runs.store(runs, Relaxed);
    }

    /// Whether few objects have once been waiting, at a time when the shard `has_all` that it was to get.
    pub fn is_cleared(&self, has_all: bool) -> bool {
        let since = self.first_asked.get_or_init(Instant::now);
        let is_clear = (has_all && self.runs.load(Relaxed) <= FEW) || since.elapsed() >= LONGEST;
        self.is_cleared.fetch_or(is_clear, Relaxed) || is_clear
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_the_first_backlog_counts_and_not_for_ever() {
        let [worked_off, stuck] = [Backlog::default(), Backlog::default()];
        for backlog in [&worked_off, &stuck] {
            assert!(!backlog.is_cleared(false));
            backlog.set(5000);
            assert!(!backlog.is_cleared(true));
        }
        for runs in [FEW, 5000] {
            worked_off.set(runs);
            assert!(worked_off.is_cleared(true));
        }

        advance(LONGEST / 2).await;
        assert!(!stuck.is_cleared(true));
        advance(LONGEST / 2).await;
        assert!(stuck.is_cleared(true));
    }
}
