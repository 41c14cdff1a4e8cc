"""The planner's writes, and what each leaves on its node: the record, and planetlabs/draino's marks."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from draino_py.core.objects.booking import read_booking
from draino_py.core.objects.node import Condition, Node, Taint
from draino_py.core.objects.outcome import Outcome
from draino_py.core.objects.record import NO_FAULT, Phase, Record, StampKind, encode_record
from draino_py.core.objects.turn import Results, RollRequest, encode_requests, encode_results
from draino_py.core.text import plain
from draino_py.core.values.keys import (
    CONDITIONS_ANNOTATION,
    DRAIN_CONDITION,
    FAULTS_ANNOTATION,
    FIELD_MANAGER,
    INCIDENTS_ANNOTATION,
    OLD_ROLL_ANNOTATION,
    OUT_OF_SERVICE_TAINT,
    RECORD_ANNOTATION,
    RETRY_ONCE_ANNOTATION,
    ROLL_REQUESTS_ANNOTATION,
    ROLLS_ANNOTATION,
    UNREPORTED_ANNOTATION,
    WAITING_TAINT,
    instance_mark,
)
from draino_py.core.values.times import format_time

SCHEDULED_PREFIX = "Drain activity scheduled "
ENDINGS = {Phase.DRAINED: "Completed", Phase.FAILED: "Failed", Phase.SKIPPED: "Skipped"}
# The API server's limit on all the annotations of one object.
MOST_ANNOTATION_BYTES = 256 * 1024


class Action(Enum):
    PREPARE = auto()  # Begin a turn with its `beforeDrain` Job, while the node is still in service.
    CORDON = auto()  # Cordon the node and queue its drain.
    SCHEDULE = auto()  # Queue the drain of a node that is cordoned already.
    ADOPT = auto()  # Take over from planetlabs/draino.
    AMEND = auto()  # Bring the record and the marks up to date.
    RESERVE = auto()  # Record that it has placeholders. They are made afterwards.
    GIVE_UP_RESERVING = auto()
    START = auto()
    HALT = auto()  # Stop evicting; the node keeps its place in the queue.
    SKIP = auto()
    FINISH = auto()
    HAND_OVER = auto()  # Set --drained-label and --drained-annotation.
    TAKE_BACK = auto()  # Remove them from a healed node that stays cordoned.
    REPAIR = auto()  # Record a repair step or a check. Its Job is made afterwards.
    END_REPAIR = auto()
    NOT_TRIED = auto()  # Take a step or a check that never started off the record.
    FENCE = auto()  # Set the out-of-service taint.
    QUARANTINE = auto()
    LET_OUT = auto()  # End the quarantine, for a person.
    UNCORDON = auto()  # Lift our cordon and clear our marks.
    RELEASE = auto()  # Clear our marks only.
    SHOW = auto()  # Make the DrainScheduled condition agree with the record.
    AVOID = auto()  # Set the PreferNoSchedule taint of a node that waits.
    STOP_AVOIDING = auto()
    REPORTED = auto()  # Remove the past records whose DrainReports are written.
    NOTE = auto()  # Change an annotation beside the record.
    ORDER = auto()  # Change or replace the node's turn, for its roll.
    SOAK = auto()  # Keep autoscalers and other rolls from a canary.


TAINTING = (Action.AVOID, Action.STOP_AVOIDING)
# These write neither the record nor the cordon.
BESIDE_THE_RECORD = (Action.SHOW, Action.REPORTED, Action.NOTE, *TAINTING)
# These move no node on, so their refusal stops none.
ASIDES = frozenset({*BESIDE_THE_RECORD, Action.AMEND, Action.RESERVE, Action.GIVE_UP_RESERVING})


@dataclass(frozen=True, slots=True)
class Write:
    action: Action
    # The node as the planner saw it: the write fails if it has changed since.
    node: Node
    record: Record | None
    why: str = ""
    # Whole, for the reports: the record may have room for only part of it.
    outcome: Outcome | None = None
    # Set if it changes the results of the node's turns, or the requests that its rolls have yet to answer.
    results: Results | None = None
    roll_requests: tuple[RollRequest, ...] | None = None
    # For a note. None removes an annotation.
    annotations: Mapping[str, str | None] = field(default_factory=dict)
    # For a write that taints.
    owner: str = ""
    # Set if it changes the past records that wait for their reports.
    unreported: tuple[Record, ...] | None = None
    # For its events.
    cause: str = ""
    is_planned: bool = False

    @property
    def is_a_spaced_start(self) -> bool:
        return self.action is Action.START and bool(self.record and self.record.spaced_at)

    @property
    def begins_a_repair(self) -> bool:
        """Whether the repair breaker counts it."""
        old = self.node.own_record
        return bool(self.record and self.record.repair_began and not (old and old.repair_began))


@dataclass(frozen=True, slots=True)
class NodeChange:
    """In the mappings, None removes a key. An `unschedulable` of None leaves the cordon as it is."""

    unschedulable: bool | None
    labels: Mapping[str, str | None]
    annotations: Mapping[str, str | None]
    # Whether each should be there.
    taints: Mapping[Taint, bool]


FENCE = Taint(OUT_OF_SERVICE_TAINT, "nodeshutdown", "NoExecute")


def is_avoided(node: Node, owner: str) -> bool:
    return node.has_taint(WAITING_TAINT, instance_mark(owner))


def annotation_bytes(annotations: Mapping[str, str | None]) -> int:
    return sum(len(key) + len(value.encode()) for key, value in annotations.items() if value is not None)


def fitted(write: Write) -> Write:
    """The write, with as much of its record's detail as the node's annotations have room for."""
    record = write.record
    if write.action in BESIDE_THE_RECORD or write.node.annotation_bytes < MOST_ANNOTATION_BYTES // 2:
        return write
    if write.unreported and not _fits(write.node, _whole_change(write)):
        write = replace(write, unreported=None)
    if record is None:
        return write
    shorter = record.replace(
        note=plain(record.note, 100), outcome=record.outcome and record.outcome.abridged(0), report=None
    )
    least = shorter.replace(note="", outcome=None)
    for each in (record, shorter, least):
        if _fits(write.node, _whole_change(replace(write, record=each))):
            return replace(write, record=each)
    return replace(write, record=least.replace(ended_at=None))


def node_change(write: Write) -> NodeChange:
    if write.action in TAINTING:
        taint = Taint(WAITING_TAINT, instance_mark(write.owner), "PreferNoSchedule")
        return NodeChange(None, {}, {}, {taint: write.action is Action.AVOID})
    if write.action is Action.REPORTED:
        return NodeChange(None, {}, _unreported(write), {})
    if write.action is Action.NOTE:
        # A turn that was read from the old annotation must go onto the record before that is removed.
        old = write.node.own_record if write.node.old_roll and write.results is not None else None
        record = {RECORD_ANNOTATION: encode_record(old)} if old else {}
        return NodeChange(None, {}, {**write.annotations, **_roll_annotations(write), **record}, {})
    change = _whole_change(write)
    if _fits(write.node, change):
        return change
    # Last to go is draino's annotation, which only repeats the record.
    return replace(change, annotations={**change.annotations, CONDITIONS_ANNOTATION: None})


def _unreported(write: Write) -> dict[str, str | None]:
    if write.unreported is None:
        return {}
    return {UNREPORTED_ANNOTATION: "\n".join(map(encode_record, write.unreported)) or None}


def _roll_annotations(write: Write) -> dict[str, str | None]:
    node, changes = write.node, dict[str, str | None]()
    if write.roll_requests is not None:
        changes[ROLL_REQUESTS_ANNOTATION] = encode_requests(write.roll_requests, node.uid)
    if write.results is not None:
        changes[ROLLS_ANNOTATION] = encode_results(write.results, node.uid)
        changes |= {OLD_ROLL_ANNOTATION: None} if OLD_ROLL_ANNOTATION in node.annotations else {}
    return changes


def _fits(node: Node, change: NodeChange) -> bool:
    replaced = {key: node.annotations.get(key) for key in change.annotations}
    growth = annotation_bytes(change.annotations) - annotation_bytes(replaced)
    return node.annotation_bytes + growth <= MOST_ANNOTATION_BYTES


def _whole_change(write: Write) -> NodeChange:
    record = write.record
    ours = record is not None and record.cordoned_by is not None
    annotations = {
        RECORD_ANNOTATION: encode_record(record) if record else None,
        CONDITIONS_ANNOTATION: (";".join(map(str, record.conditions)) or NO_FAULT)
        if record and ours
        else None,
        FAULTS_ANNOTATION: None,  # The record has them now.
        **_unreported(write),
        **_roll_annotations(write),
    }
    old = write.node.own_record
    if old and old.past and not (record and record.phase is not Phase.SOAKING):
        annotations[INCIDENTS_ANNOTATION] = old.remembered()
    if not (
        record
        and old
        and record.queued_at == old.queued_at
        and (record.phase in (Phase.FAILED, Phase.DRAINED) or record.quarantine)
    ):
        annotations[RETRY_ONCE_ANNOTATION] = None
    # Only what is there is removed: on a node with no annotations, a server before 1.24 would store "".
    annotations = {
        key: value for key, value in annotations.items() if value is not None or key in write.node.annotations
    }
    unschedulable = {Action.CORDON: True, Action.UNCORDON: False}.get(write.action)
    labels = _stamp_changes(write, StampKind.LABEL, write.node.labels)
    stamps = _stamp_changes(write, StampKind.ANNOTATION, write.node.annotations)
    fenced = bool(record and record.fenced)
    taints = {} if fenced == bool(old and old.fenced) else {FENCE: fenced}
    return NodeChange(unschedulable, labels, stamps | annotations, taints)


def _stamp_changes(write: Write, kind: StampKind, present: Mapping[str, str]) -> dict[str, str | None]:
    """A stamp that someone has changed since is theirs, and stays."""
    before = write.node.own_record
    old = before.stamps if before else ()
    new = write.record.stamps if write.record else ()
    changes = {
        stamp.key: stamp.previous
        for stamp in old
        if stamp.kind is kind and stamp not in new and present.get(stamp.key) == stamp.value
    }
    # A fresh cordon sets its stamps again, in case someone removed them with the old one.
    fresh = new if write.action is Action.CORDON else [stamp for stamp in new if stamp not in old]
    return changes | {stamp.key: stamp.value for stamp in fresh if stamp.kind is kind}


def drain_condition(record: Record | None) -> Condition | None:
    if record is None or record.is_in_service:
        return None
    message = SCHEDULED_PREFIX + format_time(record.expected_at)
    if record.phase not in ENDINGS:
        return Condition(DRAIN_CONDITION, "True", record.queued_at, message)
    ended = record.ended_at or record.queued_at
    return Condition(
        DRAIN_CONDITION, "False", ended, f"{message} | {ENDINGS[record.phase]}: {format_time(ended)}"
    )


def shows(node: Node, record: Record | None) -> bool:
    """Whether the node's DrainScheduled condition agrees with the record."""
    shown, wanted = node.condition(DRAIN_CONDITION), drain_condition(record)
    if shown is None or wanted is None:
        return shown is wanted
    return (shown.status, shown.message) == (wanted.status, wanted.message)


def after(write: Write) -> Node:
    """The node as it will be once the write is written."""
    node = write.node
    if write.action is Action.SHOW:
        others = tuple(condition for condition in node.conditions if condition.type != DRAIN_CONDITION)
        wanted = drain_condition(write.record)
        return replace(node, conditions=(*others, wanted) if wanted else others)
    change = node_change(write)
    for taint, is_wanted in change.taints.items():
        kept = (each for each in node.taints if (each.key, each.value) != (taint.key, taint.value))
        node = replace(node, taints=(*kept, *[taint] * is_wanted))
    if write.action in TAINTING:
        return node
    if change.unschedulable is not None:
        managers = (FIELD_MANAGER,) if change.unschedulable else ()
        node = replace(node, unschedulable=change.unschedulable, cordon_managers=managers)
    annotations = _merged(node.annotations, change.annotations)
    return replace(
        node,
        booking=read_booking(annotations),
        record=node.record if write.action in BESIDE_THE_RECORD else write.record,
        unreported=node.unreported if write.unreported is None else write.unreported,
        results=node.results if write.results is None else write.results,
        roll_requests=node.roll_requests if write.roll_requests is None else write.roll_requests,
        old_roll=node.old_roll if write.results is None else None,
        labels=_merged(node.labels, change.labels),
        annotations=annotations,
    )


def has_landed(write: Write, node: Node) -> bool:
    """Whether a write whose answer was lost took effect."""
    if write.action is Action.SHOW:
        return shows(node, write.record)
    if write.action in TAINTING:
        return is_avoided(node, write.owner) == (write.action is Action.AVOID)
    if write.action is Action.REPORTED:
        return node.unreported == write.unreported
    if write.action is Action.NOTE:
        is_noted = all(node.annotations.get(key) == value for key, value in write.annotations.items())
        return (
            is_noted
            and write.results in (None, node.results)
            and write.roll_requests in (None, node.roll_requests)
        )
    return node.record == write.record and node.record != write.node.record


def _merged(old: Mapping[str, str], change: Mapping[str, str | None]) -> dict[str, str]:
    return {key: value for key, value in {**old, **change}.items() if value is not None}
