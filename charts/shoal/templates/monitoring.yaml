{{- range $name, $c := include "shoal.components" . | fromYaml }}
{{- $this := dict "root" $ "name" (printf "shoal-%s" $name) "component" $name }}
{{- $selector := include "shoal.selector" $this }}
{{- if $c.prometheus.serviceMonitor.enabled }}
---
apiVersion: v1
kind: Service
{{ include "shoal.metadata" (merge (dict "name" (printf "shoal-%s-metrics" $name)) $this) }}
spec:
  clusterIP: None
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: metrics, port: {{ int $c.prometheus.port }}, targetPort: metrics}
{{- end }}
{{- range $kind, $monitor := dict "ServiceMonitor" $c.prometheus.serviceMonitor "PodMonitor" $c.prometheus.podMonitor }}
{{- if $monitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: {{ $kind }}
{{ include "shoal.metadata" (merge (dict "namespace" ($monitor.namespace | default $.Release.Namespace) "labels" $monitor.additionalLabels) $this) }}
spec:
  namespaceSelector:
    matchNames: [{{ quote $.Release.Namespace }}]
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  {{ eq $kind "PodMonitor" | ternary "podMetricsEndpoints" "endpoints" }}:
    - port: metrics
      {{- /* The same job name from either kind of monitor. */}}
      relabelings: {{- prepend $monitor.relabelings (dict "action" "replace" "targetLabel" "job" "replacement" $this.name) | toYaml | nindent 8 }}
      {{- range $field, $value := pick $monitor "interval" "scrapeTimeout" "metricRelabelings" }}
      {{- with $value }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- with .Values.prometheus.operator.prometheusRules }}
{{- if .enabled }}
{{- $groups := ($.Files.Get "alerts/shoal.yaml" | fromYaml).groups }}
{{- with .alerts }}
{{- $groups = append $groups (dict "name" "shoal.additional" "rules" .) }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "shoal.metadata" (dict "root" $ "name" "shoal" "namespace" (.namespace | default $.Release.Namespace) "labels" .additionalLabels) }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- end }}

{{- with .Values.grafana.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "shoal.metadata" (dict "root" $ "name" "shoal-dashboard" "namespace" (.namespace | default $.Release.Namespace) "labels" .labels "annotations" .annotations) }}
data: {{- ($.Files.Glob "dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
{{- end }}
