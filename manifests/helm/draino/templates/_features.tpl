{{/* The sets of files/rules.yaml that the flags, the policies and the rolls need, as a JSON list. */}}
{{- define "draino.roles" -}}
{{- $given := include "draino.given" (include "draino.arguments" . | fromJsonArray) | fromJson }}
{{- $roles := concat (list "operator") (.Values.rbac.extraRoles | default list) }}
{{- range $flag, $set := dict "policies" "policies" "history" "history" "surge-deployments" "surge" "require-capacity" "capacity" "reserve-capacity" "reserve" "pod-events" "pod-events" "drained-label" "hand-over" "drained-annotation" "hand-over" }}
  {{- if hasKey $given $flag }}{{ $roles = append $roles $set }}{{ end }}
{{- end }}
{{- $byField := dict "surgeDeployments" "surge" "requireCapacity" "capacity" "reserveCapacity" "reserve" "podEvents" "pod-events" "drainedLabels" "hand-over" "drainedAnnotations" "hand-over" }}
{{- range list "repair" "verify" "steps" "prepare" "beforeDrain" "afterReturn" }}{{ $_ := set $byField . "repair" }}{{ end }}
{{- range $spec := concat (values (.Values.policies | default dict)) (values (include "draino.rolls" . | fromJson)) | compact }}
  {{- range $part := prepend ($spec.stages | default list) $spec }}
    {{- range $field, $set := $byField }}
      {{- if get $part $field }}{{ $roles = append $roles $set }}{{ end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if values (.Values.cronJobs | default dict) | compact }}{{ $roles = append $roles "repair" }}{{ end }}
{{- $roles | uniq | sortAlpha | toJson }}
{{- end }}

{{- define "draino.repairNamespace" -}}
{{ get (include "draino.given" (include "draino.arguments" . | fromJsonArray) | fromJson) "repair-namespace" | default "draino-repair" }}
{{- end }}

{{/*
Takes (list root object), for an object that other releases or kubectl may have made first. It is left out if
it is someone else's, and stays after an uninstall, as a namespace would take the user's own objects with it.
*/}}
{{- define "draino.shared" -}}
{{- $root := first . }}
{{- $object := last . }}
{{- $found := lookup $object.apiVersion $object.kind "" $object.metadata.name }}
{{- $notes := dig "metadata" "annotations" dict $found }}
{{- $owner := list (get $notes "meta.helm.sh/release-name") (get $notes "meta.helm.sh/release-namespace") }}
{{- if or (not $found) (deepEqual $owner (list $root.Release.Name $root.Release.Namespace)) }}
{{- $_ := set $object.metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false") }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
