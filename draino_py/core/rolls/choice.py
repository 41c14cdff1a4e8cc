"""Which of a stage's waiting nodes goes first."""

from collections import Counter
from collections.abc import Iterable, Mapping
from math import ceil

from draino_py.core.drain.loads import Load
from draino_py.core.lifecycle.gates.budgets import Claims
from draino_py.core.objects.pod import Budget

# It chooses among this many, by name. A long chain matters only towards the end of a stage.
HORIZON = 500
# A pod that can start elsewhere uses its budget for about one of these.
SHARES_A_TURN = 5

# The lowest goes first: whether another turn uses one of its budgets, whether one is closed, and two scores.
Rank = tuple[bool, bool, int, int]
UNKNOWN: Rank = (False, True, 0, 0)


def chains(loads: Iterable[Load], budgets: Mapping[str, Budget]) -> dict[str, int]:
    """By budget, the least number of turns for which it keeps these nodes busy."""
    shares = Counter[str]()
    for load in loads:
        for name in (each for each in load.budgets if each in budgets):
            shares[name] += SHARES_A_TURN if name in load.stateful else 1
    return {
        name: ceil(count // SHARES_A_TURN / max(budgets[name].most_disruptions, 1))
        for name, count in shares.items()
    }


def ranks(
    loads: Mapping[str, Load | None], budgets: Mapping[str, Budget], claims: Claims, *, is_canary: bool
) -> dict[str, Rank]:
    """By name. The longest chain of nodes that must go one after another comes first, then the emptiest."""
    lengths = chains(filter(None, loads.values()), budgets)
    closed = {name for name in lengths if not budgets[name].disruptions_allowed}

    def rank(load: Load) -> Rank:
        is_in_use = bool(load.budgets and claims.why_in_use(load))
        is_closed = not closed.isdisjoint(load.budgets)
        if is_canary:  # An empty one proves least.
            return is_in_use, is_closed, not load.pods, 0
        return (
            is_in_use,
            is_closed,
            -max((lengths.get(each, 0) for each in load.budgets), default=0),
            load.pods,
        )

    return {name: rank(load) if load else UNKNOWN for name, load in loads.items()}


def horizon(queues: Iterable[list[str]]) -> list[str]:
    """The first names of these sorted queues."""
    return sorted(name for each in queues for name in each[:HORIZON])[:HORIZON]
