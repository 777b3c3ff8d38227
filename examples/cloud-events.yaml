# Posts a CloudEvent whenever a ScaledObject or ScaledJob in this namespace fails its checks.
# A ClusterCloudEventSource has the same spec, and gets the events of every namespace.
apiVersion: eventing.keda.sh/v1alpha1
kind: CloudEventSource
metadata:
  name: failures
spec:
  clusterName: production-eu
  destination:
    http:
      uri: http://receiver.invalid/keda # Your receiver
  eventSubscription:
    includedEventTypes:
      - keda.scaledobject.failed.v1
      - keda.scaledjob.failed.v1
