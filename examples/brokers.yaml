# A trigger for each broker. Keep those that you need, and change their addresses.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: brokers
spec:
  selector:
    matchLabels: {app: brokers}
  template:
    metadata:
      labels: {app: brokers}
    spec:
      containers:
        - name: app
          image: busybox:1.37
          command: [sleep, infinity]
          envFrom:
            - secretRef: {name: brokers}
---
apiVersion: v1
kind: Secret
metadata:
  name: brokers
stringData:
  PASSWORD: change-me
  RABBITMQ: amqp://worker:change-me@rabbitmq.default.svc:5672/shop
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: brokers
spec:
  scaleTargetRef:
    name: brokers
  triggers:
    - type: rabbitmq
      metadata:
        hostFromEnv: RABBITMQ
        queueName: orders
        mode: QueueLength
        value: "20"
    - type: nats-jetstream
      metadata:
        natsServerMonitoringEndpoint: nats.default.svc:8222
        account: $G
        stream: orders
        consumer: packers
    - type: pulsar
      metadata:
        adminURL: http://pulsar.default.svc:8080
        topic: persistent://public/default/orders
        subscription: packers
    - type: activemq
      metadata:
        managementEndpoint: activemq.default.svc:8161
        brokerName: localhost
        destinationName: orders
        username: worker
        passwordFromEnv: PASSWORD
    - type: artemis-queue
      metadata:
        managementEndpoint: artemis.default.svc:8161
        brokerName: shop
        brokerAddress: orders
        queueName: orders
        activationQueueLength: "0"
        username: worker
        passwordFromEnv: PASSWORD
    - type: beanstalkd
      metadata:
        server: beanstalkd.default.svc:11300
        tube: orders
        value: "10"
    - type: temporal
      metadata:
        endpoint: temporal.default.svc:7233
        taskQueue: orders
