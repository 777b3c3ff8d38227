{{- if .Values.networkPolicy.enabled }}
{{- $shoal := dict "podSelector" (dict "matchLabels" (include "shoal.selector" (dict "root" .) | fromYaml)) }}
{{- $callersHavePodAddresses := not (or .Values.metricsServer.useHostNetwork .Values.coordinator.useHostNetwork) }}
{{- range $name, $c := include "shoal.components" . | fromYaml }}
{{- $this := dict "root" $ "name" (printf "shoal-%s" $name) "component" $name }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "shoal.metadata" $this }}
spec:
  podSelector:
    matchLabels: {{- include "shoal.selector" $this | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- /* No selector can name the API server, which calls the other two. */}}
    - ports: [{port: {{ int $c.listens.containerPort }}}]
      {{- if and (eq $name "operator") $callersHavePodAddresses }}
      from: [{{ toJson $shoal }}]
      {{- end }}
    - ports: [{port: {{ int $c.prometheus.port }}}]
      {{- with $.Values.networkPolicy.metricsFrom }}
      from: {{ append . $shoal | toJson }}
      {{- end }}
{{- end }}
{{- end }}
