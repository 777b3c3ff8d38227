# Shoal scales this workload without an HPA. It has one replica when idle, and 3 to 50 while there is work.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
spec:
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      containers:
        - name: app
          image: registry.k8s.io/pause:3.10
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: checkout
  annotations:
    shoal.dev/scaling-mode: direct
spec:
  scaleTargetRef:
    name: checkout
  # In direct mode, this is how soon the count follows the metric.
  pollingInterval: 10
  idleReplicaCount: 1
  minReplicaCount: 3
  maxReplicaCount: 50
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          policies:
            - {type: Percent, value: 25, periodSeconds: 60}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.default.svc:9090
        query: sum(rate(http_requests_total{service="checkout"}[2m]))
        threshold: "100"
