{{/*
What the operator and the rescheduler both have. Takes a map: root, name, app, container, command, port,
replicas, resources, account, env, clusterRules, leaseNamespace, pauseNamespace, pause, repairNamespace
and prometheusPort.
*/}}
{{- define "draino.program" -}}
{{- $root := .root }}
{{- $values := $root.Values }}
{{- $labels := include "draino.labels" (list $root .app) }}
{{- $selector := include "draino.selector" (list $root .app) }}
{{- if regexMatch "(^|/)planetlabs/draino$" $values.image.repository }}
  {{- fail (printf "image.repository: %s is the Go program, which this chart cannot run; set image.repository and image.tag to your build of draino-py" $values.image.repository) }}
{{- end }}
{{- if $values.rbac.create }}
{{ include "draino.rbac" . }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .name }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ .replicas }}
  # Go draino uses another leader lock, so in a rolling update from it both would act.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (fromYaml $selector) ($values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $values.rbac.create | default false | ternary .name (.account | default "default") | quote }}
      {{- $critical := and (eq .container "draino") (eq $root.Release.Namespace "kube-system") }}
      {{- with hasKey $values "priorityClassName" | ternary $values.priorityClassName ($critical | ternary "system-cluster-critical" "") }}
      priorityClassName: {{ quote . }}
      {{- end }}
      nodeSelector: {{- include "draino.nodeSelector" $root | nindent 8 }}
      {{- range $field := list "imagePullSecrets" "tolerations" "affinity" }}
      {{- with get $values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if and (not $values.affinity) (eq .container "draino") }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- $selector | nindent 20 }}
      {{- end }}
      securityContext: {{- include "draino.podSecurity" $root | nindent 8 }}
      {{- with and (eq .container "draino") $values.extraVolumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: {{ .container }}
          image: {{ include "draino.image" $root }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          command: {{- toYaml .command | nindent 12 }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            {{- with .env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ .port }}}
          startupProbe:
            httpGet: {path: /healthz, port: {{ .port }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: {{ .port }}}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: {{ .port }}}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- with and (eq .container "draino") $values.extraVolumeMounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
          resources: {{- .resources | default dict | toYaml | nindent 12 }}
          securityContext: {{- $values.containerSecurityContext | default dict | toYaml | nindent 12 }}
{{- /* The brackets allow a missing map: `helm upgrade --reuse-values` leaves out this chart's defaults. */}}
{{- if ($values.networkPolicy).enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .name }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- $selector | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: {{ .port }}}]
      {{- with $values.networkPolicy.from }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
  egress:
    {{- with $values.networkPolicy.egress }}
    {{- toYaml . | nindent 4 }}
    {{- else }}
    # DNS, and the ports on which API servers and webhooks usually listen.
    - ports: [{port: 53, protocol: UDP}, {port: 53}, {port: 443}, {port: 6443}, {port: 8443}]
    {{- with .prometheusPort }}
    # Prometheus. If its Service has another targetPort, write `egress` yourself.
    - ports: [{port: {{ . }}}, {port: 9090}]
    {{- end }}
    {{- end }}
{{- end }}
{{- if ($values.serviceMonitor).enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .name }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: http, port: {{ .port }}, targetPort: http}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .name }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels: {{- merge dict ($values.serviceMonitor.labels | default dict) (fromYaml $labels) | toYaml | nindent 4 }}
  {{- with $values.serviceMonitor.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ $values.serviceMonitor.interval | default "30s" }}
      {{- with $values.serviceMonitor.scrapeTimeout }}
      scrapeTimeout: {{ . }}
      {{- end }}
{{- end }}
{{- end }}

{{- define "draino.nodeSelector" -}}
{{ merge dict (.Values.nodeSelector | default dict) (dict "kubernetes.io/os" "linux") | toYaml }}
{{- end }}

{{- define "draino.image" -}}
{{- $tag := print ":" (include "draino.text" (.Values.image.tag | default .Chart.AppVersion)) }}
{{- print (include "draino.inRegistry" (list . .Values.image.repository)) (empty .Values.image.digest | ternary $tag (print "@" .Values.image.digest)) | quote }}
{{- end }}

{{/* Early versions of draino's values had these two here, where a pod has no such fields. */}}
{{- define "draino.podSecurity" -}}
{{ omit (.Values.securityContext | default dict) "privileged" "readOnlyRootFilesystem" | toYaml }}
{{- end }}
