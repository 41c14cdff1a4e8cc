{{/*
What the admission policies allow, as JSON: `nodes` and `jobs` say whether each is on. By default each is on
only if the chart knows all that the operator will be asked to do.
*/}}
{{- define "draino.admission" -}}
{{- $own := .Values.admission | default dict }}
{{- $labels := $own.nodeLabels | default list }}
{{- $notes := $own.nodeAnnotations | default list }}
{{- $cronJobs := $own.cronJobs | default list }}
{{- $flag := "" }}
{{- range include "draino.arguments" . | fromJsonArray }}
  {{- $whole := ternary (print $flag "=" .) . (ne $flag "") }}
  {{- $flag = has . (list "--drained-label" "--drained-annotation") | ternary . "" }}
  {{- $parts := splitn "=" 3 $whole }}
  {{- if and $parts._1 (eq $parts._0 "--drained-label") }}{{ $labels = append $labels (trim $parts._1) }}{{ end }}
  {{- if and $parts._1 (eq $parts._0 "--drained-annotation") }}{{ $notes = append $notes (trim $parts._1) }}{{ end }}
{{- end }}
{{- $specs := concat (values (.Values.policies | default dict)) (values (include "draino.rolls" . | fromJson)) | compact }}
{{- /* So that an upgrade breaks no policy or roll that was applied beside the release. */}}
{{- range $kind := list "DrainPolicy" "NodeRoll" }}
  {{- if $.Capabilities.APIVersions.Has (print "draino.dev/v1alpha1/" $kind) }}
    {{- range (lookup "draino.dev/v1alpha1" $kind "" "").items }}{{ $specs = append $specs .spec }}{{ end }}
  {{- end }}
{{- end }}
{{- range $spec := $specs }}
  {{- range $spec.drainedLabels }}{{ $labels = append $labels (splitList "=" . | first | trim) }}{{ end }}
  {{- range $spec.drainedAnnotations }}{{ $notes = append $notes (splitList "=" . | first | trim) }}{{ end }}
  {{- range $part := prepend ($spec.stages | default list) $spec }}
    {{- $jobs := list $part.verify $part.prepare $part.beforeDrain $part.afterReturn }}
    {{- range concat $jobs ($part.steps | default list) (($part.repair).steps | default list) | compact }}
      {{- $cronJobs = append $cronJobs .cronJob }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $name, $pod := .Values.cronJobs }}{{ if $pod }}{{ $cronJobs = append $cronJobs $name }}{{ end }}{{ end }}
{{- $extra := .Values.rbac.extraRoles | default list }}
{{- $nodes := $own.enabled }}
{{- $jobs := $own.enabled }}
{{- if kindIs "invalid" $own.enabled }}
  {{- $can := and .Values.rbac.create (.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy") }}
  {{- $nodes = and $can (not (has "hand-over" $extra)) (not (has "repair" $extra)) }}
  {{- $jobs = and $can (not (has "repair" $extra)) (has "repair" (include "draino.roles" . | fromJsonArray)) }}
{{- end }}
{{- dict "nodes" $nodes "jobs" $jobs "labels" ($labels | uniq | sortAlpha) "annotations" ($notes | uniq | sortAlpha) "cronJobs" ($cronJobs | compact | uniq | sortAlpha) | toJson }}
{{- end }}

{{/* Takes (list root file words), and gives the objects of that file with each <word> filled in. */}}
{{- define "draino.admissionFile" -}}
{{- $root := first . }}
{{- $text := $root.Files.Get (print "files/admission-" (index . 1) ".yaml") }}
{{- range $word, $value := last . }}{{ $text = replace (print "<" $word ">") $value $text }}{{ end }}
{{- range splitList "\n---\n" $text }}
  {{- $object := fromYaml . }}
  {{- $_ := set $object.metadata "labels" (include "draino.labels" (list $root (include "draino.name" $root)) | fromYaml) }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
