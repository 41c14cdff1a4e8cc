{{- if (.Values.prometheusRule).enabled }}
{{- $name := include "draino.fullname" . }}
{{- $rules := .Files.Get "files/alerts.yaml" | fromYaml | toJson }}
{{- /* Only with the chart's own ServiceMonitor is the job's name known. */}}
{{- if (.Values.serviceMonitor).enabled }}
  {{- $rules = replace `job!=\"\"` (printf `job=\"%s\", namespace=\"%s\"` $name .Release.Namespace) $rules }}
{{- end }}
{{- with .Values.prometheusRule.runbookUrl }}
  {{- $rules = replace `"docs/runbooks.md` (toJson . | trimSuffix `"`) $rules }}
{{- end }}
{{- $spec := fromJson $rules }}
{{- with .Values.prometheusRule.rules }}
  {{- $_ := set $spec "groups" (append $spec.groups (dict "name" "draino-extra" "rules" .)) }}
{{- end }}
{{- $labels := include "draino.labels" (list . (include "draino.name" .)) | fromYaml }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge dict (.Values.prometheusRule.labels | default dict) $labels | toYaml | nindent 4 }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
