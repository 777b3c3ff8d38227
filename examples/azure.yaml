# A trigger for each Azure service. Keep those that you need, and replace the names.
# The chart value cloudIdentity.grants must include NAMESPACE=operator.
# The hosts of Service Bus and Event Hubs must also be in cloudIdentity.hosts.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: azure
spec:
  selector:
    matchLabels: {app: azure}
  template:
    metadata:
      labels: {app: azure}
    spec:
      containers:
        - name: app
          image: busybox:1.37
          command: [sleep, infinity]
          envFrom:
            - secretRef: {name: azure}
---
apiVersion: v1
kind: Secret
metadata:
  name: azure
stringData:
  HUB: events
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: azure
spec:
  podIdentity: {provider: azure-workload}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: azure
spec:
  scaleTargetRef:
    name: azure
  triggers:
    - type: azure-servicebus
      authenticationRef: {name: azure}
      metadata:
        namespace: shop
        queueName: orders
    - type: azure-queue
      authenticationRef: {name: azure}
      metadata:
        accountName: shop
        queueName: orders
    - type: azure-blob
      authenticationRef: {name: azure}
      metadata:
        accountName: shop
        blobContainerName: uploads
    - type: azure-eventhub
      authenticationRef: {name: azure}
      metadata:
        eventHubNamespace: shop
        eventHubNameFromEnv: HUB
        storageAccountName: shop
        blobContainer: checkpoints
        checkpointStrategy: blobMetadata
    - type: azure-monitor
      authenticationRef: {name: azure}
      metadata:
        subscriptionId: 00000000-0000-0000-0000-000000000000
        resourceGroupName: shop
        resourceURI: Microsoft.Web/sites/shop
        metricName: Requests
        metricAggregationType: Total
        targetValue: "1000"
    - type: azure-log-analytics
      authenticationRef: {name: azure}
      metadata:
        workspaceId: 00000000-0000-0000-0000-000000000000
        query: AppRequests | where TimeGenerated > ago(5m) | count
        threshold: "1000"
    - type: azure-app-insights
      authenticationRef: {name: azure}
      metadata:
        applicationInsightsId: 00000000-0000-0000-0000-000000000000
        metricId: requests/count
        metricAggregationType: sum
        metricAggregationTimespan: "0:5"
        targetValue: "1000"
    - type: azure-pipelines
      authenticationRef: {name: azure}
      metadata:
        organizationURL: https://dev.azure.com/shop
        poolID: "7"
