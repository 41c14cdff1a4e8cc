"""What a node keeps of rolls: its turn, in the record, and afterwards a memo in `draino/rolls`."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from typing import Any

import msgspec

from draino_py.core.errors import UsageError
from draino_py.core.objects.stored import Count, Stored, Time, read_stored
from draino_py.core.policy.node_roll import Recipe, read_recipe
from draino_py.core.policy.values import parse_namespace
from draino_py.core.values.selectors import parse_selector


class Versions(Stored, frozen=True):
    kernel: str = ""
    kubelet: str = ""


class Clock(Stored, frozen=True):
    """The time spent waiting, by reason."""

    seconds: dict[str, float] = msgspec.field(default_factory=dict)
    # The wait that is not yet counted there.
    reason: str = ""
    since: Time | None = None

    def totals(self, now: datetime) -> dict[str, float]:
        if not (self.reason and self.since):
            return self.seconds
        more = max((now - self.since).total_seconds(), 0)
        return self.seconds | {self.reason: round(self.seconds.get(self.reason, 0) + more, 1)}

    def switched(self, reason: str, now: datetime) -> "Clock":
        return self if reason == self.reason else Clock(self.totals(now), str(reason), now)


class Delay(Stored, frozen=True):
    """Since when pods have asked for time. It is kept on the node, where their owners cannot edit it."""

    since: Time
    # The first that asked.
    pods: tuple[str, ...] = ()
    noticed_at: Time | None = None


class Workload(Stored, frozen=True):
    """The controller of an evicted pod."""

    namespace: str
    uid: str
    # A label of its pods, by which the API server can find them.
    key: str = ""
    value: str = ""


class Turn(Stored, frozen=True):
    roll: str
    revision: str
    # When the revision, or the round of a standing roll, began.
    round: Time
    stage: str
    started_at: Time
    # The roll's own fields, so that the turn can end even if the roll is deleted.
    recipe: dict[str, Any]
    by: str = ""
    before: Versions = Versions()
    # Its value of the stage's `oneAtATime` label.
    group: str = ""
    steps_done: Count = 0
    # For `until: Rebooted`: the boot in which its drain ended.
    boot_id: str | None = None
    # How many of the record's faults are not the roll's doing.
    known_faults: Count = 0
    workloads: tuple[Workload, ...] = ()
    # When it was uncordoned, and when its gates had passed after that.
    returned_at: Time | None = None
    settled_at: Time | None = None
    clock: Clock = Clock()

    def read(self) -> Recipe:
        """Raises UsageError unless all that goes into a request is sound."""
        problems: list[str] = []
        recipe = read_recipe(self.recipe, "recipe", problems)
        for each in self.workloads:
            parse_namespace(each.namespace)
            parse_selector(f"{each.key or 'none'} in ({each.value})")
        if problems:
            raise UsageError(problems[0])
        return recipe


class Result(StrEnum):
    # Its turn is still to come. It has a memo only if the roll has passed it.
    WAITING = "waiting"
    DONE = "done"
    WITHDRAWN = "withdrawn"


class Memo(Stored, frozen=True):
    result: Result
    revision: str
    round: Time
    stage: str = ""
    # When its turn began, or when it was first passed.
    started_at: Time | None = None
    ended_at: Time | None = None
    before: Versions = Versions()
    after: Versions = Versions()
    waited: dict[str, float] = msgspec.field(default_factory=dict)
    note: str = ""
    # For a new node: the name and the UID of the one whose place it took.
    replaces: tuple[str, str] | None = None
    # For one that was passed: by which instance, why, and when it is tried again.
    instance: str = ""
    reason: str = ""
    delay: Delay | None = None
    retry_at: Time | None = None
    # The earlier revisions that the node has had, and when, oldest first.
    earlier: dict[str, Time] = msgspec.field(default_factory=dict)

    @property
    def had(self) -> dict[str, datetime]:
        is_done = self.result is Result.DONE
        return self.earlier | ({self.revision: self.ended_at or self.round} if is_done else {})

    def ends(self, turn: Turn) -> bool:
        """A person's `cancel` leaves such a memo beside the turn."""
        return self.result is not Result.WAITING and self.started_at == turn.started_at


Memos = Mapping[str, Memo]
MOST_EARLIER_REVISIONS = 6


def in_place_of(old: Memo | None, new: Memo | None) -> Memo | None:
    """The new memo, or none, without forgetting which revisions the node has had."""
    had = old.had if old else {}
    if new is None and had:
        revision, moment = list(had.items())[-1]
        new = Memo(Result.DONE, revision, moment, ended_at=moment)
    earlier = [each for each in had.items() if new and each[0] != new.revision]
    return new and new.replace(earlier=dict(earlier[-MOST_EARLIER_REVISIONS:]))


class _Annotation(Stored, frozen=True):
    uid: str  # The node's, so that a copy on another node counts for nothing.
    rolls: dict[str, Memo]


def encode_memos(memos: Memos, uid: str) -> str | None:
    return msgspec.json.encode(_Annotation(uid, dict(memos))).decode() if memos else None


def decode_memos(text: str, uid: str) -> Memos:
    stored = read_stored(text, _Annotation)
    return stored.rolls if stored and stored.uid == uid else {}
