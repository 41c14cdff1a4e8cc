{{- $selector := dict "app.kubernetes.io/name" "draino" "app.kubernetes.io/instance" "nodes" | toJson }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: nodes-draino}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodes-draino}
rules:
  - {apiGroups: [""], resources: [nodes, endpoints], verbs: [get, list, watch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nodes-draino}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodes-draino}
subjects: [{kind: ServiceAccount, name: nodes-draino, namespace: {{ .Release.Namespace }}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: nodes-draino, labels: {{ $selector }}}
spec:
  replicas: {{ .Values.replicaCount }}
  selector: {matchLabels: {{ $selector }}}
  template:
    metadata:
      labels: {{ $selector }}
      annotations: {sandbox.draino/stop-seconds: "1"}
    spec:
      serviceAccountName: nodes-draino
      containers:
        - name: draino
          image: {{ .Values.image.repository }}:{{ .Values.image.tag }}
          command: {{ concat (list "/draino") .Values.conditions | toJson }}
          livenessProbe: {httpGet: {path: /healthz, port: 10002}, initialDelaySeconds: 30}
          resources: {limits: {cpu: 100m, memory: 128Mi}}
