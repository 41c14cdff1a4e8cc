"""How a record ends: the node is let go, and the result of its turn is left on it in the same write."""

from dataclasses import replace
from datetime import datetime, timedelta

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.gates import pods
from draino_py.core.lifecycle.gates.turns import NOT_YET, before_drain_said_no
from draino_py.core.lifecycle.handlers.drain import started_delay
from draino_py.core.lifecycle.plan import Decision, Task, writes
from draino_py.core.lifecycle.turns import is_ended_by_a_cancel, result_of
from draino_py.core.lifecycle.waits import DRAIN_FAILED, Wait
from draino_py.core.lifecycle.writes import Action, Write, shows
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import Order, Phase, Record
from draino_py.core.objects.turn import Baseline, Result, Results, TurnResult
from draino_py.core.policy.node_roll import MOST_ROLLS
from draino_py.core.text import plain, some

# A condition that cannot be removed then stays, as it must keep no node out of service.
TRIES_AT_THE_CONDITION = 3
# A `beforeDrain` that says no is asked again after its timeout, or after this if that is shorter.
LONGEST_REST = timedelta(minutes=5)
# Each can take 10 KiB of the node's annotations.
MOST_OTHER_BASELINES = 3


def release(case: Case, fleet: Fleet, action: Action, why: str) -> Decision:
    """Removes the record last. After a crash, it tells the next leader to finish the clean-up."""
    if decision := _hide_the_condition(case, fleet):
        return decision
    record, progress = case.record, case.progress
    if not (record and progress):
        return writes(case, action, None, why)
    turn, spec = progress.turn, progress.spec
    is_unproved = case.check or case.causes or record.owes_system_pods
    if turn.failure or turn.cancelled or not progress.has_worked or is_unproved:
        return Decision(Write(action, case.node, None, why, results=unfinished(case, fleet, why)))
    if turn.after_return or spec.pause_after_return or (turn.workloads and spec.wait_for_workloads):
        back = record.replace(phase=Phase.SETTLING, order=Order.TURN, cordoned_by=None, handed_over_at=None)
        turn = turn.replace(returned_at=fleet.now, settled_at=None, retried=fleet.permit(turn).retried)
        turn = turn.replace(checked_as=case.node.uptime if turn.canary else None)
        return writes(case, action, back.replace(turn=turn), why)
    return finish_turn(case, fleet, action, f"{why}, and its turn is done")


def _hide_the_condition(case: Case, fleet: Fleet) -> Decision | None:
    if shows(case.node, None):
        return None
    if not (wait := fleet.refusal(case.node, Action.SHOW)):
        return writes(case, Action.SHOW, None)
    may_try_again = fleet.entry(case.node).refusals[Action.SHOW].count < TRIES_AT_THE_CONDITION
    return Decision(wait=wait) if may_try_again else None


def finish_turn(case: Case, fleet: Fleet, action: Action, why: str) -> Decision:
    assert case.record
    assert case.progress
    turn, note = case.progress.turn, f"it waited for {some(case.delay.pods)}" if case.delay else ""
    if turn.is_unproved:
        note = "its step's pod was not seen to start before the reboot"
        note += ", so another canary goes" if turn.canary else ""
    result = _result(case, fleet, Result.DONE, note)
    soak = (
        soak_record(case.node, fleet).replace(stamps=case.record.stamps)
        if case.progress.turn.soak_seconds
        else None
    )
    return Decision(Write(action, case.node, soak, why, results=_with(case, result)))


def soak_record(node: Node, fleet: Fleet) -> Record:
    now = fleet.now
    return Record(
        owner=fleet.config.owner,
        uid=node.uid,
        phase=Phase.SOAKING,
        order=Order.TURN,
        offending_since=now,
        cordoned_at=now,
        queued_at=now,
        expected_at=now,
    )


def unfinished(case: Case, fleet: Fleet, why: str) -> Results:
    """The node's results, with that of a turn which ends without having passed its checks."""
    assert case.record
    assert case.progress
    turn = case.progress.turn
    if turn.failure:
        result = _result(case, fleet, Result.FAILED, turn.failure)
    elif turn.cancelled:
        is_done = is_ended_by_a_cancel(turn, case.record)
        result = _result(case, fleet, Result.DONE if is_done else Result.WITHDRAWN, "")
    elif turn.started:
        result = _result(case, fleet, Result.FAILED, f"{why} before its turn was over").replace(
            failed_at=fleet.now
        )
    else:
        result = _called_off(case, fleet, Wait(NOT_YET, why)).replace(backs_off=True)
    return _with(case, result)


def superseded(case: Case, fleet: Fleet) -> Results:
    """The node's results, with that of a turn whose place a later run's turn takes."""
    assert case.progress
    failure = case.progress.turn.failure
    note = failure or "a later run took over before its last step"
    return _with(case, _result(case, fleet, Result.FAILED if failure else Result.WAITING, note))


def call_off(case: Case, fleet: Fleet, wait: Wait) -> Decision:
    """Ends a turn before its first step. That is no failure, and the node waits for another."""
    assert case.record
    if not (decision := _hide_the_condition(case, fleet)):
        action = Action.UNCORDON if case.record.cordoned_by else Action.RELEASE
        why, results = f"its turn is put off: {wait.detail}", _with(case, _called_off(case, fleet, wait))
        decision = Decision(Write(action, case.node, None, plain(why, 1000), results=results))
    # Without the look at its pods, the reason would vanish between these two writes.
    looks = Task.LOOK if wait.reason in pods.OF_PODS else Task.NONE
    looks |= Task.AWAIT_EMPTY if case.record.phase is Phase.DRAINED else Task.NONE
    return replace(decision, wait=decision.wait or wait, tasks=looks)


def _called_off(case: Case, fleet: Fleet, wait: Wait) -> TurnResult:
    assert case.record
    assert case.progress
    retry_at: datetime | None = None
    if before_drain_said_no(case, fleet):
        retry_at = fleet.now + min(case.record.attempts[-1].timeout, LONGEST_REST)
    delay = started_delay(case, fleet)
    return _result(case, fleet, Result.WAITING, wait.detail).replace(
        reason=str(wait.reason),
        delay=delay and delay.replace(noticed_at=None),  # A notice ends with its turn.
        retry_at=retry_at,
        backs_off=wait.reason is DRAIN_FAILED,
        blocked=case.progress.turn.blocked,
    )


def _result(case: Case, fleet: Fleet, result: Result, note: str) -> TurnResult:
    assert case.progress
    turn = case.progress.turn
    turn = turn.replace(clock=fleet.entry(case.node).clock or turn.clock)
    pods, baseline = case.record.soak_pods or case.record.system_pods if case.record else (), None
    if turn.canary and turn.started and turn.flaws is not None:
        known = pods or turn.owed_pods or (() if case.progress.spec.wait_for_system_pods else None)
        baseline = Baseline(turn.started_at, turn.flaws, known, turn.watched)
    return result_of(turn, case.node, result, plain(note, 500), fleet.now).replace(baseline=baseline)


def _with(case: Case, result: TurnResult) -> Results:
    assert case.progress
    return results_with(case.node, case.progress.turn.roll, result)


def results_with(node: Node, roll: str, result: TurnResult) -> Results:
    """A baseline outlasts a `prepare` and a turn that is put off."""
    others = (each for each in node.results.items() if each[0] != roll)
    newest = dict(sorted(others, key=lambda each: each[1].ended_at or each[1].round)[-MOST_ROLLS:])
    for name in [name for name, each in newest.items() if each.baseline][:-MOST_OTHER_BASELINES]:
        newest[name] = newest[name].replace(baseline=None)
    if (old := node.results.get(roll)) and (result.result is not Result.DONE or result.of_prepare):
        result = result.replace(baseline=result.baseline or old.baseline)
    return {**newest, roll: result}
