"""A node that is cordoned only so that it runs empty must keep no other node from going."""

from collections.abc import Iterator

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.causes import ROLL, Before
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.gates import rolls, take_out
from draino_py.core.lifecycle.gates.take_out import why_not_take_out
from draino_py.core.lifecycle.rolls.order import next_in_line, room_in, why_not_this_group
from draino_py.core.lifecycle.rolls.use import RollUse
from draino_py.core.lifecycle.waits import CHECKING

FOR_A_SLOT = (take_out.MAX_CORDONED, take_out.MAX_CORDONED_PER, rolls.MAX_UNAVAILABLE, ROLL)


def is_in_the_way(fleet: Fleet) -> bool:
    """Whether a fault, a request or another roll waits for a slot, and for nothing else."""
    if not any(use.lingering for use in fleet.rolls.values()):
        return False
    waiting = [(case, Before.CORDON) for case in fleet.cases if case.is_triggered and not case.progress]
    waiting += [(case, Before.TURN) for use in fleet.rolls.values() for case in _next_of(use, fleet)]
    held = [
        (case, before)
        for case, before in waiting
        if (wait := why_not_take_out(case, fleet, before)) and wait.reason in FOR_A_SLOT
    ]
    if not held:
        return False
    freed = fleet.without_the_lingering()
    return any(_is_about_to_go(case, freed, before) for case, before in held)


def another_node_is_about_to_go(own: RollUse, fleet: Fleet) -> bool:
    """It must not lose the slot while its pods are looked at, or its `beforeDrain` is asked."""
    turns = (each for use in fleet.rolls.values() for each in use.turns.items())
    not_back = (fleet.index.nodes[name] for name, turn in turns if not turn.returned_at)
    if any(node not in fleet.whole.taken_out for node in not_back):
        return True
    others = (use for use in fleet.rolls.values() if use is not own)
    return any(_is_about_to_go(case, fleet, Before.TURN) for use in others for case in _next_of(use, fleet))


def _next_of(use: RollUse, fleet: Fleet) -> Iterator[Case]:
    line = next_in_line(use, fleet) if use.members.roll.is_open else None
    if line and line.stage and room_in(line.stage, use):
        yield from () if why_not_this_group(line.stage, line.group, use) else map(next, line.queues)


def _is_about_to_go(case: Case, fleet: Fleet, before: Before) -> bool:
    wait = why_not_take_out(case, fleet, before)
    return not fleet.entry(case.node).refusals and (not wait or wait.reason in (CHECKING, take_out.BUFFER))
