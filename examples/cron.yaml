# Five replicas in office hours, two on Saturday mornings, and none otherwise.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: office
spec:
  selector:
    matchLabels: {app: office}
  template:
    metadata:
      labels: {app: office}
    spec:
      containers:
        - name: app
          image: registry.k8s.io/pause:3.10
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: office
spec:
  scaleTargetRef:
    name: office
  triggers:
    - type: cron
      metadata:
        timezone: Europe/Berlin
        start: 0 8 * * 1-5
        end: 0 18 * * 1-5
        desiredReplicas: "5"
    - type: cron
      metadata:
        timezone: Europe/Berlin
        start: 0 9 * * 6
        end: 0 13 * * 6
        desiredReplicas: "2"
