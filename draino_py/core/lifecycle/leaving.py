"""What becomes of a node when the operator is uninstalled."""

from dataclasses import replace
from datetime import datetime

from draino_py.core.lifecycle import ladder
from draino_py.core.lifecycle.case import Case, examine
from draino_py.core.lifecycle.health import HEALING
from draino_py.core.lifecycle.ladder import Work
from draino_py.core.lifecycle.observations import observed
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import Order
from draino_py.core.policy.settings import Config
from draino_py.core.values.keys import DRAIN_CONDITION, WAITING_TAINT, instance_mark

MARK_PREFIX = "draino/"


def has_our_marks(node: Node, config: Config) -> bool:
    """A mark that names no instance is ours if our label filter selects the node."""
    if node.owner:
        return node.owner == config.owner
    has_a_mark = any(key.startswith(MARK_PREFIX) for key in node.annotations) or node.condition(
        DRAIN_CONDITION
    )
    is_avoided = node.has_taint(WAITING_TAINT, instance_mark(config.owner))
    return is_avoided or bool(has_a_mark and config.node_filter.matches(node.labels))


def with_its_step_ended(node: Node, work: Work, now: datetime) -> Node | None:
    """For when no operator is left to record how a step or a check went. None while it goes on."""
    if not ((record := node.own_record) and (attempt := record.running)):
        return node
    was_made = attempt.created or (attempt.reboots and ladder.has_rebooted(node, attempt))
    if not work.exists and (attempt.withdrawal or not was_made):
        return replace(node, record=record.without_running())
    work = replace(work, is_cut_off=True)  # No pod is read here, so a reboot ends the step.
    if (ending := ladder.how_it_ended(attempt, work, node, None, now)) is None:
        return None
    return replace(
        node, record=record.with_ended(attempt.replace(result=ending[0], note=ending[1], ended_at=now))
    )


def why_it_stays_out(node: Node, config: Config, now: datetime) -> str:
    """Empty if it is schedulable, or is to be uncordoned."""
    if not node.unschedulable:
        return ""
    if not (record := node.own_record):
        return why_it_must_not_return(node, config, now)
    if record.running:
        return f"{record.running.title} is under way"
    if record.quarantine:
        return f"it is quarantined: {record.quarantine}"
    if node.is_booked_out(now):
        return "it is out for a booking, and someone may be working on it"
    case = _examine(node, config, now)
    if case.progress and case.progress.is_stuck:
        return case.progress.turn.failure
    if case.progress and case.progress.turn.started and case.progress.steps:
        return "it has had only some of its roll's steps"
    if record.handed_over_at and not record.faults:
        return "it was handed over to another tool"
    if why := why_it_must_not_return(node, config, now) or (
        "it has not passed its check" if case.check else ""
    ):
        return why
    return "its system pods have not been seen ready since its step" if record.owes_system_pods else ""


def why_it_must_not_return(node: Node, config: Config, now: datetime) -> str:
    """Whatever its steps and checks. A request and a turn end with the operator, so they keep no node out."""
    record = node.own_record
    if not (record and record.cordoned_by and node.is_cordoned_only_by(record.cordoned_by)):
        return "someone else cordoned it" if record or not node.record else "its record cannot be read"
    case = _examine(node, config, now)
    if wait := next((each.wait for each in case.causes if each.order is Order.FAULT), case.unhealed):
        return f"{wait.detail}, so uncordon it then" if wait.reason is HEALING else wait.detail
    if node.leaving or node.hold:
        return f"something else is removing it: {node.leaving}" if node.leaving else f"it has {node.hold}"
    if (policy := case.policy).problem:
        return f"policy {policy.name} cannot be used: {policy.problem}"
    return f"{policy.spell('skip_uncordon')} leaves the uncordon to you" if policy.skip_uncordon else ""


def _examine(node: Node, config: Config, now: datetime) -> Case:
    policy, is_selected = config.policy_for(node.labels), config.node_filter.matches(node.labels)
    return examine(observed(node, None, policy, now), node.own_record, policy, config.owner, is_selected, now)
