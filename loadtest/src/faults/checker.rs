//! The load that the faults strike, and what must hold of it throughout.
//!
//! In every so many objects, two swing: at each fault one wakes and the other goes to sleep. Of the
//! rest, half are always active and half always sleep. So every change that may happen is known.

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use futures::future::join_all;
use kube::ResourceExt;
use parking_lot::Mutex;
use shoal_api::labels::SCALED_JOB_NAME;
use shoal_testbed::workload::prometheus_trigger;
use tokio::time::{sleep, timeout};

use crate::{
    report::Figure,
    rig::{Kind, Mirror, PROMETHEUS_METRIC, Replicas, Rig, Workloads},
};

const JOBS_PER_FAULT: usize = 2;
const PROBE_EVERY: Duration = Duration::from_millis(50);
const PROBE_LIMIT: Duration = Duration::from_secs(5);
/// The objects whose metrics must be right again before a recovery counts.
const WITNESSES: usize = 10;
const NEW: Replicas = Replicas {
    count: 0,
    generation: 1,
};

pub struct Checker<'a> {
    rig: &'a Rig,
    pub workloads: Workloads<'a>,
    pub size: usize,
    /// The ScaledJobs. Their Jobs never end, so each must have started exactly its queue's length.
    pub queues: Workloads<'a>,
    pub scaled_jobs: usize,
    swing_every: usize,
    swings: Cell<usize>,
    /// Each workload as it was when the last fault was over.
    baseline: RefCell<HashMap<String, Replicas>>,
    /// The uid of every Job that was ever seen, by ScaledJob.
    jobs: Arc<Mutex<HashMap<String, HashSet<String>>>>,
    _job_watch: Mirror<()>,
    probes: RefCell<Probes>,
}

#[derive(Default)]
struct Probes {
    right: usize,
    failed: usize,
    wrong: usize,
    last_wrong: String,
}

impl<'a> Checker<'a> {
    pub async fn populate(
        rig: &'a Rig,
        size: usize,
        interval: u32,
        swing_every: usize,
    ) -> Result<Self> {
        let scaled_jobs = (size / 100).max(4);
        let queues = Workloads::new(rig, "queue", scaled_jobs, interval).await?;
        let jobs = Arc::<Mutex<HashMap<_, HashSet<_>>>>::default();
        let seen = jobs.clone();
        let checker = Self {
            _job_watch: queues.group.mirror(Kind::Job, move |job| {
                let owner = job.labels().get(SCALED_JOB_NAME).cloned();
                let mut seen = seen.lock();
                seen.entry(owner.unwrap_or_default())
                    .or_default()
                    .extend(job.uid());
            }),
            workloads: Workloads::new(rig, "app", size, interval).await?,
            swing_every,
            swings: Cell::new(0),
            baseline: RefCell::default(),
            probes: RefCell::default(),
            rig,
            size,
            queues,
            scaled_jobs,
            jobs,
        };
        checker.swing();

        let (workloads, queues) = (&checker.workloads, &checker.queues);
        let triggers = |index| vec![workloads.prometheus(index)];
        workloads.create_deployments(0..size).await?;
        workloads.create_scaled_objects(0..size, triggers).await?;
        let create = async |index| {
            let trigger = prometheus_trigger(&rig.backend.url(), &queues.group.name(index), 1.0);
            queues.create_scaled_job(index, trigger).await
        };
        rig.journal
            .each("ScaledJobs", 0..scaled_jobs, create)
            .await?;
        workloads.await_hpas(size).await?;
        Ok(checker)
    }

    /// Turns the swinging objects over, and lengthens every queue.
    pub fn swing(&self) {
        self.swings.update(|swings| swings + 1);
        for index in 0..self.size {
            self.workloads.set_active(index, self.is_active(index));
        }
        for index in 0..self.scaled_jobs {
            let query = self.queues.group.name(index);
            self.rig.backend.set(&query, self.queue_length() as f64);
        }
    }

    pub fn is_swinging(&self, index: usize) -> bool {
        index % self.swing_every < 2
    }

    fn is_active(&self, index: usize) -> bool {
        let turns = if self.is_swinging(index) {
            self.swings.get()
        } else {
            0
        };
        (index + turns).is_multiple_of(2)
    }

    fn value(&self, index: usize) -> f64 {
        Workloads::value(index) * f64::from(self.is_active(index))
    }

    fn queue_length(&self) -> usize {
        self.swings.get() * JOBS_PER_FAULT
    }

    /// Asks for metrics all the time. An error is allowed, but a wrong value is not.
    pub async fn probe(&self) -> Result<Infallible> {
        loop {
            sleep(PROBE_EVERY).await;
            // Half are left alone, since a read for a request would pass for a poll.
            let index = fastrand::usize(..self.size / 2);
            let answer = self.ask(index).await;
            // A swinging object's last value may be cached for a while.
            let is_its_own =
                |value| self.is_swinging(index) && [0.0, Workloads::value(index)].contains(&value);
            let mut probes = self.probes.borrow_mut();
            match answer {
                None => probes.failed += 1,
                Some(value) if value == self.value(index) || is_its_own(value) => probes.right += 1,
                Some(value) => {
                    probes.wrong += 1;
                    probes.last_wrong =
                        format!("; {} was {value}", self.workloads.group.name(index));
                }
            }
        }
    }

    async fn ask(&self, index: usize) -> Option<f64> {
        let answer = self.workloads.group.metric(index, PROMETHEUS_METRIC);
        timeout(PROBE_LIMIT, answer).await.ok()?.ok()
    }

    /// Waits until everything has been polled since then, and is as its trigger says.
    pub async fn await_obedience(&self, since: Instant) -> Result<()> {
        let journal = &self.rig.journal;
        self.await_polls(since).await?;
        let scaled = async || {
            let now = self.workloads.deployments.objects();
            let count = |index| {
                now.get(&self.workloads.group.name(index))
                    .map(|it| it.count)
            };
            let obeys = |index: &usize| count(*index) == Some(self.is_active(*index).into());
            Ok((0..self.size).filter(obeys).count())
        };
        journal
            .count_to("Workloads scaled", self.size, scaled)
            .await?;

        let length = self.queue_length();
        let started = async || {
            Ok(self
                .jobs
                .lock()
                .values()
                .map(|it| it.len().min(length))
                .sum())
        };
        journal
            .count_to("Jobs", length * self.scaled_jobs, started)
            .await?;

        let is_right = async |index| self.ask(index).await == Some(self.value(index));
        let right = async || {
            let answers = join_all((0..WITNESSES).map(is_right)).await;
            Ok(answers.into_iter().filter(|is_right| *is_right).count())
        };
        journal.count_to("Metrics right", WITNESSES, right).await
    }

    async fn await_polls(&self, since: Instant) -> Result<()> {
        self.workloads.await_polls(0..self.size, since).await?;
        self.queues.await_polls(0..self.scaled_jobs, since).await
    }

    /// Lets everything be polled once more, and records what went wrong since the last call. It
    /// does so even if `outcome` is a failure, which it passes on.
    pub async fn conclude(&self, outcome: Result<()>) -> Result<()> {
        let (journal, since) = (&self.rig.journal, Instant::now());
        let polled = self.await_polls(since).await;
        let orphans = self.workloads.unpolled(0..self.size, since)
            + self.queues.unpolled(0..self.scaled_jobs, since);
        journal.record(Figure::count("Objects without an owner", orphans).at_most(0.0));

        let now = self.workloads.deployments.objects().clone();
        let before = self.baseline.replace(now.clone());
        let culprit = |index| {
            let name = self.workloads.group.name(index);
            let (before, now) = (*before.get(&name).unwrap_or(&NEW), *now.get(&name)?);
            strayed(before, now, self.is_active(index).into()).then_some(name)
        };
        let culprits: Vec<_> = (0..self.size).filter_map(culprit).collect();
        journal.record(
            Figure::count("Workloads scaled against their triggers", culprits.len())
                .at_most(0.0)
                .note(culprits[..culprits.len().min(5)].join(", ")),
        );

        let surplus = |jobs: &HashSet<_>| jobs.len().saturating_sub(self.queue_length());
        let duplicates = self.jobs.lock().values().map(surplus).sum();
        journal.record(Figure::count("Duplicate Jobs", duplicates).at_most(0.0));

        let Probes {
            right,
            failed,
            wrong,
            last_wrong,
        } = self.probes.take();
        journal.record(
            Figure::count("Wrong metric values", wrong)
                .at_most(0.0)
                .note(format!("{right} right, {failed} errors{last_wrong}")),
        );
        outcome.and(polled)
    }
}

/// Whether a workload did anything but stay as it was, or go straight to what is `wanted`.
fn strayed(before: Replicas, now: Replicas, wanted: i64) -> bool {
    match now.generation - before.generation {
        0 => false,
        1 => now.count != wanted,
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workload_that_went_the_wrong_way_is_caught_even_if_it_came_back_unseen() {
        let at = |count, generation| Replicas { count, generation };
        assert!(!strayed(at(1, 2), at(1, 2), 1));
        assert!(!strayed(at(1, 2), at(0, 3), 0));
        assert!(strayed(at(1, 2), at(0, 3), 1));
        assert!(strayed(at(1, 2), at(1, 4), 1));
        assert!(strayed(at(0, 1), at(1, 4), 1));
    }
}
