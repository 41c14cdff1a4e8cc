{{- if (.Values.rescheduler).enabled }}
{{- $values := .Values.rescheduler }}
{{- $operator := include "draino.given" (include "draino.arguments" . | fromJsonArray) | fromJson }}
{{- $namespace := $operator.namespace | default "kube-system" }}
{{- $pause := print $namespace "/" (get $operator "leader-election-token-name" | default "draino") "-pause" }}

{{- /* It follows the operator's namespace and pause, unless its own flags say otherwise. */}}
{{- $defaults := dict "listen-address" ":9235" "namespace" $namespace "draino-pause" $pause }}
{{- $flags := deepCopy ($values.extraArgs | default dict) }}
{{- range $flag, $value := $defaults }}
  {{- if not (hasKey $flags $flag) }}{{ $_ := set $flags $flag $value }}{{ end }}
{{- end }}
{{- $arguments := include "draino.flags" (dict "dryRun" (dig "dryRun" true $values) "extraArgs" $flags) | fromJsonArray }}
{{- $given := include "draino.given" $arguments | fromJson }}

{{- include "draino.program" (dict
  "root" .
  "name" (include "draino.reschedulerName" (include "draino.fullname" .))
  "app" (include "draino.reschedulerName" (include "draino.name" .))
  "container" "k8s-spot-rescheduler"
  "command" (prepend $arguments "/rescheduler")
  "port" (include "draino.port" (get $given "listen-address"))
  "replicas" 1
  "resources" $values.resources
  "account" $values.serviceAccountName
  "clusterRules" (list "shared" "capacity")
  "leaseNamespace" $given.namespace
  "pauseNamespace" (get $given "draino-pause" | splitList "/" | first)
) }}
{{- end }}
