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
{{- $labels := include "draino.labels" (list . (include "draino.name" .)) | fromYaml }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge dict (.Values.prometheusRule.labels | default dict) $labels | toYaml | nindent 4 }}
spec: {{- fromJson $rules | toYaml | nindent 2 }}
{{- end }}
