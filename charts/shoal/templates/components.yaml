{{- $v := .Values }}
{{- range $name, $c := include "shoal.components" . | fromYaml }}
{{- $this := dict "root" $ "name" (printf "shoal-%s" $name) "component" $name }}
{{- $selector := include "shoal.selector" $this | fromYaml }}
{{- if $c.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "shoal.metadata" (dict "root" $ "component" $name "name" $c.serviceAccount.name "annotations" $c.serviceAccount.annotations) }}
{{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "shoal.metadata" $this }}
spec:
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- $c.podDisruptionBudget | default (dict "maxUnavailable" 1) | toYaml | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "shoal.metadata" $this }}
spec:
  replicas: {{ int $c.replicaCount }}
  revisionHistoryLimit: {{ int $c.revisionHistoryLimit }}
  {{- /* On the host's network a new pod may have to wait for an old one's ports. */}}
  {{- $rolling := ternary (dict "maxUnavailable" 1) (dict "maxUnavailable" 0 "maxSurge" "25%") $c.useHostNetwork }}
  strategy: {{- $c.strategy | default (dict "type" "RollingUpdate" "rollingUpdate" $rolling) | toYaml | nindent 4 }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- include "shoal.labels" (merge (dict "labels" $c.podLabels) $this) | nindent 8 }}
      {{- with merge dict $c.podAnnotations $v.additionalAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ quote $c.serviceAccount.name }}
      automountServiceAccountToken: true
      {{- /* A process allows itself 25 s. */}}
      terminationGracePeriodSeconds: {{ add 30 $c.shutdownDelaySeconds }}
      {{- with $v.priorityClassName | default (ternary "shoal" "" $v.priorityClass.create) }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- if $c.useHostNetwork }}
      hostNetwork: true
      {{- end }}
      dnsPolicy: {{ $c.dnsPolicy | default (ternary "ClusterFirstWithHostNet" "ClusterFirst" $c.useHostNetwork) }}
      {{- include "shoal.placement" (list $ $c) | nindent 6 }}
      topologySpreadConstraints:
        {{- with $c.spread }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- toYaml $selector | nindent 14 }}
        {{- end }}
        {{- end }}
      {{- with $c.extraInitContainers }}
      initContainers: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- $volumes := $c.volumes.extraVolumes }}
      {{- $mounts := $c.volumes.extraVolumeMounts }}
      {{- with $v.certificates.operator.caConfigMap }}
      {{- $volumes = append $volumes (dict "name" "custom-ca" "configMap" (dict "name" .)) }}
      {{- $mounts = append $mounts (dict "name" "custom-ca" "mountPath" "/custom/ca" "readOnly" true) }}
      {{- end }}
      {{- with $c.vaultToken }}
      {{- $volumes = append $volumes (dict "name" "vault-token" "projected" (dict "sources" (list (dict "serviceAccountToken" .source)))) }}
      {{- $mounts = append $mounts (dict "name" "vault-token" "mountPath" .mountPath "readOnly" true) }}
      {{- end }}
      {{- if $c.profiling.enabled }}
      {{- $volumes = append $volumes (dict "name" "profiles" "emptyDir" dict) }}
      {{- $mounts = append $mounts (dict "name" "profiles" "mountPath" "/profiles") }}
      {{- end }}
      {{- if ($c.resources.limits).memory }}
      {{- $limit := dict "path" "memory" "resourceFieldRef" (dict "containerName" $name "resource" "limits.memory" "divisor" "1") }}
      {{- $volumes = append $volumes (dict "name" "limits" "downwardAPI" (dict "items" (list $limit))) }}
      {{- $mounts = append $mounts (dict "name" "limits" "mountPath" "/limits" "readOnly" true) }}
      {{- end }}
      {{- with $volumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: {{ $name }}
          command: [/usr/local/bin/shoal-{{ $name }}]
          {{- with $c.extraArgs }}
          args:
            {{- range $flag, $value := . }}
            {{- /* toJson keeps a large number from turning into 1e+06. */}}
            {{- $text := kindIs "string" $value | ternary $value (toJson $value) }}
            - {{ printf "--%s%s" $flag (empty $text | ternary "" (printf "=%s" $text)) | quote }}
            {{- end }}
          {{- end }}
          {{- include "shoal.container" (list $ $c) | nindent 10 }}
          env:
            {{- /* By name, so that a later entry replaces an earlier one instead of repeating it. */}}
            {{- $env := dict }}
            {{- range $variable, $path := dict "POD_NAME" "metadata.name" "POD_NAMESPACE" "metadata.namespace" "POD_IP" "status.podIP" }}
            {{- $_ := set $env $variable (dict "name" $variable "valueFrom" (dict "fieldRef" (dict "fieldPath" $path))) }}
            {{- end }}
            {{- range $variable, $value := merge (include "shoal.variables" (list $ $c) | fromYaml) $c.variables }}
            {{- $_ := set $env $variable (dict "name" $variable "value" $value) }}
            {{- end }}
            {{- $order := keys $env | sortAlpha }}
            {{- range concat $v.env $c.env }}
            {{- $order = append (without $order .name) .name }}
            {{- $_ := set $env .name . }}
            {{- end }}
            {{- range $order }}
            {{- list (get $env .) | toYaml | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ int $c.prometheus.port }}}
            - {{ toJson $c.listens }}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            {{- toYaml $c.livenessProbe | nindent 12 }}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            {{- toYaml $c.readinessProbe | nindent 12 }}
          {{- with $c.shutdownDelaySeconds }}
          lifecycle:
            preStop:
              sleep: {seconds: {{ int . }}}
          {{- end }}
          {{- with $mounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
        {{- with $c.extraContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
{{- if and $v.priorityClass.create (not $v.priorityClassName) }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "shoal.metadata" (dict "root" . "name" "shoal" "namespace" "") }}
value: {{ int $v.priorityClass.value }}
description: The autoscaler must find room before the workloads that it scales.
{{- end }}
