"""The gate before a cordon, and before and during a drain."""

from datetime import datetime

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.causes import ROLL, Before
from draino_py.core.lifecycle.fleet import Fleet, NodeSet, Scope
from draino_py.core.lifecycle.gates import budgets, pods, quorum, stops, turns
from draino_py.core.lifecycle.gates.stops import Rule
from draino_py.core.lifecycle.waits import (
    CHECK_FAILED,
    CHECKING,
    EXPLAIN,
    RAISE_LIMIT,
    Reason,
    Wait,
    unchecked,
)
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import UnreadableRecord
from draino_py.core.text import count, plain
from draino_py.core.values.durations import format_duration
from draino_py.core.values.keys import RECORD_ANNOTATION
from draino_py.core.values.times import format_time

FORGET = f"kubectl annotate node NODE {RECORD_ANNOTATION}-"
UNREADABLE = Reason("unreadable-record", "Its record is damaged, or from a later release", FORGET)
NODE_AGE = Reason("min-node-age", "The node is younger than `--min-node-age`")
MAX_CORDONED = Reason("max-cordoned", "`--max-cordoned` nodes are taken out", RAISE_LIMIT)
MAX_CORDONED_PER = Reason(
    "max-cordoned-per", "The same, among the nodes with its value of a label", RAISE_LIMIT
)
DRAIN_DELAY = Reason("drain-delay", "Its cordon is younger than `--drain-delay`")
PENDING_PODS = Reason("max-pending-pods", "Too many pods are unschedulable", RAISE_LIMIT)
CONCURRENT_DRAINS = Reason("max-concurrent-drains", "Too many drains are under way", RAISE_LIMIT)
NO_CAPACITY = Reason("require-capacity", "Its pods would not fit elsewhere", EXPLAIN)
RESERVING = Reason(
    "reserve-capacity", "Its placeholders are not all scheduled", "kubectl -n draino-reserve describe pods"
)
BUFFER = Reason("drain-buffer", "Drains start `--drain-buffer` apart", routine=True)


def why_not_take_out(case: Case, fleet: Fleet, before: Before) -> Wait | None:
    rules = _RULES_BEFORE[before]
    if case.keeps_its_pods:
        rules = [each for each in rules if each not in ABOUT_MOVING_PODS]
    return stops.first_wait(rules, case, fleet)


def record_is_unreadable(case: Case, fleet: Fleet) -> Wait | None:
    if not isinstance(record := case.node.record, UnreadableRecord):
        return None
    fix = f"run the release that wrote it, or remove it with `{FORGET}`"
    return Wait(UNREADABLE, f"the annotation {RECORD_ANNOTATION} is unreadable, as {record.problem}; {fix}")


def too_young(case: Case, fleet: Fleet) -> Wait | None:
    """Booting nodes report bad conditions for a while."""
    age = case.policy.min_node_age
    if age and fleet.now < (old_enough := case.node.created + age):
        setting = f"{case.policy.spell('min_node_age')}={format_duration(age)}"
        return Wait(NODE_AGE, f"it is younger than {setting} until {format_time(old_enough)}", old_enough)
    return None


def too_many_taken_out(case: Case, fleet: Fleet) -> Wait | None:
    waits = (_over_a_limit(case.node, each, each.taken_out, "taken out") for each in fleet.scopes(case.node))
    return next(filter(None, waits), None)


def too_many_drains_started(case: Case, fleet: Fleet) -> Wait | None:
    """More than the limit can be taken out: it was lowered, the cluster shrank, or draino left them."""
    waits = (
        _over_a_limit(case.node, each, each.drain_started, "drained") for each in fleet.scopes(case.node)
    )
    return next(filter(None, waits), None)


def _over_a_limit(node: Node, scope: Scope, nodes: NodeSet, state: str) -> Wait | None:
    for limit in () if node in nodes else scope.cordon_limits(nodes, node):
        if limit.used < limit.allowed:
            continue
        reason, of = MAX_CORDONED, f"{limit.size} nodes"
        if limit.group:
            where = "without the label" if limit.group[1] is None else f"in {plain(limit.group[1])}"
            reason, of = MAX_CORDONED_PER, f"the {of} {where}"
        used = f"{limit.used} {state}{nodes.describe(limit.group)}"
        return Wait(reason, f"{limit.flag} allows {limit.allowed} of {of}, with {used}")
    return None


def within_the_drain_delay(case: Case, fleet: Fleet) -> Wait | None:
    delay = case.policy.drain_delay
    if delay and case.record and not case.urgent and fleet.now < (due := case.record.cordoned_at + delay):
        setting = f"{case.policy.spell('drain_delay')}={format_duration(delay)}"
        return Wait(DRAIN_DELAY, f"{setting} ends at {format_time(due)}", due)
    return None


def too_many_pending_pods(case: Case, fleet: Fleet) -> Wait | None:
    pending, flag = fleet.state.pending_pods, "--max-pending-pods"
    for limit in filter(None, (scope.pending_pods_limit(pending) for scope in fleet.scopes(case.node))):
        if pending is None:
            failure = fleet.state.failures.get(flag, "")
            return unchecked(failure, flag, "the unschedulable pods have not been counted yet")
        if limit.used > limit.allowed:
            return Wait(PENDING_PODS, f"{count(pending, 'unschedulable pod')}, over {limit.flag}")
    return None


def too_many_drains(case: Case, fleet: Fleet) -> Wait | None:
    for scope in fleet.scopes(case.node):
        if (limit := scope.drains_limit()) and limit.used >= limit.allowed:
            return Wait(CONCURRENT_DRAINS, f"{count(limit.used, 'drain')} under way, and {limit.flag}")
    return None


def no_capacity(case: Case, fleet: Fleet) -> Wait | None:
    capacity, setting = fleet.state.capacity.get(case.node.name), case.policy.capacity_setting
    if not (capacity and case.needs_room):
        return None
    if capacity.unplaced and case.record and case.record.reserved_at:
        if failure := fleet.state.failures.get("--reserve-capacity"):
            return Wait(CHECK_FAILED, f"its placeholders cannot be made: {failure}")
        return Wait(RESERVING, f"{setting} waits for {capacity.unplaced}")
    return Wait(NO_CAPACITY, f"{setting} finds {capacity.shortage}") if capacity.shortage else None


def behind_another_node(case: Case, fleet: Fleet) -> Wait | None:
    """Until the node before it has started, nothing says when this one could."""
    policy = case.policy
    if case.is_spaced and policy.drain_buffer and policy.name in fleet.joining:
        return _buffer(case, max(fleet.next_start(case), fleet.now + policy.drain_buffer))
    if case.needs_room and policy.name in fleet.joining | fleet.planned_in_queue:
        return Wait(ROLL, "the node before it must first find room for its pods")
    return None


def too_soon(case: Case, fleet: Fleet) -> Wait | None:
    return _buffer(case, start) if (start := fleet.next_start(case)) > fleet.now else None


def _buffer(case: Case, start: datetime) -> Wait:
    buffer = f"{case.policy.spell('drain_buffer')}={format_duration(case.policy.drain_buffer)}"
    return Wait(BUFFER, f"drains are spaced by {buffer}", start)


def capacity_unknown(case: Case, fleet: Fleet) -> Wait | None:
    """Asked last, as the answer is costly and soon out of date."""
    capacity, flag = fleet.state.capacity.get(case.node.name), "--require-capacity"
    if case.needs_room and not (capacity and capacity.allows(fleet.emptying, fleet.now)):
        detail = f"{case.policy.capacity_setting} is looking for room for its pods"
        return unchecked(fleet.state.failures.get(flag, ""), flag, detail)
    return None


def not_first_in_line(case: Case, fleet: Fleet) -> Wait | None:
    return None if fleet.is_first(case) else Wait(CHECKING, "a node ahead of it is being looked at")


_CORDON, _QUEUE = Before.CORDON | Before.TURN, Before.QUEUE | Before.TURN
_PICK = Before.PICK | Before.PREPARE
_ALWAYS = _CORDON | _QUEUE | Before.EVICTING
# Each with the moments at which it is asked.
RULES: tuple[tuple[Rule, Before], ...] = (
    (record_is_unreadable, _CORDON | _PICK),
    (stops.being_removed, _ALWAYS | _PICK),
    (stops.paused, _ALWAYS),
    (stops.policy_not_ready, _ALWAYS),
    (stops.held_by_hand, _ALWAYS | _PICK),
    (turns.roll_says_no, _ALWAYS),
    (stops.not_triggered_yet, _ALWAYS | _PICK),
    (too_young, _CORDON | _QUEUE | _PICK),
    (stops.opted_out, Before.TURN | _PICK),
    (turns.roll_is_at_its_limit, Before.TURN),
    (stops.too_many_unhealthy, _CORDON | _QUEUE),
    (too_many_taken_out, _CORDON),
    (too_many_drains_started, Before.QUEUE),
    (quorum.needs_it, Before.TURN),
    (within_the_drain_delay, Before.QUEUE),
    (stops.outside_the_windows, _QUEUE),
    (turns.would_outlast_the_window, Before.TURN),
    (pods.pods_unknown_since_they_asked, Before.QUEUE | Before.PICK),
    (pods.pods_would_stay, Before.QUEUE | Before.PICK),
    (pods.pods_are_not_ready_to_go, Before.PICK),
    (pods.pods_ask_for_time, Before.QUEUE | Before.EVICTING),
    (budgets.in_use_by_a_drain, Before.QUEUE),
    (too_many_pending_pods, _QUEUE),
    (too_many_drains, _QUEUE),
    (no_capacity, Before.QUEUE),
    (turns.turn_cannot_work, Before.TURN),
    (stops.step_cannot_run, Before.TURN),
    (turns.no_other_node, Before.TURN),
    (behind_another_node, Before.TURN),
    (too_soon, Before.START | Before.TURN),
    (turns.an_alert_fires, Before.TURN),
    (turns.an_alert_fires_after_a_delay, Before.START),
    (turns.stepless_and_not_in_its_run, Before.START),
    (quorum.stepless_and_size_not_noted, Before.START),
    (turns.roll_is_choosing, Before.TURN),
    (budgets.in_use_by_a_turn, Before.TURN),
    (pods.pods_unknown, Before.START | Before.TURN),
    (turns.replicas_unknown, Before.START),
    (capacity_unknown, Before.START),
    (not_first_in_line, Before.START),
)
# A turn with `drain: false` is asked none of these.
ABOUT_MOVING_PODS = (
    pods.pods_unknown_since_they_asked,
    pods.pods_unknown,
    too_many_pending_pods,
    too_many_drains,
    turns.no_other_node,
    behind_another_node,
    too_soon,
    budgets.in_use_by_a_turn,
)
_RULES_BEFORE = {moment: [rule for rule, moments in RULES if moment in moments] for moment in Before}
