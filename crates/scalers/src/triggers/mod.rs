//! The registry of trigger types.

mod beanstalkd;
#[cfg(feature = "cassandra")]
mod cassandra;
mod cron;
mod document;
mod etcd;
mod external;
mod gcp_pubsub;
mod instant_query;
mod jolokia;
#[cfg(feature = "kafka")]
mod kafka;
mod kubernetes;
mod loki;
mod metrics_api;
#[cfg(feature = "mongodb")]
mod mongodb;
#[cfg(feature = "mssql")]
mod mssql;
#[cfg(feature = "mysql")]
mod mysql;
mod nats;
#[cfg(feature = "postgresql")]
mod postgresql;
mod prometheus;
mod pulsar;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;
#[cfg(feature = "redis")]
mod redis;
mod resource;
mod search;
#[cfg(any(feature = "mssql", feature = "mysql", feature = "postgresql"))]
mod sql;
mod temporal;

use crate::kind::Kind;

#[rustfmt::skip]
pub(crate) static KINDS: &[Kind] = &[
    jolokia::ACTIVEMQ,
    #[cfg(feature = "kafka")] kafka::APACHE_KAFKA,
    jolokia::ARTEMIS,
    beanstalkd::KIND,
    #[cfg(feature = "cassandra")] cassandra::KIND,
    resource::CPU,
    cron::KIND,
    search::ELASTICSEARCH,
    etcd::KIND,
    external::POLLED,
    external::PUSHED,
    gcp_pubsub::KIND,
    #[cfg(feature = "kafka")] kafka::KAFKA,
    kubernetes::resource::KIND,
    kubernetes::workload::KIND,
    loki::KIND,
    resource::MEMORY,
    metrics_api::KIND,
    #[cfg(feature = "mongodb")] mongodb::KIND,
    #[cfg(feature = "mssql")] mssql::KIND,
    #[cfg(feature = "mysql")] mysql::KIND,
    nats::KIND,
    search::OPENSEARCH,
    #[cfg(feature = "postgresql")] postgresql::KIND,
    prometheus::KIND,
    pulsar::KIND,
    #[cfg(feature = "rabbitmq")] rabbitmq::KIND,
    #[cfg(feature = "redis")] redis::LIST,
    #[cfg(feature = "redis")] redis::CLUSTER_LIST,
    #[cfg(feature = "redis")] redis::CLUSTER_STREAM,
    #[cfg(feature = "redis")] redis::SENTINEL_LIST,
    #[cfg(feature = "redis")] redis::SENTINEL_STREAM,
    #[cfg(feature = "redis")] redis::STREAM,
    temporal::KIND,
];

/// KEDA 2.20's other types.
#[rustfmt::skip]
pub(crate) static MISSING: &[&str] = &[
    "arangodb", "aws-cloudwatch", "aws-dynamodb", "aws-dynamodb-streams", "aws-kinesis-stream",
    "aws-sqs-queue", "azure-app-insights", "azure-blob", "azure-data-explorer", "azure-eventhub",
    "azure-log-analytics", "azure-monitor", "azure-pipelines", "azure-queue", "azure-servicebus",
    "couchdb", "datadog", "dynatrace", "elastic-forecast", "forgejo-runner", "gcp-cloudtasks",
    "gcp-stackdriver", "gcp-storage", "github-runner", "graphite", "huawei-cloudeye", "ibmmq",
    "influxdb", "liiklus", "new-relic", "nsq", "openstack-metric", "openstack-swift", "predictkube",
    "selenium-grid", "solace-direct-messaging", "solace-event-queue", "solarwinds", "solr", "splunk",
    "splunk-observability", "sumologic",
];
