"""Which of a stage's waiting nodes goes first."""

from collections import Counter
from collections.abc import Iterable, Mapping
from math import ceil

from draino_py.core.drain.loads import EMPTY, Load
from draino_py.core.lifecycle.gates.budgets import Claims
from draino_py.core.objects.pod import Budget

# It chooses among this many, by name. A long chain matters only towards the end of a stage.
HORIZON = 500

# The lowest goes first: whether another turn uses one of its budgets, whether one is closed, and two scores.
Rank = tuple[bool, bool, int, int]
UNKNOWN: Rank = (False, True, 0, 0)


def ranks(
    loads: Mapping[str, Load | None], budgets: Mapping[str, Budget], claims: Claims, *, is_canary: bool
) -> dict[str, Rank]:
    """By name. The longest chain of nodes that must go one after another comes first, then the emptiest."""
    nodes = Counter(name for load in loads.values() for name in (load or EMPTY).budgets if name in budgets)
    chains = {name: ceil(count / max(budgets[name].most_disruptions, 1)) for name, count in nodes.items()}
    closed = {name for name in nodes if not budgets[name].disruptions_allowed}

    def rank(load: Load) -> Rank:
        is_in_use = bool(load.budgets and claims.why_in_use(load))
        is_closed = not closed.isdisjoint(load.budgets)
        if is_canary:  # An empty one proves least.
            return is_in_use, is_closed, not load.pods, 0
        return (
            is_in_use,
            is_closed,
            -max((chains.get(each, 0) for each in load.budgets), default=0),
            load.pods,
        )

    return {name: rank(load) if load else UNKNOWN for name, load in loads.items()}


def horizon(queues: Iterable[list[str]]) -> list[str]:
    """The first names of these sorted queues."""
    return sorted(name for each in queues for name in each[:HORIZON])[:HORIZON]
