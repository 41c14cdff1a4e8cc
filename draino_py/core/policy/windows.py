"""Windows on a zone's wall clock, such as `Mon-Fri 22:00-06:00 Europe/Berlin`: weekly, monthly or by date."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache, lru_cache, partial, reduce
from itertools import pairwise
from operator import or_
from zoneinfo import ZoneInfo, available_timezones

from draino_py.core.errors import UsageError
from draino_py.core.text import nearest, quoted
from draino_py.core.values.times import LATEST

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_FORM = "write one such as 'Mon-Fri 22:00-06:00 Europe/Berlin'"
# 22:00, and kured's 10pm, 10:30pm and 23:59:59.
_CLOCK = r"([0-9]{1,2})(?=:| ?[ap]m)(?::([0-5][0-9])(?::([0-5][0-9]))?)?(?: ?([ap])m\b)?"
_HOURS = re.compile(f"{_CLOCK} ?- ?{_CLOCK}", re.IGNORECASE)
_MINUTE, _DAY = timedelta(minutes=1), timedelta(days=1)
_DAY_MINUTES = 24 * 60
# Daylight saving can swallow one week's whole window, but not the next.
_HORIZON_DAYS = 17
# A window may have opened the day before, in a zone that is a day behind.
_LEAD_DAYS = 2
# A month has a fifth Tuesday at least this often.
_LONGEST_GAP_DAYS = 120
# Windows that are not weekly are compared over this many horizons, each begun where all of them next open.
_MOST_HORIZONS = 6
_WEEKS = {"1": 1, "2": 2, "3": 3, "4": 4, "5": 5, "last": -1}
_zone_names = cache(available_timezones)  # It reads every file of the database.


@dataclass(frozen=True, slots=True)
class Window:
    text: str
    # The days on which it opens, Monday being 0. It may close on the day after.
    days: frozenset[int]
    opens: int  # Minutes after midnight.
    length: int
    zone: tzinfo
    # It also opens on these: a day with its number in the month, where -1 is the last, and single dates.
    monthly: frozenset[tuple[int, int]] = frozenset()
    dates: frozenset[date] = frozenset()

    def __hash__(self) -> int:
        return hash(self.text)

    def opens_on(self, day: date) -> bool:
        if (weekday := day.weekday()) in self.days or day in self.dates:
            return True
        is_last = (weekday, -1) in self.monthly and (day + 7 * _DAY).month != day.month
        return is_last or (weekday, (day.day + 6) // 7) in self.monthly

    def next_day(self, first: date) -> date:
        """The first from that one on which it opens, or that of LATEST."""
        days = (first + each * _DAY for each in range(_LONGEST_GAP_DAYS if self.days or self.monthly else 0))
        return next(filter(self.opens_on, days), None) or min(
            (each for each in self.dates if each >= first), default=LATEST.date()
        )

    def contains(self, moment: datetime) -> bool:
        local = moment.astimezone(self.zone)
        days_ago, minutes_open = divmod(local.hour * 60 + local.minute - self.opens, _DAY_MINUTES)
        return minutes_open < self.length and self.opens_on(local.date() + days_ago * _DAY)

    def open_minutes(self, first: date) -> int:
        """Bit N is set if it is open N minutes after that day began in UTC."""
        on_the_wall = 0  # By the zone's clock, from _LEAD_DAYS earlier.
        for days in range(_LEAD_DAYS + _HORIZON_DAYS + 1):
            if self.opens_on(first + (days - _LEAD_DAYS) * _DAY):
                on_the_wall |= _bits(days * _DAY_MINUTES + self.opens, self.length)
        found = 0
        for start, length, offset in _offsets(self.zone, first):
            found |= (on_the_wall >> (_LEAD_DAYS * _DAY_MINUTES + offset)) & _bits(start, length)
        return found


def _bits(start: int, length: int) -> int:
    return ((1 << length) - 1) << start


@lru_cache(maxsize=1024)
def _offsets(zone: tzinfo, first: date) -> tuple[tuple[int, int, int], ...]:
    """The spans in which the zone's clock does not jump: their start, length and UTC offset, in minutes."""
    midnight = datetime.combine(first, time(), UTC)

    def offset(minute: int) -> int:
        return ((midnight + minute * _MINUTE).astimezone(zone).utcoffset() or timedelta()) // _MINUTE

    def has_jumped(before: int, minute: int) -> bool:
        return offset(minute) != before

    edges = [0]
    for start in range(0, _HORIZON_DAYS * _DAY_MINUTES, _DAY_MINUTES):
        if (before := offset(start)) != offset(start + _DAY_MINUTES):
            day = range(start, start + _DAY_MINUTES + 1)
            edges.append(day[bisect_left(day, True, key=partial(has_jumped, before))])
    return tuple((a, b - a, offset(a)) for a, b in pairwise([*edges, _HORIZON_DAYS * _DAY_MINUTES]))


@lru_cache(maxsize=1024)
def _open_together(schedules: frozenset[tuple[Window, ...]], first: date) -> int:
    """As bits, so that the work grows only with the number of windows. Tenants write some of them."""
    found = -1
    for windows in schedules:
        if not (found := found & reduce(or_, (each.open_minutes(first) for each in windows))):
            break
    return found


def is_open(windows: tuple[Window, ...], moment: datetime) -> bool:
    return not windows or any(each.contains(moment) for each in windows)


@lru_cache(maxsize=256)  # Asked for each node that waits, at each plan.
def next_open(windows: tuple[Window, ...], moment: datetime) -> datetime:
    """The first time from `moment` on that is inside any window, or LATEST. With none, every time is."""
    if is_open(windows, moment):
        return moment
    return next_open_together([windows], moment) or LATEST


def next_close(windows: tuple[Window, ...], moment: datetime) -> datetime | None:
    """The first time from `moment` on that is outside every window. None if they never close."""
    if not windows:
        return None
    midnight = datetime.combine(first := moment.astimezone(UTC).date(), time(), UTC)
    minute = (moment - midnight) // _MINUTE
    closed = ~_open_together(frozenset([windows]), first) >> minute
    wait = (closed & -closed).bit_length() - 1
    if minute + wait >= _HORIZON_DAYS * _DAY_MINUTES:
        return None
    return midnight + (minute + wait) * _MINUTE if wait else moment


def next_open_together(schedules: Iterable[tuple[Window, ...]], moment: datetime) -> datetime | None:
    """The first time from `moment` on that each of them has a window open. None if they never overlap."""
    given = frozenset(filter(None, schedules))
    return _first_within_the_horizon(given, moment) or _first_beyond_it(given, moment.astimezone(UTC).date())


@lru_cache(maxsize=1024)
def _first_beyond_it(schedules: frozenset[tuple[Window, ...]], first: date) -> datetime | None:
    is_weekly = not any(each.monthly or each.dates for windows in schedules for each in windows)
    for _ in range(0 if is_weekly else _MOST_HORIZONS):
        unseen = first + _HORIZON_DAYS * _DAY
        day = max(min(each.next_day(unseen - _LEAD_DAYS * _DAY) for each in own) for own in schedules)
        if day >= LATEST.date():
            break
        first = max(day - _DAY, unseen)
        if found := _first_within_the_horizon(schedules, datetime.combine(first, time(), UTC)):
            return found
    return None


def _first_within_the_horizon(schedules: frozenset[tuple[Window, ...]], moment: datetime) -> datetime | None:
    midnight = datetime.combine(first := moment.astimezone(UTC).date(), time(), UTC)
    minute = (moment - midnight) // _MINUTE
    if not (ahead := _open_together(schedules, first) >> minute):
        return None
    wait = (ahead & -ahead).bit_length() - 1
    return midnight + (minute + wait) * _MINUTE if wait else moment


def parse_window(text: str, *, suggests: bool = True) -> Window:
    """A search for the zone that was meant is slow, so a tenant's text gets no suggestion."""
    words = " ".join(text.replace("\N{EN DASH}", "-").split())
    hours = _HOURS.search(words) if len(words) < 200 else None
    if not hours:
        raise UsageError(f"{quoted(text)} has no hours; {_FORM}")
    opens, closes = _minutes(*hours.groups()[:4]), _minutes(*hours.groups()[4:])
    if opens >= _DAY_MINUTES or closes > _DAY_MINUTES or opens == closes:
        raise UsageError(
            f"{quoted(hours[0])} is no span of hours; write 22:00-06:00, or 00:00-24:00 for all day"
        )
    days, zone = words[: hours.start()].strip(), words[hours.end() :].strip()
    length = (closes - opens) % _DAY_MINUTES or _DAY_MINUTES
    items = [each.strip() for each in (days or "Mon-Sun").split(",")]
    dates = [each for each in items if each[:1].isdigit()]
    monthly = [each for each in items if "#" in each and each not in dates]
    return Window(
        words,
        _parse_days(each for each in items if each not in (*dates, *monthly)),
        opens,
        length,
        _parse_zone(zone, suggests),
        frozenset(map(_parse_monthly, monthly)),
        frozenset(map(_parse_date, dates)),
    )


def _minutes(hour: str, minute: str | None, second: str | None, half: str | None) -> int:
    """After midnight, to the nearest minute."""
    hours = int(hour)
    if half:
        if not 1 <= hours <= 12:
            raise UsageError(f"{hour}{half}m is no time of day; write 10pm or 22:00")
        hours = hours % 12 + (12 if half.lower() == "p" else 0)
    return hours * 60 + int(minute or 0) + (int(second or 0) >= 30)


def _parse_date(text: str) -> date:
    try:
        return datetime.strptime(text, "%Y-%m-%d").replace(tzinfo=UTC).date()
    except ValueError:
        raise UsageError(f"{quoted(text)} is not a date; write one such as 2027-01-20") from None


def _parse_monthly(text: str) -> tuple[int, int]:
    day, _, week = text.partition("#")
    if (number := _WEEKS.get(week.strip().lower())) is None or "-" in day:
        raise UsageError(f"{quoted(text)} is not a day of a month; write Tue#2 for the second, or Tue#last")
    return _parse_day(day), number


def _parse_days(spans: Iterable[str]) -> frozenset[int]:
    days: set[int] = set()
    for span in spans:
        first, dash, last = span.partition("-")
        start, end = _parse_day(first), _parse_day(last if dash else first)
        days.update((start + step) % 7 for step in range((end - start) % 7 + 1))
    return frozenset(days)


def _parse_day(text: str) -> int:
    word = text.strip().lower()
    for number, name in enumerate(_DAYS):
        if len(word) >= 2 and name.startswith(word):
            return number
    raise UsageError(f"{quoted(text.strip())} is not a day; {_FORM}")


def _parse_zone(name: str, suggests: bool) -> tzinfo:
    try:
        return ZoneInfo(name) if name else UTC
    except (KeyError, ValueError, OSError, TypeError):
        close = nearest(name, _zone_names()) if suggests else None
        raise UsageError(
            f"{quoted(name)} is not a time zone; {f'did you mean {close}?' if close else _FORM}"
        ) from None
