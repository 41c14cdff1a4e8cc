"""A trigger as a DrainPolicy writes it."""

from dataclasses import dataclass
from datetime import timedelta

from draino_py.core.errors import UsageError
from draino_py.core.policy.fields import read_fields
from draino_py.core.policy.flags import duration, flags_of, option, switch
from draino_py.core.policy.triggers import Trigger, parse_status, parse_type
from draino_py.core.policy.values import one_of, parse_name
from draino_py.core.text import quoted
from draino_py.core.values.labels import is_qualified_name
from draino_py.core.values.patterns import searcher
from draino_py.core.values.selectors import is_label_value

LONGEST_PATTERN = 256
EXACTLY_ONE = "set exactly one of condition, taint, label, dueAt.label and dueAt.annotation"
LEAD_OR_FOR = "write lead with dueAt, and `for` with any other trigger"


def _parse_pattern(text: str) -> str:
    if len(text) > LONGEST_PATTERN:
        raise UsageError(f"the pattern is over {LONGEST_PATTERN} characters; split it over two triggers")
    searcher(text)
    return text


def _parse_sign(text: str) -> str:
    key, equals, value = text.partition("=")
    if not (is_qualified_name(key) and is_label_value(value)):
        raise UsageError(f"{quoted(text)} is not KEY or KEY=VALUE; write one such as example.com/retire=true")
    return f"{key}:{value}" if equals else key


def _parse_condition_type(text: str) -> str:
    if "=" in text or ":" in text:
        raise UsageError(f"{quoted(text)} is not a type; write it alone, and the rest as `status` and `for`")
    return parse_type(text.strip())


def _parse_key(text: str) -> str:
    if not is_qualified_name(text):
        raise UsageError(f"{quoted(text)} is not a key; write one such as example.com/maintenance-time")
    return text


@dataclass(frozen=True, slots=True)
class DueAt:
    label: str | None = option("KEY", _parse_key, "A label that holds the time, in Unix seconds.")
    annotation: str | None = option("KEY", _parse_key, "An annotation, in RFC 3339 or Unix seconds.")


@dataclass(frozen=True, slots=True)
class TriggerSpec:
    name: str | None = option("NAME", parse_name, "Names it in the record and in `kubectl draino status`.")
    condition: str | None = option("TYPE", _parse_condition_type, "The type of a node condition.")
    status: str = option("True|False|Unknown", parse_status, "The condition's faulty status.", "True")
    reason: str | None = option("PATTERN", _parse_pattern, "RE2 that must match the whole reason.")
    message: str | None = option("PATTERN", _parse_pattern, "RE2 to search for in the message.")
    taint: str | None = option("KEY[=VALUE]", _parse_sign, "A taint of the node, of any effect.")
    label: str | None = option("KEY[=VALUE]", _parse_sign, "A label of the node.")
    for_: timedelta = duration("0s", "How long it must last.")
    lead: timedelta = duration("1h", "With `dueAt`, how long before that time the trigger fires.")
    urgent: bool = switch("It goes first, and ignores windows, the delay and the buffer.")
    max_blocking_time: timedelta | None = duration(None, "In place of the policy's, for this fault.")
    cleared_by: str | None = option(
        "Status|Reboot",
        one_of("Status", "Reboot"),
        "With Reboot, it lasts until a new `bootID`. If left out, it does so only when node-problem-detector "
        "resets it.",
    )


def read_trigger(raw: object, path: str, problems: list[str]) -> Trigger | None:
    """One with a bad pattern comes without it, so that the nodes that it may mean are seen to wait."""
    known = len(problems)
    values = read_fields(flags_of(TriggerSpec), raw, path, problems, ("dueAt",))
    due_at = read_fields(flags_of(DueAt), values.pop("dueAt", {}), f"{path}.dueAt", problems)
    spec = TriggerSpec(**values)
    signs = {key: values[key] for key in values.keys() & {"taint", "label"}}
    if len(signs) + len(due_at) + bool(spec.condition) != 1:
        if len(problems) == known:
            problems.append(f"{path}: {EXACTLY_ONE}")
        return None
    if ("for_" if due_at else "lead") in values:
        problems.append(f"{path}: {LEAD_OR_FOR}")
        return None
    if not spec.condition and values.keys() & {"status", "reason", "message"}:
        problems.append(f"{path}: status, reason and message go only with a condition")
        return None
    return Trigger(
        spec.condition or ":".join(*(signs | due_at).items()),
        spec.status,
        spec.for_,
        name=spec.name or "",
        reason=spec.reason or "",
        message=spec.message or "",
        urgent=spec.urgent,
        max_blocking_time=spec.max_blocking_time,
        cleared_by=spec.cleared_by or "",
        lead=spec.lead if due_at else None,
    )
