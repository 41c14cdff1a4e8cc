"""What becomes of a node when the operator is uninstalled. It asks the return gate, as the planner does."""

from dataclasses import replace
from datetime import datetime

from draino_py.core.lifecycle import ladder
from draino_py.core.lifecycle.cluster_state import ClusterState
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.forecast import cache_of
from draino_py.core.lifecycle.gates import put_back
from draino_py.core.lifecycle.health import HEALING
from draino_py.core.lifecycle.ladder import Work
from draino_py.core.objects.node import Node
from draino_py.core.objects.outcome import Leftovers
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
    if (ending := ladder.how_it_ended(attempt, work, node, None, now)) is None:
        return None
    return replace(
        node, record=record.with_attempt(attempt.replace(result=ending[0], note=ending[1], ended_at=now))
    )


def why_it_stays_out(node: Node, config: Config, now: datetime) -> str:
    """Empty if it is schedulable, or is to be uncordoned."""
    record = node.own_record
    if not node.unschedulable:
        return ""
    if not (record and record.cordoned_by and node.is_cordoned_only_by(record.cordoned_by)):
        return "someone else cordoned it" if record or not node.record else "its record cannot be read"
    if record.running:
        return f"{record.running.title} is under way"
    last = record.attempts[-1] if record.attempts else None
    if record.quarantine or (last and last.has_failed and last.planned):
        return (
            f"it is quarantined: {record.quarantine}"
            if record.quarantine
            else "a step of its roll has failed"
        )
    if record.handed_over_at and not record.faults:
        return "it was handed over to another tool"
    # Without its request and its turn, and without the remediations that are about to be deleted.
    attempts = tuple(each.replace(template_kind="") for each in record.attempts)
    cache = cache_of(
        [replace(node, request=None, record=record.replace(turn=None, attempts=attempts))], config, {}, now
    )
    cache.schedule.note_leftovers(node, Leftovers(ready=True))
    wait = put_back.why_not_return(
        cache.index.case(cache.index.nodes[node.name], now), Fleet(cache, ClusterState(), now)
    )
    if wait is put_back.CHECK_IS_DUE:
        return "it has not passed its check"
    return (
        ""
        if wait is None
        else f"{wait.detail}, so uncordon it then"
        if wait.reason is HEALING
        else wait.detail
    )
