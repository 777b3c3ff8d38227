# Scales on CPU and memory, which needs metrics-server. Neither can scale up from zero, so one replica stays.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: renderer
spec:
  selector:
    matchLabels: {app: renderer}
  template:
    metadata:
      labels: {app: renderer}
    spec:
      containers:
        - name: app
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 100m, memory: 64Mi}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: renderer
spec:
  scaleTargetRef:
    name: renderer
  minReplicaCount: 1
  triggers:
    - type: cpu
      metricType: Utilization
      metadata:
        value: "70"
    - type: memory
      metricType: AverageValue
      metadata:
        containerName: app
        value: 48Mi
