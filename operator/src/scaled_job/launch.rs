//! One poll: reads the triggers, counts the Jobs and starts those that are missing.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures::{StreamExt, stream};
use k8s_openapi::api::batch::v1::Job;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, PostParams},
    core::PartialObjectMeta,
};
use shoal_api::ScaledJobStatus;
use shoal_cluster::{Error, OrMissing, Priority};
use shoal_scaling::jobs::{Demand, JobCounts, Queue};

use super::{Plan, Turn, template::template};
use crate::{
    fleet::{Activeness, Readiness, Setback, Standing},
    metrics::METRICS,
    triggers::{Evicted, summary},
};

const CONCURRENCY: usize = 8;

impl Plan {
    /// What the triggers last asked for. One that failed is skipped.
    pub(super) fn demand(&self) -> (Demand, Readiness) {
        let queues = self.triggers.sources.iter().filter_map(|source| {
            let (reading, target) = (source.sample().reading()?, source.definition.target);
            Some(Queue {
                length: reading.value,
                active: reading.active,
                target,
            })
        });
        let queues: Vec<_> = queues.collect();
        let demand = self.policy.demand(&queues);
        let readiness = match queues.len() == self.triggers.sources.len() {
            true => Readiness::Ready,
            false => Readiness::failing(&self.triggers, demand.active, None),
        };
        (demand, readiness)
    }
}

impl Turn<'_> {
    pub(super) async fn poll(&mut self, plan: &Plan) -> Result<(), Evicted> {
        let Some(lag) = plan.triggers.poll_together()? else {
            return Ok(());
        };
        self.object.vitals.set_lag(lag);
        self.roll_out(plan).await;
        // A Job that takes its item while the triggers are read must not look like room for another.
        let before = self.count(plan);
        plan.triggers.settled().await;
        summary::complain(self.shard, self.record, &plan.triggers);

        let (demand, readiness) = plan.demand();
        self.state
            .progress
            .observe(self.record.key(), demand.active);
        let activeness = Some(if demand.active {
            Activeness::Active
        } else {
            Activeness::Idle
        });
        self.state.standing = Some(Standing {
            readiness,
            activeness,
            paused: false,
        });

        if let Some((before, after)) = before.zip(self.count(plan))
            && !self.state.progress.act.is_waiting()
        {
            let counts = JobCounts {
                unfinished: before.unfinished.max(after.unfinished),
                pending: before.pending.max(after.pending),
            };
            let outcome = self
                .launch(plan.policy.jobs_to_create(demand, counts))
                .await;
            self.conclude(outcome);
        }
        self.ask_after_overdue().await;
        self.trim_history(plan).await;
        Ok(())
    }

    /// The Jobs that exist and those on their way, if they can be counted.
    fn count(&self, plan: &Plan) -> Option<JobCounts> {
        let stored = self.snapshot.status::<ScaledJobStatus>().job_sequence;
        self.shard.jobs.with(self.record.key(), |family| {
            let mut ledger = self.object.ledger.lock();
            ledger.absorb(stored.unwrap_or_default());
            ledger.strike_off(family.jobs.keys().map(|key| key.name()));
            let (seen, unseen) = (
                family.counts(&plan.pending_pod_conditions),
                ledger.on_their_way(),
            );
            JobCounts {
                unfinished: seen.unfinished + unseen,
                pending: seen.pending + unseen,
            }
        })
    }

    /// Creates what was reserved earlier, and then `count` more.
    async fn launch(&mut self, count: u32) -> Result<(), Setback> {
        self.create_reserved().await?;
        if count == 0 {
            return Ok(());
        }
        let wanted = self.object.ledger.lock().reserving(count);
        let stored = self.store(Some(wanted), Priority::Scaling).await;
        stored.map_err(|error| Setback::of("cannot reserve names for Jobs", &error))?;
        if self.snapshot.status::<ScaledJobStatus>().job_sequence != Some(wanted) {
            let cause = "is not stored, so Jobs cannot be started safely; install Shoal's CRD for ScaledJob";
            return Err(Setback::lacking("status.jobSequence", cause));
        }
        self.object.ledger.lock().absorb(wanted);
        self.create_reserved().await
    }

    async fn create_reserved(&self) -> Result<(), Setback> {
        let (shard, record, ledger) = (self.shard, self.record, &self.object.ledger);
        let numbers: Vec<_> = ledger.lock().uncreated().collect();
        if numbers.is_empty() {
            return Ok(());
        }
        let (template, params) = (template(record, &self.snapshot)?, PostParams::default());
        let resource = ApiResource::erase::<Job>(&());
        let api = Api::<DynamicObject>::namespaced_with(
            shard.cluster.client(),
            record.key().namespace(),
            &resource,
        );
        let has_failed = AtomicBool::new(false);
        let create = async |number: i64| -> Result<bool, Error> {
            if has_failed.load(SeqCst) {
                return Ok(false);
            }
            let mut job = template.clone();
            job.metadata.name = Some(ledger.lock().name(number));
            let made = match record
                .write(
                    shard,
                    &self.snapshot,
                    Priority::Scaling,
                    api.create(&params, &job),
                )
                .await
            {
                Ok(_) => true,
                // A quota's conflict has the same code, but makes no Job.
                Err(Error::Refused(status)) if status.is_already_exists() => false,
                Err(error) => {
                    has_failed.store(true, SeqCst);
                    if error.may_have_taken_effect() {
                        ledger.lock().doubt(number);
                    }
                    return Err(error);
                }
            };
            ledger.lock().created(number);
            Ok(made)
        };
        let requests: Vec<_> = numbers.into_iter().map(&create).collect();
        let outcomes: Vec<_> = stream::iter(requests).buffered(CONCURRENCY).collect().await;
        let made = outcomes
            .iter()
            .filter(|outcome| matches!(outcome, Ok(true)))
            .count();
        if made > 0 {
            METRICS.jobs_created.inc_by(made as u64);
            record.inform(shard, "KEDAJobsCreated", format!("Created {made} jobs"));
        }
        match outcomes.into_iter().find_map(Result::err) {
            Some(error) => Err(Setback::of("cannot create a Job", &error)),
            None => Ok(()),
        }
    }

    fn conclude(&mut self, outcome: Result<(), Setback>) {
        let retry = &mut self.state.progress.act;
        match outcome.map_err(|setback| setback.in_view_of(retry)) {
            Ok(()) => {
                retry.clear();
                self.state.refusal = None;
            }
            // The next poll goes on with the same numbers.
            Err(Setback::Passing(cause)) => tracing::debug!(object = %self.record.key(), "{cause}"),
            Err(Setback::Failing(_)) => retry.failed(false),
            Err(Setback::Lacking(cause) | Setback::Invalid(cause)) => {
                retry.failed(true);
                self.object.ledger.lock().abandon();
                self.object.vitals.count_error();
                if self.state.refusal.is_none() {
                    self.record.warn(self.shard, "KEDAJobCreateFailed", &*cause);
                    self.state.refusal = Some(cause);
                }
            }
        }
    }

    /// A Job that came and went while the watch was broken would otherwise count for ever.
    async fn ask_after_overdue(&self) {
        let (cluster, ledger) = (&self.shard.cluster, &self.object.ledger);
        let overdue = ledger.lock().overdue();
        for number in overdue {
            let (api, name) = (
                cluster.api::<PartialObjectMeta<Job>>(self.record.key().namespace()),
                ledger.lock().name(number),
            );
            match cluster
                .call(Priority::Upkeep, api.get(&name))
                .await
                .or_missing()
            {
                Ok(None) => ledger.lock().forget(number),
                Ok(Some(_)) => ledger.lock().created(number),
                Err(_) => return,
            }
        }
    }
}
