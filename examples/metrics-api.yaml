# Scales a worker on a number from an HTTP API: one replica for every 10 waiting mails.
#
# `mail-stats` stands in for your API, and reports 30. The operator calls it from its own namespace,
# so change `default` in the trigger's `url` if you apply this elsewhere.
apiVersion: v1
kind: Secret
metadata:
  name: mail-stats
stringData:
  username: scaler
  password: change-me
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mail-stats
spec:
  selector:
    matchLabels:
      app: mail-stats
  template:
    metadata:
      labels:
        app: mail-stats
    spec:
      containers:
        - name: api
          image: busybox:1.37
          envFrom:
            - secretRef:
                name: mail-stats
          command:
            - sh
            - -c
            - |
              mkdir -p /tmp/www
              echo '{"queues": [{"name": "mail", "waiting": 30}]}' > /tmp/www/stats.json
              echo "/:$username:$password" > /tmp/httpd.conf
              exec httpd -f -p 8080 -h /tmp/www -c /tmp/httpd.conf
---
apiVersion: v1
kind: Service
metadata:
  name: mail-stats
spec:
  selector:
    app: mail-stats
  ports:
    - port: 8080
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: mail-stats
spec:
  secretTargetRef:
    - parameter: username
      name: mail-stats
      key: username
    - parameter: password
      name: mail-stats
      key: password
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mail-worker
spec:
  selector:
    matchLabels:
      app: mail-worker
  template:
    metadata:
      labels:
        app: mail-worker
    spec:
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, infinity]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: mail-worker
spec:
  scaleTargetRef:
    name: mail-worker
  maxReplicaCount: 10
  triggers:
    - type: metrics-api
      metadata:
        url: http://mail-stats.default.svc:8080/stats.json
        valueLocation: queues.#(name=="mail").waiting
        targetValue: "10"
        authMode: basic
      authenticationRef:
        name: mail-stats
