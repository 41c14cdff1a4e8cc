"""Why a node waits: made once here, and shown alike in events, logs and metrics."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class HoldReason(StrEnum):
    # The ordinary course of things.
    DURATION = "condition-duration"
    BUFFER = "drain-buffer"
    HEALING = "healing"
    RETRY = "retry-backoff"
    SKIPPED = "skipped"
    REFUSED = "write-refused"
    # Something is in the way.
    UNREADABLE = "unreadable-record"
    LEAVING = "being-removed"


# These need no DrainHeld event: they are expected, or have an event of their own.
ORDINARY = frozenset(
    {
        HoldReason.DURATION,
        HoldReason.BUFFER,
        HoldReason.HEALING,
        HoldReason.RETRY,
        HoldReason.SKIPPED,
        HoldReason.REFUSED,
    }
)


@dataclass(frozen=True, slots=True)
class Hold:
    reason: HoldReason
    detail: str
    # When the reason ends by itself, if that is known.
    until: datetime | None = None
