{{- $arguments := include "draino.arguments" . | fromJsonArray }}
{{- $given := include "draino.given" $arguments | fromJson }}
{{- $namespace := $given.namespace | default "kube-system" }}
{{- $lease := get $given "leader-election-token-name" | default "draino" }}
{{- $app := include "draino.name" . }}

{{- $rules := include "draino.roles" . | fromJsonArray }}

{{- $env := list }}
{{- with (.Values.webhook).secretName }}
  {{- $secret := dict "name" . "key" ($.Values.webhook.secretKey | default "url") }}
  {{- $env = list (dict "name" "DRAINO_WEBHOOK_URL" "valueFrom" (dict "secretKeyRef" $secret)) }}
{{- end }}

{{- $prometheusPort := "" }}
{{- with get $given "prometheus-url" }}
  {{- $url := urlParse . }}
  {{- $prometheusPort = regexFind ":[0-9]+$" $url.host | trimPrefix ":" | default (eq $url.scheme "https" | ternary "443" "80") }}
{{- end }}
{{- range .Values.extraEnv }}
  {{- if eq .name "DRAINO_PROMETHEUS_URL" }}{{ $prometheusPort = $prometheusPort | default "80" }}{{ end }}
{{- end }}

{{- include "draino.program" (dict
  "root" .
  "name" (include "draino.fullname" .)
  "app" $app
  "container" "draino"
  "command" (prepend $arguments "/draino")
  "port" (include "draino.port" ($given.listen | default ":10002"))
  "replicas" .Values.replicaCount
  "resources" .Values.resources
  "account" .Values.rbac.serviceAccountName
  "env" (concat $env (include "draino.extraEnv" .Values.extraEnv | fromJsonArray))
  "clusterRules" $rules
  "leaseNamespace" $namespace
  "repairNamespace" (include "draino.repairNamespace" .)
  "prometheusPort" $prometheusPort
  "pauseNamespace" $namespace
  "pause" (print $lease "-pause")
) }}
{{- if (.Values.podDisruptionBudget).enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "draino.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "draino.labels" (list . $app) | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "draino.selector" (list . $app) | nindent 6 }}
{{- end }}
