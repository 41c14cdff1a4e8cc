"""A roll keeps out of the way of the drains that are booked: from one turn's length before each."""

from collections.abc import Iterator
from datetime import timedelta

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.upcoming import Upcoming
from draino_py.core.lifecycle.waits import Reason, Wait
from draino_py.core.objects.node import Node
from draino_py.core.rolls.usage import Usage
from draino_py.core.values.times import format_time

SLOT_BOOKED = Reason("slot-booked", "Its roll leaves a slot free for a booked drain", routine=True)
# For a drain, and for whatever else has no timeout of its own.
GUESS = timedelta(minutes=5)


def longest_turn(case: Case) -> timedelta:
    """If each Job takes its whole timeout."""
    assert case.progress
    spec = case.progress.spec
    jobs = (*case.progress.steps, case.policy.verify, spec.before_drain, spec.after_return)
    spans = [case.policy.heal_delay, spec.pause_after_return]
    spans += [GUESS, case.policy.drain_delay] if spec.drain else []
    spans += [each.timeout for each in jobs if each] + ([] if case.progress.steps else [GUESS])
    return sum(spans, timedelta())


def _length(case: Case, usage: Usage) -> timedelta:
    """The run's longest turn so far, unless that was held up. By the median, half would be late."""
    turns = usage.members.timed.values()
    spans = (each.ended_at - each.started_at for each in turns if each.started_at and each.ended_at)
    return min(max(spans, default=timedelta.max), longest_turn(case))


def within_its_turn(case: Case, usage: Usage) -> Upcoming | None:
    """The node's own next drain, if its turn or its soak would not be over by then."""
    if not (case.upcoming and case.progress):
        return None
    ends = usage.fleet.now + _length(case, usage) + timedelta(seconds=case.progress.turn.soak_seconds)
    return next((e for e in case.upcoming if e.at < ends or (e.booking and e.booking.noticed_at)), None)


def why_a_slot_is_booked(case: Case, usage: Usage) -> Wait | None:
    fleet = usage.fleet
    if not fleet.upcoming:
        return None
    ends = fleet.now + _length(case, usage)
    soon = [node for at, node in fleet.upcoming if at < ends and node.name != case.node.name]
    if not (first := next(_in_the_way(soon, case, usage), None)):
        return None
    at = next(at for at, node in fleet.upcoming if node is first)
    return Wait(SLOT_BOOKED, f"it leaves a slot free for the drain of {first.name} at {format_time(at)}", at)


def _in_the_way(soon: list[Node], case: Case, usage: Usage) -> Iterator[Node]:
    """The booked nodes that a limit would have no room for beside this turn."""
    node, fleet = case.node, usage.fleet
    if node.is_quorum_member:
        yield from (each for each in soon if each.is_quorum_member)
    for scope in fleet.scopes(node):
        for limit in scope.cordon_limits(scope.taken_out, node):
            sharing = [each for each in fleet.under(scope, limit, soon) if each not in scope.taken_out]
            yield from sharing if limit.used < limit.allowed <= limit.used + len(sharing) else ()
    assert case.progress
    turn, out = case.progress.turn, usage.unavailable(node.name)
    sharing = [each for each in soon if each.name in usage.members.counted and each.name not in out]
    allowed = usage.allowed(usage.members.stage_named(turn.stage, is_canary=bool(turn.canary)))
    yield from sharing if len(out) + len(sharing) >= allowed else ()
