"""The stage in which a node stays in service until the time of its drain."""

from collections.abc import Callable
from dataclasses import replace

from draino_py.core.drain.asks import Wish
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.gates import stops
from draino_py.core.lifecycle.handlers.cordon import in_service
from draino_py.core.lifecycle.plan import Decision, Task
from draino_py.core.lifecycle.writes import Action, Write
from draino_py.core.objects.booking import noticed_note
from draino_py.core.values.keys import NOTICED_ANNOTATION


def booked(case: Case, fleet: Fleet) -> Decision:
    wait = case.upcoming[0].wait
    decision = replace(in_service(case, fleet), wait=wait, expected_start=wait.until)
    if stop := stops.first_wait(stops.STOPS, case, fleet):
        return replace(decision, wait=replace(wait, detail=f"{wait.detail}, but {stop.detail}"))
    return decision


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
