"""Durations as Go reads and prints them, since draino's flags and annotations hold that form."""

import re
from datetime import timedelta
from fractions import Fraction

from draino_py.core.errors import UsageError
from draino_py.core.text import quoted

_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
}
_NUMBER = r"[0-9]+(?:\.[0-9]*)?|\.[0-9]+"
_TERM = re.compile(f"({_NUMBER})({'|'.join(_NANOSECONDS)})")
_DURATION = re.compile(f"[+-]?(?:0|(?:{_TERM.pattern})+)")
_MAX_NANOSECONDS = 2**63 - 1
_MAX_LENGTH = 100


def parse_duration(text: str) -> timedelta:
    """Whatever is finer than a microsecond is dropped."""
    text = text.strip()
    if len(text) > _MAX_LENGTH:
        raise UsageError(f"{quoted(text)} is over {_MAX_LENGTH} characters; write a duration such as 1h30m")
    if re.fullmatch(_NUMBER, text) and text != "0":
        raise UsageError(f"{quoted(text)} has no unit; write {text}s, {text}m or {text}h")
    if not _DURATION.fullmatch(text):
        raise UsageError(f"{quoted(text)} is not a duration; write 90s, 10m or 1h30m (the largest unit is h)")
    total = sum(int(Fraction(number) * _NANOSECONDS[unit]) for number, unit in _TERM.findall(text))
    if total and text.startswith("-"):
        raise UsageError(f"{quoted(text)} is negative; write a duration such as 0s or 10m")
    if total > _MAX_NANOSECONDS:
        raise UsageError(f"{quoted(text)} is too long a time; write at most 2562047h")
    return timedelta(microseconds=total // 1000)


def format_duration(duration: timedelta) -> str:
    micros = duration // timedelta(microseconds=1)
    if micros < 0:
        return "-" + format_duration(-duration)
    if 0 < micros < 10**3:
        return f"{micros}\N{MICRO SIGN}s"
    if 0 < micros < 10**6:
        return f"{_decimal(micros, 3)}ms"
    minutes, micros = divmod(micros, 60 * 10**6)
    hours, minutes = divmod(minutes, 60)
    larger = f"{hours}h{minutes}m" if hours else f"{minutes}m" if minutes else ""
    return f"{larger}{_decimal(micros, 6)}s"


def _decimal(value: int, places: int) -> str:
    whole, fraction = divmod(value, 10**places)
    return f"{whole}.{fraction:0{places}}".rstrip("0").rstrip(".")
