"""Times as a person types and reads them: in the zone of their own machine."""

import os
import re
from datetime import UTC, datetime
from zoneinfo import available_timezones

from draino_py.core.errors import UsageError
from draino_py.core.text import quoted
from draino_py.core.values.times import format_time

FORMS = "write '2027-01-05 14:00' in your time zone, or RFC 3339 such as 2027-01-05T13:00:00Z"


def parse_local_time(text: str) -> datetime:
    if not re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d", text := text.strip()):
        raise UsageError(f"{quoted(text)} is not a date and a time; {FORMS}")
    try:
        typed = datetime.fromisoformat(text)
        early, late = (typed.replace(fold=each).astimezone(UTC) for each in (0, 1))
    except (ValueError, OverflowError, OSError):
        raise UsageError(f"{quoted(text)} is not a date and a time; {FORMS}") from None
    # The C library reads a zone that it does not know as UTC.
    zone = "" if typed.tzinfo else os.environ.get("TZ", "")
    if re.fullmatch(r"[A-Z]\w+/[\w/+-]+", zone) and zone not in available_timezones():
        raise UsageError(f"TZ={quoted(zone)} is no time zone; correct it, or add an offset to the time")
    if early != late:
        raise UsageError(
            f"the clocks change at {quoted(text)} in your time zone; add an offset, such as +01:00"
        )
    return early


def in_both_zones(moment: datetime) -> str:
    """Such as `Tue 2027-01-05 14:00 CET (2027-01-05T13:00:00Z)`."""
    local = moment.astimezone()
    clock = local.time().isoformat("seconds" if local.second else "minutes")
    return f"{local:%a %Y-%m-%d} {clock} {local:%Z} ({format_time(moment)})"
