//! The report while it is being made, and the progress that is shown meanwhile.

use std::{
    fmt::Display,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::{Figure, Report, Section};
use crate::narrator::Narrator;

/// Work that gets nowhere for this long has failed. It is above the longest polling interval.
const STALL: Duration = Duration::from_secs(180);
const LOOK_EVERY: Duration = Duration::from_millis(100);
const PROGRESS_EVERY: Duration = Duration::from_secs(5);
/// Requests in flight when many objects are written.
const CONCURRENCY: usize = 32;
/// For each process. A longer run keeps every second point, then every fourth, and so on.
const MAX_POINTS: usize = 2000;

pub struct Journal {
    narrator: Narrator,
    start: Instant,
    last_said: Mutex<Instant>,
    report: Mutex<Report>,
}

impl Journal {
    pub fn open(report: Report) -> Self {
        Self {
            narrator: Narrator::start(),
            start: Instant::now(),
            last_said: Mutex::new(Instant::now()),
            report: Mutex::new(report),
        }
    }

    pub fn report(&self) -> Report {
        self.report.lock().clone()
    }

    /// Seconds into the run.
    pub fn now(&self) -> f64 {
        self.start.elapsed().as_secs_f64()
    }

    pub fn section(&self, title: impl Into<String>) {
        let title = title.into();
        self.narrator.step(&title);
        self.report.lock().sections.push(Section {
            title,
            began: self.now(),
            figures: Vec::new(),
        });
    }

    /// Adds a figure to the latest section.
    pub fn record(&self, figure: Figure) {
        self.say(format_args!("{}: {}", figure.name, figure.shown()));
        if let Some(section) = self.report.lock().sections.last_mut() {
            section.figures.push(figure);
        }
    }

    /// Says what is not tried and why, here and in the report.
    pub fn skip(&self, what: &str, why: &str) {
        self.narrator.step(format_args!("Skipped: {what}: {why}"));
        let entry = ("Skipped".into(), format!("{what}: {why}"));
        self.report.lock().setting.push(entry);
    }

    pub fn plot(&self, process: &str, mib: f64) {
        let now = self.now();
        let mut report = self.report.lock();
        let points = report.memory.entry(process.into()).or_default();
        if let [(first, _), .., (last, _)] = points[..]
            && now - last < (now - first) / MAX_POINTS as f64
        {
            return;
        }
        if points.len() == MAX_POINTS {
            *points = points.iter().copied().step_by(2).collect();
        }
        let round = |number: f64| (number * 100.0).round() / 100.0;
        points.push((round(now), round(mib)));
    }

    pub fn say(&self, text: impl Display) {
        *self.last_said.lock() = Instant::now();
        self.narrator.saw(text);
    }

    /// Says it only if nothing has been said for a while.
    pub fn progress(&self, text: impl Display) {
        if self.last_said.lock().elapsed() >= PROGRESS_EVERY {
            self.say(text);
        }
    }

    /// Waits until `probe` has counted `goal` of `what`, for as long as the count keeps rising.
    pub async fn count_to(
        &self,
        what: &str,
        goal: usize,
        mut probe: impl AsyncFnMut() -> Result<usize>,
    ) -> Result<()> {
        let (mut best, mut rose) = (0, Instant::now());
        loop {
            let count = timeout(STALL, probe()).await;
            let count = count.with_context(|| format!("cannot count {what}"))??;
            if count >= goal {
                return Ok(());
            } else if count > best {
                (best, rose) = (count, Instant::now());
            } else if rose.elapsed() > STALL {
                bail!("{what}: stuck at {count} of {goal} for {STALL:?}");
            }
            self.progress(format_args!("{what}: {count} of {goal}"));
            sleep(LOOK_EVERY).await;
        }
    }

    /// Does `work` for each item, several at a time, and stops at the first failure.
    pub async fn each<T>(
        &self,
        what: &str,
        items: impl ExactSizeIterator<Item = T>,
        work: impl AsyncFn(T) -> Result<()>,
    ) -> Result<()> {
        let total = items.len();
        let outcomes = stream::iter(items).map(|item| timeout(STALL, work(item)));
        let mut outcomes = outcomes.buffer_unordered(CONCURRENCY).enumerate();
        while let Some((done, outcome)) = outcomes.next().await {
            outcome.with_context(|| format!("{what}: no answer in {STALL:?}"))??;
            self.progress(format_args!("{what}: {} of {total}", done + 1));
        }
        Ok(())
    }
}
