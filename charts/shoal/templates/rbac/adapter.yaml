{{- define "shoal.rules.adapter.own" }}
{{- include "shoal.rules.shared" . }}
{{- /* For `helm test`. */}}
- {apiGroups: [external.metrics.k8s.io], resources: [shoal-check], verbs: [list]}
{{- end }}

{{- define "shoal.rules.adapter.cluster" }}
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{- end }}

{{- define "shoal.rules.adapter.watched" }}{{ end }}

{{- if and .Values.rbac.create (not .Values.observeOnly) }}
{{- $account := .Values.serviceAccount.metricServer.name }}
{{- include "shoal.grants" (list . "adapter" $account) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "shoal.metadata" (dict "root" . "name" "shoal-adapter-authentication" "namespace" "kube-system") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - {kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: {{ quote $account }}}
{{- end }}
