# Written by `make generate`, from draino_py/core/policy/permissions.py.
# For people who only look. Put your own group in both bindings.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: draino-viewer
  labels: {component: draino}
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events, persistentvolumeclaims, persistentvolumes, namespaces]
    verbs: [list]
  - apiGroups: [draino.dev]
    resources: [drainpolicies, drainreports, noderolls, noderollruns]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [daemonsets, statefulsets, replicasets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: draino-viewer
  labels: {component: draino}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: draino-viewer}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "draino:viewers"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: draino-viewer
  namespace: kube-system
  labels: {component: draino}
rules:
  - apiGroups: [""]
    resources: [endpoints]
    verbs: [get]
    resourceNames: ["draino"]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list]
    resourceNames: ["draino-pause"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: draino-viewer
  namespace: kube-system
  labels: {component: draino}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: draino-viewer}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "draino:viewers"}
