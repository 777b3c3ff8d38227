//! Deletes Jobs: those of earlier specs, those past the history limits, and strays.

use futures::{StreamExt, stream};
use k8s_openapi::api::batch::v1 as batch;
use kube::api::{DeleteParams, Preconditions};
use shoal_api::{PropagationPolicy, ScaledJobStatus};
use shoal_cluster::{Error, Key, Priority, Unparsed};

use super::{Plan, Turn, index::End, ledger::MAX_BATCH};

const CONCURRENCY: usize = 4;

/// A Job's name and uid.
type Doomed = (String, String);

impl Turn<'_> {
    pub(super) async fn roll_out(&mut self, plan: &Plan) {
        let Some(propagation) = plan.rollout.filter(|_| !self.state.cleanup.is_waiting()) else {
            return;
        };
        let (shard, record, generation) =
            (self.shard, self.record, self.snapshot.manifest.generation);
        // A Job that does not say what it was made from is old only if the spec was seen to change.
        let first = self.state.first_generation;
        let old = shard.jobs.with(record.key(), |family| {
            let old = family.jobs.iter().filter(|(_, job)| {
                !job.is_leaving && job.generation.unwrap_or(first) != generation
            });
            old.map(|(key, job)| (key.name().to_owned(), job.uid.to_string()))
                .collect::<Vec<_>>()
        });
        let Some(old) = old.filter(|old| !old.is_empty()) else {
            return;
        };
        let what = format!(
            "{} jobs owned by the previous version of the scaledJob",
            old.len()
        );
        let is_first_try = self.state.cleanup.failures() == 0;
        if is_first_try {
            record.inform(
                shard,
                "ScaledJobRolloutCleanupStarted",
                format!("Deleting {what}"),
            );
        }
        let outcome = self.delete(old, propagation).await;
        match &outcome {
            Ok(()) => record.inform(
                shard,
                "ScaledJobRolloutCleanupCompleted",
                format!("Deleted {what}"),
            ),
            Err(error) if is_first_try => {
                record.warn(
                    shard,
                    "ScaledJobRolloutCleanupFailed",
                    format!("Failed to delete a job: {error}"),
                );
            }
            Err(_) => {}
        }
        self.state.cleanup.after(&outcome);
    }

    pub(super) async fn trim_history(&mut self, plan: &Plan) {
        if self.state.cleanup.is_waiting() {
            return;
        }
        // A successor would create a Job again whose number the status has not confirmed.
        let confirmed = self
            .snapshot
            .status::<ScaledJobStatus>()
            .job_sequence
            .unwrap_or_default()
            .confirmed;
        let surplus = self.shard.jobs.with(self.record.key(), |family| {
            let ledger = self.object.ledger.lock();
            let mut surplus = Vec::new();
            for (end, keep) in [
                (End::Complete, plan.keep_complete),
                (End::Failed, plan.keep_failed),
            ] {
                let ended = family
                    .jobs
                    .iter()
                    .filter(|(_, job)| !job.is_leaving)
                    .filter_map(|(key, job)| {
                        let (_, time) = job.end.filter(|(how, _)| *how == end)?;
                        Some((time, ledger.number(key.name()), key.name(), &job.uid))
                    });
                let mut ended: Vec<_> = ended.collect();
                ended.sort_unstable();
                ended.truncate(ended.len().saturating_sub(keep).min(MAX_BATCH as usize));
                ended.retain(|(_, number, ..)| number.is_none_or(|number| number < confirmed));
                surplus.extend(
                    ended
                        .into_iter()
                        .map(|(.., name, uid)| (name.to_owned(), uid.to_string())),
                );
            }
            surplus
        });
        let Some(surplus) = surplus.filter(|surplus| !surplus.is_empty()) else {
            return;
        };
        let outcome = self.delete(surplus, PropagationPolicy::Background).await;
        if let Err(error) = &outcome
            && self.state.cleanup.failures() == 0
        {
            tracing::warn!(object = %self.record.key(), %error, "cannot delete a finished Job");
        }
        self.state.cleanup.after(&outcome);
    }

    pub(super) async fn remove_strays(&self) {
        let strays = self.object.ledger.lock().take_strays();
        if strays.is_empty() {
            return;
        }
        let (object, count) = (self.record.key(), strays.len());
        match self.delete(strays, PropagationPolicy::Background).await {
            Ok(()) => {
                tracing::warn!(%object, count, "deleted Jobs that an earlier owner made a second time")
            }
            Err(error) => {
                tracing::warn!(%object, %error, "cannot delete a Job that was made a second time")
            }
        }
    }

    async fn delete(&self, jobs: Vec<Doomed>, propagation: PropagationPolicy) -> Result<(), Error> {
        let (shard, owner) = (self.shard, self.record.key());
        let api = shard.cluster.api::<Unparsed<batch::Job>>(owner.namespace());
        let delete = async |(name, uid): Doomed| {
            let params = match propagation {
                PropagationPolicy::Background => DeleteParams::background(),
                PropagationPolicy::Foreground => DeleteParams::foreground(),
            };
            let params = params.preconditions(Preconditions {
                uid: Some(uid.clone()),
                resource_version: None,
            });
            match self
                .record
                .write(
                    shard,
                    &self.snapshot,
                    Priority::Upkeep,
                    api.delete(&name, &params),
                )
                .await
            {
                Err(error) if !error.is_not_found() && !error.is_conflict() => return Err(error),
                _ => {}
            }
            // The watch may take a moment to say so.
            shard.jobs.with(owner, |family| {
                let job = family.jobs.get_mut(&Key::new(owner.namespace(), &name));
                job.filter(|job| *job.uid == uid)
                    .map(|job| job.is_leaving = true)
            });
            Ok(())
        };
        let requests: Vec<_> = jobs.into_iter().map(&delete).collect();
        let mut outcomes = stream::iter(requests).buffer_unordered(CONCURRENCY);
        while let Some(outcome) = outcomes.next().await {
            outcome?;
        }
        Ok(())
    }
}
