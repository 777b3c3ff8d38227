# A trigger for each way to run Redis. Keep those that you need, and change their addresses.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: redis
spec:
  selector:
    matchLabels: {app: redis}
  template:
    metadata:
      labels: {app: redis}
    spec:
      containers:
        - name: app
          image: busybox:1.37
          command: [sleep, infinity]
          envFrom:
            - secretRef: {name: redis}
---
apiVersion: v1
kind: Secret
metadata:
  name: redis
stringData:
  PASSWORD: change-me
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: redis
spec:
  scaleTargetRef:
    name: redis
  triggers:
    - type: redis
      metadata:
        address: redis.default.svc:6379
        passwordFromEnv: PASSWORD
        listName: orders
        listLength: "10"
    - type: redis-streams
      metadata:
        address: redis.default.svc:6379
        passwordFromEnv: PASSWORD
        stream: events
        consumerGroup: packers
        lagCount: "100"
    - type: redis-cluster
      metadata:
        addresses: redis-cluster.default.svc:6379
        listName: orders
    - type: redis-cluster-streams
      metadata:
        addresses: redis-cluster.default.svc:6379
        stream: events
    - type: redis-sentinel
      metadata:
        addresses: sentinel.default.svc:26379
        sentinelMaster: shop
        listName: orders
    - type: redis-sentinel-streams
      metadata:
        addresses: sentinel.default.svc:26379
        sentinelMaster: shop
        stream: events
