"""Whose node it is. A node is under one order at a time: a fault's, a request's or a turn's.

| Under | And then | So |
|---|---|---|
| a turn with no step yet | a fault, or a request | that takes over, and the turn is dropped |
| a turn that has had a step | a fault | the turn fails, and the fault takes over until the node is repaired |
| a fault, or a turn with steps left | a request | the request takes over once that order has no more to do |
| a request | a fault | the request keeps the node, so no step runs |

The order never changes while a step or a check is on the record.
"""

from datetime import datetime

from draino_py.core.lifecycle import health
from draino_py.core.lifecycle.health import Diagnosis
from draino_py.core.lifecycle.turns import progress_of
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import Order, Record
from draino_py.core.policy.settings import Policy


def first_order(node: Node, found: Diagnosis, has_a_turn: bool, now: datetime) -> Order:
    """The order under which a node that is in service would be cordoned."""
    if node.request_at(now):
        return Order.REQUEST
    return Order.TURN if has_a_turn and not found.faults else Order.FAULT


def with_its_order(record: Record, node: Node, found: Diagnosis, policy: Policy, now: datetime) -> Record:
    if record.running or record.is_in_service:
        return record
    order = _next_order(record, node, found, policy, now)
    if order is not Order.TURN and record.turn and not record.turn.started:
        record = record.replace(turn=None)
    if order is record.order:
        return record
    if record.order is Order.TURN:  # The turn keeps its failure, and quarantines the node again if it must.
        record = record.replace(quarantine="")
    if order is Order.FAULT and record.past is None:
        record = record.replace(past=health.past_of(node, policy, now))
    return record.replace(order=order)


def _next_order(record: Record, node: Node, found: Diagnosis, policy: Policy, now: datetime) -> Order:
    if record.order is Order.TURN and record.turn:
        progress = progress_of(record.turn, node, record, policy)
        is_to_be_deleted = progress.is_left_to_others and not progress.spec.until.returns
        has_work_left = record.turn.started and (progress.steps or progress.is_left_to_others)
        if (is_to_be_deleted or has_work_left) and not progress.is_over:
            return Order.TURN
        if is_to_be_deleted and record.turn.cancelled and node.is_down:  # Someone may be working on it.
            return Order.TURN
        # A fault that came and went while a step was being withdrawn counts too.
        return first_order(node, found, has_a_turn=record.turn.started or not record.faults, now=now)
    has_a_fault = health.needs_repair(node, record, found, policy)
    if node.request_at(now) and not (has_a_fault and record.order is Order.FAULT):
        return Order.REQUEST
    if has_a_fault:
        return Order.FAULT
    if not (record.turn and record.turn.started):
        return record.order
    is_recovering = record.order is Order.FAULT and (
        health.why_not_healed(node, record, policy, now) or health.check_owed(record, policy)
    )
    return Order.FAULT if is_recovering else Order.TURN
