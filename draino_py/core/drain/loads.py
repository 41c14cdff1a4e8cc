"""What it takes to empty a node. A roll knows this much of the nodes that wait, and none of their pods."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from draino_py.core.drain.pod_rules import is_workload
from draino_py.core.objects.pod import Budget, BudgetIndex, Pod

# A turn stores them, and tenants write them. The tightest are kept.
MOST_BUDGETS = 32


@dataclass(frozen=True, slots=True)
class Load:
    pods: int = 0
    # By namespace and name, how many disruptions of each budget its drain would use.
    budgets: Mapping[str, int] = field(default_factory=dict)
    # Those of them over pods with volumes or of a StatefulSet, which tend to wait until their node is back.
    stateful: frozenset[str] = frozenset()


EMPTY = Load()


def load_of(pods: Iterable[Pod], budgets: BudgetIndex) -> Load:
    """A stateful pod that is restarting needs no disruption, but its budget may wait for this node."""
    moving = [pod for pod in pods if is_workload(pod) and (_is_stateful(pod) or not pod.deletion_due)]
    covered = [
        (pod, each)
        for pod in moving
        for each in budgets.covering(pod)
        if _is_stateful(pod) or not each.spares(pod)
    ]
    used = Counter(each for _, each in covered)
    tightest = sorted(used, key=lambda each: (each.most_disruptions, str(each)))[:MOST_BUDGETS]
    stateful = {each for pod, each in covered if _is_stateful(pod)}.intersection(tightest)
    return Load(len(moving), {str(each): used[each] for each in tightest}, frozenset(map(str, stateful)))


def _is_stateful(pod: Pod) -> bool:
    return bool(pod.claims or (pod.controller and pod.controller.kind == "StatefulSet"))


def loads_of(
    on_node: Mapping[str, Iterable[Pod]], nodes: Iterable[str], budgets: Mapping[str, Budget]
) -> dict[str, Load]:
    index = BudgetIndex(budgets.values())
    return {name: load_of(on_node.get(name, ()), index) for name in nodes}
