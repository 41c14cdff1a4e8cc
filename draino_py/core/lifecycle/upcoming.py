"""A drain whose time is still to come: a booking, or a trigger's `dueAt`. Until then it is no cause."""

from dataclasses import dataclass, replace
from datetime import datetime

from draino_py.core.lifecycle.health import fires_at
from draino_py.core.lifecycle.waits import CANCEL, EXPLAIN, Reason, Wait
from draino_py.core.objects.booking import TIME_FORMS, Booking
from draino_py.core.objects.node import VANISHED, Node
from draino_py.core.objects.record import Record
from draino_py.core.policy.settings import Policy
from draino_py.core.policy.triggers import Trigger
from draino_py.core.text import plain, quoted
from draino_py.core.values.durations import format_duration
from draino_py.core.values.times import LATEST, format_time

BOOKED = Reason("booked", "Its drain is booked for a later time")
UNREADABLE_TIME = Reason("unreadable-time", "The time of its booking or its `dueAt` cannot be read", EXPLAIN)
BOOKING_MISSED = Reason("booking-missed", "Its booking ended before it was cordoned", CANCEL)


@dataclass(frozen=True, slots=True)
class Upcoming:
    words: str
    # It lasts until the drain is due.
    wait: Wait
    # None for a trigger.
    booking: Booking | None = None

    @property
    def at(self) -> datetime:
        return self.wait.until or LATEST


def asked_words(what: str, text: str) -> str:
    """Such as `a request by alice: new disk`."""
    return f"{what} {text}" if text.startswith("by ") else f"{what} ({text})" if text else what


def upcoming(node: Node, record: Record | None, policy: Policy, now: datetime) -> tuple[Node, list[Upcoming]]:
    """Returns the node as if it lacked the labels and annotations whose time has not come, and the drains."""
    found = [_of_a_booking(node.booking, now)] if node.booking and not node.is_booked_out(now) else []
    starts = {
        each: fires_at(each, node) for each in policy.triggers if each.lead is not None and node.shows(each)
    }
    recorded = {each.type for each in record.faults} if record else set()
    # A node that is out stays out if its time can no longer be read.
    shown = {each.type for each, at in starts.items() if (at <= now if at else each.type in recorded)}
    found += [_of_a_trigger(each, at, node) for each, at in starts.items() if each.type not in shown]
    if hidden := {each.type for each in starts} - shown:
        conditions = (
            replace(each, status=VANISHED) if each.type in hidden else each for each in node.conditions
        )
        node = replace(node, conditions=tuple(conditions))
    # One that cannot be read comes first, so that it is reported.
    return node, sorted(found, key=lambda each: (each.at < LATEST, each.at))


def _of_a_booking(booking: Booking, now: datetime) -> Upcoming:
    if booking.until and booking.is_over(now):
        detail = f"its booking ended at {format_time(booking.until)} with no drain; cancel it, or book again"
        return Upcoming("a booking", Wait(BOOKING_MISSED, detail))
    if booking.at is None:
        return Upcoming("a booking", Wait(UNREADABLE_TIME, booking.problem), booking)
    span = f", for {format_duration(booking.until - booking.at)}" if booking.until else ""
    detail = f"its drain is booked for {format_time(booking.at)}"
    detail += f"; {booking.problem}" if booking.problem else span
    return Upcoming(asked_words("a booking", booking.text), Wait(BOOKED, detail, booking.at), booking)


def _of_a_trigger(trigger: Trigger, start: datetime | None, node: Node) -> Upcoming:
    assert trigger.sign
    words, due = plain(trigger.words), node.due_at(trigger)
    if not (start and due):
        value = quoted(node.value_of(*trigger.sign[:2]) or "")
        forms = "write Unix seconds" if trigger.sign[0] == "label" else TIME_FORMS
        return Upcoming(words, Wait(UNREADABLE_TIME, f"{words} is {value}, which is no time; {forms}"))
    detail = f"its drain starts at {format_time(start)}, {format_duration(due - start)} before it is due"
    return Upcoming(words, Wait(BOOKED, detail, start))
