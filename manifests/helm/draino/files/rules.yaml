# Written by `make generate`, from draino_py/core/policy/permissions.py.
# The chart fills in each <word>. The empty namespace is the whole cluster.
operator:
  - {"namespace": "", "apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "list", "watch", "patch"]}
  - {"namespace": "", "apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}
  - {"namespace": "", "apiGroups": [""], "resources": ["pods/eviction"], "verbs": ["create"]}
  - {"namespace": "", "apiGroups": ["policy"], "resources": ["poddisruptionbudgets"], "verbs": ["list", "watch"]}
  - {"namespace": "", "apiGroups": [""], "resources": ["nodes/status"], "verbs": ["patch"]}
  - {"namespace": "", "apiGroups": ["apps"], "resources": ["daemonsets", "statefulsets", "replicasets", "deployments"], "verbs": ["get"]}
  - {"namespace": "", "apiGroups": [""], "resources": ["events"], "verbs": ["create", "patch"]}
  - {"namespace": "", "apiGroups": ["draino.dev"], "resources": ["noderolls"], "verbs": ["list", "watch", "create"]}
  - {"namespace": "", "apiGroups": ["draino.dev"], "resources": ["noderolls/status"], "verbs": ["patch"]}
  - {"namespace": "", "apiGroups": ["draino.dev"], "resources": ["noderollruns"], "verbs": ["list", "watch", "create", "update", "delete"]}
  - {"namespace": "<namespace>", "apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "update"], "resourceNames": ["<instance>", "<instance>-dry-run"]}
  - {"namespace": "<namespace>", "apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["create"]}
  - {"namespace": "<namespace>", "apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"], "resourceNames": ["<instance>-pause"]}
surge:
  - {"namespace": "", "apiGroups": ["apps"], "resources": ["replicasets"], "verbs": ["get"]}
  - {"namespace": "", "apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get", "patch"]}
  - {"namespace": "", "apiGroups": [""], "resources": ["persistentvolumeclaims"], "verbs": ["get"]}
capacity:
  - {"namespace": "", "apiGroups": [""], "resources": ["persistentvolumeclaims", "persistentvolumes", "namespaces"], "verbs": ["list", "watch"]}
  - {"namespace": "", "apiGroups": ["storage.k8s.io"], "resources": ["csinodes"], "verbs": ["list", "watch"]}
reserve:
  - {"namespace": "", "apiGroups": [""], "resources": ["persistentvolumeclaims", "persistentvolumes", "namespaces"], "verbs": ["list", "watch"]}
  - {"namespace": "", "apiGroups": ["storage.k8s.io"], "resources": ["csinodes"], "verbs": ["list", "watch"]}
  - {"namespace": "draino-reserve", "apiGroups": [""], "resources": ["pods"], "verbs": ["create", "delete"]}
  - {"namespace": "draino-reserve", "apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "create", "delete"]}
pod-events:
  - {"namespace": "", "apiGroups": [""], "resources": ["events"], "verbs": ["create", "patch"]}
hand-over:
  - {"namespace": "", "apiGroups": ["storage.k8s.io"], "resources": ["volumeattachments"], "verbs": ["list", "watch"]}
  - {"namespace": "", "apiGroups": [""], "resources": ["persistentvolumeclaims"], "verbs": ["get"]}
policies:
  - {"namespace": "", "apiGroups": ["draino.dev"], "resources": ["drainpolicies"], "verbs": ["list", "watch"]}
  - {"namespace": "", "apiGroups": ["draino.dev"], "resources": ["drainpolicies/status"], "verbs": ["patch"]}
notice:
  - {"namespace": "", "apiGroups": [""], "resources": ["pods/status"], "verbs": ["patch"]}
history:
  - {"namespace": "", "apiGroups": ["draino.dev"], "resources": ["drainreports"], "verbs": ["create", "patch", "list", "delete"]}
repair:
  - {"namespace": "", "apiGroups": ["storage.k8s.io"], "resources": ["volumeattachments"], "verbs": ["list", "watch"]}
  - {"namespace": "", "apiGroups": [""], "resources": ["persistentvolumeclaims"], "verbs": ["get"]}
  - {"namespace": "<repair-namespace>", "apiGroups": ["batch"], "resources": ["cronjobs"], "verbs": ["get"]}
  - {"namespace": "<repair-namespace>", "apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create", "list", "watch", "delete"]}
  - {"namespace": "<repair-namespace>", "apiGroups": [""], "resources": ["pods"], "verbs": ["create"]}
viewer:
  - {"namespace": "", "apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["get", "list", "watch"]}
  - {"namespace": "", "apiGroups": [""], "resources": ["events", "persistentvolumeclaims", "persistentvolumes", "namespaces"], "verbs": ["list"]}
  - {"namespace": "", "apiGroups": ["draino.dev"], "resources": ["drainpolicies", "drainreports", "noderolls", "noderollruns"], "verbs": ["get", "list", "watch"]}
  - {"namespace": "", "apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "list"]}
  - {"namespace": "", "apiGroups": ["policy"], "resources": ["poddisruptionbudgets"], "verbs": ["list"]}
  - {"namespace": "", "apiGroups": ["storage.k8s.io"], "resources": ["csinodes"], "verbs": ["list"]}
  - {"namespace": "", "apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get", "list"]}
  - {"namespace": "", "apiGroups": ["apps"], "resources": ["daemonsets", "statefulsets", "replicasets"], "verbs": ["get"]}
  - {"namespace": "", "apiGroups": ["batch"], "resources": ["cronjobs"], "verbs": ["get"]}
  - {"namespace": "", "apiGroups": ["authorization.k8s.io"], "resources": ["subjectaccessreviews"], "verbs": ["create"]}
  - {"namespace": "<namespace>", "apiGroups": [""], "resources": ["endpoints"], "verbs": ["get"], "resourceNames": ["<instance>"]}
  - {"namespace": "<namespace>", "apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list"], "resourceNames": ["<instance>-pause"]}
on-call:
  - {"namespace": "", "apiGroups": ["draino.dev"], "resources": ["noderolls"], "verbs": ["confined", "get", "list", "watch", "create", "patch"]}
  - {"namespace": "", "apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "list", "watch", "patch"]}
  - {"namespace": "", "apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]}
  - {"namespace": "", "apiGroups": [""], "resources": ["events", "persistentvolumeclaims", "persistentvolumes", "namespaces"], "verbs": ["list"]}
  - {"namespace": "", "apiGroups": ["draino.dev"], "resources": ["drainpolicies"], "verbs": ["get", "list", "watch", "patch"]}
  - {"namespace": "", "apiGroups": ["draino.dev"], "resources": ["drainreports", "noderollruns"], "verbs": ["get", "list", "watch"]}
  - {"namespace": "", "apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "list"]}
  - {"namespace": "", "apiGroups": ["policy"], "resources": ["poddisruptionbudgets"], "verbs": ["list"]}
  - {"namespace": "", "apiGroups": ["storage.k8s.io"], "resources": ["csinodes"], "verbs": ["list"]}
  - {"namespace": "", "apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get", "list"]}
  - {"namespace": "", "apiGroups": ["apps"], "resources": ["daemonsets", "statefulsets", "replicasets"], "verbs": ["get"]}
  - {"namespace": "", "apiGroups": ["batch"], "resources": ["cronjobs"], "verbs": ["get"]}
  - {"namespace": "", "apiGroups": ["authorization.k8s.io"], "resources": ["subjectaccessreviews"], "verbs": ["create"]}
  - {"namespace": "<namespace>", "apiGroups": [""], "resources": ["endpoints"], "verbs": ["get"], "resourceNames": ["<instance>"]}
  - {"namespace": "<namespace>", "apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "delete"], "resourceNames": ["<instance>-pause"]}
  - {"namespace": "<namespace>", "apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["patch"], "resourceNames": ["<instance>"]}
  - {"namespace": "<namespace>", "apiGroups": [""], "resources": ["configmaps"], "verbs": ["create"]}
rescheduler:
  - {"namespace": "", "apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "list", "watch", "patch"]}
  - {"namespace": "", "apiGroups": [""], "resources": ["pods", "persistentvolumeclaims", "persistentvolumes", "namespaces"], "verbs": ["list", "watch"]}
  - {"namespace": "", "apiGroups": [""], "resources": ["pods/eviction"], "verbs": ["create"]}
  - {"namespace": "", "apiGroups": ["policy"], "resources": ["poddisruptionbudgets"], "verbs": ["list", "watch"]}
  - {"namespace": "", "apiGroups": [""], "resources": ["events"], "verbs": ["create", "patch"]}
  - {"namespace": "", "apiGroups": ["storage.k8s.io"], "resources": ["csinodes"], "verbs": ["list", "watch"]}
  - {"namespace": "<namespace>", "apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "update"], "resourceNames": ["k8s-spot-rescheduler", "k8s-spot-rescheduler-dry-run"]}
  - {"namespace": "<namespace>", "apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["create"]}
  - {"namespace": "<pause-namespace>", "apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"], "resourceNames": ["<instance>-pause"]}
  - {"namespace": "<pause-namespace>", "apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get"], "resourceNames": ["<instance>"]}
rescheduler-policies:
  - {"namespace": "", "apiGroups": ["draino.dev"], "resources": ["drainpolicies"], "verbs": ["list"]}
