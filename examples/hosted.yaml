# A trigger for each hosted service. Keep those that you need, and replace the names.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hosted
spec:
  selector:
    matchLabels: {app: hosted}
  template:
    metadata:
      labels: {app: hosted}
    spec:
      containers:
        - name: app
          image: busybox:1.37
          command: [sleep, infinity]
          envFrom:
            - secretRef: {name: hosted}
---
apiVersion: v1
kind: Secret
metadata:
  name: hosted
stringData:
  DATADOG_API: change-me
  DATADOG_APP: change-me
  NEW_RELIC: change-me
  GITHUB: change-me
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: hosted
spec:
  secretTargetRef:
    - {parameter: apiKey, name: hosted, key: DATADOG_API}
    - {parameter: appKey, name: hosted, key: DATADOG_APP}
    - {parameter: queryKey, name: hosted, key: NEW_RELIC}
    - {parameter: personalAccessToken, name: hosted, key: GITHUB}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: hosted
spec:
  scaleTargetRef:
    name: hosted
  triggers:
    - type: datadog
      authenticationRef: {name: hosted}
      metadata:
        query: sum:shop.orders.waiting{env:prod}
        queryValue: "50"
    - type: new-relic
      authenticationRef: {name: hosted}
      metadata:
        account: "1234567"
        nrql: SELECT count(*) FROM Transaction SINCE 1 minute ago
        threshold: "1000"
    - type: github-runner
      authenticationRef: {name: hosted}
      metadata:
        owner: shop
        runnerScope: org
        repos: web, api
        enableEtags: "true"
    - type: selenium-grid
      metadata:
        url: http://selenium.default.svc:4444/graphql
        browserName: chrome
