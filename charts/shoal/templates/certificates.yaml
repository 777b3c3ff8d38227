{{- $certificates := .Values.certificates }}
{{- if include "shoal.issuesCertificate" . }}
{{- /* Empty, so that output is the same each time, and the coordinator need not create Secrets. */}}
apiVersion: v1
kind: Secret
{{ include "shoal.metadata" (dict "root" . "name" $certificates.secretName) }}
type: Opaque
{{- else if $certificates.certManager.enabled }}
{{- with $certificates.certManager }}
{{- if and .issuer.generate .generateCA }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "shoal.metadata" (dict "root" $ "name" "shoal-self-signed") }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "shoal.metadata" (dict "root" $ "name" "shoal-ca") }}
spec:
  isCA: true
  commonName: shoal-ca
  secretName: {{ quote .caSecretName }}
  duration: 87600h0m0s
  {{- /* With the same key, a renewed authority still vouches for the certificate in use. */}}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {group: cert-manager.io, kind: Issuer, name: shoal-self-signed}
{{- end }}
{{- if .issuer.generate }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "shoal.metadata" (dict "root" $ "name" "shoal") }}
spec:
  ca: {secretName: {{ quote .caSecretName }}}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "shoal.metadata" (dict "root" $ "name" "shoal") }}
spec:
  commonName: shoal-peer
  dnsNames: [shoal-peer,{{ include "shoal.hosts" $ }}]
  usages: [digital signature, server auth, client auth]
  secretName: {{ quote $certificates.secretName }}
  {{- with .secretTemplate }}
  secretTemplate: {{- toYaml . | nindent 4 }}
  {{- end }}
  duration: {{ .duration }}
  renewBefore: {{ .renewBefore }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  {{- if .issuer.generate }}
  issuerRef: {group: cert-manager.io, kind: Issuer, name: shoal}
  {{- else }}
  issuerRef: {{ pick .issuer "group" "kind" "name" | toJson }}
  {{- end }}
{{- end }}
{{- end }}
