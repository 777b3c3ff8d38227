# A trigger for each AWS service. Keep those that you need, and replace the names.
# The chart value cloudIdentity.grants must include NAMESPACE=arn:aws:iam::123456789012:role/shop-reader.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: aws
spec:
  selector:
    matchLabels: {app: aws}
  template:
    metadata:
      labels: {app: aws}
    spec:
      containers:
        - name: app
          image: busybox:1.37
          command: [sleep, infinity]
          envFrom:
            - secretRef: {name: aws}
---
apiVersion: v1
kind: Secret
metadata:
  name: aws
stringData:
  QUEUE: https://sqs.eu-west-1.amazonaws.com/123456789012/orders
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: aws
spec:
  podIdentity: {provider: aws, roleArn: "arn:aws:iam::123456789012:role/shop-reader"}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: aws
spec:
  scaleTargetRef:
    name: aws
  triggers:
    - type: aws-sqs-queue
      authenticationRef: {name: aws}
      metadata:
        awsRegion: eu-west-1
        queueURLFromEnv: QUEUE
        queueLength: "10"
    - type: aws-kinesis-stream
      authenticationRef: {name: aws}
      metadata:
        awsRegion: eu-west-1
        streamName: events
    - type: aws-dynamodb-streams
      authenticationRef: {name: aws}
      metadata:
        awsRegion: eu-west-1
        tableName: jobs
    - type: aws-dynamodb
      authenticationRef: {name: aws}
      metadata:
        awsRegion: eu-west-1
        tableName: jobs
        keyConditionExpression: "#s = :s"
        expressionAttributeNames: '{"#s": "state"}'
        expressionAttributeValues: '{":s": {"S": "waiting"}}'
        targetValue: "50"
    - type: aws-cloudwatch
      authenticationRef: {name: aws}
      metadata:
        awsRegion: eu-west-1
        namespace: AWS/SQS
        metricName: ApproximateAgeOfOldestMessage
        dimensionName: QueueName
        dimensionValue: orders
        targetMetricValue: "60"
