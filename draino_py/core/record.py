"""The `draino/record` annotation: all that must be known about a node after a crash.

docs/stored-state.md describes the format. Every later release must read what this one writes.
"""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any, TypeVar

import msgspec

from draino_py.core.conditions import ConditionRule, parse_condition
from draino_py.core.moments import format_exact_moment, parse_moment
from draino_py.core.outcome import Outcome
from draino_py.core.text import plain

RECORD_ANNOTATION = "draino/record"
VERSION = 1

T = TypeVar("T")


class Phase(StrEnum):
    SCHEDULED = "scheduled"
    DRAINING = "draining"
    DRAINED = "drained"
    FAILED = "failed"
    SKIPPED = "skipped"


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


class Boot(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """The boot in which a fault that only a reboot clears was last raised."""

    id: str
    raised_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class Record:
    owner: str
    uid: str
    phase: Phase
    conditions: tuple[ConditionRule, ...]
    # The field manager that set the cordon, if the cordon is ours to lift.
    cordoned_by: str | None
    offending_since: datetime
    cordoned_at: datetime
    queued_at: datetime
    expected_at: datetime
    started_at: datetime | None = None
    ended_at: datetime | None = None
    failures: int = 0
    # Why the drain failed or was skipped.
    note: str = ""
    stamps: tuple[Stamp, ...] = ()
    handed_over_at: datetime | None = None
    # The faults that appeared after the cordon.
    later_conditions: tuple[ConditionRule, ...] = ()
    boot: Boot | None = None
    outcome: Outcome | None = None

    @property
    def faults(self) -> tuple[ConditionRule, ...]:
        return self.conditions + self.later_conditions


@dataclass(frozen=True, slots=True)
class UnreadableRecord:
    problem: str
    owner: str | None = None


def encode_record(record: Record) -> str:
    def moment(value: datetime | None) -> str | None:
        return format_exact_moment(value) if value else None

    fields = {
        "version": VERSION,
        "owner": record.owner,
        "uid": record.uid,
        "phase": record.phase,
        "conditions": [str(rule) for rule in record.conditions],
        "cordonedBy": record.cordoned_by,
        "offendingSince": moment(record.offending_since),
        "cordonedAt": moment(record.cordoned_at),
        "queuedAt": moment(record.queued_at),
        "expectedAt": moment(record.expected_at),
        "startedAt": moment(record.started_at),
        "endedAt": moment(record.ended_at),
        "failures": record.failures,
        "note": record.note,
        "stamps": [asdict(stamp) for stamp in record.stamps],
        "handedOverAt": moment(record.handed_over_at),
        "laterConditions": [str(rule) for rule in record.later_conditions],
        "boot": msgspec.to_builtins(record.boot),
        "outcome": msgspec.to_builtins(record.outcome),
    }
    return json.dumps({key: value for key, value in fields.items() if value}, separators=(",", ":"))


def decode_record(text: str) -> Record | UnreadableRecord:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        return UnreadableRecord("it is not JSON")
    if not isinstance(fields, dict):
        return UnreadableRecord("it is not a JSON object")
    owner = fields["owner"] if isinstance(fields.get("owner"), str) else None
    version = fields.get("version")
    if version != VERSION:
        found = plain(json.dumps(version), 20)
        return UnreadableRecord(f"its version is {found} and this release reads {VERSION}", owner)
    try:
        return _read_fields(fields)
    except ValueError as error:
        return UnreadableRecord(str(error), owner)


def _read_fields(fields: dict[str, Any]) -> Record:
    def required(key: str, read: Callable[[Any], T]) -> T:
        try:
            return read(fields[key])
        except (KeyError, TypeError, ValueError):
            raise ValueError(f"its field {key} is missing or damaged") from None

    def optional(key: str, read: Callable[[Any], T]) -> T | None:
        return None if fields.get(key) is None else required(key, read)

    return Record(
        owner=required("owner", _text),
        uid=required("uid", _text),
        phase=required("phase", Phase),
        conditions=optional("conditions", _each(lambda rule: parse_condition(_text(rule)))) or (),
        cordoned_by=optional("cordonedBy", _text),
        offending_since=required("offendingSince", _moment),
        cordoned_at=required("cordonedAt", _moment),
        queued_at=required("queuedAt", _moment),
        expected_at=required("expectedAt", _moment),
        started_at=optional("startedAt", _moment),
        ended_at=optional("endedAt", _moment),
        failures=optional("failures", _count) or 0,
        note=optional("note", _text) or "",
        stamps=optional("stamps", _each(_stamp)) or (),
        handed_over_at=optional("handedOverAt", _moment),
        later_conditions=optional("laterConditions", _each(lambda rule: parse_condition(_text(rule)))) or (),
        boot=optional("boot", lambda value: msgspec.convert(value, Boot)),
        outcome=optional("outcome", lambda value: msgspec.convert(value, Outcome)),
    )


def _stamp(value: Any) -> Stamp:
    previous = None if value["previous"] is None else _text(value["previous"])
    return Stamp(StampKind(value["kind"]), _text(value["key"]), _text(value["value"]), previous)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _count(value: object) -> int:
    if not isinstance(value, int) or value < 0:
        raise TypeError
    return value


def _moment(value: object) -> datetime:
    if (moment := parse_moment(value)) is None:
        raise TypeError
    return moment


def _each(read: Callable[[Any], T]) -> Callable[[object], tuple[T, ...]]:
    def read_list(value: object) -> tuple[T, ...]:
        if not isinstance(value, list):
            raise TypeError
        return tuple(read(item) for item in value)

    return read_list
