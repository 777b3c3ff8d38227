//! A trigger of every type that has a backend, for tests that no type may skip.

use std::collections::BTreeMap;

/// Each type's metadata. A `+` marks what the TriggerAuthentication gives.
const TYPES: &str = "
activemq managementEndpoint=ADDRESS brokerName=b destinationName=q username=u +password=hunter2
apache-kafka bootstrapServers=ADDRESS consumerGroup=g topic=t
artemis-queue managementEndpoint=ADDRESS brokerName=b brokerAddress=a queueName=q username=u +password=hunter2
aws-cloudwatch awsRegion=r awsEndpoint=http://ADDRESS +awsAccessKeyID=id +awsSecretAccessKey=hunter2 expression=e targetMetricValue=1
aws-dynamodb awsRegion=r awsEndpoint=http://ADDRESS +awsAccessKeyID=id +awsSecretAccessKey=hunter2 tableName=t keyConditionExpression=k expressionAttributeNames={} expressionAttributeValues={} targetValue=1
aws-dynamodb-streams awsRegion=r awsEndpoint=http://ADDRESS +awsAccessKeyID=id +awsSecretAccessKey=hunter2 tableName=t
aws-kinesis-stream awsRegion=r awsEndpoint=http://ADDRESS +awsAccessKeyID=id +awsSecretAccessKey=hunter2 streamName=s
aws-sqs-queue awsRegion=r awsEndpoint=http://ADDRESS +awsAccessKeyID=id +awsSecretAccessKey=hunter2 queueURL=q
azure-app-insights cloud=Private activeDirectoryEndpoint=http://ADDRESS tenantId=t activeDirectoryClientId=c +activeDirectoryClientPassword=hunter2 appInsightsResourceURL=http://ADDRESS applicationInsightsId=a metricId=m metricAggregationType=avg metricAggregationTimespan=0:5 targetValue=1
azure-blob +connection=BlobEndpoint=http://ADDRESS;QueueEndpoint=http://ADDRESS;SharedAccessSignature=sig=hunter2 blobContainerName=c
azure-eventhub +connection=Endpoint=sb://ADDRESS;SharedAccessKeyName=n;SharedAccessKey=hunter2 +storageConnection=BlobEndpoint=http://ADDRESS;QueueEndpoint=http://ADDRESS;SharedAccessSignature=sig=hunter2 eventHubName=h
azure-log-analytics cloud=Private activeDirectoryEndpoint=http://ADDRESS tenantId=t clientId=c +clientSecret=hunter2 logAnalyticsResourceURL=http://ADDRESS workspaceId=w query=q threshold=1
azure-monitor cloud=Private activeDirectoryEndpoint=http://ADDRESS tenantId=t activeDirectoryClientId=c +activeDirectoryClientPassword=hunter2 azureResourceManagerEndpoint=http://ADDRESS subscriptionId=s resourceGroupName=g resourceURI=a/b/c metricName=m metricAggregationType=Total targetValue=1
azure-pipelines organizationURL=http://ADDRESS/shop +personalAccessToken=hunter2 poolID=1
azure-queue +connection=BlobEndpoint=http://ADDRESS;QueueEndpoint=http://ADDRESS;SharedAccessSignature=sig=hunter2 queueName=q
azure-servicebus +connection=Endpoint=sb://ADDRESS;SharedAccessKeyName=n;SharedAccessKey=hunter2 queueName=q
beanstalkd server=ADDRESS tube=t value=1
cassandra clusterIPAddress=ADDRESS username=u +password=hunter2 keyspace=k query=q targetQueryValue=1
datadog +datadogSite=http://ADDRESS +apiKey=hunter2 +appKey=hunter2 query=q{*} targetValue=1
elasticsearch addresses=http://ADDRESS username=u +password=hunter2 index=i query={} valueLocation=v targetValue=1
etcd endpoints=ADDRESS watchKey=k value=1 +username=u +password=hunter2
external scalerAddress=ADDRESS
external-push scalerAddress=ADDRESS
gcp-cloudtasks projectID=shop queueName=q
gcp-pubsub subscriptionName=projects/shop/subscriptions/orders
gcp-stackdriver projectId=shop filter=f
gcp-storage bucketName=b
github-runner githubApiURL=http://ADDRESS owner=o runnerScope=org +personalAccessToken=hunter2
kafka bootstrapServers=ADDRESS consumerGroup=g topic=t
kubernetes-resource resourceKind=ConfigMap resourceName=n key=k targetValue=1
kubernetes-workload podSelector=a=b value=1
loki serverAddress=http://ADDRESS query=q threshold=1
metrics-api url=http://ADDRESS valueLocation=v targetValue=1
mongodb +connectionString=mongodb://u:hunter2@ADDRESS dbName=d collection=c query={} queryValue=1
mssql +connectionString=sqlserver://u:hunter2@ADDRESS query=q targetValue=1
mysql +connectionString=u:hunter2@tcp(ADDRESS)/d query=q queryValue=1
nats-jetstream natsServerMonitoringEndpoint=ADDRESS account=a stream=s consumer=c
new-relic +endpoint=http://ADDRESS +queryKey=hunter2 account=1 nrql=q threshold=1
opensearch addresses=http://ADDRESS username=u +password=hunter2 index=i query={} valueLocation=v targetValue=1
postgresql +connection=postgres://u:hunter2@ADDRESS/d query=q targetQueryValue=1
prometheus serverAddress=http://ADDRESS query=q threshold=1
pulsar adminURL=http://ADDRESS topic=persistent://a/b/c subscription=s
rabbitmq +host=amqp://u:hunter2@ADDRESS queueName=q
rabbitmq +host=http://u:hunter2@ADDRESS queueName=q
redis address=ADDRESS +password=hunter2 listName=l
redis-cluster addresses=ADDRESS +password=hunter2 listName=l
redis-cluster-streams addresses=ADDRESS +password=hunter2 stream=s
redis-sentinel addresses=ADDRESS sentinelMaster=m listName=l
redis-sentinel-streams addresses=ADDRESS sentinelMaster=m stream=s
redis-streams address=ADDRESS stream=s
selenium-grid url=http://ADDRESS
temporal endpoint=ADDRESS taskQueue=q minConnectTimeout=0";

#[derive(Clone, Debug, Default)]
pub struct Trigger {
    pub kind: &'static str,
    pub metadata: BTreeMap<String, String>,
    pub auth: BTreeMap<String, String>,
}

/// Each has its backend at `address`, and the password `hunter2` if it needs one. The `gcp-` types
/// need an identity too.
pub fn every_type(address: &str) -> Vec<Trigger> {
    let parse = |line: &'static str| {
        let (kind, words) = line.split_once(' ').unwrap_or((line, ""));
        let mut trigger = Trigger {
            kind,
            ..Trigger::default()
        };
        for (key, text) in words.split(' ').filter_map(|word| word.split_once('=')) {
            let (place, key) = match key.strip_prefix('+') {
                Some(key) => (&mut trigger.auth, key),
                None => (&mut trigger.metadata, key),
            };
            place.insert(key.into(), text.replace("ADDRESS", address));
        }
        trigger
    };
    TYPES.trim().lines().map(parse).collect()
}
