"""How a drain is going, and how it ended. Every report of a drain reads these values."""

from collections.abc import Mapping
from enum import StrEnum

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from draino_py.core.objects.stored import Count, Seconds, Time
from draino_py.core.objects.system_pods import SystemPod

# The record and the Lease are annotations, so they name only the first few pods.
MOST_PODS_STORED = 20


class Blocker(StrEnum):
    BUDGET = "budget"
    OVERLAPPING_BUDGETS = "overlapping-budgets"
    WEBHOOK = "webhook"
    PERMISSION = "permission"
    FINALIZER = "finalizer"
    TERMINATING = "terminating"
    BLOCKING_POD = "blocking-pod"
    SURGE = "surge"
    LAST_REPLICA = "last-replica"
    API_SERVER = "api-server"


class Obstacle(Struct, frozen=True):
    """Why a pod that should go is still there."""

    pod: str
    kind: Blocker
    detail: str
    # The budget's, the webhook's or the finalizer's. For a last replica, that of a fellow that has no node.
    name: str = ""


class LeftPod(Struct, frozen=True):
    pod: str
    reason: str


class Progress(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """A running drain, for the plugin and for the next leader."""

    started_at: Time
    evicted: Count = 0
    # The short UIDs of the pods still to evict, so that the next leader can count those that went unreported.
    to_evict: tuple[str, ...] = ()
    deadline: Time | None = None
    obstacles: tuple[Obstacle, ...] = ()
    # For `--history`: the pods that are evicted or still to evict, by short UID.
    names: dict[str, str] = {}


class Leftovers(Struct, frozen=True):
    """What is still on a drained node."""

    # The workload pods, each with the reason that it stays.
    pods: Mapping[str, str] = {}
    volumes: tuple[str, ...] = ()
    # No pod is left, and the volumes are detached or have had their time.
    ready: bool = False
    # Why the pods or the volumes cannot be listed.
    failure: str = ""
    # When the volumes will have had their time.
    until: Time | None = None
    # With `ready`: the static pods and DaemonSets that are ready there.
    system_pods: tuple[SystemPod, ...] = ()


class Outcome(Struct, frozen=True, omit_defaults=True, rename="camel"):
    succeeded: bool
    evicted: Count
    # Zero if nobody timed it, as for a drain that planetlabs/draino ran.
    seconds: Seconds
    # The workload pods still on the node, named below or not. DaemonSet, mirror and finished pods are none.
    pods_left: Count = 0
    # Workload pods that the pod rules keep.
    left: tuple[LeftPod, ...] = ()
    # Evicted, but the node is unreachable.
    unconfirmed: tuple[LeftPod, ...] = ()
    # The other pods that the pod rules keep.
    ignored: tuple[LeftPod, ...] = ()
    stuck: tuple[Obstacle, ...] = ()
    not_tried: int = 0
    surged: tuple[str, ...] = ()
    # The last ready replicas that waited in vain for another.
    unreplaced: tuple[str, ...] = ()
    # Why it failed, if no pod is to blame.
    problem: str = ""
    # By name. Only a DrainReport keeps them.
    evicted_pods: tuple[str, ...] = ()

    def abridged(self, most: int = MOST_PODS_STORED) -> "Outcome":
        """For the record, whose note says why a drain failed."""
        return Outcome(
            self.succeeded,
            self.evicted,
            self.seconds,
            self.pods_left,
            self.left[:most],
            self.unconfirmed[:most],
        )

    def to_json(self) -> dict[str, object]:
        """For the webhook and the plugin, which promise every field."""
        short = self.abridged()
        return {
            "succeeded": self.succeeded,
            "evicted": self.evicted,
            "seconds": self.seconds,
            "podsLeft": self.pods_left,
            "left": to_builtins(short.left),
            "unconfirmed": to_builtins(short.unconfirmed),
        }

    def with_pods(self, present: Mapping[str, str]) -> "Outcome":
        """Brought up to date with the workload pods that the node has now, and why each stays."""
        left, unconfirmed = (
            tuple(each for each in pods if each.pod in present) for pods in (self.left, self.unconfirmed)
        )
        if len(present) == self.pods_left and (left, unconfirmed) == (self.left, self.unconfirmed):
            return self
        named = {each.pod for each in (*left, *unconfirmed)}
        left += tuple(LeftPod(pod, present[pod]) for pod in sorted(present) if pod not in named)
        return replace(self, pods_left=len(present), left=left, unconfirmed=unconfirmed).abridged()
