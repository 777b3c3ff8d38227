//! Counts the events that a consumer group has yet to checkpoint.

mod checkpoints;
mod management;

use async_trait::async_trait;
use futures::future::try_join_all;
use shoal_backend::{
    Backends, ConfigError, Metric, Read, ReadError, Reading, Scaler, Source, gauge::Measure,
    net::Query,
};
use shoal_triggers::plan::event_hub::{Checkpoints, EventHub};

use self::management::{Hub, Management, Partition};

pub fn open(plan: EventHub, backends: &Backends) -> Result<Source, ConfigError> {
    Ok(Source::external(Lag {
        metric: plan.metric,
        hub: Query::new(
            Hub::new(plan.hub),
            plan.namespace,
            backends,
            Management::new,
        )?,
        checkpoints: plan.checkpoints,
        activation: plan.activation,
        stale: plan.stale,
    }))
}

struct Lag {
    metric: Metric,
    hub: Query<Management>,
    checkpoints: Checkpoints,
    activation: f64,
    stale: i64,
}

#[async_trait]
impl Scaler for Lag {
    async fn metrics(&self) -> Result<Vec<Metric>, ReadError> {
        Ok(vec![self.metric.clone()])
    }

    async fn read(&self, _: Read<'_>) -> Result<Reading, ReadError> {
        let count = self.hub.value().await?;
        let partitions = self.hub.request().partitions.lock().clone();
        let lags = partitions
            .iter()
            .filter(|it| it.last >= 0)
            .map(async |partition| {
                Ok::<_, ReadError>(lag(
                    partition,
                    checkpoints::read(&self.checkpoints, &partition.id).await?,
                    self.stale,
                ))
            });
        let total = try_join_all(lags)
            .await?
            .into_iter()
            .fold(0.0, |sum, lag| sum + lag);
        Ok(Reading {
            value: total.min(count * self.metric.target),
            active: total > self.activation,
        })
    }
}

fn lag(&Partition { first, last, .. }: &Partition, checkpoint: Option<i64>, stale: i64) -> f64 {
    match checkpoint {
        Some(done) if done <= last => last as f64 - done as f64,
        Some(done) if done - last < stale => 0.0,
        // The numbers have wrapped, or the hub is new and its checkpoints are not.
        Some(done) => (i64::MAX - done) as f64 + last as f64,
        // Every event has expired.
        None if first > last || (first == last && first != 0) => 0.0,
        None => last as f64 - first as f64 + 1.0,
    }
}
