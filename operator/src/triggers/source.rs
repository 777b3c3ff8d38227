//! One external metric, and what is remembered of reading it. This outlives the cached scaler.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use parking_lot::{Mutex, MutexGuard};
use shoal_scalers::{Observations, ReadError, Reading, observed};
use shoal_scaling::{TargetType, TriggerState};
use tokio::{sync::Notify, time::Instant};
use tokio_util::task::AbortOnDropHandle;

use super::cache::Scalers;
use crate::{
    fleet::{Doorbell, Reason},
    metrics::METRICS,
    series,
};

/// Past this many, a backend's further status codes are not counted for each object.
const MAX_STATUS_CODES: usize = 8;

/// What a trigger's manifest and scaler say about one of its metrics.
#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    /// The trigger's position in the spec.
    pub trigger: usize,
    /// The trigger's type.
    pub kind: Box<str>,
    pub name: Option<Box<str>>,
    /// As the HPA knows it, such as `s0-prometheus`.
    pub metric: Box<str>,
    pub target: f64,
    pub target_type: TargetType,
    pub use_cached: bool,
    /// There is no scaler, so every read fails.
    pub unbuilt: bool,
}

impl Definition {
    /// What KEDA calls the trigger in events and metrics.
    pub fn scaler_name(&self) -> &str {
        let of_type = || shoal_scalers::keda_name(&self.kind);
        self.name.as_deref().or_else(of_type).unwrap_or(&self.kind)
    }
}

pub struct Source {
    pub definition: Arc<Definition>,
    sample: Mutex<Sample>,
    pub(super) finished: Notify,
}

pub struct Sample {
    /// While one kind of fault lasts this keeps its first error, so that the status stays still.
    pub outcome: Option<Result<Reading, ReadError>>,
    /// When the last read ended.
    pub at: Instant,
    /// In a row.
    pub failures: u32,
    pub tally: Tally,
    pub(super) due: Instant,
    /// Whether `outcome` is from other credentials than the present ones.
    pub(super) superseded: bool,
    /// Whether `outcome` is an error that has had no event yet.
    pub(super) unreported: bool,
    reader: Option<AbortOnDropHandle<()>>,
}

/// Counts for the metrics page.
#[derive(Default)]
pub struct Tally {
    pub latency: Duration,
    pub errors: u64,
    /// Empty replies, and whether they count as values.
    pub empty: Option<(u64, bool)>,
    /// Requests by status code.
    pub http: Vec<(Option<u16>, u64)>,
}

impl Sample {
    pub fn is_being_read(&self) -> bool {
        self.reader.is_some()
    }

    pub fn reading(&self) -> Option<Reading> {
        self.outcome.as_ref()?.as_ref().ok().copied()
    }

    pub fn error(&self) -> Option<&ReadError> {
        self.outcome.as_ref()?.as_ref().err()
    }

    fn record(&mut self, outcome: Result<Reading, ReadError>) {
        self.at = Instant::now();
        self.reader = None;
        let superseded = std::mem::take(&mut self.superseded);
        let Err(error) = &outcome else {
            (self.outcome, self.failures, self.unreported) = (Some(outcome), 0, false);
            return;
        };
        // A count that came from the status was the last owner's to report.
        let is_inherited = self.outcome.is_none() && self.failures > 0;
        self.failures = self.failures.saturating_add(1);
        self.tally.errors += 1;
        let is_known = self.error().is_some_and(|known| {
            known.kind() == error.kind() && (!superseded || known.to_string() == error.to_string())
        });
        if !is_known {
            (self.outcome, self.unreported) = (Some(outcome), !is_inherited);
        }
    }
}

impl Tally {
    fn add(&mut self, latency: Duration, seen: &Observations) {
        self.latency = latency;
        if let Some(reply) = seen.empty {
            self.empty = Some((self.empty.map_or(1, |(count, _)| count + 1), reply.ignored));
        }
        for call in &seen.http {
            match self.http.iter().position(|(code, _)| *code == call.status) {
                Some(position) => self.http[position].1 += 1,
                None if self.http.len() < MAX_STATUS_CODES => {
                    self.http.reserve_exact(1);
                    self.http.push((call.status, 1));
                }
                None => {}
            }
        }
    }
}

impl Source {
    /// It is due at once.
    pub(super) fn new(definition: Definition, failures: u32) -> Self {
        let now = Instant::now();
        let sample = Sample {
            outcome: None,
            at: now,
            failures,
            tally: Tally::default(),
            due: now,
            superseded: false,
            unreported: false,
            reader: None,
        };
        Self {
            definition: definition.into(),
            sample: Mutex::new(sample),
            finished: Notify::new(),
        }
    }

    pub fn sample(&self) -> MutexGuard<'_, Sample> {
        self.sample.lock()
    }

    pub fn state(&self) -> TriggerState<'_> {
        let sample = self.sample();
        let reading = sample.reading();
        TriggerState {
            name: self.definition.name.as_deref(),
            value: reading.map(|reading| reading.value),
            active: reading.is_some_and(|reading| reading.active),
            // An inherited count says nothing until a read has failed here too.
            failures: sample.error().map_or(0, |_| sample.failures),
        }
    }

    /// The error of the last read, in words that name the trigger.
    pub fn complaint(&self) -> Option<String> {
        let Definition { trigger, kind, .. } = &*self.definition;
        let sample = self.sample();
        Some(format!(
            "spec.triggers[{trigger}] ({kind}): {}",
            sample.error()?
        ))
    }

    /// Starts a read in a task of its own, so that a slow backend holds up nothing else and a
    /// caller that gives up loses nothing. The task ends with the source at the latest.
    pub(super) fn begin(
        self: &Arc<Self>,
        sample: &mut Sample,
        scalers: Arc<Scalers>,
        bell: Arc<Doorbell>,
    ) {
        let source = Arc::downgrade(self);
        let definition = self.definition.clone();
        let read = async move {
            let began = Instant::now();
            let read = AssertUnwindSafe(scalers.read(&definition)).catch_unwind();
            let (outcome, seen) = observed(read).await;
            let outcome = outcome.unwrap_or_else(|_| Err(ReadError::reply("the scaler panicked")));
            if let Some(source) = source.upgrade() {
                source.finish(outcome, began.elapsed(), &seen);
                bell.ring(Reason::Report);
            }
        };
        sample.reader = Some(AbortOnDropHandle::new(tokio::spawn(read)));
    }

    fn finish(&self, outcome: Result<Reading, ReadError>, latency: Duration, seen: &Observations) {
        METRICS.reads.inc();
        if outcome.is_err() {
            METRICS.read_errors.inc();
        }
        series::time_requests(&self.definition.kind, &seen.http);
        let mut sample = self.sample();
        sample.tally.add(latency, seen);
        sample.record(outcome);
        self.finished.notify_waiters();
    }
}
