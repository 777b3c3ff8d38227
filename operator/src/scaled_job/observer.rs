//! The executor of a shard that only watches: it changes nothing, and compares instead.

use std::time::{Duration, Instant};

use shoal_api::ScaledJobStatus;
use shoal_cluster::digest;
use shoal_scaling::{
    Failure,
    jobs::{Effect, Event, JobCounts},
    status::Report,
};

use super::state::{Comparison, Executor, Plan, Run};
use crate::{
    differences::{Aspect, Findings},
    triggers::summary::Summary,
};

#[derive(Default)]
pub(super) struct Observer {
    /// The Jobs that this run has not started.
    declined: u32,
    /// When to see whether a new difference has lasted.
    review: Option<Instant>,
}

impl Executor for Observer {
    async fn remove_finalizer(&mut self, _: &mut Run<'_>) -> Result<(), Failure> {
        Ok(())
    }

    async fn execute(&mut self, run: &mut Run<'_>, effect: Effect) -> Event {
        let declined = Err(Failure::declined());
        match effect {
            Effect::Read(_) => Event::Done,
            // Numbers in the status are not this shard's to use.
            Effect::ListJobs => Event::Listed(Ok(Vec::new())),
            Effect::Reserve {
                sequence, wanted, ..
            } => {
                self.declined = wanted;
                Event::Reserved(sequence, declined)
            }
            Effect::Create(_) => Event::Created(Vec::new(), declined),
            Effect::Delete { cause, .. } => Event::Deleted(cause, declined),
            Effect::WriteStatus(report) => {
                self.compare(run, &report);
                Event::StatusWritten(Ok(()))
            }
        }
    }

    fn finish(self, _: &Run) -> Option<Instant> {
        self.review
    }
}

impl Observer {
    fn compare(&mut self, run: &mut Run, report: &Report) {
        let ScaledJobStatus { conditions, .. } = run.snapshot.status();
        let (plan, mut found) = (run.phase().plan(), Findings::default());
        let summary = plan.as_ref().map(|plan| Summary::of(&plan.triggers, 0));
        let complaints = summary.unwrap_or_default().complaints;
        let fault = (report.readiness.as_ref()).and_then(|it| it.cause(&complaints));
        if !report.paused {
            found.readiness(&conditions, fault.as_deref());
        }
        if let Some((plan, activity)) = plan.as_ref().zip(report.activity)
            && fault.is_none()
        {
            found.activity(&conditions, activity.is_active());
            if let Some(detail) = self.compare_jobs(run, plan) {
                found.add(Aspect::Jobs, detail);
            }
        }
        let interval = plan.map_or(Duration::ZERO, |it| {
            it.triggers.reader.lock().poller.interval()
        });
        let differences = &run.object.metrics.differences;
        self.review = differences.update(run.context, run.record, interval, found);
    }

    fn compare_jobs(&self, run: &mut Run, plan: &Plan) -> Option<String> {
        let poll = plan.triggers.reader.lock().poller.last()?.began;
        let before = run.state.comparison.as_deref();
        if before.is_none_or(|before| before.poll != poll) {
            let (jobs, unfinished) = run.shared.jobs.with(run.record.key(), &[], |jobs| {
                let all = jobs?.iter().fold(0, |all, job| all ^ digest(job.name));
                Some((all, JobCounts::of(jobs?).unfinished))
            })?;
            // Between the other autoscaler's polls a busy queue always lacks Jobs.
            let (is_still, lacking) = (before.map_or(0, |it| it.jobs) == jobs, self.declined);
            let difference = (is_still && lacking > 0).then(|| {
                format!("{unfinished} Jobs are unfinished, and Shoal would add {lacking}")
            });
            run.state.comparison = Some(Box::new(Comparison {
                poll,
                jobs,
                difference,
            }));
        }
        run.state.comparison.as_ref()?.difference.clone()
    }
}
