# One replica for every ten items that a ConfigMap reports. Try: kubectl edit configmap backlog
apiVersion: v1
kind: ConfigMap
metadata:
  name: backlog
data:
  queues.json: '{"mail": {"depth": 30}}'
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: backlog-worker
spec:
  selector:
    matchLabels: {app: backlog-worker}
  template:
    metadata:
      labels: {app: backlog-worker}
    spec:
      containers:
        - name: app
          image: registry.k8s.io/pause:3.10
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: backlog-worker
spec:
  scaleTargetRef:
    name: backlog-worker
  maxReplicaCount: 10
  triggers:
    - type: kubernetes-resource
      metadata:
        resourceKind: ConfigMap
        resourceName: backlog
        key: queues.json
        format: json
        valueLocation: mail.depth
        targetValue: "10"
