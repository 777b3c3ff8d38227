# A small gRPC scaler that reports 30 jobs for five minutes in every ten, with a target of 10.
apiVersion: v1
kind: ConfigMap
metadata:
  name: external-scaler
data:
  externalscaler.proto: |
    syntax = "proto3";
    package externalscaler;
    // Only the fields that this scaler uses.
    message Ref { map<string, string> scalerMetadata = 3; }
    message Request { Ref scaledObjectRef = 1; }
    message Number { string metricName = 1; int64 number = 2; }
    message Numbers { repeated Number items = 1; }
    message Active { bool result = 1; }
  scaler.py: |
    import time
    from concurrent.futures import ThreadPoolExecutor

    import grpc

    pb = grpc.protos("externalscaler.proto")

    def backlog(ref):
        busy = time.time() % 600 < 300
        return int(ref.scalerMetadata["peak"]) if busy else 0

    def jobs(number):
        return pb.Numbers(items=[pb.Number(metricName="jobs", number=number)]).SerializeToString()

    def active(ref):
        return pb.Active(result=backlog(ref) > 0).SerializeToString()

    unary = grpc.unary_unary_rpc_method_handler
    methods = {
        "GetMetricSpec": unary(lambda ref, _: jobs(10), pb.Ref.FromString),
        "GetMetrics": unary(lambda ask, _: jobs(backlog(ask.scaledObjectRef)), pb.Request.FromString),
        "IsActive": unary(lambda ref, _: active(ref), pb.Ref.FromString),
    }
    service = grpc.method_handlers_generic_handler("externalscaler.ExternalScaler", methods)
    server = grpc.server(ThreadPoolExecutor(8), [service])
    server.add_insecure_port("[::]:9090")
    server.start()
    server.wait_for_termination()
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: external-scaler
spec:
  selector:
    matchLabels: {app: external-scaler}
  template:
    metadata:
      labels: {app: external-scaler}
    spec:
      containers:
        - name: scaler
          image: python:3.13-slim
          workingDir: /scaler
          command: [sh, -c, pip install grpcio-tools==1.86.0 && exec python scaler.py]
          readinessProbe:
            tcpSocket: {port: 9090}
          volumeMounts:
            - {name: source, mountPath: /scaler}
      volumes:
        - name: source
          configMap: {name: external-scaler}
---
apiVersion: v1
kind: Service
metadata:
  name: external-scaler
spec:
  selector: {app: external-scaler}
  ports:
    - port: 9090
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: external-worker
spec:
  selector:
    matchLabels: {app: external-worker}
  template:
    metadata:
      labels: {app: external-worker}
    spec:
      containers:
        - name: app
          image: registry.k8s.io/pause:3.10
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: external-worker
spec:
  scaleTargetRef:
    name: external-worker
  maxReplicaCount: 10
  cooldownPeriod: 60
  triggers:
    - type: external
      metadata:
        # Shoal connects from its own namespace, so the address names this one: change `default` to yours.
        scalerAddress: external-scaler.default.svc:9090
        # Any other key is passed to the scaler.
        peak: "30"
