//! The `azure-eventhub` trigger: the events that a consumer group has yet to checkpoint.

mod checkpoints;
mod management;

use async_trait::async_trait;
use futures::future::try_join_all;

use self::{
    checkpoints::{Checkpoints, Layout},
    management::{Hub, Management, Partition},
};
use super::access::{self, Suffix, needed};
use crate::{
    ConfigError, Metric, Read, ReadError, Reading, Scaler, Source,
    azure::{Connection, Namespace, Storage},
    gauge::Measure,
    kind::{About, Context, Definition, Kind},
    net::Query,
    parameters,
    params::Target,
};

pub const KIND: Kind = Kind::of::<Config>(About {
    name: "azure-eventhub",
    keda_name: "azureEventHubScaler",
    summary: "The events after each partition's checkpoint in Blob Storage, or all of them where there \
              is none. The value never asks for more replicas than partitions. The metric is named \
              `azure-eventhub-GROUP`.",
    tested_against: "a local AMQP server that follows Event Hubs' management calls, with checkpoints in \
                     Azurite, and never Azure itself",
});

const SCOPE: &str = "https://eventhubs.azure.net//.default";

parameters! {
    struct Config {
        /// The hub's connection string.
        connection: Option<Connection> = key("connection").from(&[Auth, Env]),
        /// The connection string of the checkpoints' account.
        storage: Option<Connection> = key("storageConnection").from(&[Auth, Env]),
        /// The hub, unless the connection string has an `EntityPath`.
        hub: Option<String> = key("eventHubName").from(&[Metadata, Env]),
        /// With pod identity `azure-workload`: the hub's namespace.
        namespace: Option<String> = key("eventHubNamespace").from(&[Metadata, Env]),
        /// With pod identity `azure-workload`: the checkpoints' account, instead of `storageConnection`.
        account: Option<String> = key("storageAccountName"),
        suffix: Suffix,
        /// In a private cloud: what follows `ACCOUNT.blob.` in the account's host.
        storage_suffix: Option<String> = key("storageEndpointSuffix"),
        layout: Layout,
        /// The target number of events.
        target: Target = key("unprocessedEventThreshold").or("64"),
        /// The trigger is active above this number.
        activation: f64 = key("activationUnprocessedEventThreshold").or("0"),
        /// A checkpoint that is ahead of its partition by less than this has no lag.
        stale: u32 = key("stalePartitionInfoThreshold").or("10000"),
    }
}

impl Definition for Config {
    fn build(self, context: &mut Context) -> Result<Source, ConfigError> {
        let (identity, tenant) = (access::workload(context)?, context.tenant());
        let (namespace, hub) = match identity.clone() {
            Some(identity) => {
                let host =
                    self.suffix
                        .bus_host(&needed("eventHubNamespace", self.namespace, true)?)?;
                (
                    Namespace::as_identity(host, identity, SCOPE, tenant)?,
                    self.hub,
                )
            }
            None => {
                let connection = needed("connection", self.connection, false)?;
                (
                    Namespace::connect(&connection)?,
                    connection.get("EntityPath").map(String::from).or(self.hub),
                )
            }
        };
        let hub = hub.ok_or_else(|| {
            ConfigError::new("`eventHubName` is missing, and no `EntityPath` names the hub")
        })?;
        let storage = match (identity.zip(self.account), self.storage) {
            (Some((identity, account)), _) => {
                let own = self.storage_suffix.as_deref();
                let suffix =
                    self.suffix
                        .cloud
                        .pick(|it| it.storage_suffix, "storageEndpointSuffix", own)?;
                Storage::as_identity(&format!("{account}.blob.{suffix}"), identity, tenant)?
            }
            (None, Some(connection)) => Storage::connect("blob", &connection, context.backends)?,
            (None, None) => {
                return Err(ConfigError::new(
                    "`storageConnection`, or a pod identity with `storageAccountName`, must be set",
                ));
            }
        };
        Ok(Source::external(Lag {
            metric: Metric::new(
                &format!("azure-eventhub-{}", self.layout.group),
                self.target.get(),
            ),
            checkpoints: self.layout.checkpoints(storage, &namespace.host, &hub)?,
            hub: Query::new(Hub::new(hub), namespace, context, |it| {
                Management::new(it, context.backends)
            })?,
            activation: self.activation,
            stale: self.stale.into(),
        }))
    }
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
                    self.checkpoints.of(&partition.id).await?,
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
