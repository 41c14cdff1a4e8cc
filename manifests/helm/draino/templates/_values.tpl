{{/*
The paths of the values that nothing reads, as a JSON list. A template cannot read the schema, so the keys are
repeated here. Maps that go to Kubernetes whole are not looked into.
*/}}
{{- define "draino.unknownValues" -}}
{{- $sections := dict
  "admission" (list "enabled" "cronJobs" "nodeLabels" "nodeAnnotations")
  "people" (list "viewerGroups" "onCallGroups")
  "crds" (list "install")
  "detector" (list "enabled")
  "image" (list "repository" "tag" "digest" "pullPolicy")
  "networkPolicy" (list "enabled" "from" "egress")
  "podDisruptionBudget" (list "enabled")
  "prometheusRule" (list "enabled" "labels" "rules" "runbookUrl")
  "rbac" (list "create" "serviceAccountName" "extraRoles")
  "reboots" (list "enabled" "roll")
  "rescheduler" (list "enabled" "dryRun" "extraArgs" "resources" "serviceAccountName")
  "serviceMonitor" (list "enabled" "annotations" "interval" "labels" "scrapeTimeout")
  "updates" (list "enabled" "roll")
  "webhook" (list "secretName" "secretKey")
}}
{{- $others := list
  "affinity" "conditions" "containerSecurityContext" "cronJobs" "dryRun" "extraArgs" "extraEnv"
  "extraVolumeMounts" "extraVolumes" "fullnameOverride" "global" "policies" "rolls"
  "imagePullSecrets" "imageRegistry" "nameOverride" "nodeSelector" "podAnnotations" "podLabels" "priorityClassName"
  "replicaCount" "resources" "securityContext" "tolerations"
}}
{{- $unknown := list }}
{{- range $name, $value := .Values }}
  {{- if hasKey $sections $name }}
    {{- range $key, $_ := $value }}
      {{- if not (has $key (get $sections $name)) }}{{ $unknown = append $unknown (print $name "." $key) }}{{ end }}
    {{- end }}
  {{- else if not (has $name $others) }}
    {{- $unknown = append $unknown $name }}
  {{- end }}
{{- end }}
{{- toJson $unknown }}
{{- end }}

{{/* For a key and a word in lower case: not empty if one slip of the fingers, at most, tells them apart. */}}
{{- define "draino.isNear" -}}
{{- $key := first . | lower }}
{{- $word := last . }}
{{- range $at := len $word | add -1 | int | until }}
  {{- $after := substr (add $at 2 | int) (len $word) $word }}
  {{- if regexMatch (printf "^%s.{1,3}%s$" (substr 0 $at $word) $after) $key }}near{{ end }}
{{- end }}
{{- end }}
