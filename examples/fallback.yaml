# After more than three failed reads in a row, the workload keeps its current replicas, or grows to four.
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
spec:
  scaleTargetRef:
    name: checkout
  fallback:
    failureThreshold: 3
    replicas: 4
    behavior: currentReplicasIfHigher
  triggers:
    - type: prometheus
      # The HPA is answered from the last poll, so Prometheus is asked only every 30 s.
      useCachedMetrics: true
      metadata:
        serverAddress: http://prometheus.default.svc:9090
        query: sum(open_carts)
        threshold: "50"
