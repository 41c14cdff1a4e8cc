"""The stage in which a node stays in service until the time of its drain."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from draino_py.core.drain.asks import Wish
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.gates import stops
from draino_py.core.lifecycle.handlers.cordon import in_service
from draino_py.core.lifecycle.plan import Decision, Task
from draino_py.core.lifecycle.upcoming import BOOKED
from draino_py.core.lifecycle.waits import Wait
from draino_py.core.lifecycle.writes import Action, Write
from draino_py.core.objects.booking import noticed_note
from draino_py.core.policy.windows import next_open
from draino_py.core.values.keys import NOTICED_ANNOTATION
from draino_py.core.values.times import LATEST, format_time


def booked(case: Case, fleet: Fleet) -> Decision:
    wait = case.upcoming[0].wait
    decision = replace(in_service(case, fleet), wait=wait, expected_start=wait.until)
    if wait.until and (later := why_it_starts_later(wait.until, case, fleet)):
        wait = replace(wait, detail=f"{wait.detail}, but {later.detail}")
        return replace(decision, wait=wait, expected_start=later.until)
    return decision


def why_it_starts_later(at: datetime, case: Case, fleet: Fleet) -> Wait | None:
    """What can be seen now of a drain that is due then, apart from its pods and the other nodes' slots."""
    if stop := stops.first_wait(stops.STOPS, case, fleet):
        return replace(stop, detail=f"nothing starts for now: {stop.detail}")
    policy = case.policy
    if not policy.drain_windows and fleet.next_start(case) <= max(at, fleet.now):
        return None  # The usual case, which spares the second look at the node.
    then = fleet.index.examine(case.node, None, at)
    after_the_buffer = max(at, fleet.next_start(then))
    if (opens := next_open(fleet.windows(then), after_the_buffer)) > after_the_buffer:
        until = opens if opens < LATEST else None
        when = f"until {format_time(until)}" if until else "for ever"
        return Wait(stops.DRAIN_WINDOW, f"{policy.spell('drain_windows')} makes it wait {when}", until)
    if after_the_buffer > max(at, fleet.now):
        detail = f"{policy.spell('drain_buffer')} makes it wait until {format_time(after_the_buffer)}"
        return Wait(BOOKED, detail, after_the_buffer)
    return None


def with_notice(handler: Callable[[Case, Fleet], Decision]) -> Callable[[Case, Fleet], Decision]:
    """For a stage in which a node may stay in service until its booking."""

    def handle(case: Case, fleet: Fleet) -> Decision:
        decision = handler(case, fleet)
        is_due = case.node.name in fleet.next_bookings and not (decision.write or case.is_triggered)
        is_stopped = is_due and stops.first_wait(stops.STOPS, case, fleet)
        return _with_notice(decision, case, fleet) if is_due and not is_stopped else decision

    return handle


def _with_notice(decision: Decision, case: Case, fleet: Fleet) -> Decision:
    """All pods are told when the longest notice is due, and only once the node has that on record."""
    node, booking, look = case.node, case.node.booking, fleet.state.look(case.node.name)
    assert booking
    assert booking.at
    decision = replace(decision, tasks=Task.LOOK)
    staying = dict(look.staying) if look else {}
    asks = (
        [each for each in look.asks if each.wish is Wish.NOTICE and each.pod not in staying] if look else []
    )
    if not asks:
        return decision
    if given := booking.noticed_at:
        ends = (max(max(given, each.created) + each.notice, booking.at) for each in asks)
        return replace(decision, notices=tuple(zip(asks, ends, strict=True)))
    if fleet.now < (due := booking.at - max(each.notice for each in asks)):
        return replace(decision, wake_at=due)
    note = {NOTICED_ANNOTATION: noticed_note(booking.at, fleet.now)}
    return replace(decision, write=Write(Action.NOTE, node, None, annotations=note))
