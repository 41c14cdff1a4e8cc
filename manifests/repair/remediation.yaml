# For template steps. Each remediation operator adds its own rules, by the label below.
# For a template in another namespace, make the same RoleBinding there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: draino-remediation
  labels: {component: draino}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {rbac.ext-remediation/aggregate-to-ext-remediation: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: draino-remediation
  namespace: draino-repair
  labels: {component: draino}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: draino-remediation}
subjects:
  - {kind: ServiceAccount, name: draino, namespace: kube-system}
