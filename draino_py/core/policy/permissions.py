"""Every permission that the operator needs. The start-up check and `make generate` both read this."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from draino_py.core.policy.drain_policy import GROUP
from draino_py.core.policy.settings import Config, Policy, pause_name

EVENT_NAMESPACE = "default"
RESERVE_NAMESPACE = "draino-reserve"
# What the shipped roles list under `resourceNames`.
_SHIPPED_NAMES = frozenset(
    f"kube-system/{name}"
    for name in (
        "draino",
        "draino-dry-run",
        "draino-pause",
        "k8s-spot-rescheduler",
        "k8s-spot-rescheduler-dry-run",
    )
)
OUR_KINDS = ("drainpolicies", "drainreports", "noderolls", "noderollruns")
# Verbs that no request has. An admission policy asks the authorizer for them, and `*` includes both.
CONFINED, UNCONFINED = "confined", "unconfined"
_KINDS = {"leases": "Lease", "configmaps": "ConfigMap"}


@dataclass(frozen=True, slots=True, order=True)
class Permission:
    verb: str
    group: str
    resource: str  # With its subresource, as RBAC writes it.
    namespace: str = ""  # Empty for the whole cluster.
    # The one object that is needed. The roles list it under `resourceNames`.
    name: str = field(default="", compare=False)

    def __str__(self) -> str:
        resource = f"{self.resource}.{self.group}" if self.group else self.resource
        return f"{self.verb} {resource}" + (f" in {self.namespace}" if self.namespace else "")


def _allow(verbs: str, group: str, resource: str, namespace: str = "", name: str = "") -> list[Permission]:
    return [Permission(verb, group, resource, namespace, name) for verb in verbs.split()]


_CAPACITY = [
    *_allow("list watch", "", "persistentvolumeclaims"),
    *_allow("list watch", "", "persistentvolumes"),
    *_allow("list watch", "", "namespaces"),
    *_allow("list watch", "storage.k8s.io", "csinodes"),
]

# By their folders under manifests/.
OPTIONAL_ROLES = {
    "surge": [
        *_allow("get", "apps", "replicasets"),
        *_allow("get patch", "apps", "deployments"),
        *_allow("get", "", "persistentvolumeclaims"),
    ],
    "capacity": _CAPACITY,
    "reserve": [
        *_CAPACITY,
        *_allow("create delete", "", "pods", RESERVE_NAMESPACE),
        # Each placeholder is owned by a ConfigMap.
        *_allow("get create delete", "", "configmaps", RESERVE_NAMESPACE),
    ],
    "pod-events": _allow("create patch", "", "events"),
    "hand-over": [
        *_allow("list watch", "storage.k8s.io", "volumeattachments"),
        *_allow("get", "", "persistentvolumeclaims"),
    ],
    "policies": [
        *_allow("list watch", GROUP, "drainpolicies"),
        *_allow("patch", GROUP, "drainpolicies/status"),
    ],
    "notice": _allow("patch", "", "pods/status"),
    "history": _allow("create patch list delete", GROUP, "drainreports"),
}
# These are in the base role, but the operator runs without them, as after an upgrade of its image alone.
ROLL_PERMISSIONS = [
    # It creates one only for a roll that 0.1.0 left under way.
    *_allow("list watch create", GROUP, "noderolls"),
    *_allow("patch", GROUP, "noderolls/status"),
]
RUN_PERMISSIONS = _allow("list watch create update delete", GROUP, "noderollruns")
# Without these, only its pods say how many replicas an evicted Deployment wants.
REPLICA_PERMISSIONS = [*_allow("get", "apps", "replicasets"), *_allow("get", "apps", "deployments")]
POD_EVENT_PERMISSIONS = OPTIONAL_ROLES["pod-events"]
RESCHEDULER_POLICY_ROLE = _allow("list", GROUP, "drainpolicies")


def repair_permissions(namespace: str) -> list[Permission]:
    """A step waits until the node is empty, as the hand-over does. A template's operator grants the rest."""
    return [
        *_allow("get", "batch", "cronjobs", namespace),
        *_allow("create list watch delete", "batch", "jobs", namespace),
        # Before it makes a Job, the operator tries the Job's pod as a server-side dry run.
        *_allow("create", "", "pods", namespace),
        *OPTIONAL_ROLES["hand-over"],
    ]


def viewer_permissions(namespace: str, owner: str) -> list[Permission]:
    """For a person: every command of the plugin that changes nothing."""
    return [
        *_allow("get list watch", "", "nodes"),
        *_allow("get list watch", "", "pods"),
        *_allow("list", "", "events"),
        *(each for kind in OUR_KINDS for each in _allow("get list watch", GROUP, kind)),
        *_allow("get list", "coordination.k8s.io", "leases"),
        *_allow("list", "policy", "poddisruptionbudgets"),
        *(each for each in _CAPACITY if each.verb == "list"),
        *_allow("get list", "apps", "deployments"),
        *(Permission("get", "apps", kind) for kind in ("daemonsets", "statefulsets", "replicasets")),
        *_allow("get", "batch", "cronjobs"),
        # `doctor` asks what the operator may do, and whether planetlabs/draino still holds its lock.
        *_allow("create", "authorization.k8s.io", "subjectaccessreviews"),
        *_allow("get", "", "endpoints", namespace, owner),
        *_allow("get list", "", "configmaps", namespace, pause_name(owner)),
    ]


def on_call_permissions(namespace: str, owner: str) -> list[Permission]:
    """Alone, these would be root on every node. An admission policy confines whoever has the first."""
    return [
        *_allow(CONFINED, GROUP, "noderolls"),
        *viewer_permissions(namespace, owner),
        *_allow("patch", "", "nodes"),
        *_allow("create patch", GROUP, "noderolls"),
        *_allow("patch", GROUP, "drainpolicies"),
        *_allow("patch", "coordination.k8s.io", "leases", namespace, owner),
        *_allow("create", "", "configmaps", namespace),
        *_allow("delete", "", "configmaps", namespace, pause_name(owner)),
    ]


def _shared(namespace: str, lease: str, pause_namespace: str, pause: str, events: str) -> list[Permission]:
    return [
        *_allow("get list watch patch", "", "nodes"),
        *_allow("list watch", "", "pods"),
        *_allow("create", "", "pods/eviction"),
        *_allow("list watch", "policy", "poddisruptionbudgets"),
        *_allow("create patch", "", "events", events),
        *_allow("get update", "coordination.k8s.io", "leases", namespace, lease),
        *_allow("create", "coordination.k8s.io", "leases", namespace),
        *_allow("list watch", "", "configmaps", pause_namespace, pause),
    ]


def rescheduler_permissions(namespace: str, lease: str, pause_namespace: str, pause: str) -> list[Permission]:
    return [
        *_shared(namespace, lease, pause_namespace, pause, events=""),  # Pods get events in every namespace.
        # draino publishes its conditions on its Lease, which is beside the pause.
        *_allow("get", "coordination.k8s.io", "leases", pause_namespace, pause.removesuffix("-pause")),
        *_CAPACITY,
    ]


def required_permissions(config: Config, namespace: str, lease: str) -> list[Permission]:
    """A dry run asks for the same, so that dropping --dry-run holds no surprise."""
    needed = [
        *_shared(namespace, lease, namespace, pause_name(config.owner), EVENT_NAMESPACE),
        *_allow("patch", "", "nodes/status"),
        *_allow("get", "apps", "daemonsets"),
        *_allow("get", "apps", "statefulsets"),
    ]
    for folder in optional_roles(config):
        needed += OPTIONAL_ROLES[folder]
    return list(dict.fromkeys(needed))


def optional_roles(config: Config) -> list[str]:
    """What the flags need. A DrainPolicy that needs more says so in its status."""
    features = {"policies": config.reads_policies, "history": config.keeps_history}
    return roles_of(config.policy) + [folder for folder, is_on in features.items() if is_on]


def roles_of(policy: Policy) -> list[str]:
    wanted = {
        "surge": policy.pods.surge_deployments,
        "hand-over": policy.hands_over,
        "capacity": policy.require_capacity and not policy.reserve_capacity,
        "reserve": policy.reserve_capacity,
        "pod-events": policy.pod_events,
    }
    return [folder for folder, is_on in wanted.items() if is_on]


def role_folders(config: Config) -> str:
    return " and ".join(
        ["manifests/rbac.yaml", *(f"manifests/{folder}/" for folder in optional_roles(config))]
    )


def how_to_grant(missing: Sequence[Permission], roles: str) -> str:
    """Applying the shipped roles does not help an instance whose Lease has another name or namespace."""
    unlisted = [
        each for each in missing if each.name and f"{each.namespace}/{each.name}" not in _SHIPPED_NAMES
    ]
    objects = dict.fromkeys(
        f"the {_KINDS.get(each.resource, each.resource)} {each.namespace}/{each.name}" for each in unlisted
    )
    fixes = [f"apply the roles in {roles}"] if len(unlisted) < len(missing) else []
    if objects:
        fixes.append(
            f"the shipped roles do not cover {' or '.join(objects)}, so add a role with these resourceNames, "
            "as 'Another name or namespace' in docs/reference/security.md shows"
        )
    return "; ".join(fixes)
