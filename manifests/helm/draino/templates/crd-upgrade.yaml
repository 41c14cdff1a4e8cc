{{- /*
Helm installs crds/ before it reads the templates, so one install can bring policies too. But it never updates
them. So an upgrade that finds a CRD missing or out of date first runs this Job.
*/}}
{{- $stale := dict }}
{{- if and .Release.IsUpgrade (dig "install" true (.Values.crds | default dict)) }}
  {{- range $path, $_ := .Files.Glob "crds/*.yaml" }}
    {{- $crd := $.Files.Get $path | fromYaml }}
    {{- $found := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $crd.metadata.name }}
    {{- if ne (dig "metadata" "annotations" "draino.dev/schema" "" $found) (get $crd.metadata.annotations "draino.dev/schema") }}
      {{- $_ := set $stale $crd.metadata.name (toJson $crd) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if $stale }}
{{- $name := print (include "draino.fullname" . | trunc 58 | trimSuffix "-") "-crds" }}
{{- $hook := dict "helm.sh/hook" "pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $everywhere := dict "name" $name "annotations" $hook }}
{{- $here := merge (dict "namespace" .Release.Namespace) $everywhere }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- toYaml $here | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- toYaml $everywhere | nindent 2 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [create, patch]
    resourceNames: {{ keys $stale | sortAlpha | toJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- toYaml $everywhere | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- toYaml $here | nindent 2 }}
data: {{- toYaml $stale | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata: {{- merge (dict "annotations" (dict "helm.sh/hook-weight" "1")) $here | toYaml | nindent 2 }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- .Values.podLabels | default dict | toYaml | nindent 8 }}
      annotations: {{- .Values.podAnnotations | default dict | toYaml | nindent 8 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      nodeSelector: {{- include "draino.nodeSelector" . | nindent 8 }}
      {{- range $field := list "imagePullSecrets" "tolerations" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      securityContext: {{- include "draino.podSecurity" . | nindent 8 }}
      containers:
        - name: crds
          image: {{ include "draino.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [python, -m, draino_py.cli.apply_crds, /crds]
          securityContext: {{- .Values.containerSecurityContext | default dict | toYaml | nindent 12 }}
          volumeMounts: [{name: crds, mountPath: /crds}]
      volumes: [{name: crds, configMap: {name: {{ $name }}}}]
{{- end }}
