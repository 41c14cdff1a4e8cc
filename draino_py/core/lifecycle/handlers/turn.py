"""What only a turn has: the stages before its cordon and after its uncordon, and an end before any step."""

from dataclasses import replace

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.causes import ROLL, Before
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.gates import pods
from draino_py.core.lifecycle.gates.put_back import why_not_call_off
from draino_py.core.lifecycle.gates.take_out import why_not_take_out
from draino_py.core.lifecycle.gates.turns import before_drain_said_no, why_turn_ends
from draino_py.core.lifecycle.handlers import drain, prepare, repair
from draino_py.core.lifecycle.handlers.cordon import cordon
from draino_py.core.lifecycle.handlers.release import call_off, finish_turn, unfinished
from draino_py.core.lifecycle.permits import UNKNOWN
from draino_py.core.lifecycle.plan import Decision, Task, writes
from draino_py.core.lifecycle.turns import Progress, after_return_due
from draino_py.core.lifecycle.waits import CHECKING, Reason, Wait
from draino_py.core.lifecycle.writes import Action, Write
from draino_py.core.objects.attempts import Kind
from draino_py.core.objects.record import Phase, Record
from draino_py.core.text import plain, some
from draino_py.core.values.times import format_time

WORKLOADS = Reason("workloads", "What its drain evicted is not yet ready again", routine=True)
WORKLOAD_DOWN = Reason(
    "workload-down",
    "What its drain evicted is still not ready after `waitForWorkloads`, and holds the whole roll",
    "kubectl draino retry noderoll/ROLL",
)
PAUSE_AFTER_RETURN = Reason("pause-after-return", "Its roll pauses after each node", routine=True)
SOAK = Reason("soak", "It is a canary, and must stay healthy for its stage's `soak`", routine=True)


def preparing(case: Case, fleet: Fleet) -> Decision:
    record = case.record
    assert record
    if record.next_turn:
        return prepare.follow(case, fleet, record, record.next_turn)
    if case.progress is None:
        return writes(case, Action.RELEASE, None, "it has no turn")
    if not case.turn or case.turn.turn.cancelled:
        return call_off(case, fleet, Wait(ROLL, "a fault, a request or a cancel has come first"))
    if record.running:
        decision = repair.at_work(case, fleet)
        return replace(decision, tasks=decision.tasks | Task.LOOK)
    # The Job's answer would grow stale, so any lasting wait ends the turn.
    if not (wait := before_drain_said_no(case, fleet) or why_not_take_out(case, fleet, Before.TURN)):
        return _ask_before_drain(case, fleet, record) or cordon(case, fleet)
    return Decision(wait=wait, tasks=Task.LOOK) if wait.reason is CHECKING else call_off(case, fleet, wait)


def _ask_before_drain(case: Case, fleet: Fleet, record: Record) -> Decision | None:
    if not (case.turn and case.turn.spec.before_drain) or record.attempts:
        return None
    return replace(_start_gate(case, fleet, record), tasks=Task.LOOK)


def _start_gate(case: Case, fleet: Fleet, record: Record) -> Decision:
    wait = repair.why_not_start(case, fleet, Kind.GATE)
    return Decision(wait=wait) if wait else repair.start(case, fleet, record, Kind.GATE)


def _end_if_it_must(case: Case, fleet: Fleet) -> Decision | None:
    if not (wait := why_turn_ends(case, fleet)):
        return None
    if stays := why_not_call_off(case, fleet):
        detail = f"{wait.detail}, and it cannot be uncordoned: {stays.detail}"
        return Decision(wait=replace(stays, detail=detail), tasks=Task.LOOK, wake_at=wait.until)
    return call_off(case, fleet, wait)


def scheduled(case: Case, fleet: Fleet) -> Decision:
    if ending := None if fleet.entry(case.node).starting else _end_if_it_must(case, fleet):
        return ending
    if case.record and case.turn and case.turn.is_stuck:  # No step is left to empty it for.
        return repair.quarantine(case, case.record)
    decision, record = drain.scheduled(case, fleet), case.record
    if not (record and case.turn and case.turn.may_end):
        return decision
    if decision.wait and decision.wait.reason in pods.HOLDS:  # `beforeDrain` is asked again afterwards.
        waiting = decision.write.record if decision.write and decision.write.record else record
        return replace(decision, write=Write(Action.AMEND, case.node, waiting.replace(attempts=())))
    is_starting = decision.write and decision.write.action is Action.START
    return (_ask_before_drain(case, fleet, record) if is_starting else None) or decision


def after_the_drain(case: Case, fleet: Fleet) -> Decision:
    if case.record and case.turn and case.turn.is_stuck:
        return repair.quarantine(case, case.record)
    return _end_if_it_must(case, fleet) or repair.after_the_drain(case, fleet)


def _cordon_again(case: Case, fleet: Fleet) -> Decision:
    wait = why_not_take_out(case, fleet, Before.CORDON)
    return Decision(wait=wait) if wait else cordon(case, fleet)


def settling(case: Case, fleet: Fleet) -> Decision:
    """The node is back, and keeps its roll's slot until `afterReturn` and its workloads are done."""
    record, progress = case.record, case.progress
    assert record
    if record.running and (
        case.is_triggered or not progress or progress.turn.cancelled or progress.turn.failure
    ):
        return writes(case, Action.AMEND, record.without_running())  # The collector then deletes its Job.
    if case.is_triggered:
        return _cordon_again(case, fleet)
    if progress is None:
        return writes(case, Action.RELEASE, None, "it has no turn")
    if progress.turn.failure or progress.turn.cancelled:
        why = progress.turn.failure or "its turn was cancelled"
        return Decision(Write(Action.RELEASE, case.node, None, why, results=unfinished(case, fleet, why)))
    if record.running:
        return repair.at_work(case, fleet)
    if case.causes:  # A fault may be about to fire.
        return Decision(wait=case.causes[0].wait)
    if after_return_due(progress.turn, record):
        return _start_gate(case, fleet, record)
    return _await_capacity(case, fleet, record, progress)


def soaking(case: Case, fleet: Fleet) -> Decision:
    """The record only keeps others away. The run judges the soak."""
    if case.is_triggered:
        return _cordon_again(case, fleet)
    if fleet.soaking is None:
        return Decision(wait=UNKNOWN.no)
    if wait := fleet.soaking.get(case.node.name):
        return Decision(wait=wait)
    return writes(case, Action.RELEASE, None, "it no longer soaks")


def why_workloads_hold(case: Case, fleet: Fleet) -> Wait | None:
    """For a node that is back: the workloads that have fewer ready replicas than before its turn."""
    if not (case.record and case.record.phase is Phase.SETTLING and case.progress):
        return None
    turn, spec, unready = case.progress.turn, case.progress.spec, fleet.state.unready.get(case.node.name)
    if turn.settled_at or not (turn.workloads and spec.wait_for_workloads) or unready == []:
        return None
    permit, since = fleet.permit(turn), turn.returned_at or case.record.cordoned_at
    if None not in (turn.retried, permit.retried) and permit.retried not in ("", turn.retried):
        return None
    what = f"it waits for {some(unready, 3) if unready else 'the workloads that it evicted'} to be ready"
    if fleet.now < (overdue := since + spec.wait_for_workloads):
        return Wait(WORKLOADS, plain(what, 1000), overdue)
    ends = None if spec.max_pod_delay is None else since + spec.max_pod_delay
    if permit.is_deleted or (ends and ends <= fleet.now):
        return None
    if unready is None:
        return Wait(CHECKING, what, ends)
    goes_on = f"`{WORKLOAD_DOWN.command.replace('ROLL', turn.roll)}` goes on without that"
    return Wait(WORKLOAD_DOWN, f"{plain(what, 700)}; {goes_on}", ends)


def _await_capacity(case: Case, fleet: Fleet, record: Record, progress: Progress) -> Decision:
    turn, spec, now = progress.turn, progress.spec, fleet.now
    if turn.retried is None and (retried := fleet.permit(turn).retried) is not None:
        return writes(case, Action.AMEND, record.replace(turn=turn.replace(retried=retried)))
    if wait := why_workloads_hold(case, fleet):
        return Decision(wait=wait, tasks=Task.AWAIT_WORKLOADS)
    if spec.pause_after_return and not turn.settled_at:
        return writes(case, Action.AMEND, record.replace(turn=turn.replace(settled_at=now)))
    if now < (ends := (turn.settled_at or now) + spec.pause_after_return):
        return Decision(wait=Wait(PAUSE_AFTER_RETURN, f"pauseAfterReturn ends at {format_time(ends)}", ends))
    return finish_turn(case, fleet, Action.RELEASE, "its turn is done")
