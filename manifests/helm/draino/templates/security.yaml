{{- $name := include "draino.fullname" . }}
{{- $given := include "draino.given" (include "draino.arguments" . | fromJsonArray) | fromJson }}
{{- $namespace := $given.namespace | default "kube-system" }}
{{- $instance := get $given "leader-election-token-name" | default "draino" }}
{{- $allowed := include "draino.admission" . | fromJson }}
{{- $account := ternary $name .Values.rbac.serviceAccountName (not (not .Values.rbac.create)) }}
{{- $words := dict
  "name" $name
  "account" (printf "system:serviceaccount:%s:%s" .Release.Namespace $account)
  "namespace" (quote $namespace)
  "repair-namespace" (include "draino.repairNamespace" . | quote)
  "labels" (toJson $allowed.labels)
  "annotations" (toJson $allowed.annotations)
  "cron-jobs" (toJson $allowed.cronJobs)
}}
{{- if $allowed.nodes }}{{ include "draino.admissionFile" (list . "nodes" $words) }}{{ end }}
{{- if $allowed.jobs }}
  {{- include "draino.admissionFile" (list . "jobs" $words) }}
  {{- range $allowed.cronJobs }}
    {{- include "draino.admissionFile" (list $ "cron-job" (merge (dict "cron-job" (quote .) "binding" .) $words)) }}
  {{- end }}
{{- end }}

{{- $people := .Values.people | default dict }}
{{- /* Whatever admission.enabled says: without this, on call is root on every node. */}}
{{- if $people.onCallGroups }}{{ include "draino.admissionFile" (list . "on-call" $words) }}{{ end }}
{{- $sets := .Files.Get "files/rules.yaml" | replace "<namespace>" (toString $namespace) | replace "<instance>" $instance | fromYaml }}
{{- range $role, $groups := dict "viewer" $people.viewerGroups "on-call" $people.onCallGroups }}
  {{- if $groups }}
    {{- $subjects := list }}
    {{- range $groups }}{{ $subjects = append $subjects (dict "apiGroup" "rbac.authorization.k8s.io" "kind" "Group" "name" .) }}{{ end }}
    {{- include "draino.roleAndBinding" (dict "name" (print $name "-" $role) "rules" (get $sets $role) "subjects" $subjects "labels" (include "draino.labels" (list $ (include "draino.name" $)))) }}
  {{- end }}
{{- end }}
