"""What a drain is told of its node."""

from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum

from draino_py.core.objects.outcome import Progress
from draino_py.core.objects.turn import Delay
from draino_py.core.values.times import EARLIEST


class Machine(IntEnum):
    """How long an evicted pod is waited for."""

    READY = 0
    # The pod may yet stop, so it gets a little more than its grace period.
    NOT_READY = 1
    # Nothing can confirm that it has stopped, so it counts as done after its grace period.
    DEAD = 2
    # Dead, and the next step switches it off. Nothing there can answer, so asking is enough.
    TO_BE_FENCED = 3


@dataclass(frozen=True, slots=True)
class DrainOptions:
    """What a drain needs to know besides the pod rules."""

    started_at: datetime = EARLIEST
    # How far another process got, if it started this drain.
    resumed: Progress | None = None
    node: str = "NODE"
    own_pod: str | None = None
    # With these, the pods that ask for time get what is left of it.
    cordoned_at: datetime = EARLIEST
    delay: Delay | None = None
    # If set, the UIDs of the only pods that concern this drain.
    only: frozenset[str] | None = None
    # The node's resource version, from when it took no more pods. None if that is not known.
    closed_at: int | None = None
    # Whether its progress names the pods, for a report.
    names_pods: bool = False
    refused_before: frozenset[str] = frozenset()


DEFAULT_OPTIONS = DrainOptions()
