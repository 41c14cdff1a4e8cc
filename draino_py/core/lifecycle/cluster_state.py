"""What the planner knows of the cluster apart from its nodes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from draino_py.core.placement.capacity_query import Capacity
from draino_py.core.text import plain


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
class ClusterState:
    """A figure is None until it has been read."""

    pause: Pause | None = None
    pending_pods: int | None = None
    # The unfinished pods that match --blocking-pod-selector, by node.
    blocking_pods: Mapping[str, Sequence[str]] | None = None
    # By node, for those that the last plan asked about.
    capacity: Mapping[str, Capacity] = field(default_factory=dict)
    # Why a figure keeps failing to be read, by the flag that needs it.
    failures: Mapping[str, str] = field(default_factory=dict)


def by_node(pods: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for node, pod in pods:
        names.setdefault(node, []).append(pod)
    return names
