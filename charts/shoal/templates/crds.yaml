{{- /* Templates rather than a crds/ folder, which Helm never upgrades. */}}
{{- if and .Values.crds.install (not .Values.observeOnly) }}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false" }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
---
apiVersion: {{ $crd.apiVersion }}
kind: {{ $crd.kind }}
{{ include "shoal.metadata" (dict "root" $ "name" $crd.metadata.name "namespace" "" "annotations" (merge dict $.Values.crds.additionalAnnotations $keep)) }}
spec: {{- toYaml $crd.spec | nindent 2 }}
{{- end }}
{{- end }}
