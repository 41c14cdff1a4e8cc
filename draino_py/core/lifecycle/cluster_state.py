"""What the planner knows of the cluster apart from its nodes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from draino_py.core.drain.asks import Look
from draino_py.core.drain.loads import EMPTY, Load
from draino_py.core.lifecycle.ladder import Work
from draino_py.core.objects.outcome import Outcome
from draino_py.core.objects.pod import Budget
from draino_py.core.objects.record import Record
from draino_py.core.objects.system_pods import SystemPodsNow
from draino_py.core.objects.turn import Workload
from draino_py.core.placement.capacity_query import Capacity
from draino_py.core.text import plain

# The reason of the pause that `kubectl draino uninstall` sets.
UNINSTALLING = "uninstalling"


@dataclass(frozen=True, slots=True)
class Pause:
    name: str  # Of the ConfigMap, with its namespace.
    uid: str = ""
    by: str = ""
    reason: str = ""
    since: datetime | None = None

    @property
    def explanation(self) -> str:
        by = f", by {plain(self.by, 100)}" if self.by else ""
        return by + (f": {plain(self.reason, 200)}" if self.reason else "")


@dataclass(frozen=True, slots=True)
class Alerts:
    asked_at: datetime
    # The labels of each alert that fires.
    firing: Sequence[Mapping[str, str]] = ()
    failure: str = ""


@dataclass(frozen=True, slots=True)
class ClusterState:
    """A figure is None until it has been read."""

    pause: Pause | None = None
    pending_pods: int | None = None
    # By a node's name, for those that the last plan asked about: its pods, and its unready workloads.
    look: Callable[[str], Look | None] = lambda node: Look()
    unready: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Likewise: the workloads of its look with their ready replicas, or why those cannot be counted.
    counted: Callable[[str], tuple[Workload, ...] | str | None] = lambda node: ()
    # For a member of the quorum: whether its etcd and its API server are ready, or why that is not known.
    control_plane_pods: Callable[[str], Mapping[str, bool] | str | None] = lambda node: {}
    system_pods: Mapping[str, SystemPodsNow] = field(default_factory=dict)
    # While a roll is under way: the budgets by namespace and name, and what its next nodes carry.
    budgets: Mapping[str, Budget] | None = None
    load: Callable[[str], Load | None] = lambda node: EMPTY
    # For a node that is draining: the outcome, if its drain ended now.
    drain_so_far: Callable[[str], Outcome | None] = lambda node: None
    alerts: Alerts | None = None
    # By node, for those that the last plan asked about.
    capacity: Mapping[str, Capacity] = field(default_factory=dict)
    # Why a figure keeps failing to be read, by the flag that needs it.
    failures: Mapping[str, str] = field(default_factory=dict)
    # The Job or the remediation of each attempt that should have one, by its node's UID and its start.
    works: Mapping[tuple[str, datetime], Work] = field(default_factory=dict)
    # The nodes that may still have a Job that they should not, each with why it cannot be deleted, if known.
    strays: Mapping[str, str] = field(default_factory=dict)
    # Whether a past record's DrainReport has been written.
    is_reported: Callable[[Record], bool] = lambda record: False
