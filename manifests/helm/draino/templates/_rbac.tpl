{{/* Takes the map of draino.program. Its clusterRules names the sets in files/rules.yaml to grant. */}}
{{- define "draino.rbac" -}}
{{- $text := .root.Files.Get "files/rules.yaml" | replace "<namespace>" (toString .leaseNamespace) }}
{{- $text = $text | replace "<pause-namespace>" (toString .pauseNamespace) | replace "<repair-namespace>" (toString .repairNamespace) }}
{{- $sets := $text | replace "<instance>-pause" .pause | replace "<instance>" (trimSuffix "-pause" .pause) | fromYaml }}
{{- $labels := include "draino.labels" (list .root .app) }}
{{- $rules := list }}
{{- range .clusterRules }}{{ $rules = concat $rules (get $sets .) }}{{ end -}}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
{{- $account := dict "kind" "ServiceAccount" "name" .name "namespace" .root.Release.Namespace }}
{{- include "draino.roleAndBinding" (dict "name" .name "rules" $rules "subjects" (list $account) "labels" $labels) }}
{{- if has "repair" .clusterRules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .name }}-remediation
  labels: {{- $labels | nindent 4 }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {rbac.ext-remediation/aggregate-to-ext-remediation: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .name }}-remediation
  namespace: {{ .repairNamespace | quote }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .name }}-remediation}
subjects:
  - {kind: ServiceAccount, name: {{ .name }}, namespace: {{ .root.Release.Namespace | quote }}}
{{- end }}
{{- end }}

{{/* Takes a map of name, labels, subjects, and rules as in files/rules.yaml. */}}
{{- define "draino.roleAndBinding" -}}
{{- /* By namespace, since several may be the same one. The empty name is the whole cluster. */}}
{{- $rules := dict }}
{{- range .rules }}
  {{- $_ := set $rules .namespace (append (get $rules .namespace | default list) (omit . "namespace")) }}
{{- end }}
{{- range $namespace, $granted := $rules }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" $.name "labels" (fromYaml $.labels) }}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- uniq $granted | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $.name }}}
subjects: {{- toYaml $.subjects | nindent 2 }}
{{- end }}
{{- end }}
