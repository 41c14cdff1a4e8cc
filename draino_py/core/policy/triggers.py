"""Triggers: what takes a node out of service. On a command line, `Type` or `Type=Status,duration`."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import timedelta

from draino_py.core.errors import UsageError
from draino_py.core.text import nearest, plain, quoted
from draino_py.core.values.durations import format_duration, parse_duration
from draino_py.core.values.patterns import searcher

_STATUSES = {status.lower(): status for status in ("True", "False", "Unknown")}
_RIGHT_FORM = "write KernelDeadlock or Ready=False,5m"
_MAX_TYPE_LENGTH = 316  # Kubernetes' own limit for a standard condition's type.


@dataclass(frozen=True, slots=True)
class Trigger:
    """Fires once the node has shown `type` with `status` for `duration`.

    The type is usually a node condition's. It may also be a taint (`taint:KEY[:VALUE]`), a label or an
    annotation.
    """

    type: str
    status: str
    duration: timedelta
    # The rest only a DrainPolicy can set.
    name: str = ""
    reason: str = ""
    message: str = ""
    urgent: bool = False
    max_blocking_time: timedelta | None = None
    # Status, Reboot, or empty if the user did not say.
    cleared_by: str = ""
    # If set, the label or the annotation holds a time, and the trigger fires this long before it.
    lead: timedelta | None = None

    @property
    def fault(self) -> "Trigger":
        """What the record keeps: enough to tell when it is over, even if the policy is gone."""
        return Trigger(self.type, self.status, self.duration)

    @property
    def patterns(self) -> tuple[str, str] | None:
        return (self.reason, self.message) if self.reason or self.message else None

    def accepts(self, reason: str, message: str) -> bool:
        return (not self.reason or searcher(self.reason, whole=True)(reason)) and (
            not self.message or searcher(self.message)(message)
        )

    @property
    def sign(self) -> tuple[str, str, str | None] | None:
        """For a taint, a label or an annotation: its kind, its key, and the value if one is asked for."""
        kind, colon, rest = self.type.partition(":")
        if not colon or kind not in ("taint", "label", "annotation"):
            return None
        key, colon, value = rest.partition(":")
        return kind, key, value if colon else None

    @property
    def words(self) -> str:
        if sign := self.sign:
            return f"the {sign[0]} {sign[1]}" + ("" if sign[2] is None else f"={sign[2]}")
        return f"{self.type}={self.status}"

    @property
    def title(self) -> str:
        return self.name or " ".join([self.words, *(f"/{each}/" for each in self.patterns or () if each)])

    def __str__(self) -> str:
        return f"{self.type}={self.status},{format_duration(self.duration)}"


def parse_condition(text: str) -> Trigger:
    type_, equals, rest = text.partition("=")
    status, comma, duration = rest.partition(",")
    try:
        return Trigger(
            parse_type(type_.strip()),
            parse_status(status.strip()) if equals else "True",
            parse_duration(duration) if comma else timedelta(0),
        )
    except UsageError as error:
        raise UsageError(f"condition {quoted(text)}: {error}") from None


def parse_type(text: str) -> str:
    if not text:
        raise UsageError(f"the type is missing; {_RIGHT_FORM}")
    if len(text) > _MAX_TYPE_LENGTH:
        raise UsageError(f"the type is over {_MAX_TYPE_LENGTH} characters; {_RIGHT_FORM}")
    # The annotation on a cordoned node uses both as separators.
    if "," in text or ";" in text:
        raise UsageError(f"a type has no comma or semicolon; {_RIGHT_FORM}, each as an argument of its own")
    if text[0] in "-'\"\N{EN DASH}\N{EM DASH}":
        raise UsageError(f"a type cannot start with a dash or a quote; {_RIGHT_FORM}")
    if not text.isprintable():
        raise UsageError(f"the type has an invisible character; {_RIGHT_FORM}")
    return text


def parse_status(text: str) -> str:
    if text.lower() not in _STATUSES:
        raise UsageError(f"the status must be True, False or Unknown; {_RIGHT_FORM}")
    return _STATUSES[text.lower()]


def unreported_warnings(rules: Iterable[Trigger], reported_types: Collection[str]) -> list[str]:
    """One warning for each listed type that no node reports, as it may be a slip that never matches."""
    return [
        f"no node reports the condition {quoted(type_)}{_advice(type_, reported_types)}"
        for type_ in dict.fromkeys(rule.type for rule in rules if not rule.sign)
        if type_ not in reported_types
    ]


def _advice(type_: str, reported_types: Collection[str]) -> str:
    if type_.lower() in ("notready", "nodenotready"):
        return "; for a node that kubectl shows as NotReady, write Ready=False or Ready=Unknown"
    other = nearest(type_, reported_types)
    if other is None:
        reported = plain(", ".join(sorted(reported_types)), 300)
        return f"; nodes report {reported}" if reported else ""
    if other.casefold() == type_.casefold():
        return f"; types are case-sensitive, and nodes report {quoted(other)}"
    return f"; the nearest that one does is {quoted(other)}"
