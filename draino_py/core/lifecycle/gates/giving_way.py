"""When a turn's drain that is stuck ends for the sake of another node.

A fault and a request keep their node, so they never give way. Of two turns, the later does.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec.structs import replace

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.objects.outcome import Blocker, Outcome
from draino_py.core.objects.record import Phase
from draino_py.core.text import some

# Most budgets open again by themselves in this time.
PATIENCE = timedelta(seconds=30)
LOOK_AGAIN = timedelta(seconds=5)


def _may_give_way_at(case: Case, fleet: Fleet) -> datetime | None:
    started_at = case.record and case.record.started_at
    if not (case.turn and case.turn.may_end and started_at):
        return None
    has_company = len(fleet.whole.draining) > 1 or len(fleet.turns) > 1
    return started_at + min(PATIENCE, case.policy.pods.deadline / 2) if has_company else None


def next_look(case: Case, fleet: Fleet) -> datetime | None:
    """When to ask `given_way` again. A drain that gets stuck wakes no plan."""
    due = _may_give_way_at(case, fleet)
    rest = min(LOOK_AGAIN, case.policy.pods.deadline / 4)
    return fleet.now + rest if due and due <= fleet.now else due


def given_way(case: Case, fleet: Fleet) -> Outcome | None:
    due = _may_give_way_at(case, fleet)
    if not (due and due <= fleet.now and (own := fleet.state.drain_so_far(case.node.name))):
        return None
    why = _for_a_budget(own, case, fleet) or _for_a_last_replica(own, case, fleet)
    return replace(own, problem=why) if why else None


def _for_a_budget(own: Outcome, case: Case, fleet: Fleet) -> str:
    """It has drawn on a budget that another stuck drain needs."""
    assert case.turn
    if not (own.evicted and (needed := _refusing(own))):
        return ""
    for name in _ahead(case, fleet):
        theirs = fleet.state.drain_so_far(name) if name in fleet.whole.draining else None
        if theirs and (held := sorted(_refusing(theirs) & case.turn.turn.budgets.keys())):
            why = f"it waits for the budget {some(sorted(needed), 3)}, and gives way to {name}"
            return f"{why}, which waits for {some(held, 3)}"
    return ""


def _for_a_last_replica(own: Outcome, case: Case, fleet: Fleet) -> str:
    """The replica that it waits for may need the other node, and the last one would soon be evicted."""
    assert case.record
    assert case.record.started_at
    held = next((each for each in own.stuck if each.kind is Blocker.LAST_REPLICA and each.name), None)
    if not held or fleet.now < case.record.started_at + case.policy.pods.deadline / 2:
        return ""
    why = f"{held.pod} is its workload's last ready replica. It waits for {held.name}, which no node can take"
    return next((f"{why}, and gives way to {name}" for name in _ahead(case, fleet)), "")


def _ahead(case: Case, fleet: Fleet) -> Iterator[str]:
    """The nodes that it gives way to: drains that would not give way to it, and turns after their drain."""
    assert case.record
    assert case.record.started_at
    for name in sorted((fleet.whole.draining | fleet.turns.keys()) - {case.node.name}):
        other = fleet.entry(fleet.index.nodes[name]).record
        if not (other and other.started_at) or other.is_in_service:
            continue
        if name not in fleet.whole.draining:
            is_ahead = other.phase is Phase.DRAINED and not (other.turn and other.turn.failure)
        else:
            is_later = (other.started_at, name) > (case.record.started_at, case.node.name)
            is_ahead = not (is_later and other.turn and not other.turn.started)
        if is_ahead:
            yield name


def _refusing(outcome: Outcome) -> set[str]:
    """The budgets that hold a drain, if nothing else does."""
    are_budgets = all(each.kind is Blocker.BUDGET and each.name for each in outcome.stuck)
    return {each.name for each in outcome.stuck} if are_budgets else set()
