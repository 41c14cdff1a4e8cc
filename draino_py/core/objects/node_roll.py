"""A NodeRoll as the cluster holds it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from draino_py.core.objects.stored import Count, Stored, Time
from draino_py.core.objects.turn import Clock, Versions
from draino_py.core.values.times import LATEST


class Begun(Stored, frozen=True):
    """A node that was deleted in its turn. The Lease of 0.2.0 listed every node in a turn this way."""

    name: str
    uid: str
    roll: str
    stage: str
    started_at: Time
    before: Versions = Versions()
    # Its value of the stage's `oneAtATime` label.
    group: str = ""
    # Whether its deletion is the plan, so that a new node is awaited.
    is_replaced: bool = False
    lost_at: Time | None = None


class NodeNote(Stored, frozen=True):
    name: str
    # failed, current, preparing or skipped; in a dry run, waiting.
    state: str
    reason: str = ""
    message: str = ""


class RollCondition(Stored, frozen=True):
    type: str
    status: str
    reason: str
    message: str
    observed_generation: int
    last_transition_time: Time


class RollStatus(Stored, frozen=True, omit_defaults=False):
    observed_generation: int = -1
    instance: str = ""
    revision: str = ""
    run: str = ""
    started_at: Time | None = None
    completed_at: Time | None = None
    expected_end: Time | None = None
    stage: str = ""
    pause: str = ""
    progress: str = ""
    # How many nodes it began with.
    size: Count = 0
    total: Count = 0
    done: Count = 0
    current: Count = 0
    waiting: Count = 0
    failed: Count = 0
    withdrawn: Count = 0
    waits_for: str = ""
    summary: str = ""
    waited: Clock = Clock()
    nodes: tuple[NodeNote, ...] = ()
    lost: tuple[Begun, ...] = ()
    conditions: tuple[RollCondition, ...] = ()

    def condition(self, type_: str) -> RollCondition | None:
        """Only one that is true."""
        return next((each for each in self.conditions if (each.type, each.status) == (type_, "True")), None)


@dataclass(frozen=True, slots=True)
class NodeRoll:
    name: str
    spec: Mapping[str, Any]
    uid: str = ""
    generation: int = 0
    created: datetime = LATEST
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    status: RollStatus = field(default_factory=RollStatus)
    version: str = ""
