"""How a run's row follows its node: turns, failures, a person's requests, the soak and the deletion."""

from datetime import datetime, timedelta

from draino_py.core.lifecycle import flaws
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.gates.pods import OF_PODS
from draino_py.core.lifecycle.health import describe_faults
from draino_py.core.lifecycle.ladder import job_name
from draino_py.core.lifecycle.turns import is_about_downtime, result_of
from draino_py.core.objects.attempts import Kind
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import Order, Phase
from draino_py.core.objects.run import LogEntry, RunNode, RunSpec, Soak, StepJob
from draino_py.core.objects.system_pods import SystemPod
from draino_py.core.objects.turn import NO_PATCH, Result, RollRequest, TurnResult, Versions
from draino_py.core.rolls.members import Members
from draino_py.core.rolls.run import Run
from draino_py.core.text import plain, short_digest, some
from draino_py.core.values.times import EARLIEST, doubling

# After a drain that failed, so that a node's pods are not moved again and again.
FIRST_BACKOFF, LONGEST_BACKOFF = timedelta(minutes=10), timedelta(days=1)
CANCELLED = "a person cancelled its turn"


def failed(row: RunNode, why: str, at: datetime, output: str = "") -> RunNode:
    """The failure of a node that a person has cancelled is logged, and stops nothing."""
    row = row.logged(LogEntry(at, "failed", note=why)).replace(failed_at=at, soak=None, output=output)
    return row if row.cancelled_at else row.replace(result=Result.FAILED, note=why, stops=True)


def with_result(row: RunNode, result: TurnResult, members: Members | None) -> RunNode:
    """Copies the result that a turn has left on the node, once."""
    if (ended_at := result.ended_at or result.round) == row.copied:
        return row
    if result.of_prepare and result.result is not Result.FAILED:
        row = row.replace(copied=ended_at, prepared_by=result.of_prepare)
        was_harmed = row.failed_at and result.baseline
        is_trusted = not (row.has_had_a_step or was_harmed or (members and members.needs_prepare(row)))
        is_spared = is_trusted and result.result is Result.DONE and row.result is Result.WAITING
        return without_a_turn(row, result.note) if is_spared else row
    if result.canary is None and members:
        result = result.replace(canary=members.stage_named(result.stage, is_canary=True).stage.has_canaries)
    row = row.replace(
        turn=result.replace(earlier={}, output="", baseline=None),
        is_unchecked=row.has_had_a_step and result.result is not Result.DONE,
        copied=ended_at,
        begun=False,
        is_changed=False,
        needs_successor=False,
        job=None,
        workloads=(),
    )
    match result.result:
        case Result.DONE:
            soak = Soak(ended_at, result.uptime) if result.canary else None
            done = row.replace(
                result=Result.DONE, note=result.note, soak=soak, cancelled_at=None, stops=False
            )
            return done.replace(skipped="", delay=None, retry_at=None, output="")
        case Result.FAILED if result.failed_at != row.failed_at:
            return failed(row, result.note, result.failed_at or ended_at, result.output)
        case Result.WITHDRAWN if row.result is Result.WAITING and not row.log:
            return row.replace(result=Result.WITHDRAWN, note=result.note or CANCELLED, cancelled_at=ended_at)
        case Result.WAITING if row.result is Result.WAITING:
            tries = row.tries + result.backs_off
            due = ended_at + doubling(FIRST_BACKOFF, tries, LONGEST_BACKOFF) if result.backs_off else None
            is_skipped = due or result.retry_at or result.reason in OF_PODS
            return row.replace(
                note=result.note,
                skipped=result.reason if is_skipped else "",
                delay=result.delay,
                tries=tries,
                retry_at=result.retry_at or due,
            )
    return row


def without_a_turn(row: RunNode, why: str) -> RunNode:
    """For a node that needs none. It proves nothing of the steps."""
    return RunNode(
        row.name, row.uid, Result.DONE, why, prepared_by=row.prepared_by, copied=row.copied, log=row.log
    )


def with_turn(row: RunNode, case: Case, now: datetime) -> RunNode:
    """For a node whose turn is on its record. The run stores the turn before the machine can be changed."""
    assert case.record
    assert case.progress
    assert case.node.turn
    progress, turn, phase = case.progress, case.node.turn, case.record.phase
    is_next = phase is Phase.DRAINED or not (progress.steps and progress.spec.drain)
    is_stored = row.begun and row.turn and (row.turn.canary, row.turn.digest) == (turn.canary, turn.digest)
    if (turn.started or is_next) and phase is not Phase.PREPARING and not is_stored:
        snapshot = result_of(turn, case.node, Result.WAITING, "", now).replace(ended_at=None)
        row = row.replace(is_unchecked=row.has_had_a_step)
        row = row.replace(turn=snapshot, begun=True, needs_successor=not progress.spec.until.returns)
        row = row.replace(lacks_a_step=row.needs_successor)
    is_in_a_step = case.record.running and case.record.running is case.record.planned_step
    if (
        is_changed := bool(turn.started or (is_in_a_step and case.record.attempts[-1].created))
    ) != row.is_changed:
        row = row.replace(is_changed=is_changed)
    if row.needs_successor:
        job = _step_job(row, case) if is_in_a_step else None
        if job and job is not row.job:  # What was seen of an earlier try says nothing of this one.
            row = row.replace(lacks_a_step=True, stepped_at=None)
        row = row.replace(job=job)
    if row.needs_successor and progress.spec.wait_for_workloads:
        row = row.replace(workloads=turn.workloads)
    if row.needs_successor and (turn.failure or not progress.steps):
        row = row.replace(lacks_a_step=bool(progress.steps))
    if turn.failure and turn.failed_at and turn.failed_at != row.failed_at:
        row = failed(row, turn.failure, turn.failed_at, turn.output)
    return row


def _step_job(row: RunNode, case: Case) -> StepJob | None:
    assert case.record
    assert case.progress
    if not (attempt := case.record.attempts[-1]).outlives_node:
        return None
    name = job_name(case.node, case.record, attempt)
    if row.job and row.job.name == name:
        return row.job
    return StepJob(name, attempt.replace(created=True, withdrawal=""), len(case.progress.steps) == 1)


def without_its_turn(row: RunNode, node: Node, now: datetime) -> RunNode:
    """A fault or a request has taken over before the first step, or someone has removed the record."""
    is_lost = row.is_changed and not (node.own_record or row.stops)
    row = row.replace(begun=False, needs_successor=False, job=None, is_changed=False)
    return failed(row, "its record was removed after its first step had begun", now) if is_lost else row


def with_request(row: RunNode, request: RollRequest, node: Node, now: datetime) -> RunNode:
    """A request counts once, however long it stays on the node."""
    entry = LogEntry(
        request.at, "cancelled" if request.verb == "cancel" else "retried", plain(request.by, 300)
    )
    if entry in row.log:
        return row
    if request.verb == "cancel":
        return _cancelled(row.logged(entry), node, now)
    row = row.logged(entry).replace(
        stops=False, cancelled_at=None, retry_at=None, tries=0, repeats=0, note=""
    )
    if not (row.turn and row.turn.result is Result.DONE):
        return row.replace(result=Result.WAITING)
    soak = row.soak or (Soak(now, node.uptime) if row.turn.canary else None)
    return row.replace(result=Result.DONE, soak=soak)


def _cancelled(row: RunNode, node: Node, now: datetime) -> RunNode:
    soak = row.soak if row.soak and row.soak.is_over else None
    row = row.replace(stops=False, cancelled_at=now, soak=soak)
    if row.result is Result.DONE:
        return row
    # The report would otherwise lose why the node was not patched.
    delay = node.own_record.delay if node.own_record else row.delay
    why = f"it had {node.hold}" if node.hold else f"it waited for {some(delay.pods)}" if delay else ""
    note = f"{CANCELLED}, after it had failed: {row.note}" if row.result is Result.FAILED else CANCELLED
    return row.replace(result=Result.WITHDRAWN, note=plain(f"{note}, while {why}" if why else note, 500))


def soak_ends(row: RunNode, members: Members | None) -> datetime:
    """An edit can make a soak longer and never shorter, as after a rename its stage can only be guessed."""
    assert row.soak
    assert row.turn
    stages = [each.stage for each in members.stages.values() if each.stage.has_canaries] if members else []
    own = [each for each in stages if each.name == row.turn.stage] or stages
    begun_with = timedelta(seconds=min(row.turn.soak_seconds, 2**33))
    return row.soak.since + max([begun_with, *(each.soak for each in own)])


def with_soak(row: RunNode, case: Case, run: Run, now: datetime) -> RunNode:
    """For a canary that soaks. One whose trigger may be about to fire soaks on."""
    assert row.soak
    ends = soak_ends(row, run.members)
    is_time_up, has_a_length = now >= ends, ends > row.soak.since
    # 0.2.0 kept no evidence, so a soak that ended under it stands.
    if (why := _why_unhealthy(case, row.soak)) and not (is_time_up and row.soak.uptime is None):
        return failed(row, f"it is a canary, and in its soak {why}", now)
    if has_a_length and row.soak.uptime and ((halt := _why_not_soaking(row, case, run)) or row.soak.halted):
        soak = row.soak.replace(since=row.soak.since if halt else now, halted=halt)
        if flaws.is_being_removed(case.node):  # Its pods may stop, and start again if it stays after all.
            soak = soak.replace(pods_ready_at=None)
        return with_harm(row.replace(soak=soak), "" if soak.lacks else ailment(row, case, run), run, now)
    # A trigger's condition has changed, so a fault may have come and gone while no operator ran.
    if has_a_length and row.soak.uptime and (signs := _signs(case)) != row.soak.signs:
        soak = row.soak.replace(since=now if row.soak.signs else row.soak.since, signs=signs)
        has_the_same_triggers = row.soak.signs.partition(" ")[0] == signs.partition(" ")[0]
        harm = "a trigger's condition changed" if has_the_same_triggers else ""
        return with_harm(row.replace(soak=soak), harm, run, now)
    # The write that removes its record is conditional, and so proves that this view of it is not stale.
    is_open = case.record and case.record.phase is Phase.SOAKING
    if has_a_length and pods_before(row, case.node, run) is not None:
        is_open = is_open or row.soak.checked_end != ends
    if is_time_up and (why or not case.diagnosis.fires_at) and not is_open:
        return row.replace(soak=row.soak.replace(is_over=True, lacks=""))
    return row


def starts_until(row: RunNode, run: Run) -> datetime:
    """A successor gets its pods, and loses its taints, some time after it is ready."""
    if not (row.replaces and row.turn and row.turn.ended_at and run.roll):
        return EARLIEST
    return row.turn.ended_at + run.roll.spec.wait_for_system_pods


def with_harm(row: RunNode, harm: str, run: Run, now: datetime) -> RunNode:
    assert row.soak
    is_harmed = harm and now >= starts_until(row, run)
    return row.replace(soak=row.soak.replace(harm=plain(harm, 400))) if is_harmed else row


def pods_before(row: RunNode, node: Node, run: Run) -> tuple[SystemPod, ...] | None:
    """None if this canary's system pods are not judged. Without a baseline, each of them must be ready."""
    if run.roll and not run.roll.spec.wait_for_system_pods:
        return None
    if before := node.baseline(run.spec.roll):
        return before.pods
    return row.soak.pods if row.soak and row.soak.uptime else None


def lasting_ailment(row: RunNode, case: Case, run: Run) -> str:
    """The one that fails the canary if it is deleted. Once a removal stops it, only a trigger adds one."""
    assert row.soak
    if not (flaws.is_being_removed(case.node) and (case.node.is_down or row.soak.lacks)):
        return ailment(row, case, run)
    faults = (each for each in case.policy.triggers if each.lead is None and not is_about_downtime(each))
    return row.soak.ailment or (ailment(row, case, run) if any(map(case.node.shows, faults)) else "")


def ailment(row: RunNode, case: Case, run: Run) -> str:
    """Why a canary holds its roll. A trigger counts before it fires, but due maintenance does not."""
    assert row.soak
    assert row.turn
    node, record = case.node, case.node.own_record
    if shown := tuple(each.fault for each in case.policy.triggers if each.lead is None and node.shows(each)):
        return plain(f"it has {describe_faults(node, shown)}", 400)
    if node.is_down:
        return "it is not ready"
    if record and record.quarantine:
        return "it is quarantined"
    if record and record.order is Order.FAULT and any(each.lead is None for each in record.faults):
        return "it is out for a fault"
    if flaw := flaws.suspect_flaw(row.turn.flaws, case):
        return f"it has the {flaw}"
    if lacks := node.lacks(run.expect):
        return plain(f"it {lacks}", 400)
    if row.soak.ailment and run.spec.expect and not (run.expect or run.roll):
        return row.soak.ailment  # Only its roll can tell which versions it must have.
    lost = flaws.no_longer_watched(row.turn.watched, case)
    return f"no policy watches it for {lost} any more" if lost else row.soak.lacks


def _why_not_soaking(row: RunNode, case: Case, run: Run) -> str:
    """A node with a cordon or a new taint gets no pods, and an invalid policy may have lost its triggers."""
    assert row.turn
    node = case.node
    if node.leaving:
        return f"it does not soak while something is removing it: {node.leaving}"
    if node.unschedulable:
        return "its soak begins again when it is uncordoned"
    if new := flaws.new_flaws(row.turn.flaws, case):
        return f"its soak begins again when its {flaws.title(new[0])} is gone"
    if lacks := node.lacks(run.expect):
        return plain(f"it does not soak while it {lacks}", 400)
    if case.policy.problem:
        return f"its soak begins again when the policy {case.policy.name} is valid"
    if lost := flaws.no_longer_watched(row.turn.watched, case):
        return f"its soak begins again when a policy watches it for {lost} again"
    return ""


def _signs(case: Case) -> str:
    """A digest of its triggers, and one of when their conditions changed."""
    changes = [str(each.transition) for each in flaws.watched_conditions(case)]
    return f"{short_digest(flaws.watched_by(case.policy))} {short_digest(changes)}"


def with_a_longer_soak(row: RunNode, members: Members, now: datetime) -> RunNode:
    """If the shorter one was over, nobody has watched since, so the soak begins again."""
    if row.soak and row.soak.is_over and now < soak_ends(row, members):
        soak = row.soak.replace(is_over=False, since=now, lacks="", ailment="", pods_ready_at=None)
        return row.replace(soak=soak)
    return row


def _why_unhealthy(case: Case, soak: Soak) -> str:
    """Maintenance that is due is no fault. It excuses no reboot, as nobody can tell what caused one."""
    node, due = case.node, {each.type for each in case.policy.triggers if each.lead is not None}
    if faults := tuple(each for each in case.diagnosis.faults if each.type not in due):
        return plain(f"it had {describe_faults(node, faults)}", 400)
    return node.lapse_since(soak.uptime)


def deleted(row: RunNode, last_seen: Case | None, run: Run, now: datetime) -> RunNode:
    """Without a last view of the node, a deletion that may have been the patch's doing counts as that."""
    if row.soak and not row.soak.is_over:
        harm, row = row.soak.lacks or row.soak.harm, row.replace(deleted_at=now)
        is_first = not any(map(_was_reclaimed, run.rows.values()))
        if is_first and last_seen and not (harm or _is_suspect(row, last_seen, run)):
            return row.replace(note="it was deleted in its soak while it was healthy, so it proves nothing")
        return failed(row, "it is a canary, and in its soak it was deleted", now)
    if row.uid in run.soaked and row.uid not in run.ailing:
        row, is_open = row.replace(deleted_at=now), run.counts[Result.WAITING] or not run.spec.completed_at
        if last_seen is None and is_open and run.rests_on(row, now):
            return failed(
                row, "it is a canary, and after its soak it was deleted while no leader watched", now
            )
    if row.result is not Result.WAITING:
        return row.replace(deleted_at=now, needs_successor=False, job=None) if row.stops or row.begun else row
    return deleted_unfinished(row, last_seen, bool(last_seen and run.turn_of(last_seen.node)), now)


def deleted_unfinished(row: RunNode, last_seen: Case | None, has_turn: bool, now: datetime) -> RunNode:
    row = row.replace(deleted_at=now)
    has_steps_left = has_turn and last_seen and last_seen.progress and len(last_seen.progress.steps) > 1
    if row.needs_successor and not (has_steps_left or (row.job and not row.job.is_last)):
        # If nobody was watching, its last step may have failed, and only its Job can tell.
        lacks_a_step = row.lacks_a_step or bool(row.stepped_at and last_seen is None)
        return row.replace(
            result=Result.DELETED, note="no new node has taken its place", lacks_a_step=lacks_a_step
        )
    row = row.replace(needs_successor=False, job=None)
    if (has_turn and _had_a_step(last_seen)) if last_seen else row.begun:
        return failed(row, "it was deleted during its turn", now).replace(result=Result.DELETED)
    return row.replace(result=Result.DELETED, note="it was deleted before any step", begun=False)


def _was_reclaimed(row: RunNode) -> bool:
    return bool(row.deleted_at and row.soak and not row.soak.is_over)


def _is_suspect(row: RunNode, case: Case, run: Run) -> bool:
    assert row.turn
    is_unwatched = flaws.no_longer_watched(row.turn.watched, case)
    is_changed = flaws.suspect_flaw(row.turn.flaws, case) or case.node.lacks(run.expect)
    return bool(case.diagnosis.fires_at or is_unwatched or is_changed)


def as_a_failed_canary(row: RunNode, run: RunSpec, why: str, now: datetime) -> RunNode:
    """For a node that has had no turn: a new one, or one that has only had `prepare`."""
    turn = TurnResult(Result.FAILED, run.revision, run.started_at, canary=True)
    return failed(row.replace(turn=turn), plain(why, 500), now)


def _had_a_step(case: Case) -> bool:
    if not (case.record and case.progress):
        return False
    return not case.progress.may_end or bool(case.record.running and case.record.running.kind is Kind.STEP)


def given_up(row: RunNode, by: str, now: datetime) -> RunNode:
    """For a deleted node, after `kubectl draino retry`."""
    row = row.logged(LogEntry(now, "retried", plain(by, 300)))
    return row.replace(stops=False, needs_successor=False)


def retired(row: RunNode, now: datetime) -> RunNode:
    """For `until: Deleted`."""
    assert row.turn
    turn = row.turn.replace(result=Result.DONE, ended_at=now, after=Versions())
    return row.replace(
        result=Result.DONE, turn=turn, needs_successor=False, begun=False, note="it is deleted"
    )


def replaced(row: RunNode, new: RunNode, node: Node, lacks: str, now: datetime) -> tuple[RunNode, RunNode]:
    """The rows of a deleted node and of its successor, which counts as done and soaks in its place."""
    assert row.turn
    turn = row.turn.replace(result=Result.DONE, ended_at=now, after=node.versions)
    soak = Soak(now, node.uptime) if turn.canary else None
    if lacks or row.lacks_a_step or (row.stepped_at and new.joined_at and new.joined_at < row.stepped_at):
        turn = turn.replace(digest=NO_PATCH)
    new = new.replace(
        result=Result.DONE, turn=turn, soak=soak, replaces=row.uid, note=f"it replaces {row.name}"
    )
    return (
        row.replace(needs_successor=False, begun=False, note=f"{node.name} has taken its place"),
        failed(new, f"{new.note}, but it {lacks}", now) if lacks else new,
    )
