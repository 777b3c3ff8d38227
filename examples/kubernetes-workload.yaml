# One cache replica for every two frontend pods. Try: kubectl scale deployment frontend --replicas 8
apiVersion: apps/v1
kind: Deployment
metadata:
  name: frontend
spec:
  replicas: 4
  selector:
    matchLabels: {app: frontend}
  template:
    metadata:
      labels: {app: frontend}
    spec:
      containers:
        - name: app
          image: registry.k8s.io/pause:3.10
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: frontend-cache
spec:
  selector:
    matchLabels: {app: frontend-cache}
  template:
    metadata:
      labels: {app: frontend-cache}
    spec:
      containers:
        - name: app
          image: registry.k8s.io/pause:3.10
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: frontend-cache
spec:
  scaleTargetRef:
    name: frontend-cache
  maxReplicaCount: 10
  triggers:
    - type: kubernetes-workload
      metadata:
        podSelector: app=frontend
        value: "2"
