"""The evidence that a node needs before it may return to service. Silence is not health."""

from dataclasses import replace
from datetime import datetime

from draino_py.core.conditions import ConditionRule
from draino_py.core.holds import Hold, HoldReason
from draino_py.core.moments import EARLIEST, format_moment
from draino_py.core.node import REQUESTED, VANISHED, Node
from draino_py.core.policy import Policy
from draino_py.core.record import Boot, Record
from draino_py.core.text import plain

# With these reasons the faults are over, so evictions stop.
RECOVERING = (HoldReason.NOT_READY, HoldReason.HEALING)


def why_not_healed(node: Node, record: Record, policy: Policy, now: datetime) -> Hold | None:
    """None means that the node may return to service."""
    for rule in (*record.faults, *policy.rules):
        if node.has_status(rule.type, rule.status):
            return Hold(HoldReason.FAULT, f"it has {describe_cause(node, (rule,))}")
    for rule in record.faults:
        if doubt := doubt_about(rule, node, record, policy):
            return doubt
    if (ready := node.condition("Ready")) and ready.status not in ("True", VANISHED):
        detail = (
            f"its conditions are clear, but it stays out until Ready is True, not {plain(ready.status, 20)}"
        )
        return Hold(HoldReason.NOT_READY, detail)
    watched = (node.condition(rule.type) for rule in (*record.faults, *policy.rules))
    clear_since = max((condition.since for condition in watched if condition), default=record.cordoned_at)
    healed_at = clear_since + max([policy.heal_delay, *(rule.duration for rule in record.conditions)])
    if now < healed_at:
        detail = f"its conditions are clear, and it counts as healed at {format_moment(healed_at)}"
        return Hold(HoldReason.HEALING, detail, healed_at)
    return None


def doubt_about(fault: ConditionRule, node: Node, record: Record, policy: Policy) -> Hold | None:
    """Why a recorded fault that the node no longer reports may still be there."""
    condition, name = node.condition(fault.type), plain(fault.type)
    if condition and condition.status == fault.status:
        return None
    if condition and condition.status not in ("True", "False", VANISHED):
        detail = f"{name} is {plain(condition.status, 20)}, which does not show that the fault is over"
        return Hold(HoldReason.SILENT, detail)
    has_rebooted = record.boot is not None and node.boot_id not in ("", record.boot.id)
    if fault.type in policy.heal_after_reboot and not has_rebooted:
        detail = (
            f"{name} counts as clear only after a reboot (--heal-after-reboot), and the bootID is the same"
        )
        return Hold(HoldReason.REBOOT, detail)
    return None


def with_faults(record: Record, node: Node, offences: tuple[ConditionRule, ...], policy: Policy) -> Record:
    """The record, with all that `why_not_healed` must remember if the detector forgets."""
    if later := tuple(rule for rule in offences if rule != REQUESTED and rule not in record.faults):
        record = replace(record, later_conditions=record.later_conditions + later)
    lasting = [rule for rule in record.faults if rule.type in policy.heal_after_reboot]
    raised = [
        condition.transition
        for rule in lasting
        if (condition := node.condition(rule.type)) and condition.status == rule.status
    ]
    raised_at = max(filter(None, raised), default=None)
    # After a reboot the old status stays until the detector starts. Only a new transition is a new fault.
    if lasting and (not record.boot or (raised_at or EARLIEST) > (record.boot.raised_at or EARLIEST)):
        return replace(record, boot=Boot(node.boot_id, raised_at))
    return record


def describe_cause(node: Node, rules: tuple[ConditionRule, ...]) -> str:
    """Such as `KernelDeadlock=True (task docker:7 blocked)`."""

    def describe(rule: ConditionRule) -> str:
        condition = node.condition(rule.type)
        message = plain(condition.message, 200) if condition and condition.status == rule.status else ""
        if rule == REQUESTED and message.startswith("by "):
            return f"a request {message}"
        name = "a request" if rule == REQUESTED else plain(f"{rule.type}={rule.status}")
        return f"{name} ({message})" if message else name

    return ", ".join(dict.fromkeys(map(describe, rules)))
