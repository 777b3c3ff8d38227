{{- if not .Values.observeOnly }}
apiVersion: v1
kind: Service
{{ include "shoal.metadata" (dict "root" . "name" "shoal-adapter" "component" "adapter" "annotations" .Values.service.annotations) }}
spec:
  selector: {{- include "shoal.selector" (dict "root" . "component" "adapter") | nindent 4 }}
  ports:
    - {name: https, port: {{ int .Values.service.portHttps }}, targetPort: https}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
{{ include "shoal.metadata" (dict "root" . "name" "v1beta1.external.metrics.k8s.io" "namespace" "") }}
{{- /* The coordinator sets caBundle. */}}
spec:
  group: external.metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  service:
    namespace: {{ quote .Release.Namespace }}
    name: shoal-adapter
    port: {{ int .Values.service.portHttps }}
{{- end }}
