//! The HPAs of Kafka triggers have their status updated all the time, which must cause nothing.

use std::{
    cell::Cell,
    convert::Infallible,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::json;
use shoal_testbed::{
    Kafka, Metrics,
    kafka::Listener,
    wait::{self, PATIENCE},
};
use tokio::time::sleep;

use super::{INTERVAL, Soak};
use crate::{
    report::{Figure, Unit},
    rig::{Group, Kind, Subject, alongside},
};

const TOPIC: &str = "orders";
const METRIC: &str = "s0-kafka-orders";
const LAG: i32 = 7;
const PAUSE_BETWEEN_UPDATES: Duration = Duration::from_millis(10);

impl Soak<'_> {
    pub(super) async fn kafka(&self) -> Result<()> {
        let journal = &self.rig.journal;
        journal.say("Starting Kafka");
        let kafka = Kafka::start(1).await?;
        kafka.create_topic(TOPIC, 1).await?;
        kafka.produce(TOPIC, 0, LAG).await?;
        // The first commit makes the broker set up its store of offsets.
        kafka.commit("first", TOPIC, 0, 0).await?;

        let workloads = self.workloads("kafka").await?;
        let group = &workloads.group;
        // The lag activates nothing, so there is no write that the objects would be right to make.
        let triggers = |index| {
            let metadata = json!({
                "bootstrapServers": kafka.servers(Listener::Plaintext),
                "consumerGroup": group.name(index),
                "topic": TOPIC,
                "offsetResetPolicy": "earliest",
                "lagThreshold": "100",
                "activationLagThreshold": "100",
            });
            vec![json!({"type": "kafka", "metadata": metadata})]
        };
        self.populate(&workloads, self.objects, triggers).await?;
        let read = async |index| {
            wait::until("the lag to be read", PATIENCE, async || {
                let lag = group.metric(index, METRIC).await?;
                ensure!(lag == f64::from(LAG), "{lag}");
                Ok(())
            })
            .await
        };
        journal.each("Lags read", 0..self.objects, read).await?;

        let (start, earlier) = (Instant::now(), self.own_count(reads).await?);
        let mut polls = 0;
        let mut advance = async |goal: usize| {
            while polls < goal {
                sleep(INTERVAL.mul_f64((goal - polls) as f64 / self.objects as f64)).await;
                // The broker does not count requests by client, so this is the shards' word.
                polls = match self.own_count(reads).await?.zip(earlier) {
                    Some((now, then)) => now - then,
                    None => start.elapsed().div_duration_f64(INTERVAL) * self.objects as f64,
                } as usize;
            }
            Ok(polls)
        };
        let warm = self.warm_up(&mut advance).await?;
        let writes = self.rig.writes_once_quiet(PATIENCE).await?;
        let (built, updates) = (self.own_count(early_builds).await?, Cell::new(0));
        let updating = update_statuses(group, self.objects, &updates);
        let resumed = advance(warm.operations + 1).await?;
        alongside(updating, self.judge(resumed, &mut advance)).await?;

        journal.record(Figure::count("Statuses updated", updates.get()).at_least(1.0));
        let writes = self.rig.writes().await?.on_objects() - &writes;
        journal.record(
            Figure::new("API writes", writes.total(), Unit::Count)
                .at_most(0.0)
                .note(writes.breakdown(1.0)),
        );
        if let Some((now, then)) = self.own_count(early_builds).await?.zip(built) {
            journal.record(Figure::new("Scalers rebuilt", now - then, Unit::Count).at_most(0.0));
        }
        Ok(())
    }

    /// The sum of a count over the processes that have it, which are Shoal's shards.
    async fn own_count(&self, count: fn(&Metrics) -> Result<f64>) -> Result<Option<f64>> {
        let pages = try_join_all(self.rig.subjects().iter().map(Subject::metrics)).await?;
        let counts = pages.iter().flatten().filter_map(|page| count(page).ok());
        Ok(counts.reduce(|sum, count| sum + count))
    }
}

fn reads(page: &Metrics) -> Result<f64> {
    page.total("shoal_trigger_reads_total")
}

/// Builds of scalers, but for those that follow the end of a scaler's time in the cache.
fn early_builds(page: &Metrics) -> Result<f64> {
    let evictions = "shoal_scaler_cache_evictions_total";
    let expired = page.total_where(evictions, &[("cause", "expired")])?;
    Ok(page.total("shoal_scalers_built_total")? - expired)
}

async fn update_statuses(group: &Group, size: usize, updates: &Cell<usize>) -> Result<Infallible> {
    loop {
        let current = json!({"averageValue": updates.get().to_string()});
        let external = json!({"metric": {"name": METRIC}, "current": current});
        let metrics = json!([{"type": "External", "external": external}]);
        let status = json!({"status": {"desiredReplicas": 0, "currentMetrics": metrics}});
        let (kind, index) = (Kind::HorizontalPodAutoscaler, updates.get() % size);
        group.patch(kind, index, "/status", status).await?;
        updates.update(|count| count + 1);
        sleep(PAUSE_BETWEEN_UPDATES).await;
    }
}
