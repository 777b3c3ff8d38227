//! Shares reads among triggers, and tells a source's subscribers when a read finds it changed.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use moka::{policy::EvictionPolicy, sync::Cache};
use shoal_backoff::Backoff;
use shoal_budget::Budget;
use shoal_cluster::digest;
use shoal_service::WorkQueue;
use tokio::time::Instant;

use crate::{
    Error,
    content::Content,
    fetch::{Fetched, Fetcher},
    index::{Index, Tracked},
    source::{CredentialSource, Version},
};

/// How long a read is kept for other triggers. Where a watch is forbidden, it can be this stale.
const SHARE_FOR: Duration = Duration::from_secs(30);
const SHARE_FAILURE_FOR: Duration = Duration::from_secs(5);
const SHARED_BYTES: u64 = 16 << 20;
/// Counted for each shared read, on top of its length.
const OVERHEAD_BYTES: usize = 1 << 10;

/// Lets a burst of writes cost one read.
const SETTLE: Duration = Duration::from_millis(250);
const REREADS_AT_ONCE: usize = 8;
const VAULTS_AT_ONCE: usize = 64;
const RETRY: Backoff = Backoff {
    first: Duration::from_secs(1),
    longest: Duration::from_secs(30),
};

type Outcome = Result<Content, Error>;

pub(crate) struct Store {
    pub index: Arc<Index>,
    pub fetcher: Fetcher,
    /// Recent reads and their sizes, by [`Tracked::id`].
    recent: Cache<u64, (Outcome, u32)>,
}

impl Store {
    pub fn new(index: Index, fetcher: Fetcher) -> Self {
        let recent = Cache::builder()
            .time_to_live(SHARE_FOR)
            .max_capacity(SHARED_BYTES)
            .weigher(|_, (_, bytes): &(Outcome, u32)| *bytes)
            .eviction_policy(EvictionPolicy::lru());
        Self {
            index: Arc::new(index),
            fetcher,
            recent: recent.build(),
        }
    }

    pub async fn read(&self, tracked: &Tracked) -> Outcome {
        let mut sessions = tracked.read_lock.lock().await;
        if let Some(outcome) = self.recall(tracked) {
            return outcome;
        }
        let fetched = Box::pin(self.fetcher.fetch(&tracked.source, &mut sessions)).await;
        if self.remember(tracked, &fetched) {
            tracked.notify();
        }
        fetched.content
    }

    /// The last read if it is still good. Otherwise a new one counts as begun.
    fn recall(&self, tracked: &Tracked) -> Option<Outcome> {
        let mut last = tracked.last.lock();
        let fresh = !last.doubted && last.fresh_until.is_some_and(|end| Instant::now() < end);
        let outcome = match &last.token {
            _ if !fresh => None,
            Some(token) => Some(Ok(Content::Token(token.clone()))),
            None => self.recent.get(&tracked.id).map(|(outcome, _)| outcome),
        };
        if outcome.is_none() {
            (last.version, last.fresh_until, last.doubted) = (None, None, false);
        }
        outcome
    }

    /// Says whether the subscribers should hear of this read.
    fn remember(&self, tracked: &Tracked, fetched: &Fetched) -> bool {
        let (digest, transient, share_for) = match &fetched.content {
            Ok(content) => (content.digest(), false, SHARE_FOR),
            Err(e) => (digest(e.to_string()), e.is_transient(), SHARE_FAILURE_FOR),
        };
        let mut last = tracked.last.lock();
        last.version = fetched.version;
        last.failures = u32::from(transient) * last.failures.saturating_add(1);
        let retry = transient.then(|| RETRY.after(last.failures));
        let again = retry.or(fetched.again);
        let now = Instant::now();
        last.fresh_until = Some(now + again.unwrap_or(share_for));
        last.due_at = again.map(|again| now + again);
        if let Some(at) = last.due_at {
            (self.index.queue(&tracked.source)).add(tracked.source.clone(), at);
        }
        last.token = match &fetched.content {
            Ok(Content::Token(token)) => Some(token.clone()),
            outcome => {
                let bytes = u32::try_from(fetched.bytes + OVERHEAD_BYTES).unwrap_or(u32::MAX);
                self.recent.insert(tracked.id, (outcome.clone(), bytes));
                None
            }
        };
        // An outage is no reason to give up credentials that work. Its end is news to those who
        // asked during it.
        let changed = last.digest.replace(digest).is_some_and(|old| old != digest);
        changed && !transient
    }

    /// Takes note of what a watch has shown. Versions have no order, so one that is older than the
    /// last read costs a read too.
    pub fn note_version(&self, tracked: &Tracked, version: Version) {
        let mut last = tracked.last.lock();
        if last.version != Some(version) {
            last.doubted = true;
            let soon = Instant::now() + SETTLE;
            self.index.rereads.add(tracked.source.clone(), soon);
        }
    }

    /// Reads each source that is in doubt or due. Never returns.
    pub async fn reread(&self) {
        tokio::join!(
            self.work_through(&self.index.rereads, REREADS_AT_ONCE),
            self.work_through(&self.index.vault_rereads, VAULTS_AT_ONCE),
        );
    }

    async fn work_through(&self, queue: &WorkQueue<CredentialSource>, at_once: usize) {
        let due = stream::repeat(()).then(|()| queue.next());
        let reread = |source: CredentialSource| async move {
            if let Some(tracked) = self.index.get(&self.index.scope(&source), &source.key) {
                // Subscribers are told by the read itself, and then find its outcome shared.
                drop(self.read(&tracked).await);
                if let Some(at) = tracked.last.lock().due_at {
                    queue.add(source.clone(), at);
                }
            }
            queue.done(source);
        };
        let budget = Budget::unnamed(at_once);
        budget
            .for_each(due, |source| source.key.namespace(), reread)
            .await;
    }

    /// moka frees expired reads only when it is used. Never returns.
    pub async fn sweep(&self) {
        loop {
            shoal_service::clock::next_tick(SHARE_FOR / 5).await;
            self.recent.run_pending_tasks();
            self.fetcher.vaults.sweep();
        }
    }
}
