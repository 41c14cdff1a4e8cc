# Written by `make generate`, from draino_py/core/policy/permissions.py.
# A pod that delays a drain gets an event in its own namespace.
# Whoever may create a NodeRoll can drain nodes, up to the limits of the flags.
# For another --leader-election-token-name, add instance/rbac.yaml.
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
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [daemonsets, statefulsets, replicasets, deployments]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [draino.dev]
    resources: [noderolls]
    verbs: [list, watch, create]
  - apiGroups: [draino.dev]
    resources: [noderolls/status]
    verbs: [patch]
  - apiGroups: [draino.dev]
    resources: [noderollruns]
    verbs: [list, watch, create, update, delete]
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
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: draino
  namespace: kube-system
  labels: {component: draino}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, update]
    resourceNames: ["draino", "draino-dry-run"]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
    resourceNames: ["draino-pause"]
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
