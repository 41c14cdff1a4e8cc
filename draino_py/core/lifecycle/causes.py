"""Why a node is taken out: a fault, a person's request, or its turn in a roll. It may have several at once.

Each of them keeps the node out. Only the one whose order the node is under (orders.py) has a step.
"""

from dataclasses import dataclass
from datetime import datetime
from enum import Flag, auto

from draino_py.core.lifecycle import health
from draino_py.core.lifecycle.health import Diagnosis
from draino_py.core.lifecycle.ladder import steps_left
from draino_py.core.lifecycle.turns import Progress, is_about_downtime
from draino_py.core.lifecycle.upcoming import asked_words
from draino_py.core.lifecycle.waits import CANCEL, Reason, Wait
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import Order, Phase, Record
from draino_py.core.policy.node_roll import Until
from draino_py.core.policy.repair import RepairStep
from draino_py.core.policy.settings import Policy
from draino_py.core.text import plain
from draino_py.core.values.keys import NO_REMEDIATION_LABEL
from draino_py.core.values.times import format_time

REQUESTED = Reason("request", "A person asked for it", CANCEL, "DrainoDrainedNodeNotReplaced", routine=True)
BOOKED_OUT = Reason("booking", "It is out for a booking with `--for`", CANCEL, "DrainoBookingOverdue", True)
ROLL = Reason("roll", "Its roll waits for its turn, its reboot or its replacement", CANCEL, routine=True)


class Before(Flag):
    """The moments at which `why_not_take_out` is asked."""

    CORDON = auto()
    # A cordon for planned work, which takes no node out of service that it could not go on with.
    TURN = auto()
    # A roll picks its next node, and skips one that a rule holds now.
    PICK = auto()
    # The same for `prepare`, which no pod holds up.
    PREPARE = auto()
    # A cordoned node takes a place among the next drains, and then starts.
    QUEUE = auto()
    START = auto()
    EVICTING = auto()


@dataclass(frozen=True, slots=True)
class Cause:
    order: Order
    words: str
    # When it began to count, or will.
    since: datetime
    # The lowest goes first.
    rank: int
    # What a drained node then waits for.
    wait: Wait
    # Whether it takes out a node that is in service. Some only keep a node out.
    takes_out: bool = True
    before: Before = Before.CORDON
    urgent: bool = False
    # Why no pod is evicted for it.
    skip: str = ""
    # The machine is to go down, so StatefulSet pods go too.
    empties: bool = False
    # The node is meant to come back, so no autoscaler may delete it.
    returns: bool = False
    # What comes after the drain: the next step, or why only a person can go on.
    step: RepairStep | None = None
    quarantine: str = ""
    # When it gives up on a step that cannot reach the node.
    gives_up_at: datetime | None = None


def is_dead(node: Node, record: Record | None) -> bool:
    """Whether nothing can start there, and nothing can confirm that a pod has stopped."""
    return node.is_dead or bool(node.is_down and record and record.outcome and record.outcome.unconfirmed)


def fault(node: Node, record: Record | None, policy: Policy, found: Diagnosis, now: datetime) -> Cause | None:
    """Only the attempts that have ended count, so a step that is on the record is still the next one."""
    record = record and record.without_running()
    wait = health.why_still_faulty(node, record, policy) if record else None
    is_left_down = bool(record and health.is_left_down(node, record))
    if not (wait or found.fires_at or is_left_down):
        return None
    recorded = record.faults if record else ()
    counts = health.needs_repair(node, record, found, policy) if record else bool(found.faults)
    # A recorded fault counts at once when it comes back. Any other must last its duration.
    is_back = any(node.has_status(rule.type, rule.status) for rule in recorded)
    urgent = any(
        each.urgent or each.type in policy.urgent_conditions for each in found.active + found.uncleared
    )
    # No step can mend maintenance that is due, and the host may go down under any pod that stays.
    announced = {each.type for each in policy.triggers if each.lead is not None}
    showing = found.active + found.uncleared
    is_due = any(each.type in announced for each in showing)
    is_explained = is_due and all(each.type in announced or is_about_downtime(each) for each in showing)
    needs_a_step = counts and not is_explained
    step, quarantine, gives_up_at = _repair(node, record, policy, now) if needs_a_step else (None, "", None)
    is_repairable = bool(policy.repair_steps) and node.labels.get(NO_REMEDIATION_LABEL) != "true"
    since = found.fires_at or now
    return Cause(
        Order.FAULT,
        health.describe_faults(node, found.firing or tuple(filter(node.shows, policy.triggers)) or recorded),
        since=min(since, now) if counts or is_back else since,
        rank=0 if urgent else 1,
        wait=wait or Wait(health.NOT_READY if is_left_down else health.FAULT, "it is not ready"),
        takes_out=bool(found.firing),
        urgent=urgent,
        skip="" if counts or found.fires_at else "the condition that it was cordoned for is no longer listed",
        empties=is_repairable or is_due,
        returns=is_repairable and not (policy.skip_drain or (record and record.quarantine)),
        step=step,
        quarantine=quarantine,
        gives_up_at=gives_up_at,
    )


def _repair(
    node: Node, record: Record | None, policy: Policy, now: datetime
) -> tuple[RepairStep | None, str, datetime | None]:
    """A fault climbs the policy's ladder: when a step fails, the next is tried."""
    if record is None or record.order is not Order.FAULT or policy.problem:
        return None, "", None
    if why := health.too_often(record, policy):
        return None, why, None
    if not (steps := steps_left(record, policy)):
        if why := health.condemned(record, policy):
            return None, f"{why}, and no repair step is left", None
        relapse = f"it relapsed after the last repair step, {record.past.step if record.past else ''}"
        why = "its fault has outlasted every repair step" if record.last_step else relapse
        return None, why if policy.repair_steps else "", None
    dead, ready = is_dead(node, record), node.condition("Ready")
    if step := next((each for each in steps if not (each.on_node and dead)), None):
        return step, "", None
    if record.ended_at is None:
        return steps[0], "", None
    gives_up_at = max(ready.since if ready else now, record.ended_at) + steps[0].timeout
    if now >= gives_up_at:
        return None, "it stays unreachable, and every step that is left runs on it", None
    return steps[0], "", gives_up_at


def request(node: Node, now: datetime) -> Cause | None:
    if (asked := node.request_at(now)) is None:
        return None
    detail = f"it stays out until `kubectl draino cancel {node.name}`"
    wait = Wait(REQUESTED, detail)
    if asked.is_booked and node.booking and node.booking.until:
        wait = Wait(BOOKED_OUT, f"it is booked until {format_time(node.booking.until)}, and {detail}")
    return Cause(
        Order.REQUEST,
        asked_words("a booking" if asked.is_booked else "a request", plain(asked.text, 300)),
        since=min(asked.at or now, now),
        rank=2,
        wait=wait,
        empties=True,
    )


def turn(node: Node, record: Record | None, progress: Progress, now: datetime) -> Cause | None:
    is_proposed = record is None or record.phase is Phase.PREPARING
    if progress.is_over and not (progress.is_stuck or is_proposed):
        return None
    until, name = progress.spec.until, progress.turn.roll
    waits = {
        Until.REBOOTED: "its roll waits for it to be rebooted",
        Until.REPLACED: "its roll waits for it to be deleted",
        Until.DELETED: "its roll waits for it to be deleted",
        Until.CANCELLED: f"its roll waits for it to be deleted, or for `kubectl draino cancel {node.name}`",
        Until.REPAIRED: f"roll {name} has no steps, and the node's policy has none; add spec.steps",
    }
    asks_since = node.asks_since(progress.spec.only_if) or now
    failure = progress.turn.failure if progress.is_stuck else ""
    return Cause(
        Order.TURN,
        plain(f"the roll {name} {progress.turn.by}".strip(), 300),
        since=record.offending_since if record else max(min(progress.turn.round, now), asks_since),
        rank=3,
        wait=Wait(ROLL, failure or waits[until]),
        takes_out=is_proposed,
        before=Before.TURN,
        empties=True,
        returns=until.returns,
        step=None if failure else next(iter(progress.steps), None),
        quarantine=failure,
    )
