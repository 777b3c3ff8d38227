# A trigger for each database. Keep those that you need, and change their addresses.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: databases
spec:
  selector:
    matchLabels: {app: databases}
  template:
    metadata:
      labels: {app: databases}
    spec:
      containers:
        - name: app
          image: busybox:1.37
          command: [sleep, infinity]
          envFrom:
            - secretRef: {name: databases}
---
apiVersion: v1
kind: Secret
metadata:
  name: databases
stringData:
  PASSWORD: change-me
  POSTGRESQL: postgresql://worker:change-me@postgresql.default.svc:5432/shop?sslmode=verify-full
  MYSQL: mysql://worker:change-me@mysql.default.svc:3306/shop?tls=true
  MSSQL: sqlserver://worker:change-me@mssql.default.svc:1433/?database=shop&encrypt=true
  MONGODB: mongodb://worker:change-me@mongodb.default.svc:27017/shop
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: databases
spec:
  secretTargetRef:
    - {parameter: password, name: databases, key: PASSWORD}
---
# The same from Vault. List the account and its audience in the chart's serviceAccountTokenCreationRoles.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: databases-from-vault
spec:
  hashiCorpVault:
    address: https://vault.default.svc:8200
    authentication: kubernetes
    mount: kubernetes
    role: worker
    credential: {serviceAccountName: worker}
    secrets:
      - {parameter: password, path: secret/data/databases, key: password}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: databases
spec:
  scaleTargetRef:
    name: databases
  triggers:
    - type: postgresql
      metadata:
        connectionFromEnv: POSTGRESQL
        query: SELECT count(*) FROM jobs WHERE state = 'waiting'
        targetQueryValue: "50"
    - type: mysql
      metadata:
        connectionStringFromEnv: MYSQL
        query: SELECT count(*) FROM jobs WHERE state = 'waiting'
        queryValue: "50"
    - type: mssql
      metadata:
        connectionStringFromEnv: MSSQL
        query: SELECT count(*) FROM jobs WHERE state = 'waiting'
        targetValue: "50"
    - type: mongodb
      metadata:
        connectionStringFromEnv: MONGODB
        dbName: shop
        collection: jobs
        query: '{"state": "waiting"}'
        queryValue: "50"
    - type: cassandra
      authenticationRef: {name: databases}
      metadata:
        clusterIPAddress: cassandra.default.svc:9042
        username: worker
        keyspace: shop
        query: SELECT count(*) FROM shop.jobs WHERE state = 'waiting'
        targetQueryValue: "50"
    - type: etcd
      metadata:
        endpoints: etcd.default.svc:2379
        watchKey: jobs
        value: "50"
    - type: elasticsearch
      authenticationRef: {name: databases}
      metadata:
        addresses: https://elasticsearch.default.svc:9200
        username: worker
        index: jobs
        query: '{"size": 0, "query": {"match": {"state": "waiting"}}}'
        valueLocation: hits.total.value
        targetValue: "50"
    - type: opensearch
      authenticationRef: {name: databases}
      metadata:
        addresses: https://opensearch.default.svc:9200
        username: worker
        index: jobs
        searchTemplateName: by-state
        parameters: state:waiting
        valueLocation: hits.total.value
        targetValue: "50"
    - type: loki
      metadata:
        serverAddress: http://loki.default.svc:3100
        query: sum(rate({app="shop"} |= "queued" [1m]))
        threshold: "50"
