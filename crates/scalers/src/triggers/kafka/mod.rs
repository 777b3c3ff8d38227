//! The `kafka` and `apache-kafka` triggers: how far a consumer group is behind.
//!
//! [`config`] declares them, [`offsets`] says what a read asks, and [`lag`] makes a number of the
//! answers. Underneath, triggers share a [`cluster`], which keeps a [`link`] to each broker.

mod cluster;
mod config;
mod connection;
mod lag;
mod layout;
mod link;
mod offsets;
mod sasl;
mod selection;
mod wire;

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::Instant;

use self::{
    cluster::Cluster,
    lag::{Rules, Stalls},
    offsets::Group,
};
use crate::{
    Metric, Read, ReadError, Reading, Scaler,
    kind::{About, Kind},
};

type Address = crate::net::Address<9092>;

pub(super) const KAFKA: Kind = Kind::of::<config::Kafka>(About {
    name: "kafka",
    keda_name: "kafkaScaler",
    summary: "The lag of a consumer group: the records after its committed offsets, summed over \
              partitions. Records that retention has deleted do not count; gaps left by \
              compaction do. The value is capped at `lagThreshold` times the number of \
              partitions, since further consumers would be idle; activation uses the whole lag. \
              The metric is named `kafka-<topic>`, or `kafka-<consumerGroup>-topics`.\n\n\
              A missing topic, or a partition that cannot be read, is an error, and no topic is \
              ever created. Triggers with the same servers and credentials share one connection \
              to each broker. After a failed connection or login, the next attempt waits 250 ms, \
              doubling up to 10 s. Brokers must be Kafka 1.0 or later.",
    tested_against: "real Apache Kafka 4.1 brokers, also through a relay that holds them to the \
                     protocol versions of older releases or corrupts their replies",
});

pub(super) const APACHE_KAFKA: Kind = Kind::of::<config::ApacheKafka>(About {
    name: "apache-kafka",
    keda_name: "apacheKafkaScaler",
    summary: "The `kafka` trigger under another name, with the same rules and connections. It \
              takes several topics, and has neither OAUTHBEARER nor `unsafeSsl`. The metric is \
              named `kafka-<topic>,<topic>`, or `kafka-<consumerGroup>-topics`.",
    tested_against: "real Apache Kafka 4.1 brokers",
});

struct GroupLag {
    cluster: Arc<Cluster>,
    group: Group,
    rules: Rules,
    /// Only for `excludePersistentLag`.
    stalls: Option<Arc<Mutex<Stalls>>>,
}

#[async_trait]
impl Scaler for GroupLag {
    async fn metrics(&self) -> Result<Vec<Metric>, ReadError> {
        let name = match self.group.topics() {
            [] => format!("kafka-{}-topics", self.group.id()),
            topics => format!("kafka-{}", topics.join(",")),
        };
        Ok(vec![Metric::new(&name, self.rules.target())])
    }

    async fn read(&self, _: Read<'_>) -> Result<Reading, ReadError> {
        let partitions = self.group.read(&self.cluster, &self.rules).await?;
        Ok(match &self.stalls {
            Some(stalls) => {
                let mut stalls = stalls.lock();
                let is_stalled = stalls.observe(&partitions, Instant::now());
                self.rules.reading(&partitions, is_stalled)
            }
            None => self.rules.reading(&partitions, |_| false),
        })
    }
}
