"""The rules that keep turns from competing for a disruption budget. The API server still enforces it."""

from collections import defaultdict
from collections.abc import Mapping

from draino_py.core.drain.loads import Load
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.waits import CANCEL, Reason, Wait, unchecked
from draino_py.core.objects.pod import Budget
from draino_py.core.objects.record import Phase
from draino_py.core.objects.turn import Turn
from draino_py.core.text import some

BUDGET_IN_USE = Reason(
    "budget-in-use", "Another turn is using a disruption budget of its pods", CANCEL, "DrainoRollStuck", True
)

ByNode = Mapping[str, Mapping[str, int]]


class Claims:
    """What the turns under way use of each budget. A drain that has all it needs can never be deadlocked."""

    def __init__(self, budgets: Mapping[str, Budget], needed: ByNode, had: ByNode) -> None:
        """`needed` are the disruptions that nodes have yet to get, and `had` those of drained nodes."""
        self._budgets, self._needed, self._had = budgets, _by_budget(needed), _by_budget(had)

    def why_in_use(self, load: Load) -> Wait | None:
        for name, count in load.budgets.items():
            if (budget := self._budgets.get(name)) and (users := self._users(name, budget, count)):
                return Wait(BUDGET_IN_USE, f"the budget {name} is in use by {some(sorted(users), 5)}")
        return None

    def _users(self, name: str, budget: Budget, count: int) -> list[str]:
        """Beside other drains, all that it needs must fit. Alone, it can begin with one disruption."""
        needed, had = self._needed.get(name, {}), self._had.get(name, {})
        if not needed:
            return [] if budget.disruptions_allowed else [*had]
        kept = min(sum(had.values()), budget.most_disruptions - budget.disruptions_allowed)
        is_full = count + sum(needed.values()) + kept > budget.most_disruptions
        return [*needed, *(had if kept else ())] if is_full else []


def _by_budget(by_node: ByNode) -> dict[str, dict[str, int]]:
    found = defaultdict[str, dict[str, int]](dict)
    for node, budgets in by_node.items():
        for budget, count in budgets.items():
            found[budget][node] = count
    return found


def claims_of(fleet: Fleet, apart_from: str = "", *, counts_queued: bool) -> Claims:
    needed, had = {}, {}
    for name, turn in fleet.turns.items():
        if name == apart_from or not turn.budgets or turn.failure or turn.cancelled:
            continue
        record = fleet.entry(node := fleet.index.nodes[name]).record
        is_queued = record is None or record.phase in (Phase.PREPARING, Phase.SCHEDULED)
        # Such waits run side by side, or each node would sit through the one before.
        is_delayed = (record and record.delay) or fleet.index.policy_of(node).drain_delay
        if name in fleet.whole.draining or (is_queued and counts_queued and not is_delayed):
            needed[name] = turn.budgets
        elif not is_queued:
            had[name] = turn.budgets
    return Claims(fleet.state.budgets or {}, needed, had)


def in_use_by_a_turn(case: Case, fleet: Fleet) -> Wait | None:
    return _why_in_use(case, fleet, counts_queued=True)


def in_use_by_a_drain(case: Case, fleet: Fleet) -> Wait | None:
    """A drain that was halted goes on, as the others may be waiting for its pods."""
    return None if case.record and case.record.started_at else _why_in_use(case, fleet, counts_queued=False)


def _why_in_use(case: Case, fleet: Fleet, *, counts_queued: bool) -> Wait | None:
    if not case.turn:
        return None
    if not (load := fleet.state.load(case.node.name) or Load(budgets=case.turn.turn.budgets)).budgets:
        return None
    if fleet.state.budgets is None:
        return unchecked(
            fleet.state.failures.get("budgets", ""), "its budgets", "its budgets are being listed"
        )
    return claims_of(fleet, case.node.name, counts_queued=counts_queued).why_in_use(load)


def noted(turn: Turn, case: Case, fleet: Fleet) -> Turn:
    """On the record, as the pods are gone by the time that the next turn asks."""
    load = fleet.state.load(case.node.name)
    if load is None or case.keeps_its_pods or (case.record and case.record.started_at):
        return turn
    return turn.replace(budgets=dict(load.budgets), is_stateful=bool(load.stateful))
