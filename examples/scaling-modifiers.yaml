# Combines two triggers in a formula: a replica for every 10 waiting orders, with two spare by day.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: packer
spec:
  selector:
    matchLabels: {app: packer}
  template:
    metadata:
      labels: {app: packer}
    spec:
      containers:
        - name: app
          image: registry.k8s.io/pause:3.10
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: packer
spec:
  scaleTargetRef:
    name: packer
  advanced:
    scalingModifiers:
      formula: "(orders ?? 30) + (daytime > 0 ? 20 : 0)"
      target: "10"
  # A trigger that keeps failing is nil in the formula.
  fallback:
    failureThreshold: 3
    replicas: 3
    behavior: scalingModifiers
  triggers:
    - type: prometheus
      name: orders
      metadata:
        serverAddress: http://prometheus.default.svc:9090
        query: sum(waiting_orders)
        threshold: "1"
    - type: cron
      name: daytime
      metadata:
        timezone: America/New_York
        start: 0 7 * * *
        end: 0 22 * * *
        desiredReplicas: "1"
