"""What a node's conditions say about it, at one moment."""

from dataclasses import dataclass
from datetime import datetime

from draino_py.core.conditions import ConditionRule
from draino_py.core.node import REQUESTED, Node
from draino_py.core.policy import Policy
from draino_py.core.record import Record
from draino_py.core.text import plain


@dataclass(frozen=True, slots=True)
class Diagnosis:
    # The listed conditions that have had their status for their duration.
    offences: tuple[ConditionRule, ...]
    # When the node began to offend or, if it does not yet, when it will. None if no listed status is present.
    offends_at: datetime | None
    # When the node is, or will be, healed. None unless it has a record and is recovering.
    healed_at: datetime | None
    urgent: bool
    # When the next duration runs out.
    changes_at: datetime | None

    @property
    def offending(self) -> bool:
        return bool(self.offences)


def diagnose(node: Node, record: Record | None, policy: Policy, now: datetime) -> Diagnosis:
    due = {
        rule: condition.since + rule.duration
        for rule in policy.rules
        if (condition := node.condition(rule.type)) and condition.status == rule.status
    }
    offences = tuple(rule for rule, moment in due.items() if moment <= now)
    return Diagnosis(
        offences=offences,
        urgent=any(rule.type in policy.urgent_conditions for rule in offences),
        changes_at=min((moment for moment in due.values() if moment > now), default=None),
        offends_at=min(due.values(), default=None),
        healed_at=_healed_at(node, record, policy) if record and not due else None,
    )


def _healed_at(node: Node, record: Record, policy: Policy) -> datetime | None:
    if any(node.has_status(rule.type, rule.status) for rule in record.conditions):
        return None
    watched = (node.condition(rule.type) for rule in (*record.conditions, *policy.rules))
    clear_since = max((condition.since for condition in watched if condition), default=record.cordoned_at)
    return clear_since + max([policy.heal_delay, *(rule.duration for rule in record.conditions)])


def describe_cause(node: Node, rules: tuple[ConditionRule, ...]) -> str:
    """Such as `KernelDeadlock=True (task docker:7 blocked)`."""

    def describe(rule: ConditionRule) -> str:
        condition = node.condition(rule.type)
        message = condition.message if condition and condition.status == rule.status else ""
        if rule == REQUESTED:
            return f"a request {plain(message, 200)}".rstrip()
        return plain(f"{rule.type}={rule.status}") + (f" ({plain(message, 200)})" if message else "")

    return ", ".join(dict.fromkeys(map(describe, rules)))
