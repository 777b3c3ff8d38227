# A trigger for each Google Cloud service but Pub/Sub. Keep those that you need, and replace the names.
# The chart value cloudIdentity.grants must include NAMESPACE=operator.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gcp
spec:
  selector:
    matchLabels: {app: gcp}
  template:
    metadata:
      labels: {app: gcp}
    spec:
      containers:
        - name: app
          image: busybox:1.37
          command: [sleep, infinity]
          envFrom:
            - secretRef: {name: gcp}
---
apiVersion: v1
kind: Secret
metadata:
  name: gcp
stringData:
  BUCKET: uploads
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: gcp
spec:
  podIdentity: {provider: gcp}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: gcp
spec:
  scaleTargetRef:
    name: gcp
  triggers:
    - type: gcp-storage
      authenticationRef: {name: gcp}
      metadata:
        bucketName: uploads
    - type: gcp-cloudtasks
      authenticationRef: {name: gcp}
      metadata:
        projectID: shop
        queueName: orders
    - type: gcp-stackdriver
      authenticationRef: {name: gcp}
      metadata:
        projectId: shop
        filter: metric.type="loadbalancing.googleapis.com/https/request_count"
        alignmentPeriodSeconds: "60"
        alignmentAligner: rate
        alignmentReducer: sum
        targetValue: "100"
