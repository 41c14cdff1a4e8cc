{{- /* A name whose value is null is left out, so that one values file can switch off another's. */}}
{{- $labels := include "draino.labels" (list . (include "draino.name" .)) | fromYaml }}
{{- $instance := get (include "draino.given" (include "draino.arguments" . | fromJsonArray) | fromJson) "leader-election-token-name" | default "draino" }}
{{- $mark := dict "draino.dev/instance" (regexReplaceAll "[.-]+$" (trunc 63 $instance) "") }}
{{- range $kind, $specs := dict "DrainPolicy" .Values.policies "NodeRoll" (include "draino.rolls" . | fromJson) }}
{{- range $name, $spec := $specs }}
{{- if $spec }}
{{- /* Helm looks every kind up before it runs the hook that applies the CRDs. */}}
{{- $isConnected := lookup "v1" "Namespace" "" "kube-system" }}
{{- if and $.Release.IsUpgrade $isConnected (not ($.Capabilities.APIVersions.Has (print "draino.dev/v1alpha1/" $kind))) }}
  {{- fail (printf "this cluster has no %s resource yet, and Helm cannot add it in the same upgrade; run `helm show crds CHART | kubectl apply --server-side --force-conflicts -f -`, and upgrade again" $kind) }}
{{- end }}
---
apiVersion: draino.dev/v1alpha1
kind: {{ $kind }}
metadata:
  name: {{ quote $name }}
  labels: {{- merge dict $labels (eq $kind "NodeRoll" | ternary $mark dict) | toYaml | nindent 4 }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- $namespace := include "draino.repairNamespace" . }}
{{- $cronJobs := deepCopy (.Values.cronJobs | default dict) }}
{{- if and (.Values.reboots).enabled (not $cronJobs.reboot) }}{{ $_ := set $cronJobs "reboot" true }}{{ end }}
{{- if (.Values.updates).enabled }}{{ include "draino.shipped" (list . "updates-jobs" $namespace) }}{{ end }}
{{- range $name, $pod := $cronJobs }}
{{- if kindIs "map" $pod }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  suspend: true
  schedule: "@yearly"  # Required, and never used.
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec: {{- merge dict $pod (dict "restartPolicy" "Never") | toYaml | nindent 10 }}
{{- else if $pod }}
  {{- if not (has $name (list "reboot" "verify")) }}
    {{- fail (printf "cronJobs.%s: the chart ships only reboot and verify; write a pod's spec in place of true" $name) }}
  {{- end }}
  {{- include "draino.shipped" (list $ $name $namespace) }}
{{- end }}
{{- end }}
