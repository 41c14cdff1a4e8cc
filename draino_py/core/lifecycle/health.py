"""What a node's conditions say about it, and the evidence that its faults are over. Silence is not health."""

from dataclasses import dataclass
from datetime import datetime

from draino_py.core.lifecycle.waits import DELETE, Reason, Wait
from draino_py.core.objects.attempts import Ending, Past, recall
from draino_py.core.objects.node import ASSUMED, RESET_REASONS, VANISHED, Node
from draino_py.core.objects.record import Boot, Order, Record
from draino_py.core.policy.repair import Verify
from draino_py.core.policy.settings import Policy
from draino_py.core.policy.triggers import Trigger
from draino_py.core.text import count, plain
from draino_py.core.values.durations import format_duration
from draino_py.core.values.keys import INCIDENTS_ANNOTATION
from draino_py.core.values.times import EARLIEST, format_time

FAULT = Reason("fault", "Its fault is still there", DELETE, "DrainoDrainedNodeNotReplaced", routine=True)
SILENT = Reason("condition-unknown", "A condition that it was cordoned for is `Unknown`", DELETE)
REBOOT = Reason("awaiting-reboot", "Only a reboot clears its fault", "kubectl uncordon NODE")
NOT_READY = Reason("not-ready", "Its faults are over, but it is not ready", DELETE)
HEALING = Reason("healing", "Its conditions must stay clear for a while", routine=True)


@dataclass(frozen=True, slots=True)
class Diagnosis:
    # The faults of the triggers that have lasted their duration.
    firing: tuple[Trigger, ...]
    # When the first of them fired, or will. None if the node has no trigger's status.
    fires_at: datetime | None
    # The recorded faults that are still listed, and have neither their status nor a proof that they are over.
    uncleared: tuple[Trigger, ...]
    # The triggers that fire, or that fired and are not proved over.
    active: tuple[Trigger, ...]
    # When the next duration runs out.
    changes_at: datetime | None

    @property
    def faults(self) -> tuple[Trigger, ...]:
        return self.firing + self.uncleared


def fires_at(trigger: Trigger, node: Node) -> datetime | None:
    """None unless the node has the trigger's status."""
    if not ((condition := node.condition(trigger.type)) and node.shows(trigger)):
        return None
    if trigger.lead is None or condition.message == ASSUMED:
        return condition.since + trigger.duration
    return due - trigger.lead if (due := node.due_at(trigger)) else None


def diagnose(node: Node, record: Record | None, policy: Policy, now: datetime) -> Diagnosis:
    due = {rule: moment for rule in policy.triggers if (moment := fires_at(rule, node))}
    fired = [rule for rule, moment in due.items() if moment <= now]
    uncleared = tuple(
        rule
        for rule in (record.faults if record else ())
        if record and policy.lists(rule) and _doubt_about(rule, node, record, policy)
    )
    titles, types = record.triggers if record else (), {rule.type for rule in uncleared}
    return Diagnosis(
        firing=tuple(dict.fromkeys(rule.fault for rule in fired)),
        fires_at=min(due.values(), default=None),
        uncleared=uncleared,
        active=(*fired, *(rule for rule in policy.triggers if rule.type in types and rule.title in titles)),
        changes_at=min((moment for moment in due.values() if moment > now), default=None),
    )


def why_still_faulty(node: Node, record: Record, policy: Policy) -> Wait | None:
    for rule in (*record.faults, *policy.triggers):
        if node.shows(rule):
            return Wait(FAULT, f"it has {describe_faults(node, (rule,))}")
    if why := condemned(record, policy):
        return Wait(FAULT, why)
    return next(filter(None, (_doubt_about(rule, node, record, policy) for rule in record.faults)), None)


def why_not_healed(node: Node, record: Record, policy: Policy, now: datetime) -> Wait | None:
    if wait := why_still_faulty(node, record, policy):
        return wait
    if (ready := node.condition("Ready")) and ready.status not in ("True", VANISHED):
        status = plain(ready.status, 20)
        return Wait(NOT_READY, f"it stays out until Ready is True, not {status}")
    if not (record.faults or record.worked_at):
        return None
    watched = (node.condition(rule.type) for rule in (*record.faults, *policy.triggers))
    clear_since = max((condition.since for condition in watched if condition), default=record.cordoned_at)
    # A detector needs time to look at a machine that has just come back.
    back_since = max(ready.since if ready else EARLIEST, record.worked_at or EARLIEST)
    longest = max([policy.heal_delay, *(rule.duration for rule in record.conditions)])
    if now < (healed_at := max(clear_since + longest, back_since + policy.heal_delay)):
        detail = f"its conditions are clear, and it counts as healed at {format_time(healed_at)}"
        return Wait(HEALING, detail, healed_at)
    return None


def condemned(record: Record, policy: Policy) -> str:
    """Why the node is drained and stays out, whatever its conditions say."""
    if record.order is Order.TURN:  # A turn's failure is its roll's, and starts no repair.
        return ""
    if record.check_result in (Ending.FAILED, Ending.TIMED_OUT) and not record.attempts[-1].planned:
        return f"it failed its check: {record.attempts[-1].note}"
    return record.quarantine or too_often(record, policy)


def is_left_down(node: Node, record: Record) -> bool:
    """A repair step that leaves the node down has not worked, even if no trigger says so."""
    return bool(record.last_step and not record.planned_step and node.is_down)


def needs_repair(node: Node, record: Record, found: Diagnosis, policy: Policy) -> bool:
    return bool(found.faults or condemned(record, policy) or is_left_down(node, record))


def check_owed(record: Record, policy: Policy) -> Verify | None:
    """The policy's check, until the node has passed it. A mere request needs none."""
    if record.is_in_service or record.check_result is Ending.SUCCEEDED:
        return None
    if not (record.last_step or record.check or (record.cordoned_by and record.faults)):
        return None
    # A step is owed its check, even if its policy is gone.
    owed = record.check.verify if record.check and record.policy != policy.name else None
    return policy.verify or owed


def past_of(node: Node, policy: Policy, now: datetime) -> Past | None:
    """The node's earlier incidents, if its policy needs them."""
    if not (policy.quarantine_after or policy.repair_steps or policy.hands_over):
        return None
    return recall(node.annotations.get(INCIDENTS_ANNOTATION, ""), node.uid, policy.quarantine_within, now)


def too_often(record: Record, policy: Policy) -> str:
    times = len(record.past.cordons) + 1 if record.past else 0
    if policy.quarantine_after and times >= policy.quarantine_after:
        span = format_duration(policy.quarantine_within)
        setting = f"{policy.spell('quarantine_after')}={policy.quarantine_after}"
        return f"a fault has taken it out {count(times, 'time')} within {span} ({setting})"
    return ""


def _doubt_about(fault: Trigger, node: Node, record: Record, policy: Policy) -> Wait | None:
    """Why a recorded fault that the node no longer reports may still be there."""
    condition, name = node.condition(fault.type), plain(fault.words if fault.sign else fault.type)
    if condition and condition.status == fault.status:
        return None
    if condition and condition.status not in ("True", "False", VANISHED):
        return Wait(
            SILENT, f"{name} is {plain(condition.status, 20)}, which does not show that the fault is over"
        )
    if record.boot is not None and node.boot_id not in ("", record.boot.id):
        return None
    if _needs_reboot(fault, record, policy):
        by = policy.spell("heal_after_reboot") if fault.type in policy.heal_after_reboot else "clearedBy"
        return Wait(REBOOT, f"{name} counts as clear only after a reboot ({by}), and the bootID is the same")
    if condition and condition.is_reset and may_be_forgotten(fault, policy):
        detail = f"node-problem-detector has restarted and forgotten {name}, which only a reboot now clears"
        return Wait(REBOOT, detail)
    return None


def may_be_forgotten(fault: Trigger, policy: Policy) -> bool:
    """Unless a trigger says `clearedBy: Status`, the detector's reset is no proof of health."""
    rules = [rule for rule in policy.triggers if (rule.type, rule.status) == (fault.type, fault.status)]
    trusts_status = rules and all(rule.cleared_by == "Status" for rule in rules)
    return fault.type in RESET_REASONS and fault.status == "True" and not trusts_status


def _needs_reboot(fault: Trigger, record: Record, policy: Policy) -> bool:
    if fault.type in policy.heal_after_reboot:
        return True
    if fired := [
        rule for rule in policy.triggers if rule.type == fault.type and rule.title in record.triggers
    ]:
        return any(rule.cleared_by == "Reboot" for rule in fired)
    # Its trigger went with the policy. The boot on record says whether one asked for a reboot.
    return bool(record.triggers and record.boot and not record.boot.if_reset)


def with_faults(record: Record, node: Node, firing: tuple[Trigger, ...], policy: Policy) -> Record:
    """The record, with all that must be remembered if the detector forgets."""
    if later := tuple(rule for rule in firing if rule not in record.faults):
        record = record.replace(later_conditions=record.later_conditions + later)
    titles = (rule.title for rule in policy.triggers if rule.fault in firing and node.shows(rule))
    if policy.name and (new := tuple(title for title in titles if title not in record.triggers)):
        record = record.replace(triggers=record.triggers + new)
    asked = [rule for rule in record.faults if _needs_reboot(rule, record, policy)]
    lasting = asked + [rule for rule in record.faults if may_be_forgotten(rule, policy)]
    raised = [
        condition.transition
        for rule in lasting
        if (condition := node.condition(rule.type)) and condition.status == rule.status
    ]
    raised_at = max(filter(None, raised), default=None)
    # After a reboot the old status stays until the detector starts. Only a new transition is a new fault.
    if lasting and (not record.boot or (raised_at or EARLIEST) > (record.boot.raised_at or EARLIEST)):
        return record.replace(boot=Boot(node.boot_id, raised_at, if_reset=not asked))
    if asked and record.boot and record.boot.if_reset:
        return record.replace(boot=record.boot.replace(if_reset=False))
    return record


def describe_faults(node: Node, rules: tuple[Trigger, ...]) -> str:
    """Such as `KernelDeadlock=True (task docker:7 blocked)`."""

    def describe(rule: Trigger) -> str:
        condition = node.condition(rule.type)
        message = plain(condition.message, 200) if condition and condition.status == rule.status else ""
        return f"{plain(rule.words)} ({message})" if message else plain(rule.words)

    return ", ".join(dict.fromkeys(map(describe, rules)))
