{{/* The spec of every roll by name, as JSON: those in `rolls`, and the shipped ones that are on. */}}
{{- define "draino.rolls" -}}
{{- $rolls := deepCopy (.Values.rolls | default dict) }}
{{- range $name := list "updates" "reboots" }}
  {{- $own := get $.Values $name | default dict }}
  {{- if $own.enabled }}
    {{- if get $rolls $name }}
      {{- fail (printf "rolls.%s has the name of the roll of %s.enabled; rename it, or move its fields to %s.roll" $name $name $name) }}
    {{- end }}
    {{- $spec := ($.Files.Get (print "files/" $name "-roll.yaml") | fromYaml).spec }}
    {{- range $field, $value := $own.roll }}
      {{- $_ := set $spec $field $value }}
    {{- end }}
    {{- $_ := set $rolls $name $spec }}
  {{- end }}
{{- end }}
{{- toJson $rolls }}
{{- end }}

{{/* Takes (list root image), and gives the image's name under imageRegistry. */}}
{{- define "draino.inRegistry" -}}
{{- $image := last . }}
{{- with (first .).Values.imageRegistry }}
  {{- $image = print (trimSuffix "/" .) "/" (regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" $image "") }}
{{- end }}
{{- $image }}
{{- end }}

{{/* Takes (list root file namespace), and gives the objects of that file. With no namespace they keep their own. */}}
{{- define "draino.shipped" -}}
{{- $root := first . }}
{{- $namespace := last . }}
{{- range splitList "\n---\n" ($root.Files.Get (print "files/" (index . 1) ".yaml")) }}
  {{- $object := print (trimSuffix "\n" .) "\n" | fromYaml }}
  {{- if $namespace }}
    {{- $_ := set $object.metadata "namespace" $namespace }}
    {{- $_ := set $object.metadata "labels" (include "draino.labels" (list $root (include "draino.name" $root)) | fromYaml) }}
  {{- end }}
  {{- with dig "spec" "jobTemplate" $object $object | dig "spec" "template" "spec" dict }}
    {{- range .containers }}{{ $_ := set . "image" (include "draino.inRegistry" (list $root .image)) }}{{ end }}
    {{- if and $root.Values.imageRegistry $root.Values.imagePullSecrets }}
      {{- $_ := set . "imagePullSecrets" $root.Values.imagePullSecrets }}
    {{- end }}
  {{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
