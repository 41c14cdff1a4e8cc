"""What the user asked for, as one frozen value that every decision takes."""

from dataclasses import dataclass
from datetime import timedelta

from draino_py.core.conditions import ConditionRule
from draino_py.core.labels import EVERY_NODE, LabelFilter


@dataclass(frozen=True, slots=True)
class PodPolicy:
    """Which pods a drain evicts, and how long it gives them."""

    max_grace_period: timedelta = timedelta(minutes=8)
    eviction_headroom: timedelta = timedelta(seconds=30)
    evict_daemonset_pods: bool = False
    evict_statefulset_pods: bool = False
    evict_emptydir_pods: bool = False
    evict_unreplicated_pods: bool = False
    # (key, value); a value of None protects any pod that has the key.
    protected_annotations: tuple[tuple[str, str | None], ...] = ()

    @property
    def deadline(self) -> timedelta:
        return self.max_grace_period + self.eviction_headroom


@dataclass(frozen=True, slots=True)
class Policy:
    conditions: tuple[ConditionRule, ...]
    # The leader election token name: instances with different ones leave each other's nodes alone.
    owner: str = "draino"
    node_filter: LabelFilter = EVERY_NODE
    drain_buffer: timedelta = timedelta(minutes=10)
    skip_drain: bool = False
    pods: PodPolicy = PodPolicy()
