//! The Active condition of CloudEventSources and ClusterCloudEventSources. Only the leader writes it.

use std::time::Duration;

use kube::api::ApiResource;
use serde_json::json;
use shoal_api::{CloudEventSource, ClusterCloudEventSource, ConditionType, Conditions};
use shoal_cloudevents::{CloudEvents, SourceState};
use shoal_cluster::{Cluster, Error, OrMissing};

use crate::{object::Object, reports::ReportCollector};

/// So a sink that comes and goes costs at most one write in this time.
const REVIEW_EVERY: Duration = Duration::from_secs(2);
const UNDELIVERED: &str = "Failed to send events to the configured destination";
const RETRY_REFUSED: Duration = Duration::from_secs(30);

/// The leader's work, for one term.
pub async fn lead(cluster: &Cluster, events: &CloudEvents, collector: &ReportCollector) {
    loop {
        let mut pause = REVIEW_EVERY;
        let (mut of_shards, is_complete) = {
            let reports = collector.reports();
            (reports.attempts(), reports.is_complete())
        };
        for mut source in events.states() {
            if !cluster.scope().covers_shared(source.key.namespace()) {
                continue;
            }
            let of_shards = of_shards.remove(&(source.uid.to_string(), source.generation));
            let attempts = source.attempt.take().into_iter().chain(of_shards);
            source.attempt = attempts.max_by_key(|attempt| attempt.at);
            // A leader that has just started must not call a sink mended before it has asked.
            if source.attempt.is_none() && !is_complete && is_stored_as_undelivered(&source) {
                continue;
            }
            if let Err(error) = settle(cluster, &source).await.or_missing()
                && !error.is_conflict()
            {
                tracing::warn!(source = %source.key, %error, "cannot update a CloudEventSource");
                if error.is_lasting() {
                    pause = RETRY_REFUSED;
                }
            }
        }
        shoal_service::clock::next_tick(pause).await;
    }
}

fn is_stored_as_undelivered(source: &SourceState) -> bool {
    let stored = source.conditions.get(ConditionType::Active);
    stored.is_some_and(|stored| stored.message.starts_with(UNDELIVERED))
}

async fn settle(cluster: &Cluster, source: &SourceState) -> Result<(), Error> {
    let kind = match source.key.namespace() {
        "" => ApiResource::erase::<ClusterCloudEventSource>(&()),
        _ => ApiResource::erase::<CloudEventSource>(&()),
    };
    let object = Object::new(cluster, &kind, &source.key);
    if source.has_kedas_finalizer {
        object.remove_finalizer().await?;
    }
    let conditions = conditions(source);
    if conditions != source.conditions {
        object
            .patch_status(json!({"conditions": conditions}))
            .await?;
    }
    Ok(())
}

fn conditions(source: &SourceState) -> Conditions {
    let failure = source.attempt.as_ref().and_then(|a| a.failure.as_ref());
    let failure = failure.map(|why| format!("{UNDELIVERED}: {why}"));
    let (is_active, reason, message) = match source.fault.clone().or(failure) {
        Some(message) => (false, "CloudEventSourceFailed", message),
        None => {
            let message = "Is configured to send events to the configured destination";
            (true, "CloudEventSourceActive", message.into())
        }
    };
    let mut conditions = source.conditions.clone();
    conditions.set(ConditionType::Active, is_active.into(), reason, message);
    conditions.stamp(&source.conditions, jiff::Timestamp::now());
    conditions
}
