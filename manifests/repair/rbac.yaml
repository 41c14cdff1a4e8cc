# Written by `make generate`, from draino_py/core/policy/permissions.py.
# For steps and checks. Without manifests/admission/, the operator can then run any pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: draino-repair
  labels: {component: draino}
rules:
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: draino-repair
  labels: {component: draino}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: draino-repair}
subjects:
  - {kind: ServiceAccount, name: draino, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: draino-repair
  namespace: draino-repair
  labels: {component: draino}
rules:
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, list, watch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: draino-repair
  namespace: draino-repair
  labels: {component: draino}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: draino-repair}
subjects:
  - {kind: ServiceAccount, name: draino, namespace: kube-system}
