# Reads a Prometheus that wants a bearer token. A new token in the Secret is in use within seconds.
# To share credentials between namespaces, use a ClusterTriggerAuthentication with the same spec,
# put the Secret in Shoal's namespace, and name the server in the annotation shoal.dev/allowed-hosts.
apiVersion: v1
kind: Secret
metadata:
  name: prometheus-reader
stringData:
  token: replace-this
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: prometheus-reader
spec:
  secretTargetRef:
    - {parameter: bearerToken, name: prometheus-reader, key: token}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: billing
spec:
  selector:
    matchLabels: {app: billing}
  template:
    metadata:
      labels: {app: billing}
    spec:
      containers:
        - name: app
          image: registry.k8s.io/pause:3.10
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: billing
spec:
  scaleTargetRef:
    name: billing
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.default.svc:9090
        query: sum(unsent_invoices)
        threshold: "25"
        authModes: bearer
      authenticationRef:
        name: prometheus-reader
