{{/* The names and the selector must stay those of planetlabs/draino's chart, for `helm upgrade`. */}}

{{- define "draino.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "draino.fullname" -}}
{{- $name := .Values.nameOverride | default .Chart.Name }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (print .Release.Name "-" $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "draino.reschedulerName" -}}
{{ . | trunc 51 | trimSuffix "-" }}-rescheduler
{{- end }}

{{/* These two take (list root app). */}}
{{- define "draino.selector" -}}
app.kubernetes.io/name: {{ last . | quote }}
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- end }}

{{- define "draino.labels" -}}
{{- $root := first . -}}
{{ include "draino.selector" . }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
helm.sh/chart: {{ $root.Chart.Name }}-{{ $root.Chart.Version | replace "+" "_" }}
{{- end }}
