"""A roll's `prepare`: a Job that runs on a node in service, ahead of its turn. The node holds no slot."""

from dataclasses import replace
from datetime import timedelta

from draino_py.core.lifecycle import health, ladder
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.causes import ROLL
from draino_py.core.lifecycle.flaws import no_longer_watched, suspect_flaw
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.gates import system_pods
from draino_py.core.lifecycle.gates.stops import outside_the_windows
from draino_py.core.lifecycle.gates.turns import why_not_prepare
from draino_py.core.lifecycle.handlers import repair
from draino_py.core.lifecycle.handlers.release import results_with, soak_record
from draino_py.core.lifecycle.plan import Decision, writes
from draino_py.core.lifecycle.turns import result_of
from draino_py.core.lifecycle.waits import CHECKING, Reason, Wait
from draino_py.core.lifecycle.writes import Action, Write
from draino_py.core.objects.attempts import Ending, Kind
from draino_py.core.objects.record import Phase, Record
from draino_py.core.objects.system_pods import merged
from draino_py.core.objects.turn import NO_PATCH, Baseline, Result, Turn
from draino_py.core.text import plain, some
from draino_py.core.values.times import LATEST, format_time

MOST_TRIES = 3
# Between two tries, or its timeout if that is shorter.
LONGEST_REST = timedelta(minutes=1)
# It runs no longer than this before a window, or its answer would be stale.
LONGEST_LEAD = timedelta(days=1)
# The termination message by which it says that the node needs no turn.
NOTHING_TO_DO = "done"

PREPARE_FAILED = Reason(
    "prepare-backoff", "Its roll's `prepare` has failed, and is tried again", routine=True
)


def begin(case: Case, fleet: Fleet) -> Decision:
    """For a turn that a roll proposes."""
    assert case.progress
    turn, job = case.progress.turn.replace(started_at=fleet.now), case.progress.spec.prepare
    assert job
    # It answers only for what it adds, so that the steps of a later revision can mend the node.
    turn = turn.replace(
        flaws=tuple(sorted(case.node.flaws)), checked_as=case.node.uptime if turn.canary else None
    )
    if wait := fleet.refusal(case.node, Action.PREPARE) or why_not_prepare(case, fleet, turn):
        return Decision(wait=wait)
    if (closed := outside_the_windows(case, fleet)) and (closed.until or LATEST) > fleet.now + LONGEST_LEAD:
        return Decision(wait=replace(closed, until=closed.until and closed.until - LONGEST_LEAD))
    attempt = ladder.prepare_attempt(job, fleet.config.repair_namespace, fleet.now)
    record = soak_record(case.node, fleet).replace(phase=Phase.PREPARING, next_turn=turn)
    return writes(case, Action.PREPARE, record.with_attempt(attempt.replace(revision=turn.revision)))


def follow(case: Case, fleet: Fleet, record: Record, turn: Turn) -> Decision:
    """The node keeps its record between two tries, so that a bad Job reaches no further node meanwhile."""
    node, last = case.node, record.attempts[-1] if record.attempts else None
    has_run = any(
        each.result or (each.created and fleet.work(node, each).has_run) for each in record.attempts
    )
    if turn.canary and has_run and (decision := _judge_the_canary(case, fleet, record, turn)):
        return decision
    if last and last.result is Ending.SUCCEEDED:
        is_due_anyway = (spec := turn.read()).only_if or node.lacks(spec.expect)
        return _end(case, fleet, turn, is_done=last.output == NOTHING_TO_DO and not is_due_anyway)
    if last is None or case.is_triggered or node.leaving or node.is_down:
        return writes(case, Action.RELEASE, None, "its roll's prepare Job is put off")
    if last.ended_at is None:
        is_first = not (has_run or last.created or fleet.work(node, last).exists)
        return (_note_its_pods(case, fleet, record) if is_first else None) or repair.at_work(case, fleet)
    if len(record.attempts) >= MOST_TRIES:
        why = f"its roll's prepare Job has failed {MOST_TRIES} times: {last.note}"
        return _end(case, fleet, turn.failed(why, fleet.now, last.output))
    if fleet.now < (due := last.ended_at + min(last.timeout, LONGEST_REST)):
        detail = f"{last.title} has failed, and is tried again at {format_time(due)}: {last.note}"
        return Decision(wait=Wait(PREPARE_FAILED, detail, due))
    if not (wait := why_not_prepare(case, fleet, turn)):
        return repair.start(case, fleet, record, Kind.PREPARE)
    if wait.reason is CHECKING:
        return Decision(wait=wait)
    return writes(
        case, Action.RELEASE, None, plain(f"its roll's prepare Job is put off: {wait.detail}", 1000)
    )


def _note_its_pods(case: Case, fleet: Fleet, record: Record) -> Decision | None:
    if not system_pods.are_watched(case, fleet):
        return None
    if isinstance(found := system_pods.ready_now(case, fleet), Wait):
        return Decision(wait=found)
    broken = (each.replace(was_broken=True) for each in found.unready)
    pods = merged(record.system_pods, (*found.ready.values(), *broken), case.node.boot_id)
    return (
        None if pods == record.system_pods else writes(case, Action.AMEND, record.replace(system_pods=pods))
    )


def _judge_the_canary(case: Case, fleet: Fleet, record: Record, turn: Turn) -> Decision | None:
    """One that went back to the queue half broken would be skipped, and the next would get the Job."""
    if harm := _harm(case, turn):
        return _harmed(case, fleet, turn, f"while its roll's prepare Job ran, {harm}")
    # Whatever removes a node stops its pods too.
    wait = None if case.node.leaving else _doubt(case, fleet, record, turn)
    is_known = not (case.node.leaving or (wait and wait.reason is CHECKING))
    if is_known and (doubt := wait.detail if wait else "") != turn.doubt:
        return writes(case, Action.AMEND, record.replace(next_turn=turn.replace(doubt=doubt)))
    if case.is_triggered or case.node.leaving:
        return _harmed(case, fleet, turn, turn.doubt) if turn.doubt else None
    if not (wait and (ended_at := record.attempts[-1].ended_at)):
        return None
    ends = wait.until or ended_at + turn.read().wait_for_system_pods
    if is_known and fleet.now >= ends:
        return _harmed(case, fleet, turn, turn.doubt)
    return Decision(wait=replace(wait, until=ends) if is_known else wait)


def _doubt(case: Case, fleet: Fleet, record: Record, turn: Turn) -> Wait | None:
    since = "since its roll's prepare Job began"
    if fires_at := case.diagnosis.fires_at:
        return Wait(ROLL, f"{since}, it shows a condition that may be a fault", fires_at)
    if lost := no_longer_watched(turn.watched, case):
        return Wait(ROLL, f"{since}, no policy watches it for {lost} any more")
    late = (
        system_pods.not_ready(case, fleet, record.system_pods) if system_pods.are_watched(case, fleet) else []
    )
    if isinstance(late, Wait):
        return late
    return (
        Wait(system_pods.SYSTEM_PODS, plain(f"{since}, {some(late, 3)} is not ready", 500)) if late else None
    )


def _harm(case: Case, turn: Turn) -> str:
    """On a canary it counts as the Job's doing, or a Job that kills its node would go on to the next."""
    if case.node.leaving:
        return ""
    if faults := case.diagnosis.faults:
        return f"it had {health.describe_faults(case.node, faults)}"
    if lapse := case.node.lapse_since(turn.checked_as):
        return lapse
    return f"it got the {flaw}" if (flaw := suspect_flaw(turn.flaws, case)) else ""


def _harmed(case: Case, fleet: Fleet, turn: Turn, why: str) -> Decision:
    """It leaves a baseline, so that a retry does not take the harm for the node's ordinary state."""
    assert case.record
    old, flaws = case.node.baseline(turn.roll), set(turn.flaws or ())
    flaws = flaws.intersection(old.flaws) if old else flaws
    noted = tuple(each for each in case.record.system_pods if turn.owed_pods is None or not each.was_broken)
    pods = merged(turn.owed_pods or (), noted, case.node.boot_id)
    known = pods if pods or turn.read().wait_for_system_pods else None
    before = Baseline(turn.started_at, tuple(sorted(flaws)), known, turn.watched)
    return _end(case, fleet, turn.failed(why, fleet.now), baseline=before)


def _end(
    case: Case, fleet: Fleet, turn: Turn, *, is_done: bool = False, baseline: Baseline | None = None
) -> Decision:
    assert case.record
    kind, why = Result.WAITING, "it is prepared for its turn"
    if turn.failure:
        kind, why = Result.FAILED, turn.failure
    elif is_done:
        kind, why = Result.DONE, "its roll's prepare Job found nothing to do"
    result = result_of(turn, case.node, kind, why, fleet.now).replace(
        of_prepare=case.record.attempts[-1].source,
        digest=NO_PATCH,
        canary=bool(turn.failure and turn.canary),
        uptime=None,
        baseline=baseline,
    )
    return Decision(
        Write(Action.RELEASE, case.node, None, why, results=results_with(case.node, turn.roll, result))
    )
