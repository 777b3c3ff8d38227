# A broker, a producer that sends 1,000 orders every ten minutes, and two groups of slow consumers.
# Shoal connects from its own namespace, so the broker's address names this one: change `default` to yours.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kafka
spec:
  selector:
    matchLabels: {app: kafka}
  template:
    metadata:
      labels: {app: kafka}
    spec:
      # The image would take the Service's KAFKA_PORT variables for settings.
      enableServiceLinks: false
      containers:
        - name: broker
          image: apache/kafka:4.1.1
          env:
            - {name: KAFKA_NODE_ID, value: "1"}
            - {name: KAFKA_PROCESS_ROLES, value: "broker,controller"}
            - {name: KAFKA_LISTENERS, value: "PLAINTEXT://:9092,CONTROLLER://localhost:9093"}
            - {name: KAFKA_ADVERTISED_LISTENERS, value: "PLAINTEXT://kafka.default.svc:9092"}
            - {name: KAFKA_CONTROLLER_LISTENER_NAMES, value: CONTROLLER}
            - {name: KAFKA_CONTROLLER_QUORUM_VOTERS, value: "1@localhost:9093"}
            - {name: KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR, value: "1"}
            - {name: KAFKA_NUM_PARTITIONS, value: "6"}
          readinessProbe:
            tcpSocket: {port: 9092}
---
apiVersion: v1
kind: Service
metadata:
  name: kafka
spec:
  selector: {app: kafka}
  ports:
    - port: 9092
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kafka-producer
spec:
  selector:
    matchLabels: {app: kafka-producer}
  template:
    metadata:
      labels: {app: kafka-producer}
    spec:
      containers:
        - name: app
          image: apache/kafka:4.1.1
          command:
            - sh
            - -ec
            - |
              while true; do
                seq 1000 | sed 's/$/:order/' | /opt/kafka/bin/kafka-console-producer.sh \
                  --bootstrap-server kafka:9092 --topic orders \
                  --property parse.key=true --property key.separator=:
                sleep 600
              done
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kafka-packer
spec:
  selector:
    matchLabels: {app: kafka-packer}
  template:
    metadata:
      labels: {app: kafka-packer}
    spec:
      containers:
        - name: app
          image: apache/kafka:4.1.1
          command:
            - sh
            - -c
            - |
              while sleep 10; do
                /opt/kafka/bin/kafka-console-consumer.sh --bootstrap-server kafka:9092 \
                  --topic orders --group packers --from-beginning --max-messages 50
              done
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: kafka-packer
spec:
  scaleTargetRef:
    name: kafka-packer
  cooldownPeriod: 60
  triggers:
    # One replica for every 200 waiting orders, and never more than the topic's six partitions.
    - type: kafka
      metadata:
        bootstrapServers: kafka.default.svc:9092
        consumerGroup: packers
        topic: orders
        lagThreshold: "200"
        offsetResetPolicy: earliest
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kafka-auditor
spec:
  selector:
    matchLabels: {app: kafka-auditor}
  template:
    metadata:
      labels: {app: kafka-auditor}
    spec:
      containers:
        - name: app
          image: apache/kafka:4.1.1
          env:
            - {name: GROUP, value: auditors}
          command:
            - sh
            - -c
            - |
              while sleep 10; do
                /opt/kafka/bin/kafka-console-consumer.sh --bootstrap-server kafka:9092 \
                  --topic orders --group "$GROUP" --from-beginning --max-messages 200
              done
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: kafka-auditor
spec:
  scaleTargetRef:
    name: kafka-auditor
  cooldownPeriod: 60
  triggers:
    # The same trigger under its other name, with the group taken from the container.
    - type: apache-kafka
      metadata:
        bootstrapServers: kafka.default.svc:9092
        consumerGroupFromEnv: GROUP
        topic: orders
        lagThreshold: "500"
        offsetResetPolicy: earliest
