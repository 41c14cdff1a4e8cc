{{/* Helm reads every number as a float, and would print a million as 1e+06. */}}
{{- define "draino.text" -}}
{{ kindIs "float64" . | ternary (toJson .) (toString .) }}
{{- end }}

{{/* extraArgs, a map or a list, as a JSON list of arguments. */}}
{{- define "draino.flags" -}}
{{- $flags := list }}
{{- if kindIs "slice" . }}
  {{- $isValue := false }}
  {{- range . }}
    {{- $text := include "draino.text" . }}
    {{- /* The operator would take it for a condition, even after a switch. */}}
    {{- if and (not (hasPrefix "-" $text)) (or (not $isValue) (regexMatch "(?i)^dry.?run(=|$)" $text)) }}
      {{- fail (printf "extraArgs: in a list a flag keeps its dashes; write --%s" $text) }}
    {{- end }}
    {{- $isValue = regexMatch "^-[^=]+$" $text }}
    {{- $flags = append $flags $text }}
  {{- end }}
{{- else }}
  {{- range $key, $value := . }}
    {{- if hasPrefix "-" $key }}
      {{- fail (printf "extraArgs: write %s without its leading dashes" $key) }}
    {{- end }}
    {{- range kindIs "slice" $value | ternary $value (list $value) }}
      {{- $text := kindIs "invalid" . | ternary "" (include "draino.text" .) }}
      {{- $flags = append $flags (print "--" $key (empty $text | ternary "" "=") $text) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toJson $flags }}
{{- end }}

{{/* The operator's arguments, as a JSON list. */}}
{{- define "draino.arguments" -}}
{{- range include "draino.unknownValues" . | fromJsonArray }}
  {{- if include "draino.isNear" (list (splitList "." . | last) "dryrun") }}
    {{- fail (printf "%s would be ignored, and nodes really drained; write dryRun, at the top level or under rescheduler" .) }}
  {{- end }}
  {{- if regexMatch `^(updates|reboots)\.` . }}
    {{- fail (printf "%s would be ignored; a field of that roll goes under %s.roll" . (splitList "." . | first)) }}
  {{- end }}
  {{- if or (regexMatch `(?i)^extra.?arg(ument)?s?$` .) (include "draino.isNear" (list (splitList "." . | last) "extraargs")) }}
    {{- fail (printf "%s would be ignored, and with it your filters and limits; write extraArgs" .) }}
  {{- end }}
{{- end }}
{{- $flags := include "draino.flags" (.Values.extraArgs | default list) | fromJsonArray }}
{{- range $flags }}
  {{- if regexMatch "(?i)^--[^=]+=false$" . }}
    {{- fail (printf "extraArgs.%s: false is refused, because draino's chart turned the flag on; remove the key to turn it off, or write true" (trimPrefix "--" . | splitList "=" | first)) }}
  {{- end }}
{{- end }}
{{- $hasResources := concat (values (.Values.policies | default dict)) (empty .Values.conditions | ternary (values (include "draino.rolls" . | fromJson)) list) | compact }}
{{- if and $hasResources (not (hasKey (include "draino.given" $flags | fromJson) "policies")) }}
  {{- $flags = prepend $flags "--policies" }}
{{- end }}
{{- $conditions := .Values.conditions }}
{{- $isDryRun := .Values.dryRun | default false }}
{{- /* Given nothing to do, it watches what the plain install does, and acts only if it is told to. */}}
{{- if not (or $conditions (hasKey (include "draino.given" $flags | fromJson) "policies")) }}
  {{- $conditions = list "ReadonlyFilesystem" "XfsShutdown" "CperHardwareErrorFatal" }}
  {{- $isDryRun = or $isDryRun (kindIs "invalid" .Values.dryRun) }}
{{- end }}
{{- $arguments := $isDryRun | ternary (list "--dry-run") list }}
{{- range $conditions }}
  {{- if regexMatch `^([0-9.]+(ms|s|m|h))+$` . }}
    {{- fail (printf "conditions: %s is a duration on its own; quote a condition that has a comma, as in \"Ready=Unknown,%s\", or write \\, with --set" . .) }}
  {{- end }}
  {{- $arguments = append $arguments . }}
{{- end }}
{{- /* Last, or a flag whose value was left empty would take the first condition for it. */}}
{{- concat $arguments $flags | toJson }}
{{- end }}

{{/* The rescheduler's, likewise. It follows the operator's namespace and pause, unless its own flags say otherwise. */}}
{{- define "draino.reschedulerArguments" -}}
{{- $operator := include "draino.given" (include "draino.arguments" . | fromJsonArray) | fromJson }}
{{- $namespace := $operator.namespace | default "kube-system" }}
{{- $pause := print $namespace "/" (get $operator "leader-election-token-name" | default "draino") "-pause" }}
{{- $flags := include "draino.flags" (.Values.rescheduler.extraArgs | default list) | fromJsonArray }}
{{- $given := include "draino.given" $flags | fromJson }}
{{- $arguments := dig "dryRun" true .Values.rescheduler | ternary (list "--dry-run") list }}
{{- range $flag, $value := dict "listen-address" ":9235" "namespace" $namespace "draino-pause" $pause }}
  {{- if not (hasKey $given $flag) }}{{ $arguments = append $arguments (print "--" $flag "=" $value) }}{{ end }}
{{- end }}
{{- concat $arguments $flags | toJson }}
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

{{/* extraEnv, as a JSON list. The roles and ports follow the flags, so a variable must not change those. */}}
{{- define "draino.extraEnv" -}}
{{- $decisive := "^DRAINO_(NAMESPACE|LISTEN|POLICIES|HISTORY|REPAIR_NAMESPACE|LEADER_ELECTION_TOKEN_NAME|SURGE_DEPLOYMENTS|REQUIRE_CAPACITY|RESERVE_CAPACITY|POD_EVENTS|DRAINED_LABEL|DRAINED_ANNOTATION)$" }}
{{- range . }}
  {{- if regexMatch $decisive .name }}
    {{- fail (printf "extraEnv: the chart's roles and ports would not follow %s; set extraArgs.%s instead" .name (trimPrefix "DRAINO_" .name | lower | replace "_" "-")) }}
  {{- end }}
{{- end }}
{{- . | default list | toJson }}
{{- end }}

{{- define "draino.port" -}}
{{- regexFind ":[0-9]+$" . | trimPrefix ":" | required (printf "extraArgs: the address %s needs a port, as in :10002" .) }}
{{- end }}
