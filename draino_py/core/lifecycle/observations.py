"""A node's conditions as its policy reads them: dated, matched, and with the watched taints and labels."""

from dataclasses import replace
from datetime import datetime, timedelta

import msgspec

from draino_py.core.lifecycle.health import fires_at, may_be_forgotten
from draino_py.core.lifecycle.turns import is_about_downtime
from draino_py.core.objects.node import ASSUMED, RESET_REASONS, VANISHED, Condition, Node
from draino_py.core.objects.record import Order, Phase, Record
from draino_py.core.objects.stored import Stored, Time, read_stored
from draino_py.core.policy.settings import Policy
from draino_py.core.policy.triggers import Trigger
from draino_py.core.values.keys import FAULTS_ANNOTATION


def observed(node: Node, old: Node | None, policy: Policy, now: datetime) -> Node:
    """`old` is the last result for the same node. A watched condition that disappears stays as VANISHED."""
    record = node.record if isinstance(node.record, Record) else None
    faults = record.faults if record else ()
    conditions = {each.type: each for each in node.conditions}
    for trigger in (*faults, *policy.triggers):
        if (sign := trigger.sign) and not _is_assumed(conditions.get(trigger.type)):
            conditions.pop(trigger.type, None)
            if node.has_sign(*sign):
                conditions[trigger.type] = Condition(trigger.type, "True")
    if record:
        seen = (trigger for trigger in policy.triggers if old and old.condition(trigger.type))
        for trigger in (*faults, *seen):
            conditions.setdefault(trigger.type, Condition(trigger.type, VANISHED))
    if old:
        conditions |= _unrecorded_faults(node, old, conditions, policy, now)
    result, noted = [], {} if record else _noted_faults(node)
    for condition in conditions.values():
        earlier = old.condition(condition.type) if old else None
        dated = _dated(condition, earlier, now)
        if (fault := noted.get(condition.type)) and (
            condition.is_reset or fault.transition == condition.transition
        ):
            earlier = earlier if earlier and earlier.matched else fault
        if condition.type in RESET_REASONS and not record:
            dated = _remembered(dated, earlier, node, policy)
        result.append(_matched(dated, earlier, policy, node.own_record) if policy.name else dated)
    return node if tuple(result) == node.conditions else replace(node, conditions=tuple(result))


def _unrecorded_faults(
    node: Node, old: Node, shown: dict[str, Condition], policy: Policy, now: datetime
) -> dict[str, Condition]:
    """A plan sees only the latest state, so a brief fault stays in view until it has failed the turn."""
    record, turn = node.own_record, node.turn
    if not (record and turn and record.order is Order.TURN) or turn.failure:
        return {}
    kept = {}
    for rule in policy.triggers if record.phase is not Phase.PREPARING else ():
        counts = turn.started or (record.running and rule.fault not in record.faults)
        fault, new = old.condition(rule.type), shown.get(rule.type)
        if not (counts and fault) or is_about_downtime(rule) or (new and new.status == fault.status):
            continue
        if (fired := fires_at(rule, old)) and fired <= min(new.transition or now if new else now, now):
            kept[rule.type] = fault
    return kept


class _Fault(Stored, frozen=True):
    type: str
    status: str
    transition: Time | None = None
    boot_id: str = ""
    matched: tuple[tuple[str, str], ...] = ()


class _Faults(Stored, frozen=True):
    uid: str
    owner: str
    faults: tuple[_Fault, ...]


def faults_note(node: Node, policy: Policy, owner: str) -> str | None:
    """The faults that a detector's reset, or a new reason, would hide from an operator that restarts."""
    if (stored := _stored_faults(node)) and stored.owner != owner:  # Two instances would undo each other.
        return node.annotations[FAULTS_ANNOTATION]
    shown = {each.type for each in policy.triggers if node.shows(each)}
    faults = tuple(
        _Fault(each.type, each.status, each.transition, each.boot_id, each.matched)
        for each in node.conditions
        if each.type in shown and (each.boot_id or each.matched)
    )
    return msgspec.json.encode(_Faults(node.uid, owner, faults)).decode() if faults else None


def _stored_faults(node: Node) -> _Faults | None:
    stored = read_stored(text, _Faults) if (text := node.annotations.get(FAULTS_ANNOTATION)) else None
    return stored if stored and stored.uid == node.uid else None


def _noted_faults(node: Node) -> dict[str, Condition]:
    if not (stored := _stored_faults(node)):
        return {}
    return {
        each.type: Condition(
            each.type, each.status, each.transition, matched=each.matched, boot_id=each.boot_id
        )
        for each in stored.faults
    }


def _is_assumed(condition: Condition | None) -> bool:
    return condition is not None and condition.message == ASSUMED


def _dated(new: Condition, old: Condition | None, now: datetime) -> Condition:
    believable = new.transition is not None and new.transition <= now
    if old and old.status == new.status and (old.transition == new.transition or not believable):
        noticed = old.noticed if believable else old.since
    elif believable and not (old and old.transition == new.transition):
        noticed = None
    else:  # No time, one in the future, or a new status under the old one's time.
        noticed = now
    return new if noticed == new.noticed else replace(new, noticed=noticed)


def _remembered(new: Condition, old: Condition | None, node: Node, policy: Policy) -> Condition:
    """A node that still waits for its cordon has no record, so its fault is kept here through a reset."""
    if not may_be_forgotten(Trigger(new.type, "True", timedelta()), policy):
        return new
    if new.status == "True":
        is_same = old and (old.status, old.transition) == (new.status, new.transition)
        return replace(new, boot_id=old.boot_id if old and is_same else node.boot_id)
    return old if new.is_reset and old and old.boot_id and old.boot_id == node.boot_id else new


def _matched(new: Condition, old: Condition | None, policy: Policy, record: Record | None) -> Condition:
    earlier = old.matched if old and old.status == new.status else new.matched
    matched = tuple(
        patterns
        for trigger in policy.triggers
        if (trigger.type, trigger.status) == (new.type, new.status) and (patterns := trigger.patterns)
        if patterns in earlier
        or (record and trigger.title in record.triggers)
        or trigger.accepts(new.reason, new.message)
    )
    return new if matched == new.matched else replace(new, matched=matched)
