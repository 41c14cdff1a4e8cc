"""Points in time as Kubernetes writes them."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

# Far enough from datetime's own limits that adding any Go duration cannot overflow.
EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)
LATEST = datetime(9000, 1, 1, tzinfo=UTC)


def parse_time(text: object) -> datetime | None:
    """An RFC 3339 time, or None for anything else."""
    if not isinstance(text, str):
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    if moment.tzinfo is None or not EARLIEST <= moment <= LATEST:
        return None
    return moment.astimezone(UTC)


def parse_due_time(text: str) -> datetime | None:
    """RFC 3339, or Unix seconds. Ten digits, so that neither `0` nor `20270105` is a time long past."""
    if re.fullmatch("[1-9][0-9]{9}", text := text.strip()):
        return EARLIEST + timedelta(seconds=int(text))
    return parse_time(text)


@lru_cache(maxsize=2048)  # Asked for the same moments at each plan.
def format_time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def format_exact_time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


def doubling(first: timedelta, failures: int, most: timedelta) -> timedelta:
    """The wait after so many failures in a row."""
    return min(first * (1 << min(max(failures - 1, 0), 20)), most)
