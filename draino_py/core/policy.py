"""What the user asked for, as one frozen value that every decision takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from draino_py.core.amounts import Amount
from draino_py.core.conditions import ConditionRule
from draino_py.core.labels import EVERY_NODE, LabelFilter
from draino_py.core.moments import LATEST
from draino_py.core.node import REQUESTED
from draino_py.core.selectors import Selector
from draino_py.core.windows import Window

DEFAULT_MAX_CORDONED = Amount("20", is_percentage=True)


@dataclass(frozen=True, slots=True)
class PodPolicy:
    """Which pods a drain evicts, and how long it gives them."""

    max_grace_period: timedelta = timedelta(minutes=8)
    eviction_headroom: timedelta = timedelta(seconds=30)
    evict_daemonset_pods: bool = False
    evict_statefulset_pods: bool = False
    evict_emptydir_pods: bool = False
    evict_unreplicated_pods: bool = False
    honor_safe_to_evict: bool = False
    # (key, value); a value of None protects any pod that has the key.
    protected_annotations: tuple[tuple[str, str | None], ...] = ()
    pod_selector: Selector | None = None
    protected_namespaces: tuple[str, ...] = ()
    blocking_selector: Selector | None = None
    max_blocking_time: timedelta | None = None
    surge_deployments: bool = False

    def blocking_ends(self, cordoned_at: datetime) -> datetime:
        return LATEST if self.max_blocking_time is None else cordoned_at + self.max_blocking_time

    @property
    def protected_keys(self) -> list[str]:
        return [key for key, _ in self.protected_annotations]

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
    max_cordoned: Amount = DEFAULT_MAX_CORDONED
    max_cordoned_per: tuple[tuple[str, Amount], ...] = ()
    max_unhealthy: Amount | None = None
    max_concurrent_drains: int | None = None
    max_pending_pods: int | None = None
    min_node_age: timedelta = timedelta()
    drain_delay: timedelta = timedelta()
    heal_delay: timedelta = timedelta()
    heal_after_reboot: tuple[str, ...] = ()
    skip_uncordon: bool = False
    drain_windows: tuple[Window, ...] = ()
    urgent_conditions: tuple[str, ...] = ()
    require_capacity: bool = False
    drain_retries: int = 0
    exclude_from_load_balancers: bool = False
    drained_labels: tuple[tuple[str, str], ...] = ()
    drained_annotations: tuple[tuple[str, str], ...] = ()

    @property
    def rules(self) -> tuple[ConditionRule, ...]:
        return (*self.conditions, REQUESTED)

    def lists(self, fault: ConditionRule) -> bool:
        """Whatever its duration."""
        return any((rule.type, rule.status) == (fault.type, fault.status) for rule in self.rules)

    @property
    def hands_over(self) -> bool:
        return bool(self.drained_labels or self.drained_annotations)

    @property
    def pause_name(self) -> str:
        return pause_name(self.owner)

    def groups_of(self, labels: Mapping[str, str]) -> set[tuple[str, str | None]]:
        """For each label that has a limit, the node's value. Nodes without the label are one group."""
        return {(label, labels.get(label)) for label, _ in self.max_cordoned_per}


def pause_name(token_name: str) -> str:
    return f"{token_name}-pause"
