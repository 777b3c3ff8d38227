//! An object's triggers: when they are read, and what they last said.
//!
//! `build` makes the scalers and puts them in the `cache`, which may close them at any time. Each
//! metric is a `source`, which keeps its readings for as long as the spec stays the same.

mod build;
mod cache;
mod source;
pub mod summary;

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use futures::future::join_all;
use shoal_credentials::Subscription;
use shoal_scalers::ResourceMetric;
use shoal_scaling::TriggerState;
use tokio::time::Instant;

pub use self::{
    build::{Blueprint, Renewed},
    cache::ScalerCache,
    source::{Definition, Source},
};
use self::{cache::Ticket, source::Sample};
use crate::{fleet::Reason, metrics::METRICS};

/// A value this young answers the HPA, unless the polling interval is shorter still.
const FRESH: Duration = Duration::from_secs(5);

/// Polls start on beats, so that several share the cost of waking the process. An interval has at
/// least this many, at most this far apart.
const BEATS: u32 = 120;
const LONGEST_BEAT: Duration = Duration::from_millis(250);

pub struct Triggers {
    pub sources: Box<[Arc<Source>]>,
    /// cpu and memory, each with its position in the spec.
    pub resources: Box<[(usize, ResourceMetric)]>,
    pub interval: Duration,
    /// A digest of the credentials that the scalers were built with.
    credentials: u64,
    ticket: Arc<Ticket>,
    _subscription: Option<Box<Subscription>>,
}

/// The cache has closed the scalers. The object's next turn builds them again.
#[derive(Debug)]
pub struct Evicted;

impl Triggers {
    /// Whether credentials have changed, or some scaler could not be built and may be next time.
    pub fn is_outdated(&self) -> bool {
        self.ticket.is_outdated()
    }

    pub fn is_evicted(&self) -> bool {
        self.ticket.get().is_none()
    }

    /// Starts the reads that are due, and returns how late the most overdue was.
    pub fn poll(&self) -> Result<Option<Duration>, Evicted> {
        let scalers = self.ticket.get().ok_or(Evicted)?;
        let (now, bell) = (Instant::now(), &self.ticket.bell);
        let mut longest = None;
        for source in &self.sources {
            let mut sample = source.sample();
            if sample.due <= now && !sample.is_being_read() {
                // Waiting for a slow backend's last answer is not the scheduler's lag.
                let lag = now.saturating_duration_since(sample.due.max(sample.at));
                METRICS.poll_lag.observe(lag.as_secs_f64());
                longest = longest.max(Some(lag));
                sample.due = next_on_grid(now, self.interval, bell.key.digest());
                source.begin(&mut sample, scalers.clone(), bell.clone());
            }
        }
        Ok(longest)
    }

    /// Like [`poll`](Self::poll), for an object that acts anew at each poll: all triggers are read
    /// together, and the step onto the grid does not bring two polls close.
    pub fn poll_together(&self) -> Result<Option<Duration>, Evicted> {
        let now = Instant::now();
        if self.due().is_none_or(|due| due > now) {
            return Ok(None);
        }
        self.insist_on(now);
        let lag = self.poll()?;
        self.each_sample(|sample| {
            if sample.due < now + self.interval / 2 {
                sample.due += self.interval;
            }
        });
        Ok(lag)
    }

    /// When the next poll is due. A read under way rings when it ends, and is left out.
    pub fn due(&self) -> Option<Instant> {
        let due = |source: &Arc<Source>| {
            Some(source.sample())
                .filter(|s| !s.is_being_read())
                .map(|s| s.due)
        };
        match self.sources.is_empty() {
            true => Some(Instant::now() + self.interval),
            false => self.sources.iter().filter_map(due).min(),
        }
    }

    pub fn is_being_read(&self) -> bool {
        self.sources.iter().any(|it| it.sample().is_being_read())
    }

    /// Waits for the reads under way.
    pub async fn settled(&self) {
        let settle = async |source: &Arc<Source>| {
            let finished = source.finished.notified();
            if source.sample().is_being_read() {
                finished.await;
            }
        };
        join_all(self.sources.iter().map(settle)).await;
    }

    /// Sees to it that `source` has an outcome that may answer the HPA. A read for that counts as a poll.
    pub async fn freshen(&self, source: &Arc<Source>) -> Result<(), Evicted> {
        let finished = source.finished.notified();
        {
            let mut sample = source.sample();
            let is_fresh = sample.reading().is_some() && sample.at >= self.fresh_since();
            if is_fresh || source.definition.use_cached && sample.outcome.is_some() {
                return Ok(());
            }
            if !sample.is_being_read() {
                let bell = &self.ticket.bell;
                let scalers = self
                    .ticket
                    .get()
                    .ok_or(Evicted)
                    .inspect_err(|_| bell.ring(Reason::Report))?;
                sample.due = Instant::now() + self.interval;
                source.begin(&mut sample, scalers, bell.clone());
            }
        }
        finished.await;
        Ok(())
    }

    pub fn fresh_since(&self) -> Instant {
        Instant::now() - FRESH.min(self.interval)
    }

    /// Whether every source has been read since `time`. Those that have not are made due.
    pub fn insist_on(&self, time: Instant) -> bool {
        let mut all = true;
        self.each_sample(|sample| {
            if sample.outcome.is_none() || sample.at < time {
                all = false;
                if !sample.is_being_read() {
                    sample.due = sample.due.min(Instant::now());
                }
            }
        });
        all
    }

    /// Brings the next poll forward to `time`, except for triggers whose author wants few reads.
    pub fn poll_by(&self, time: Instant) {
        for source in self.sources.iter().filter(|it| !it.definition.use_cached) {
            let mut sample = source.sample();
            sample.due = sample.due.min(time);
        }
    }

    /// If every source has been read after `time`: when the latest of those reads ended.
    pub fn round_after(&self, time: Option<Instant>) -> Option<Instant> {
        let mut latest = None;
        for source in &self.sources {
            let sample = source.sample();
            if sample.outcome.is_none() || Some(sample.at) <= time {
                return None;
            }
            latest = latest.max(Some(sample.at));
        }
        latest
    }

    /// Makes every source due, since what it last said came from other scalers.
    fn supersede(&self) {
        self.each_sample(|sample| (sample.due, sample.superseded) = (Instant::now(), true));
    }

    pub fn all_have_been_read(&self) -> bool {
        self.sources
            .iter()
            .all(|source| source.sample().outcome.is_some())
    }

    pub fn states(&self) -> Vec<TriggerState<'_>> {
        self.sources.iter().map(|source| source.state()).collect()
    }

    /// The errors that nobody has been told of yet.
    fn new_complaints(&self) -> impl Iterator<Item = String> {
        let is_new = |source: &&Arc<Source>| std::mem::take(&mut source.sample().unreported);
        self.sources
            .iter()
            .filter(is_new)
            .filter_map(|source| source.complaint())
    }

    fn each_sample(&self, mut visit: impl FnMut(&mut Sample)) {
        self.sources
            .iter()
            .for_each(|source| visit(&mut source.sample()));
    }
}

/// Each object polls on its own beat of the interval, so that a fleet's polls are spread evenly
/// however its objects arrived.
fn next_on_grid(now: Instant, interval: Duration, digest: u64) -> Instant {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    let clock = now.saturating_duration_since(*ORIGIN).as_micros();
    let beat = (interval / BEATS).min(LONGEST_BEAT).as_micros().max(1);
    let period = interval.as_micros().max(1);
    // The low bits choose the slot, and so are alike within a shard.
    let offset = u128::from(digest >> 16) % period / beat * beat;
    let elapsed = (clock + offset) % period;
    now + interval - Duration::from_micros(elapsed as u64)
}

#[cfg(test)]
mod tests {
    use shoal_cluster::Key;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn objects_that_arrive_together_spread_their_polls_and_then_keep_the_interval() {
        let (interval, mut per_second) = (Duration::from_secs(30), [0; 30]);
        let mut beats = std::collections::BTreeSet::new();
        next_on_grid(Instant::now(), interval, 0);
        let now = Instant::now() + interval;
        for index in 0..9000 {
            let digest = Key::new("shop", &format!("worker-{index}")).digest();
            let next = next_on_grid(now, interval, digest);
            per_second[((next - now).as_secs() % 30) as usize] += 1;
            beats.insert(next);
            let late = next + Duration::from_millis(700);
            assert_eq!(next_on_grid(late, interval, digest), next + interval);
        }
        assert_eq!(beats.len(), 120);
        assert!(
            per_second.iter().all(|polls| (240..360).contains(polls)),
            "{per_second:?}"
        );
    }
}
