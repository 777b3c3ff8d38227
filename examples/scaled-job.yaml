# Starts a Job for each waiting video, up to ten at once. The ConfigMap stands in for a queue. Try:
#   kubectl patch configmap videos --patch '{"data": {"waiting": "0"}}'
apiVersion: v1
kind: ConfigMap
metadata:
  name: videos
data:
  waiting: "3"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledJob
metadata:
  name: encoder
spec:
  pollingInterval: 10
  maxReplicaCount: 10
  successfulJobsHistoryLimit: 5
  # Jobs that are running when this manifest changes may finish.
  rollout:
    strategy: gradual
  jobTargetRef:
    template:
      spec:
        restartPolicy: Never
        containers:
          - name: encoder
            image: busybox:1.37
            command: [sleep, "30"]
  triggers:
    - type: kubernetes-resource
      metadata:
        resourceKind: ConfigMap
        resourceName: videos
        key: waiting
        targetValue: "1"
