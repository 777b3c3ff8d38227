//! The two scenarios on Pub/Sub, against the testbed's stand-in for Google.

use std::{cell::Cell, convert::Infallible, time::Duration};

use anyhow::Result;
use kube::{ResourceExt, api::Patch};
use serde_json::{Value, json};
use shoal_api::labels::SCALED_JOB_NAME;
use tokio::time::sleep;

use super::{Soak, authenticated};
use crate::{
    report::Figure,
    rig::{Group, Kind, Mirror, Workloads, alongside},
};

/// One ScaledJob in this many has work.
const BUSY_EVERY: usize = 8;
/// Each busy ScaledJob has one Job running and one in its history, and a few on their way out.
const JOBS_KEPT: usize = 5;
const PAUSE_BETWEEN_JOBS: Duration = Duration::from_millis(25);

impl Soak<'_> {
    /// Odd objects name a subscription that has no data, which is an error.
    pub(super) async fn failing_pubsub(&self) -> Result<()> {
        let workloads = self.with_google("pubsub").await?;
        let triggers = |index| match index % 2 {
            0 => {
                workloads.set_active(index, true);
                vec![workloads.prometheus(index)]
            }
            _ => vec![trigger(&workloads.group.name(index))],
        };
        let before = self.google.requests();
        self.populate(&workloads, self.objects, triggers).await?;
        let healthy = self.objects.div_ceil(2);
        workloads.await_awake(healthy).await?;

        let failed = || self.google.requests().lists - before.lists;
        let polls = || failed() + workloads.reads(0..self.objects);
        let start = polls();
        let advance = async |goal| self.reach(goal, || polls() - start).await;
        self.endure(advance).await?;

        let journal = &self.rig.journal;
        journal.record(Figure::count("Reads that failed", failed() as usize).at_least(1.0));
        let tokens = self.google.requests().key_tokens - before.key_tokens;
        journal.record(Figure::count("Tokens fetched", tokens as usize));
        let woken = workloads.awake().saturating_sub(healthy);
        journal.record(Figure::count("Workloads woken without cause", woken).at_most(0.0));
        Ok(())
    }

    pub(super) async fn jobs(&self) -> Result<()> {
        let (journal, workloads) = (&self.rig.journal, self.with_google("jobs").await?);
        let group = &workloads.group;
        // For each Job that runs, the number of its ScaledJob.
        let jobs = group.mirror(Kind::Job, |job| {
            let owner = Group::index(job.labels().get(SCALED_JOB_NAME)?);
            owner.filter(|_| job.data["status"]["completionTime"].is_null())
        });
        let create = async |index| {
            let name = group.name(index);
            self.google
                .set_backlog(&name, (index % BUSY_EVERY == 0).into());
            workloads.create_scaled_job(index, trigger(&name)).await
        };
        journal.each("ScaledJobs", 0..self.objects, create).await?;
        let busy = self.objects.div_ceil(BUSY_EVERY);
        let started = async || Ok(jobs.objects().len());
        journal.count_to("Jobs", busy, started).await?;

        let (finished, start) = (Cell::new(0), self.google.requests().lists);
        let polls = || self.google.requests().lists - start;
        let advance = async |goal| self.reach(goal, polls).await;
        alongside(finish(group, &jobs, &finished), self.endure(advance)).await?;

        journal.record(Figure::count("Jobs finished", finished.get()).at_least(busy as f64));
        let left = jobs.objects().len();
        journal.record(Figure::count("Jobs left", left).at_most((busy * JOBS_KEPT) as f64));
        Ok(())
    }

    async fn with_google(&self, name: &'static str) -> Result<Workloads<'_>> {
        let (workloads, key) = (self.workloads(name).await?, self.google.key_json());
        let parameter = "GoogleApplicationCredentials";
        self.provide(&workloads.group, parameter, &key).await?;
        Ok(workloads)
    }
}

fn trigger(subscription: &str) -> Value {
    let metadata = json!({"subscriptionName": subscription, "value": "1"});
    authenticated(json!({"type": "gcp-pubsub", "metadata": metadata}))
}

/// Plays the Job controller: each Job that it sees has succeeded.
async fn finish(
    group: &Group,
    jobs: &Mirror<Option<usize>>,
    finished: &Cell<usize>,
) -> Result<Infallible> {
    loop {
        sleep(PAUSE_BETWEEN_JOBS).await;
        let next = jobs.objects().iter_mut().find_map(|(name, owner)| {
            let index = owner.take()?;
            Some((name.clone(), index))
        });
        let Some((name, index)) = next else {
            continue;
        };
        let now = format!("{:.0}", jiff::Timestamp::now());
        let holds = |kind| json!({"type": kind, "status": "True"});
        let status = Patch::Merge(json!({"status": {
            "startTime": now,
            "completionTime": now,
            "succeeded": 1,
            "conditions": [holds("SuccessCriteriaMet"), holds("Complete")],
        }}));
        let api = group.api(Kind::Job, index);
        api.patch_status(&name, &Default::default(), &status)
            .await?;
        finished.update(|count| count + 1);
    }
}
