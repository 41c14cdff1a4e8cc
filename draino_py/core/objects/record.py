"""The `draino/record` annotation: all that must be known about a node after a crash.

Every later release must read what this one writes. A record of version 1 has no `order`, and gets the one
that its other fields imply.
"""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

import msgspec

from draino_py.core.errors import UsageError
from draino_py.core.objects.attempts import Check, Ending, Kind, Past, RepairAttempt
from draino_py.core.objects.outcome import LeftPod, Outcome
from draino_py.core.objects.stored import Count, Stored, Time, convert_stored, with_exact_times
from draino_py.core.objects.system_pods import SystemPod
from draino_py.core.objects.turn import Delay, Turn
from draino_py.core.policy.node_roll import Until
from draino_py.core.policy.triggers import Trigger, parse_condition
from draino_py.core.text import plain

VERSION = 2
MOST_ATTEMPTS = 24
MOST_CORDONS = 100
# In planetlabs/draino's annotation, for a node that is cordoned with no fault.
NO_FAULT = "draino/drain-request=True,0s"


class Phase(StrEnum):
    SCHEDULED = "scheduled"
    DRAINING = "draining"
    DRAINED = "drained"
    FAILED = "failed"
    SKIPPED = "skipped"
    # A roll's turn begins and ends while the node is in service.
    PREPARING = "preparing"
    SETTLING = "settling"
    # After its turn, a canary is kept from autoscalers and other rolls.
    SOAKING = "soaking"


class Order(StrEnum):
    """Whose order the node is under. Only that one may start a step."""

    FAULT = "fault"
    REQUEST = "request"
    TURN = "turn"


class StampKind(StrEnum):
    LABEL = "label"
    ANNOTATION = "annotation"


@dataclass(frozen=True, slots=True)
class Stamp:
    """A label or an annotation that we set, and what it replaced."""

    kind: StampKind
    key: str
    value: str
    previous: str | None = None


class Boot(Stored, frozen=True):
    """The boot in which a fault that only a reboot clears was last raised."""

    id: str
    raised_at: Time | None = None
    # No setting asked for a reboot, so one is needed only if the detector is seen to reset.
    if_reset: bool = False


class Report(Stored, frozen=True):
    """What only the DrainReport of `--history` needs, so that any leader can write all of it."""

    cause: str
    requested: str = ""
    evicted: tuple[str, ...] = ()
    left: tuple[LeftPod, ...] = ()
    # Set when the node is no longer out: `returned` or `released`.
    ending: str = ""
    ended_at: Time | None = None


class Record(Stored, frozen=True, kw_only=True):
    owner: str
    uid: str
    phase: Phase
    order: Order = Order.FAULT
    # Its booking has begun, so only the removal of that annotation ends it.
    is_booked: bool = False
    # It has had no fault but maintenance that was due, which does not count towards a quarantine.
    is_announced: bool = False
    # The faults that it was cordoned for. Planned work has none.
    conditions: tuple[Trigger, ...] = ()
    # The field manager that set the cordon, if the cordon is ours to lift.
    cordoned_by: str | None = None
    offending_since: Time
    cordoned_at: Time
    # When we last undid a remediator's uncordon.
    cordoned_again_at: Time | None = None
    queued_at: Time
    expected_at: Time
    started_at: Time | None = None
    # Its drain is a roll's that no buffer applies to, so it delays no other drain either.
    is_unspaced: bool = False
    ended_at: Time | None = None
    failures: Count = 0
    # Why the drain failed or was skipped.
    note: str = ""
    stamps: tuple[Stamp, ...] = ()
    handed_over_at: Time | None = None
    # The faults that appeared after the cordon.
    later_conditions: tuple[Trigger, ...] = ()
    boot: Boot | None = None
    outcome: Outcome | None = None
    # The DrainPolicy that took it out or started its drain, and the titles of the triggers that fired.
    policy: str = ""
    triggers: tuple[str, ...] = ()
    attempts: tuple[RepairAttempt, ...] = ()
    # The out-of-service taint is ours.
    fenced: bool = False
    # Why only a person may let it out.
    quarantine: str = ""
    # Kept only if its policy repairs or quarantines.
    past: Past | None = None
    # Since when it has placeholders, and when it may have them again after a timeout.
    reserved_at: Time | None = None
    reserve_again_at: Time | None = None
    # When a fault first sent it to a repair step or a hand-over, which the breaker counts.
    repair_began: Time | None = None
    report: Report | None = None
    # The check that its policy had when its last step started.
    check: Check | None = None
    # When its last step had worked, or its roll's reboot was seen. Kept only under a heal delay.
    worked_at: Time | None = None
    # Once it has had a step, a turn stays on the record under another order too, as it is owed its check.
    turn: Turn | None = None
    # While a roll's `prepare` runs: the turn that may follow. It holds no slot.
    next_turn: Turn | None = None
    delay: Delay | None = None
    # Those that were ready before its steps. They are dropped once all are ready again.
    system_pods: tuple[SystemPod, ...] = ()
    # A canary keeps them here from then on, until its result has them.
    soak_pods: tuple[SystemPod, ...] = ()
    # The repair breakers that were open while it waited for its repair, in case the Lease is lost.
    open_breakers: dict[str, Time] = msgspec.field(default_factory=dict)

    @property
    def is_in_service(self) -> bool:
        return self.phase in (Phase.PREPARING, Phase.SETTLING, Phase.SOAKING)

    @property
    def spaced_at(self) -> datetime | None:
        """Its start, if that counts for the buffer."""
        return None if self.is_unspaced else self.started_at

    @property
    def faults(self) -> tuple[Trigger, ...]:
        return self.conditions + self.later_conditions

    @property
    def last_cordoned_at(self) -> datetime:
        return self.cordoned_again_at or self.cordoned_at

    @property
    def running(self) -> RepairAttempt | None:
        return self.attempts[-1] if self.attempts and self.attempts[-1].result is None else None

    @property
    def check_result(self) -> Ending | None:
        """Unless a step has come after it."""
        return self.attempts[-1].result if self.attempts and self.attempts[-1].kind is Kind.CHECK else None

    @property
    def last_step(self) -> RepairAttempt | None:
        """Since a person last let it out of quarantine."""
        last = next((each for each in reversed(self.attempts) if each.kind in (Kind.STEP, Kind.RETRY)), None)
        return last if last and last.kind is Kind.STEP else None

    @property
    def owes_system_pods(self) -> bool:
        """Whether the machine has been worked on, and its system pods have not been seen ready since."""
        was_worked_on = self.repair_began or (self.turn and self.turn.started) or self.last_step
        return bool(self.system_pods and was_worked_on) and not self.is_in_service

    @property
    def planned_step(self) -> RepairAttempt | None:
        return step if (step := self.last_step) and step.planned else None

    @property
    def has_left_pods(self) -> bool:
        """Whether a new drain, perhaps under other rules, could get further."""
        has_pods = self.phase is Phase.DRAINED and self.outcome is not None and self.outcome.pods_left > 0
        return self.phase is Phase.FAILED or (has_pods and not (self.running or self.handed_over_at))

    def requeued(self, expected_at: datetime) -> "Record":
        return self.replace(
            phase=Phase.SCHEDULED, expected_at=expected_at, ended_at=None, note="", outcome=None
        )

    def with_attempt(self, attempt: RepairAttempt) -> "Record":
        """Adds it, or brings the last one up to date."""
        others = (each for each in self.attempts if each.started_at != attempt.started_at)
        attempts = [*others, attempt]
        if len(attempts) > MOST_ATTEMPTS:  # A step since the last retry must stay, or it would run again.
            retried = max((at for at, each in enumerate(attempts) if each.kind is Kind.RETRY), default=0)
            del attempts[
                next(
                    (at for at, each in enumerate(attempts[:-1]) if at < retried or each.kind is Kind.CHECK),
                    0,
                )
            ]
        return self.replace(attempts=tuple(attempts))

    def with_ended(self, attempt: RepairAttempt) -> "Record":
        record, turn = self.with_attempt(attempt), self.turn
        if not (turn and attempt.planned and attempt.kind is Kind.STEP):
            return record
        done = turn.steps_done + (attempt.result is Ending.SUCCEEDED)
        return record.replace(turn=turn.replace(started=True, steps_done=done))

    def without_running(self) -> "Record":
        return self.replace(attempts=self.attempts[:-1]) if self.running else self

    def remembered(self) -> str | None:
        """What the next incident should know of this one. Letting a node out of quarantine clears it."""
        if self.past is None or self.quarantine:
            return None
        own = () if self.is_announced else (self.cordoned_at,)
        cordons, step = (*self.past.cordons, *own)[-MOST_CORDONS:], self.last_step
        known = (
            (step.name, step.ended_at)
            if step and step.result is Ending.SUCCEEDED and not step.planned
            else (self.past.step, self.past.step_at)
        )
        repaired = (self.policy, self.repair_began) if self.repair_began else self.past.repaired
        return msgspec.json.encode(Past(self.uid, cordons, *known, repaired)).decode()


@dataclass(frozen=True, slots=True)
class UnreadableRecord:
    problem: str
    owner: str | None = None


def encode_record(record: Record) -> str:
    fields = msgspec.to_builtins(record, builtin_types=[datetime])
    for key, triggers in (("conditions", record.conditions), ("laterConditions", record.later_conditions)):
        fields |= {key: list(map(str, triggers))} if triggers else {}
    return msgspec.json.encode({"version": VERSION, **with_exact_times(fields)}).decode()


def decode_record(text: str) -> Record | UnreadableRecord:
    try:
        fields = msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return UnreadableRecord("it is not a JSON object")
    owner = fields["owner"] if isinstance(fields.get("owner"), str) else None
    version = fields.pop("version", None)
    if version not in (1, VERSION):
        found = plain(str(version), 20) if isinstance(version, int) else "missing"
        return UnreadableRecord(f"its version is {found} and this release reads {VERSION}", owner)
    try:
        record = convert_stored(_migrated(fields, version), Record)
        for attempt in record.attempts:
            attempt.check()
        for turn in filter(None, (record.turn, record.next_turn)):
            turn.read()
    except (msgspec.ValidationError, UsageError) as error:
        return UnreadableRecord(f"a field is damaged ({plain(str(error), 200)})", owner)
    return record


def _migrated(stored: dict[str, Any], version: int) -> dict[str, Any]:
    """The one place that knows what earlier releases wrote."""
    fields = {key: each for key, each in stored.items() if each is not None}
    for key in fields.keys() & {"conditions", "laterConditions"}:
        texts = msgspec.convert(fields[key], list[str])
        fields[key] = [parse_condition(each) for each in texts if each != NO_FAULT]
    if isinstance(outcome := fields.get("outcome"), dict):
        fields["outcome"] = {"evicted": 0, "seconds": 0} | outcome
    return _with_an_order(fields) if version == 1 else fields


def _with_an_order(fields: dict[str, Any]) -> dict[str, Any]:
    """Version 1 did not say whose node it is. The last step does, or else the faults."""
    faults = [*fields.get("conditions", ()), *fields.get("laterConditions", ())]
    if "turn" not in fields:
        return fields | {"order": Order.FAULT if faults else Order.REQUEST}
    old = msgspec.convert(fields["turn"], dict[str, Any])
    turn = convert_stored(old | {"spec": old.get("recipe")}, Turn)
    record = convert_stored(fields | {"turn": None}, Record)
    known, step = msgspec.convert(old.get("knownFaults", 0), Count), record.last_step
    is_the_faults = bool(
        step and not record.is_in_service and (not step.planned or (known and record.running))
    )
    has_returned = record.phase is Phase.SETTLING
    has_run = any(each.kind is Kind.STEP and each.planned and each.result for each in record.attempts)
    turn = turn.replace(
        started=bool(turn.steps_done or has_run or has_returned),
        rebooted=has_returned and turn.boot_id is not None,
    )
    if turn.started and not is_the_faults and (record.quarantine or faults[known:]):
        why = record.quarantine or f"after its step it has had {faults[known].words}"
        turn = turn.failed(why, record.attempts[-1].started_at if record.attempts else record.queued_at)
    attempts = [
        each.replace(planned=True) if each.kind is Kind.CHECK and not is_the_faults else each
        for each in record.attempts
    ]
    is_first = len(record.attempts) == 1
    if is_the_faults and step and step is record.running and _would_serve(step, turn, is_first=is_first):
        attempts[-1] = step.replace(planned=True)
    order = Order.FAULT if is_the_faults else Order.TURN
    return fields | {
        "order": order,
        "turn": msgspec.to_builtins(turn),
        "attempts": msgspec.to_builtins(attempts),
    }


def _would_serve(step: RepairAttempt, turn: Turn, *, is_first: bool) -> bool:
    """Version 1 counted a fault's step for the roll, if the step did all that the roll's next step does."""
    spec = turn.read()
    if not spec.steps:  # It runs the policy's first step.
        return spec.until is Until.REPAIRED and not turn.steps_done and is_first
    return any(
        (each.source, each.on_node) == (step.source, step.on_node) and step.reboots >= each.reboots
        for each in spec.steps[turn.steps_done :][:1]
    )


def decode_unreported(text: str, uid: str) -> tuple[Record, ...]:
    records = map(decode_record, text.split("\n")) if text else ()
    return tuple(each for each in records if isinstance(each, Record) and each.uid == uid and each.report)
