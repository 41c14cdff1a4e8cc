"""A NodeRollRun: the record of one run of a roll, which outlives the roll and its nodes."""

import base64
import gzip
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Literal

import msgspec

from draino_py.core.errors import UsageError
from draino_py.core.objects.attempts import RepairAttempt
from draino_py.core.objects.stored import Count, Stored, Time, read_stored
from draino_py.core.objects.system_pods import SystemPod
from draino_py.core.objects.turn import Baseline, Delay, Result, TurnResult, Uptime, Workload
from draino_py.core.values.selectors import Selector, parse_selector

MOST_LOG_ENTRIES = 16
# A cluster of 5,000 nodes needs a twentieth of this.
MOST_UNPACKED_BYTES = 64 * 2**20
# etcd takes 1.5 MiB.
MOST_PACKED_BYTES = 900 * 2**10


class LogEntry(Stored, frozen=True):
    at: Time
    what: Literal["failed", "retried", "cancelled"]
    by: str = ""
    note: str = ""


class Soak(Stored, frozen=True):
    since: Time
    # None for a canary of 0.2.0.
    uptime: Uptime | None = None
    is_over: bool = False
    # Why the node can show nothing just now. Its soak begins again afterwards.
    halted: str = ""
    # A digest of when its triggers' conditions last changed.
    signs: str = ""
    # Which of its system pods are not ready. Before the soak is over, that too makes it begin again.
    lacks: str = ""
    # Those of its baseline, in case the node loses its annotations. Only in a run with few canaries.
    pods: tuple[SystemPod, ...] = ()
    # When the last of them became ready, by the node's clock.
    pods_ready_at: Time | None = None
    # The latest harm that made it begin again.
    harm: str = ""
    # The end of the soak, once they have been seen ready after it.
    checked_end: Time | None = None
    # How it is unwell since the soak ended. It is stored, as the node may be deleted while nobody watches.
    ailment: str = ""


class StepJob(Stored, frozen=True):
    """For a turn that ends with the node's deletion. It is stored before the Job is made."""

    name: str
    attempt: RepairAttempt
    is_last: bool

    def __post_init__(self) -> None:
        self.attempt.check()


class RunNode(Stored, frozen=True):
    """What a run knows of one node."""

    name: str
    uid: str
    result: Result = Result.WAITING
    note: str = ""
    # Its latest turn. With `begun`, that turn is under way and may already be changing the machine.
    turn: TurnResult | None = None
    begun: bool = False
    # With `begun`: a step's Job has been made.
    is_changed: bool = False
    # The end of the last turn whose result was copied from the node.
    copied: Time | None = None
    # It has failed, and no person has answered that yet.
    stops: bool = False
    failed_at: Time | None = None
    # What the Job of its last failure wrote last.
    output: str = ""
    # The CronJob of the `prepare` that it has had.
    prepared_by: str = ""
    # An earlier turn or the last run gave it a step, and ended before it was done.
    is_unchecked: bool = False
    cancelled_at: Time | None = None
    deleted_at: Time | None = None
    # It is meant to be deleted, and no new node has taken its place yet.
    needs_successor: bool = False
    # With `needs_successor`: its last step has not been seen to start, so its successor proves nothing.
    lacks_a_step: bool = False
    # When it was seen to start. A node that joined before that proves nothing either.
    stepped_at: Time | None = None
    # With `needs_successor`: the Job of its step. No successor counts until that has ended.
    job: StepJob | None = None
    # With `needs_successor`: what its drain evicted. No successor counts until those are ready again.
    workloads: tuple[Workload, ...] = ()
    # For a new node: the UID of the node whose place it took.
    replaces: str = ""
    # For a new node: when the leader first saw it.
    joined_at: Time | None = None
    # For a new node: something began to remove it while it was healthy.
    was_scaled_down: bool = False
    soak: Soak | None = None
    # One of the roll's Jobs cannot run on it.
    is_unfit: bool = False
    # Why its pods made the roll skip it, and since when they have asked for time.
    skipped: str = ""
    delay: Delay | None = None
    # The back-off after a turn that ended before its first step.
    tries: Count = 0
    retry_at: Time | None = None
    # When it showed `onlyIf` again after its turn, and how often in a row that came straight after one.
    asked_at: Time | None = None
    repeats: Count = 0
    log: tuple[LogEntry, ...] = ()

    def __post_init__(self) -> None:
        if self.soak and not self.turn:
            raise ValueError("a soak needs a turn")

    @property
    def is_canary(self) -> bool:
        return bool(self.turn and self.turn.canary)

    @property
    def has_had_a_step(self) -> bool:
        """Whether the machine may have been changed, so that only a check can make it done."""
        return self.is_unchecked or bool(self.turn and self.turn.has_had_a_step)

    def logged(self, entry: LogEntry) -> "RunNode":
        """The first entry always stays, as it has the first failure."""
        return self.replace(log=(*self.log[:1], *(*self.log[1:], entry)[1 - MOST_LOG_ENTRIES :]))


class JobSelector(Stored, frozen=True):
    """The nodes on which a CronJob's pod can run: those that match any one of the label selectors."""

    cron_job: str
    selectors: tuple[str, ...]

    def matches(self, labels: Mapping[str, str]) -> bool:
        return any(_selector(each).matches(labels) for each in self.selectors)


@lru_cache(maxsize=64)
def _selector(text: str) -> Selector:
    """One that cannot be read matches every node, and the scheduler then decides."""
    with suppress(UsageError):
        return parse_selector(text)
    return Selector()


class Canary(Stored, frozen=True):
    """Its baseline is on its node too, and is lost with that."""

    name: str
    before: Baseline
    # It was meant to be deleted, so any later node may have its patch.
    is_replaced: bool = False


class RunSpec(Stored, frozen=True):
    roll: str
    # The runs of one roll count up from 1.
    number: Count
    started_at: Time
    instance: str
    revision: str = ""
    standing: bool = False
    # The roll that it was last judged against, and the digests of what that roll's steps are made from.
    roll_uid: str = ""
    generation: int = 0
    selector: str = ""
    templates: tuple[str, ...] = ()
    job_selectors: tuple[JobSelector, ...] = ()
    # Every step and check that the roll has had in this run. No other is run from a node's record.
    listed: tuple[str, ...] = ()
    # The digest of the `expect` that it began with.
    expect: str = ""
    # The short UIDs of the youngest nodes as it began, unless they are too many. An age has whole seconds.
    newest_uids: tuple[str, ...] = ()
    # When the latest turn began that is done and was no canary's. It stands still while a canary is watched.
    trusted_at: Time | None = None
    # Its first canaries, for the runs that follow.
    canaries: tuple[Canary, ...] = ()
    # How many new nodes the runs before it still awaited. Those may have an earlier patch.
    owed: Count = 0
    completed_at: Time | None = None
    # A later run has begun and every turn of this one has ended, so it never changes again.
    closed: bool = False
    # The words of `kubectl draino pause`. They are kept here, as replacing the roll drops its annotations.
    pause: str | None = None
    # Why it has stopped, if no node is the cause, and since when.
    failure: str = ""
    failed_at: Time | None = None
    # The leader's term that wrote it, and how many changes that term had made by then.
    term: str = ""
    changes: Count = 0
    summary: str = ""
    # Every RunNode, as JSON, gzip and base64.
    nodes: str = ""

    @property
    def name(self) -> str:
        return f"{run_prefix(self.roll)}-{self.number}"

    def may_select(self, labels: Mapping[str, str]) -> bool:
        """For a run whose roll is deleted or invalid."""
        return _selector(self.selector).matches(labels)


def run_prefix(roll: str) -> str:
    return roll[:240].rstrip(".-")


@dataclass(frozen=True, slots=True)
class NodeRollRun:
    name: str
    # None if it is damaged.
    spec: RunSpec | None
    # Empty for one that is still to be created.
    version: str = ""
    # By the API server's clock, which also dates the nodes.
    created: datetime | None = None


def pack(nodes: Iterable[RunNode]) -> str:
    """If the whole would not fit an object, the waits and the notes of the nodes' turns are left out."""
    nodes = sorted(nodes, key=lambda each: each.name)
    if len(packed := _packed(nodes)) <= MOST_PACKED_BYTES:
        return packed
    return _packed([each.replace(turn=each.turn and each.turn.replace(waited={}, note="")) for each in nodes])


def _packed(nodes: list[RunNode]) -> str:
    return base64.b64encode(gzip.compress(msgspec.json.encode(nodes), mtime=0)).decode()


def unpack(text: str) -> list[RunNode] | None:
    """None if it is damaged."""
    with suppress(ValueError, zlib.error):
        data = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(base64.b64decode(text), MOST_UNPACKED_BYTES)
        return read_stored(data.decode(), list[RunNode])
    return None
