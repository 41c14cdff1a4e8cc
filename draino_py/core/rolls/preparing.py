"""Starts a roll's `prepare` on the nodes whose turns come next."""

from collections.abc import Iterator
from itertools import islice

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.gates.put_back import REPAIR
from draino_py.core.lifecycle.gates.turns import CHOOSING
from draino_py.core.lifecycle.handlers import prepare
from draino_py.core.lifecycle.planner import Planner
from draino_py.core.lifecycle.waits import Wait
from draino_py.core.rolls.limits import why_over_a_limit
from draino_py.core.rolls.members import StageMembers
from draino_py.core.rolls.stages import Next, free_places
from draino_py.core.rolls.usage import Usage
from draino_py.core.text import some

# It keeps two nodes ahead for each slot, within these bounds.
LEAST_AHEAD, MOST_AHEAD = 4, 100
# Once it has found nothing to do on this many nodes, it looks for a canary on several at once.
ENOUGH_SPARED = 3


def prepare_nodes(usage: Usage, found: Next, planner: Planner) -> Wait | None:
    """Returns what the roll waits for, unless a node is ready for its turn."""
    wait = None
    for ready, cases in found.unprepared:
        assert found.stage
        wait = _begin(cases, ready, found.stage, usage, planner) or wait
    names = usage.preparing()
    return Wait(REPAIR, f"its prepare Job is under way on {some(names, 5)}") if names else wait


def _most_ahead(stage: StageMembers, ready: int, usage: Usage) -> int:
    """A bad Job must reach no more nodes than a bad step would."""
    places = min(free_places(stage, usage, counts_idle=False), usage.allowed(stage))
    if stage.stage.has_canaries and (ready >= places or len(usage.members.spared) < ENOUGH_SPARED):
        return places
    return min(max(2 * usage.allowed(stage), LEAST_AHEAD), MOST_AHEAD)


def _begin(
    cases: Iterator[Case], ready: int, stage: StageMembers, usage: Usage, planner: Planner
) -> Wait | None:
    for case in islice(cases, max(_most_ahead(stage, ready, usage) - ready - len(usage.preparing()), 0)):
        # The roll could not go on anyway, and the Job may be what took those nodes down.
        is_held = len(usage.unavailable(case.node.name) - usage.turns().keys()) >= usage.allowed(stage)
        if is_held and (wait := why_over_a_limit(case, usage, ())):
            return wait
        decision = prepare.begin(case, usage.fleet)
        usage.needs_loads |= not decision.wait
        if usage.is_choosing and not decision.wait:
            return CHOOSING
        if wait := planner.propose(case, decision).wait:
            return wait
    return None
