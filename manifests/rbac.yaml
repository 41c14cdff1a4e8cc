apiVersion: v1
kind: ServiceAccount
metadata:
  name: draino
  namespace: kube-system
  labels: {component: draino}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: draino
  labels: {component: draino}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [apps]
    resources: [daemonsets, statefulsets]
    verbs: [get]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: draino
  labels: {component: draino}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: draino}
subjects:
  - {kind: ServiceAccount, name: draino, namespace: kube-system}
---
# Events about nodes live in the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: draino
  namespace: default
  labels: {component: draino}
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: draino
  namespace: default
  labels: {component: draino}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: draino}
subjects:
  - {kind: ServiceAccount, name: draino, namespace: kube-system}
---
# The leader Lease and the pause ConfigMap live in --namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: draino
  namespace: kube-system
  labels: {component: draino}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: draino
  namespace: kube-system
  labels: {component: draino}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: draino}
subjects:
  - {kind: ServiceAccount, name: draino, namespace: kube-system}
