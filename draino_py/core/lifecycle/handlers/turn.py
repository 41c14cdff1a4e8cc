"""What only a roll's turn has: a stage before the cordon, one after the uncordon, and giving it back."""

from dataclasses import replace
from datetime import timedelta

from draino_py.core.lifecycle import ladder
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.causes import Before
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.gates import pods, rolls, stops
from draino_py.core.lifecycle.gates.take_out import why_not_take_out
from draino_py.core.lifecycle.handlers import drain, repair
from draino_py.core.lifecycle.handlers.cordon import BEFORE_DRAIN, cordon, release
from draino_py.core.lifecycle.plan import Decision, Task, writes
from draino_py.core.lifecycle.rolls import memos
from draino_py.core.lifecycle.rolls.order import next_in_line
from draino_py.core.lifecycle.rolls.progress import Progress
from draino_py.core.lifecycle.waits import CHECKING, RETRY, Reason, Wait
from draino_py.core.lifecycle.writes import Action, Write
from draino_py.core.objects.attempts import Ending, Kind
from draino_py.core.objects.record import Record
from draino_py.core.objects.turn import Result
from draino_py.core.policy.repair import Verify
from draino_py.core.text import some
from draino_py.core.values.times import format_time

AFTER_RETURN = "after-return"
# A `beforeDrain` that says no is asked again after its timeout, or after this if that is shorter.
LONGEST_REST = timedelta(minutes=5)

TURN_FAILED = Reason("turn-failed", "It failed after its return", RETRY, "DrainoRollStopped", routine=True)
WORKLOADS = Reason("workloads", "What its drain evicted is not yet ready again", routine=True)
PAUSE_AFTER_RETURN = Reason("pause-after-return", "Its roll pauses after each node", routine=True)


def preparing(case: Case, fleet: Fleet) -> Decision:
    record, progress = case.record, case.progress
    assert record
    if not (progress and case.is_only_a_turn) or progress.is_dropped:
        return _put_off(case, fleet, "its turn has been put off")
    if record.running:
        decision = repair.at_work(case, fleet, preparing)
        return replace(decision, tasks=decision.tasks | Task.LOOK)
    if record.attempts and (last := record.attempts[-1]).result is not Ending.SUCCEEDED:
        not_yet = Wait(rolls.NOT_YET, f"beforeDrain says not yet: {last.note}")
        retry_at = fleet.now + min(last.timeout, LONGEST_REST)
        noted = memos.of_being_passed(case, fleet, not_yet, record.delay, retry_at)
        return Decision(Write(Action.RELEASE, case.node, None, not_yet.detail, memos=noted))
    if not record.attempts and (gate := progress.recipe.before_drain):
        if wait := stops.first_wait(stops.STOPS, case, fleet):
            # Nothing has been done to it yet, so it must not keep the turn from the others.
            return replace(_put_off(case, fleet, wait.detail), wait=wait)
        return _start(case, fleet, record, BEFORE_DRAIN, gate)
    if not (wait := why_not_take_out(case, fleet, Before.TURN)):
        return cordon(case, fleet)
    # The Job's answer would grow stale, so it is asked again when the turn can go on.
    return (
        Decision(wait=wait, tasks=Task.LOOK)
        if wait.reason is CHECKING
        else _put_off(case, fleet, wait.detail)
    )


def _put_off(case: Case, fleet: Fleet, why: str) -> Decision:
    delay = pods.delay_of(case) if case.progress and case.node.turn else None
    noted = memos.of_being_passed(case, fleet, Wait(pods.POD_DELAY, why), delay) if delay else None
    return Decision(Write(Action.RELEASE, case.node, None, why, memos=noted))


def _start(case: Case, fleet: Fleet, record: Record, name: str, gate: Verify) -> Decision:
    if wait := stops.first_wait((*stops.STOPS, stops.repair_not_ready), case, fleet):
        return Decision(wait=wait)
    attempt = ladder.gate_attempt(name, gate, fleet.config.repair_namespace, fleet.now)
    return writes(case, Action.REPAIR, record.with_attempt(attempt))


def scheduled(case: Case, fleet: Fleet) -> Decision:
    """A node that its pods hold gives its turn back as soon as another node could use it."""
    decision, use, record = drain.scheduled(case, fleet), fleet.use_of(case), case.record
    if not (record and use and case.is_only_a_turn and decision.wait) or record.started_at:
        return decision
    is_lingering = decision.wait.reason in pods.HOLDS and case.node.name in use.lingering
    is_in_the_way = is_lingering and (fleet.is_slot_wanted or next_in_line(use, fleet).queues)
    if not (decision.wait.reason is pods.PODS_STAY or is_in_the_way):
        return decision
    if case.unhealed and record.cordoned_by:
        detail = f"{decision.wait.detail}, and it is not fit to take pods again: {case.unhealed.detail}"
        return replace(decision, wait=replace(decision.wait, detail=detail))
    action = Action.UNCORDON if record.cordoned_by else Action.RELEASE
    given_back = release(case, fleet, action, f"its roll passes it, as {decision.wait.detail}")
    return replace(given_back, wait=decision.wait, tasks=Task.LOOK)


def settling(case: Case, fleet: Fleet) -> Decision:
    """The node is back, and keeps its roll's slot until its gates have passed."""
    record, progress, node = case.record, case.progress, case.node
    assert record
    if case.is_triggered:
        wait = why_not_take_out(case, fleet, Before.CORDON)
        return Decision(wait=wait) if wait else cordon(case, fleet)
    if not progress or progress.is_dropped:
        return writes(case, Action.RELEASE, None, "its turn was cancelled")
    if record.running:
        return repair.at_work(case, fleet, settling)
    if progress.failure and progress.is_superseded:
        noted = memos.of_the_turn(case, fleet, Result.WITHDRAWN, progress.failure)
        return Decision(Write(Action.RELEASE, node, None, "its roll has a new revision", memos=noted))
    if progress.failure and node.is_asked_to_retry:
        return repair.let_out(case, fleet, record)
    if progress.failure:
        return Decision(
            wait=Wait(TURN_FAILED, f"{progress.failure}; `kubectl draino retry {node.name}` goes on")
        )
    has_passed = record.attempts and record.attempts[-1].kind is Kind.GATE
    if (gate := progress.recipe.after_return) and not has_passed:
        return _start(case, fleet, record, AFTER_RETURN, gate)
    return _await_capacity(case, fleet, record, progress)


def _await_capacity(case: Case, fleet: Fleet, record: Record, progress: Progress) -> Decision:
    turn, recipe, now = progress.turn, progress.recipe, fleet.now
    deadline = (turn.returned_at or record.cordoned_at) + recipe.wait_for_workloads
    if turn.workloads and not turn.settled_at and now < deadline:
        unready = fleet.state.unready.get(case.node.name)
        if unready is None or unready:
            pods_ = some(unready, 5) if unready else "the workloads that it evicted"
            wait = Wait(
                WORKLOADS, f"it waits for {pods_} to be ready, until {format_time(deadline)}", deadline
            )
            return Decision(wait=wait, tasks=Task.AWAIT_WORKLOADS)
    if recipe.pause_after_return and not turn.settled_at:
        return writes(case, Action.AMEND, record.replace(turn=turn.replace(settled_at=now)))
    if now < (ends := (turn.settled_at or now) + recipe.pause_after_return):
        return Decision(wait=Wait(PAUSE_AFTER_RETURN, f"pauseAfterReturn ends at {format_time(ends)}", ends))
    noted = memos.of_the_turn(case, fleet, Result.DONE)
    return Decision(Write(Action.RELEASE, case.node, None, "its turn is done", memos=noted))
