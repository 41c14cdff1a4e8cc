"""What it takes to see the cluster as the scheduler does."""

from draino_py.core.permissions import Permission

_RESOURCES = (
    ("", "nodes"),
    ("", "pods"),
    ("", "namespaces"),
    ("", "persistentvolumeclaims"),
    ("", "persistentvolumes"),
    ("storage.k8s.io", "csinodes"),
)

INVENTORY_PERMISSIONS = [
    Permission(verb, group, resource) for group, resource in _RESOURCES for verb in ("list", "watch")
]
