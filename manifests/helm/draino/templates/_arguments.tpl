{{/* Helm reads every number as a float, and would print a million as 1e+06. */}}
{{- define "draino.text" -}}
{{ kindIs "float64" . | ternary (toJson .) (toString .) }}
{{- end }}

{{/* The flags of a map that has dryRun and extraArgs, as a JSON list. */}}
{{- define "draino.flags" -}}
{{- $flags := .dryRun | default false | ternary (list "--dry-run") list }}
{{- range $key, $value := .extraArgs }}
  {{- if hasPrefix "-" $key }}
    {{- fail (printf "extraArgs: write %s without its leading dashes" $key) }}
  {{- end }}
  {{- range kindIs "slice" $value | ternary $value (list $value) }}
    {{- $text := kindIs "invalid" . | ternary "" (include "draino.text" .) }}
    {{- $flags = append $flags (print "--" $key (empty $text | ternary "" "=") $text) }}
  {{- end }}
{{- end }}
{{- toJson $flags }}
{{- end }}

{{/* The operator's arguments, as a JSON list. */}}
{{- define "draino.arguments" -}}
{{- range $key, $_ := .Values }}
  {{- if and (ne $key "dryRun") (regexMatch "(?i)^dry.?run$" $key) }}
    {{- fail (printf "%s would be ignored, and nodes really drained; write dryRun" $key) }}
  {{- end }}
{{- end }}
{{- range $key, $value := .Values.extraArgs }}
  {{- if eq (lower (toString $value)) "false" }}
    {{- fail (printf "extraArgs.%s: false is refused, because draino's chart turned the flag on; remove the key to turn it off, or write true" $key) }}
  {{- end }}
{{- end }}
{{- $arguments := include "draino.flags" (pick .Values "dryRun") | fromJsonArray }}
{{- range .Values.conditions }}
  {{- if regexMatch `^([0-9.]+(ms|s|m|h))+$` . }}
    {{- fail (printf "conditions: %s is a duration on its own; quote a condition that has a comma, as in \"Ready=Unknown,%s\", or write \\, with --set" . .) }}
  {{- end }}
  {{- $arguments = append $arguments . }}
{{- else }}
  {{- fail "conditions: at least one is required, as in --set 'conditions={KernelDeadlock}'" }}
{{- end }}
{{- /* Last, or a flag whose value was left empty would take the first condition for it. */}}
{{- include "draino.flags" (pick .Values "extraArgs") | fromJsonArray | concat $arguments | toJson }}
{{- end }}

{{/*
What a list of arguments sets, as a JSON map from flag to value. Roles and ports are derived from this and
not from extraArgs, as draino's chart left `conditions` as the only place for a repeated flag.
*/}}
{{- define "draino.given" -}}
{{- $given := dict }}
{{- $bare := "" }}
{{- range . }}
  {{- if hasPrefix "--" . }}
    {{- $parts := splitn "=" 2 (trimPrefix "--" .) }}
    {{- $_ := set $given $parts._0 ($parts._1 | default "") }}
    {{- $bare = contains "=" . | ternary "" $parts._0 }}
  {{- else if $bare }}
    {{- $_ := set $given $bare . }}
    {{- $bare = "" }}
  {{- end }}
{{- end }}
{{- toJson $given }}
{{- end }}

{{- define "draino.port" -}}
{{- regexFind ":[0-9]+$" . | trimPrefix ":" | required (printf "extraArgs: the address %s needs a port, as in :10002" .) }}
{{- end }}
