"""What `kubectl draino cancel` and `retry` ask for. They only write annotations, and the operator answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from draino_py.core.errors import Refused
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.turns import progress_of
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import Order, Phase
from draino_py.core.objects.run import RunNode
from draino_py.core.objects.turn import Result, RollRequest, encode_requests
from draino_py.core.rolls import orders
from draino_py.core.rolls.cache import RollCache
from draino_py.core.rolls.candidates import to_go_on_from
from draino_py.core.rolls.run import Run
from draino_py.core.text import plain, some
from draino_py.core.values.keys import (
    BOOKING_ANNOTATIONS,
    REQUEST_ANNOTATION,
    RETRIED_ANNOTATION,
    RETRIED_BY_ANNOTATION,
    RETRY_ONCE_ANNOTATION,
    ROLL_REQUESTS_ANNOTATION,
)
from draino_py.core.values.times import format_exact_time

CHECKED_ONLY = "be checked, and return if it passes"


@dataclass(frozen=True, slots=True)
class Command:
    # The node's annotations to change. None removes one.
    annotations: dict[str, str | None]
    # The rolls that it asks.
    rolls: tuple[str, ...] = ()
    # For a retry: the rest of a sentence that begins with "the node will".
    effect: str = ""


def cancel(
    node: Node, cache: RollCache, by: str, roll: str | None = None, *, booking: bool = False
) -> Command:
    """A node that a person has drained loses only that request, unless a roll or its booking is named."""
    if booking and not node.booking:
        raise Refused(f"node {node.name} has no booking")
    keys = [REQUEST_ANNOTATION] if node.request and not booking else []
    keys += BOOKING_ANNOTATIONS if booking or node.is_booked_out(cache.now) else ()
    if keys and roll is None:
        return Command(dict.fromkeys(keys))
    rolls = [run.spec.roll for run in _runs(cache, roll) if _is_due_in(run, node) or _holds_up(run, node)]
    if (gone := cache.orphaned_by(node)) and roll in (None, gone) and not (node.turn and node.turn.cancelled):
        rolls.append(gone)
    if node.booking and roll is None:
        if rolls:
            raise Refused(
                f"node {node.name} is booked for later, and is in the roll {some(rolls)}; "
                f"add --booking or --roll={rolls[0]} to say which to cancel"
            )
        return Command(dict.fromkeys(BOOKING_ANNOTATIONS))
    if len(rolls) > 1:
        raise Refused(
            f"node {node.name} is in the rolls {some(rolls)}; add --roll=NAME to say which one it leaves"
        )
    if not rolls:
        raise Refused(
            f"node {node.name} was not queued by hand, and is not due in {roll or 'a roll'}; "
            f"to stop its drain, run `kubectl draino hold {node.name}`"
        )
    return Command(_asking(node, "cancel", rolls, by, cache.now), tuple(rolls))


def cancel_selected(node: Node, cache: RollCache, by: str, rolls: Sequence[str]) -> Command | None:
    """For a node of `cancel -l`: it ends the node's request, and its part in these rolls, but no booking."""
    own = [run.spec.roll for run in _runs(cache, None) if run.spec.roll in rolls and _is_due_in(run, node)]
    changes = _asking(node, "cancel", own, by, cache.now) if own else {}
    changes |= {REQUEST_ANNOTATION: None} if node.request else {}
    return Command(changes, tuple(own)) if changes else None


def rolls_due(nodes: Sequence[Node], cache: RollCache) -> list[str]:
    return [run.spec.roll for run in _runs(cache, None) if any(_is_due_in(run, node) for node in nodes)]


def _runs(cache: RollCache, roll: str | None) -> list[Run]:
    names = sorted(name for name in cache.history if roll in (None, name))
    return list(filter(None, map(cache.answering, names)))


def _is_due_in(run: Run, node: Node) -> bool:
    row, turn = run.rows.get(node.uid), node.turn
    if turn and turn.roll == run.spec.roll and not turn.cancelled:
        return True
    return bool(row and (row.stops or (run.members and row.result is Result.WAITING)))


def _holds_up(run: Run, node: Node) -> bool:
    """A node that is done holds a run up while it is out, or as its canary."""
    is_counted = run.members and node.name in run.members.counted and not run.spec.completed_at
    return node.uid in run.soaking | run.ailing or bool(is_counted and (node.unschedulable or node.is_down))


def _asking(
    node: Node, verb: Literal["cancel", "retry"], rolls: Sequence[str], by: str, now: datetime
) -> dict[str, str | None]:
    others = (each for each in node.roll_requests if each.roll not in rolls)
    requests = (*others, *(RollRequest(verb, each, now, plain(by, 300)) for each in rolls))
    return {ROLL_REQUESTS_ANNOTATION: encode_requests(requests, node.uid)}


def retry(node: Node, cache: RollCache, by: str, roll: str | None = None) -> Command:
    """Goes on after a failure. With none, it undoes a cancel, or ends a back-off."""
    case = cache.index.case(node := cache.index.nodes[node.name], cache.now)
    rows = [(run, run.rows.get(node.uid) or RunNode(node.name, node.uid)) for run in _runs(cache, roll)]
    stuck_in = case.turn.turn.roll if case.turn and case.turn.is_stuck else None
    has_failed = [run for run, row in rows if row.stops or run.spec.roll == stuck_in]
    if stuck_in and stuck_in == cache.orphaned_by(node) and roll in (None, stuck_in):
        return Command(_asking(node, "retry", [stuck_in], by, cache.now), (stuck_in,), CHECKED_ONLY)
    if not has_failed and roll is None and (command := _retry_its_drain_or_repair(case)):
        return command
    runs = has_failed or [run for run, row in rows if run.members and (row.cancelled_at or row.retry_at)]
    if not runs:
        raise Refused(f"node {node.name} has nothing to retry; see `kubectl draino explain {node.name}`")
    names = tuple(run.spec.roll for run in runs)
    if len(names) > 1 and not has_failed:
        raise Refused(
            f"node {node.name} has left the rolls {some(names)}; add --roll=NAME to say which it rejoins"
        )
    effect = "; and ".join(_effect(case, run, row) for run, row in rows if run in runs)
    if paused := [
        run.spec.roll for run in runs if run.spec.pause is not None or (run.roll and run.roll.paused)
    ]:
        effect += f"; no step starts while {some(paused)} is paused"
    return Command(_asking(node, "retry", names, by, cache.now), names, effect)


def _retry_its_drain_or_repair(case: Case) -> Command | None:
    record = case.node.own_record
    if not (record and (record.has_left_pods or (record.quarantine and record.order is not Order.TURN))):
        return None
    effect = "be queued once more"
    if record.quarantine:
        steps = case.policy.repair_steps
        first = f", with the step {steps[0].name} if it still has a fault" if steps else ""
        effect = f"leave quarantine, and its repair begin again{first}"
    return Command({RETRY_ONCE_ANNOTATION: format_exact_time(record.queued_at)}, effect=effect)


def _effect(case: Case, run: Run, row: RunNode) -> str:
    name = run.spec.roll
    if run.turn_of(case.node) and case.progress and case.record:
        turn = orders.retried(case, run.members) if case.progress.turn.failure else case.progress.turn
        steps = progress_of(turn, case.node, case.record, case.policy).steps
        first = f"the step {steps[0].name}" if steps else "its check" if turn.started else "its drain"
        repair = ""
        if case.order is Order.FAULT:
            step = case.policy.repair_steps[0] if case.policy.repair_steps else None
            repair = (
                f"first have its repair begin again with the step {step.name}, and then "
                if step
                else "first heal, and then "
            )
        return f"{repair}go on in the roll {name} with {first}"
    if case.turn and case.turn.is_stuck and case.turn.turn.roll == name:
        return f"{CHECKED_ONLY}. Its turn was in an earlier run of the roll {name}"
    if row.turn and row.turn.result is Result.DONE:
        return f"{'soak again' if row.turn.canary and not row.soak else 'count again'} in the roll {name}"
    if run.members and run.members.needs_prepare(row):
        return f"have the prepare Job of the roll {name} again"
    stage = run.members.stages_for(case.node)[-1] if run.members else None
    done = last.steps_done if stage and (last := to_go_on_from(row, case.node, stage)) else 0
    left = stage.stage.turn.steps[done:] if stage else ()
    return f"get another turn in the roll {name}" + (f", with the step {left[0].name}" if left else "")


def failed_nodes(run: Run, cache: RollCache) -> list[Node]:
    return list(filter(None, (cache.node(run.rows[uid].name, uid) for uid in sorted(run.failed))))


def held_by_workloads(roll: str, cache: RollCache) -> list[str]:
    """The nodes that are back, and whose turn has yet to see its workloads ready."""
    back = (
        node
        for node in cache.index.of_interest()
        if node.own_record and node.own_record.phase is Phase.SETTLING
    )
    return [
        node.name
        for node in back
        if (turn := node.turn)
        and turn.roll == roll
        and turn.workloads
        and not (turn.settled_at or turn.failure)
    ]


def give_up_on_lost_nodes(run: Run, by: str) -> dict[str, str]:
    """The NodeRoll's annotations. They have the leader's times, so a node that is lost later still counts."""
    times = [*(row.deleted_at for row in run.lost()), run.spec.failed_at if run.spec.failure else None]
    if not (latest := max(filter(None, times), default=None)):
        return {}
    return {RETRIED_ANNOTATION: format_exact_time(latest), RETRIED_BY_ANNOTATION: plain(by, 300)}
