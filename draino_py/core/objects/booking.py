"""A drain that is booked for a given time, as the node's annotations say."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from draino_py.core.errors import UsageError
from draino_py.core.text import plain, quoted
from draino_py.core.values.durations import parse_duration
from draino_py.core.values.keys import DRAIN_AT_ANNOTATION, DRAIN_FOR_ANNOTATION, NOTICED_ANNOTATION
from draino_py.core.values.times import format_exact_time, parse_due_time, parse_time

TIME_FORMS = "write RFC 3339 with a zone, such as 2027-01-05T14:00:00+01:00, or Unix seconds"


@dataclass(frozen=True, slots=True)
class Booking:
    # When the drain starts. None if it cannot be read, and `problem` then says why.
    at: datetime | None
    # Who asked, and why.
    text: str = ""
    # After this the node should be back, or an alert fires. If it is not out by then, it is not drained.
    until: datetime | None = None
    noticed_at: datetime | None = None
    problem: str = ""

    def is_over(self, now: datetime) -> bool:
        return bool(self.until and self.until <= now and not self.problem)


def read_booking(annotations: Mapping[str, str]) -> Booking | None:
    if (value := annotations.get(DRAIN_AT_ANNOTATION)) is None:
        return None
    first, _, text = value.strip().partition(" ")
    if (at := parse_due_time(first)) is None:
        return Booking(None, problem=f"its {DRAIN_AT_ANNOTATION} {quoted(value)} is no time; {TIME_FORMS}")
    try:
        span = parse_duration(annotations.get(DRAIN_FOR_ANNOTATION, "0"))
        until, problem = at + span if span else None, ""
    except UsageError as error:  # The drain goes ahead, and the alert then fires at once.
        until, problem = at, f"its {DRAIN_FOR_ANNOTATION} counts as 0s, so it is overdue at once: {error}"
    noticed_for, _, noticed_at = annotations.get(NOTICED_ANNOTATION, "").partition(" ")
    return Booking(
        at,
        plain(text, 300),
        until,
        parse_time(noticed_at) if parse_time(noticed_for) == at else None,
        problem,
    )


def noticed_note(at: datetime, now: datetime) -> str:
    """It names the booking's time, so that a booking that is moved gives notice again."""
    return f"{format_exact_time(at)} {format_exact_time(now)}"
