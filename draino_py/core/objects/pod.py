"""The little of a Pod, and of a disruption budget, that a drain reads."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from msgspec import Struct

from draino_py.core.values.selectors import Selector
from draino_py.core.values.times import EARLIEST

# How many terms of budgets' selectors are tried on one pod.
MOST_TERMS_A_POD = 500
MOST_INDEXED_VALUES = 16


@dataclass(frozen=True, slots=True)
class Controller:
    group: str
    kind: str
    namespace: str
    name: str
    uid: str

    def is_builtin(self, kind: str) -> bool:
        return (self.group, self.kind) == ("apps", kind)


# There may be 150,000. A Struct is made ten times as fast, and is hidden from the garbage collector.
class Pod(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    uid: str
    created: datetime = EARLIEST
    labels: Mapping[str, str] = {}
    # Only those that the pod rules read.
    annotations: Mapping[str, str] = {}
    controller: Controller | None = None
    priority: int = 0
    grace_seconds: int = 30
    has_empty_dir: bool = False
    # The names of the emptyDir volumes that are not in memory.
    scratch_disks: tuple[str, ...] = ()
    # Whether it may have been created with its nodeName, so that no cordon keeps its successor away.
    pinned: bool = True
    # Only for a pod without a controller.
    images: tuple[str, ...] = ()
    tolerates_cordon: bool = False
    claims: tuple[str, ...] = ()
    finalizers: tuple[str, ...] = ()
    finished: bool = False
    pending: bool = False
    ready: bool = True
    # Set once the pod is terminating: when its grace period ends, and how long that is.
    deletion_due: datetime | None = None
    deletion_grace_seconds: int = 0
    version: str = ""
    # When the kubelet took it on.
    started: datetime | None = None
    # For a pod that has the label of a repair Job: when its step times out.
    step_ends: datetime | None = None
    # A digest of its containers' IDs, which a reboot changes. Only the view of one node's pods has it.
    containers: str = ""
    # Likewise: since when it is ready or not ready, unless it keeps crashing.
    readiness_since: datetime | None = None

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True, slots=True)
class Budget:
    namespace: str
    name: str
    version: str = ""
    # None matches no pod.
    selector: Selector | None = None
    disruptions_allowed: int = 0
    expected_pods: int = 0
    desired_healthy: int = 0
    current_healthy: int = 0
    evicts_unready_pods: bool = False
    uid: str = ""
    # Of the spec that the counts above are for.
    generation: int = 0
    # Why its controller cannot count its pods. Until that is mended it allows no eviction.
    sync_failure: str = ""

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    def covers(self, pod: Pod) -> bool:
        return (
            pod.namespace == self.namespace
            and self.selector is not None
            and self.selector.matches(pod.labels)
        )

    def refuses(self, pod: Pod) -> bool:
        """A forecast by the Eviction API's rules, for a pod that it covers."""
        return self.disruptions_allowed <= 0 and not self.spares(pod)

    def spares(self, pod: Pod) -> bool:
        """Whether the pod may go without using up a disruption."""
        if pod.finished or pod.pending or pod.deletion_due:
            return True
        return not pod.ready and (
            self.evicts_unready_pods or 0 < self.desired_healthy <= self.current_healthy
        )

    @property
    def most_disruptions(self) -> int:
        """With every pod healthy."""
        return max(self.expected_pods - self.desired_healthy, self.disruptions_allowed, 0)

    @property
    def never_allows(self) -> bool:
        """Even with every pod healthy."""
        return 0 < self.expected_pods <= self.desired_healthy

    @property
    def is_short(self) -> bool:
        """Whether one more healthy pod could open it."""
        return self.current_healthy < self.expected_pods and not self.never_allows


class BudgetIndex:
    """Tenants write budgets, so the work for one pod is bounded. The API server enforces them all anyway."""

    def __init__(self, budgets: Iterable[Budget] = ()) -> None:
        self._by_namespace: defaultdict[str, list[Budget]] = defaultdict(list)
        for budget in budgets:
            self._by_namespace[budget.namespace].append(budget)
        self._by_label: dict[str, dict[tuple[str, str] | None, list[tuple[Budget, int]]]] = {}

    def covering(self, pod: Pod) -> list[Budget]:
        if not (by_label := self._of(pod.namespace)):
            return []
        found, work = list[Budget](), 0
        for label in (*pod.labels.items(), None):
            for budget, size in by_label.get(label, ()):
                if (work := work + size) > MOST_TERMS_A_POD:
                    return found
                found += [budget] if budget.covers(pod) else []
        return found

    def _of(self, namespace: str) -> dict[tuple[str, str] | None, list[tuple[Budget, int]]]:
        """Each budget with its selector's size, under the label that fewest others ask for, or None."""
        if namespace not in self._by_label:
            by_label = self._by_label[namespace] = {}
            for budget in self._by_namespace[namespace]:
                terms = budget.selector.requirements if budget.selector else ()
                if len(terms) > MOST_TERMS_A_POD // 10:
                    continue
                choices = [
                    {(each.key, value) for value in each.values}
                    for each in terms
                    if each.operator == "In" and len(each.values) <= MOST_INDEXED_VALUES
                ]
                rarest = min(
                    choices,
                    key=lambda each: sum(len(by_label.get(label, ())) for label in each),
                    default=None,
                )
                size = 1 + sum(1 + len(each.values) // MOST_INDEXED_VALUES for each in terms)
                for label in rarest or [None]:
                    by_label.setdefault(label, []).append((budget, size))
        return self._by_label[namespace]
