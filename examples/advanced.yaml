# Names the HPA and slows its scaling down. The workload has either no replicas or at least three,
# and gets its original count back when the ScaledObject is deleted.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search
spec:
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      containers:
        - name: app
          image: registry.k8s.io/pause:3.10
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: search
spec:
  scaleTargetRef:
    name: search
  idleReplicaCount: 0
  minReplicaCount: 3
  cooldownPeriod: 600
  initialCooldownPeriod: 120
  advanced:
    restoreToOriginalReplicaCount: true
    horizontalPodAutoscalerConfig:
      name: search
      behavior:
        scaleDown:
          stabilizationWindowSeconds: 600
          policies:
            - {type: Pods, value: 1, periodSeconds: 60}
  triggers:
    - type: cron
      metadata:
        timezone: UTC
        start: 0 6 * * *
        end: 0 20 * * *
        desiredReplicas: "4"
