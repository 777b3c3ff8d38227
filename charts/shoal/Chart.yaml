apiVersion: v2
name: shoal
description: Sharded event-driven autoscaling for large clusters, with KEDA's resources
type: application
version: 0.1.0
appVersion: 0.1.0
# For the preStop sleep action and the webhook's matchConditions.
kubeVersion: ">=1.30.0-0"
keywords: [autoscaling, keda, hpa]
