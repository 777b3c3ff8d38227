# Held at two replicas. To let it scale again:
#   kubectl annotate scaledobject reports autoscaling.keda.sh/paused-replicas-
# The other annotations under autoscaling.keda.sh/ take "true": paused, paused-scale-in,
# paused-scale-out and force-activation.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reports
spec:
  selector:
    matchLabels: {app: reports}
  template:
    metadata:
      labels: {app: reports}
    spec:
      containers:
        - name: app
          image: registry.k8s.io/pause:3.10
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: reports
  annotations:
    autoscaling.keda.sh/paused-replicas: "2"
spec:
  scaleTargetRef:
    name: reports
  triggers:
    - type: cron
      metadata:
        timezone: UTC
        start: 0 6 * * *
        end: 0 20 * * *
        desiredReplicas: "4"
