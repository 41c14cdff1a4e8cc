"""What a node's conditions say about it, at one moment."""

from dataclasses import dataclass
from datetime import datetime

from draino_py.core.lifecycle.health import doubt_about, why_not_healed
from draino_py.core.lifecycle.waits import Wait
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import Record
from draino_py.core.policy.settings import Policy
from draino_py.core.policy.triggers import REQUESTED, Trigger


@dataclass(frozen=True, slots=True)
class Diagnosis:
    # The triggers whose status has lasted their duration.
    firing: tuple[Trigger, ...]
    # When the first of them fired, or will. None if the node has no trigger's status.
    fires_at: datetime | None
    # The recorded faults that are still listed, and have neither their status nor a proof that they are over.
    uncleared: tuple[Trigger, ...]
    # Why a node with a record may not return to service.
    unhealed: Wait | None
    urgent: bool
    # When the next duration runs out.
    changes_at: datetime | None

    @property
    def triggered(self) -> bool:
        return bool(self.firing)

    @property
    def faulty(self) -> bool:
        """A request is no fault."""
        return any(rule != REQUESTED for rule in self.firing + self.uncleared)


def fires_at(trigger: Trigger, node: Node) -> datetime | None:
    """None unless the node has the trigger's status."""
    condition = node.condition(trigger.type)
    return condition.since + trigger.duration if condition and condition.status == trigger.status else None


def diagnose(node: Node, record: Record | None, policy: Policy, now: datetime) -> Diagnosis:
    due = {rule: moment for rule in policy.all_triggers if (moment := fires_at(rule, node))}
    firing = tuple(rule for rule, moment in due.items() if moment <= now)
    uncleared = tuple(
        rule
        for rule in (record.faults if record else ())
        if record and policy.lists(rule) and doubt_about(rule, node, record, policy)
    )
    return Diagnosis(
        firing=firing,
        uncleared=uncleared,
        urgent=any(rule.type in policy.urgent_conditions for rule in firing + uncleared),
        changes_at=min((moment for moment in due.values() if moment > now), default=None),
        fires_at=min(due.values(), default=None),
        unhealed=why_not_healed(node, record, policy, now) if record else None,
    )
