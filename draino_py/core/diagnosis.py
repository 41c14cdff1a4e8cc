"""What a node's conditions say about it, at one moment."""

from dataclasses import dataclass
from datetime import datetime

from draino_py.core.conditions import ConditionRule
from draino_py.core.health import doubt_about, why_not_healed
from draino_py.core.holds import Hold
from draino_py.core.node import REQUESTED, Node
from draino_py.core.policy import Policy
from draino_py.core.record import Record


@dataclass(frozen=True, slots=True)
class Diagnosis:
    # The listed conditions that have had their status for their duration.
    offences: tuple[ConditionRule, ...]
    # When the node began to offend or, if it does not yet, when it will. None if no listed status is present.
    offends_at: datetime | None
    # The recorded faults that are still listed, and have neither their status nor a proof that they are over.
    uncleared: tuple[ConditionRule, ...]
    # Why a node with a record may not return to service.
    unhealed: Hold | None
    urgent: bool
    # When the next duration runs out.
    changes_at: datetime | None

    @property
    def offending(self) -> bool:
        return bool(self.offences)

    @property
    def faulty(self) -> bool:
        """A request is no fault."""
        return any(rule != REQUESTED for rule in self.offences + self.uncleared)


def diagnose(node: Node, record: Record | None, policy: Policy, now: datetime) -> Diagnosis:
    due = {
        rule: condition.since + rule.duration
        for rule in policy.rules
        if (condition := node.condition(rule.type)) and condition.status == rule.status
    }
    offences = tuple(rule for rule, moment in due.items() if moment <= now)
    uncleared = tuple(
        rule
        for rule in (record.faults if record else ())
        if record and policy.lists(rule) and doubt_about(rule, node, record, policy)
    )
    return Diagnosis(
        offences=offences,
        uncleared=uncleared,
        urgent=any(rule.type in policy.urgent_conditions for rule in offences + uncleared),
        changes_at=min((moment for moment in due.values() if moment > now), default=None),
        offends_at=min(due.values(), default=None),
        unhealed=why_not_healed(node, record, policy, now) if record else None,
    )
