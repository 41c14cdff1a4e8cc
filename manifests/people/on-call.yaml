# Written by `make generate`, from draino_py/core/policy/permissions.py.
# For people on call. Put your own group in both bindings.
# Never apply this without admission.yaml, or they are root on every node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: draino-on-call
  labels: {component: draino}
rules:
  - apiGroups: [draino.dev]
    resources: [noderolls]
    verbs: [confined, get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events, persistentvolumeclaims, persistentvolumes, namespaces]
    verbs: [list]
  - apiGroups: [draino.dev]
    resources: [drainpolicies]
    verbs: [get, list, watch, patch]
  - apiGroups: [draino.dev]
    resources: [drainreports, noderollruns]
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
  name: draino-on-call
  labels: {component: draino}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: draino-on-call}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "draino:on-call"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: draino-on-call
  namespace: kube-system
  labels: {component: draino}
rules:
  - apiGroups: [""]
    resources: [endpoints]
    verbs: [get]
    resourceNames: ["draino"]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, delete]
    resourceNames: ["draino-pause"]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [patch]
    resourceNames: ["draino"]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: draino-on-call
  namespace: kube-system
  labels: {component: draino}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: draino-on-call}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "draino:on-call"}
