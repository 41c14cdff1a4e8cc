"""Which nodes the metrics name, so that an alert can. Their number is bounded, whatever the fleet's size."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import islice, zip_longest

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.plan import Plan
from draino_py.core.objects.record import Order, Phase

MOST_NAMED = 100


def cause_of(case: Case) -> str:
    """`canary` is a canary that has failed, whoever has the node now."""
    if (turn := case.progress.turn if case.progress else None) and turn.canary and turn.failure:
        return "canary"
    if case.order is Order.TURN:
        return "roll"
    return "request" if case.upcoming and not (case.causes or case.record) else str(case.order)


def named_nodes(
    plan: Plan, since: Mapping[str, datetime], now: datetime
) -> Iterator[tuple[tuple[str, ...], int]]:
    """The labels and the seconds. Each kind of wait names its oldest node before any names a second."""
    kinds = defaultdict[tuple[str, ...], list[tuple[datetime, str, tuple[str, ...]]]](list)
    for each in plan.statuses:
        kind = (
            str(each.state),
            str(each.wait.reason) if each.wait else "",
            cause_of(plan.cases[each.node.name]),
        )
        kinds[kind].append((since.get(each.node.uid, now), each.node.name, kind))
    in_turn = (each for row in zip_longest(*map(sorted, kinds.values())) for each in row if each)
    for began, name, labels in islice(in_turn, MOST_NAMED):
        yield (name, *labels), max(int((now - began).total_seconds()), 0)


def late_bookings(plan: Plan, now: datetime) -> Iterator[tuple[tuple[str, str], int]]:
    """For each booking whose time has come: by how many seconds its drain, or the node's return, is late."""
    late = []
    for case in plan.cases.values():
        booking, record = case.node.booking, case.record
        if not (booking and booking.at and booking.at <= now):
            continue
        is_emptied = record and record.phase in (Phase.DRAINING, Phase.DRAINED) and not record.running
        if not is_emptied:
            late.append((min(booking.at + case.policy.drain_delay, now), case.node.name, "drain"))
        if booking.until and booking.until <= now and case.node.is_booked_out(now):
            late.append((booking.until, case.node.name, "return"))
    for due, name, what in sorted(late)[:MOST_NAMED]:
        yield (name, what), int((now - due).total_seconds())
