"""The pause of a roll or a policy. Replacing either drops its annotations, and keeps its status."""

from collections.abc import Mapping
from datetime import datetime

from draino_py.core.text import plain
from draino_py.core.values.keys import PAUSE_ANNOTATION, RESUMED_ANNOTATION
from draino_py.core.values.times import format_exact_time

SINCE = "since "
LONGEST = 300


def pause_words(by: str, now: datetime) -> str:
    """The time tells this pause from any other."""
    return plain(f"{SINCE}{format_exact_time(now)} {by}", LONGEST)


def pause_in(annotations: Mapping[str, str], kept: str | None) -> str | None:
    """`kept` is what the leader has stored. A pause that was written by hand goes with its annotation."""
    lasts = kept and kept.startswith(SINCE) and kept != annotations.get(RESUMED_ANNOTATION)
    pause = annotations.get(PAUSE_ANNOTATION)
    if kept and lasts:
        pause = later(pause, kept) if pause and pause.startswith(SINCE) else kept
    return None if pause is None else plain(pause, LONGEST)


def later(pause: str, other: str) -> str:
    """An old export of the roll brings back an earlier pause, which another may say has ended."""
    return max(pause, other) if other.startswith(SINCE) else pause


def pausing(words: str) -> dict[str, str | None]:
    return {PAUSE_ANNOTATION: words, RESUMED_ANNOTATION: None}


def resuming(pause: str | None) -> dict[str, str | None]:
    """Without a pause, the note of the last one stays: the status may still show that."""
    return {PAUSE_ANNOTATION: None} | ({RESUMED_ANNOTATION: pause} if pause else {})
