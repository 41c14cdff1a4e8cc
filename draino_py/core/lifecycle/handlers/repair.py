"""The stages from the end of a node's drain until it is back in service, or quarantined."""

from collections.abc import Callable
from dataclasses import replace

from draino_py.core.lifecycle import ladder, marks
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.gates import put_back, rolls, stops, take_down
from draino_py.core.lifecycle.gates.put_back import REPAIR, why_not_return
from draino_py.core.lifecycle.gates.take_down import why_not_take_down
from draino_py.core.lifecycle.handlers import drain
from draino_py.core.lifecycle.handlers.cordon import release
from draino_py.core.lifecycle.health import HEALING
from draino_py.core.lifecycle.ladder import Work
from draino_py.core.lifecycle.plan import Decision, Task, writes
from draino_py.core.lifecycle.rolls.progress import after_its_step, retried
from draino_py.core.lifecycle.waits import CHECK_FAILED, CHECKING, RETRY, Reason, Wait, unchecked
from draino_py.core.lifecycle.writes import Action
from draino_py.core.objects.attempts import Check, Ending, Kind, Past, RepairAttempt
from draino_py.core.objects.record import Phase, Record
from draino_py.core.text import plain, some
from draino_py.core.values.keys import OUT_OF_SERVICE_TAINT

Handler = Callable[[Case, Fleet], Decision]

DRAIN_IS_OVER = (Phase.DRAINED, Phase.FAILED, Phase.SKIPPED)
DRAIN_FAILED = Reason("drain-failed", "Its drain has failed", RETRY, "DrainoDrainFailed", routine=True)
QUARANTINED = Reason("quarantined", "It is quarantined", RETRY, "DrainoNodeQuarantined", routine=True)


def after_the_drain(case: Case, fleet: Fleet) -> Decision:
    record, cause = case.record, case.causes[0]
    assert record
    if decision := drain.queue_again(case, fleet, record):
        return decision
    if cause.quarantine:
        why = plain(cause.quarantine, 500)
        return writes(case, Action.QUARANTINE, record.replace(quarantine=why), why)
    if record.phase is Phase.SKIPPED:
        return drain.skip(case, fleet, record)
    # What holds a dead node's drain up will never answer.
    if record.phase is Phase.FAILED and not (cause.step and case.is_dead):
        return Decision(wait=Wait(DRAIN_FAILED, f"`kubectl draino retry {case.node.name}` tries it again"))
    if wait := rolls.its_step_must_wait(case, fleet):
        return _without_the_rolls_step(case, fleet, wait)
    if case.progress and case.progress.recipe.windows and case.has_a_step_only_for_its_roll:
        # The roll's window is open, and the policy's may never be open at the same time.
        case = replace(case, policy=replace(case.policy, drain_windows=()))
    if case.skip or not (cause.step or (case.policy.hands_over and not record.handed_over_at)):
        return Decision(wait=cause.wait)
    wait = why_not_take_down(case, fleet)
    tasks = (
        Task.NONE if case.is_dead or (wait and wait.reason not in take_down.EMPTYING) else Task.AWAIT_EMPTY
    )
    return replace(Decision(wait=wait) if wait else _take_down(case, fleet, record), tasks=tasks)


def _without_the_rolls_step(case: Case, fleet: Fleet, wait: Wait) -> Decision:
    """A fault's own repair goes on meanwhile. A hand-over does not, or two tools would work on the node."""
    turn, *others = case.causes
    if not any(each.step or each.quarantine for each in others):
        return Decision(wait=wait)
    decision = after_the_drain(replace(case, causes=(*others, replace(turn, step=None))), fleet)
    return replace(decision, wake_at=wait.until)


def _take_down(case: Case, fleet: Fleet, record: Record) -> Decision:
    if not case.is_planned:
        record = record.replace(repair_began=record.repair_began or fleet.now)
    if case.step:
        attempt = ladder.step_attempt(case.step, case.node, fleet.config.repair_namespace, fleet.now)
        record = record.replace(check=case.policy.verify and Check.of(case.policy.verify))
        return writes(case, Action.REPAIR, record.with_attempt(attempt.replace(planned=case.is_planned)))
    leftovers = fleet.entry(case.node).leftovers
    attached = (
        f", though still attached to {some(leftovers.volumes)}" if leftovers and leftovers.volumes else ""
    )
    handed = marks.marked(record.replace(handed_over_at=fleet.now), case, marks.hand_over_marks(case.policy))
    return writes(case, Action.HAND_OVER, handed, f"it is empty{attached}")


def recovering(case: Case, fleet: Fleet) -> Decision:
    record, entry = case.record, fleet.entry(case.node)
    assert record
    if entry.outcome and not entry.is_refused:
        return drain.finish(case, fleet, record, entry.outcome)
    if not (wait := why_not_return(case, fleet)):
        why = "it is fit for service" if record.turn and not record.faults else "it has healed"
        if record.cordoned_by:
            return release(case, fleet, Action.UNCORDON, why)
        return release(case, fleet, Action.RELEASE, f"{why}, and the cordon is someone else's")
    if record.phase is Phase.DRAINING:
        return replace(drain.halt(case, record, "the node is recovering"), wait=wait)
    if wait is put_back.CHECK_IS_DUE and case.check:
        attempt = ladder.check_attempt(case.check, fleet.config.repair_namespace, fleet.now)
        return writes(case, Action.REPAIR, record.with_attempt(attempt))
    if record.handed_over_at and wait.reason in (put_back.SKIP_UNCORDON, stops.HOLD):
        # Or the other tool would go on rebooting it.
        return replace(writes(case, Action.TAKE_BACK, record.replace(handed_over_at=None)), wait=wait)
    return Decision(wait=wait)


def at_work(case: Case, fleet: Fleet, started_by: Handler | None = None) -> Decision:
    """A step or a check is on the record. That comes first, so that no crash makes its Job twice."""
    record, node, now = case.record, case.node, fleet.now
    assert record
    attempt = record.attempts[-1]
    work = fleet.work(node, attempt)
    if not attempt.created:
        return _create(case, fleet, record, attempt, work, started_by)
    if work.exists is None:
        return Decision(wait=unchecked(work.message, attempt.title, f"{attempt.title} is being looked up"))
    if attempt.withdrawal:
        return _withdrawing(case, record, attempt, work)
    if why := ladder.why_not_tried(attempt, work, now):
        return _withdraw(case, record, work, why)
    under_way = put_back.under_way(attempt)
    if not work.has_run:
        # Its pod could start at any time, so the gate must still be open.
        fresh = _if_not_yet_tried(case, fleet, record, started_by)
        # On the node, the step's own pod would count as one that is left.
        undecided = take_down.EMPTYING if attempt.on_node else (CHECKING, CHECK_FAILED, take_down.VOLUMES)
        if not (_is_still_due(attempt, fresh) or (fresh.wait and fresh.wait.reason in undecided)):
            return _withdraw(case, record, work, fresh.wait.detail if fresh.wait else "it is no longer due")
        tasks = Task.NONE if attempt.on_node else fresh.tasks & Task.AWAIT_EMPTY
        if obstacle := ladder.obstacle_to(work, now):
            if attempt.reboots and ladder.has_rebooted(node, attempt):  # Not by this step, then.
                return writes(case, Action.AMEND, record.with_attempt(attempt.replace(boot_id=node.boot_id)))
            return Decision(wait=_cannot_start(attempt, obstacle), tasks=tasks, wake_at=attempt.deadline)
        return Decision(wait=under_way, tasks=tasks, wake_at=work.created_at + ladder.POD_PATIENCE)
    if _proves_it_off(case, record, attempt, work):
        if wait := stops.first_wait(stops.STOPS, case, fleet):
            return Decision(wait=wait)
        return writes(case, Action.FENCE, record.replace(fenced=True), attempt.title)
    has_worked = ladder.has_worked(attempt, work, node)
    is_undated = attempt.kind is Kind.STEP and (record.worked_at or attempt.started_at) <= attempt.started_at
    if has_worked and case.policy.heal_delay and is_undated:  # The delay counts from now.
        return writes(case, Action.AMEND, record.replace(worked_at=now))
    # The node need not be well between two steps of a roll, nor if it is to be replaced.
    progress = case.progress if attempt.planned else None
    is_interim = progress and (len(progress.steps) > 1 or not progress.recipe.until.returns)
    if ending := ladder.how_it_ended(attempt, work, node, None if is_interim else case.unhealed, now):
        ended = attempt.replace(result=ending[0], note=plain(ending[1], 300), ended_at=now)
        return writes(case, Action.END_REPAIR, after_its_step(node, record, ended, work, case.progress))
    is_healing = has_worked and case.unhealed and case.unhealed.reason is HEALING
    return Decision(wait=case.unhealed if is_healing else under_way)


def _create(
    case: Case, fleet: Fleet, record: Record, attempt: RepairAttempt, work: Work, started_by: Handler | None
) -> Decision:
    """The gate is asked again until the Job is there, and the timeout counts only from then."""
    is_rebooted = attempt.reboots and ladder.has_rebooted(case.node, attempt)
    # Unless we saw it refused, the reboot may be the doing of its Job, though that is gone.
    if work.exists or (is_rebooted and not work.is_refused):
        deadline = max(attempt.deadline, min(work.created_at, fleet.now) + attempt.timeout)
        return writes(
            case, Action.AMEND, record.with_attempt(attempt.replace(created=True, deadline=deadline))
        )
    if is_rebooted:
        return writes(case, Action.AMEND, record.with_attempt(attempt.replace(boot_id=case.node.boot_id)))
    fresh = _if_not_yet_tried(case, fleet, record, started_by)
    if _is_still_due(attempt, fresh):
        starting = Wait(REPAIR, f"{attempt.title} is being started")
        wait = _cannot_start(attempt, work.obstacle) if work.obstacle else starting
        return Decision(wait=wait, tasks=fresh.tasks | Task.CREATE)
    if work.is_settled and work.exists is False:
        return _not_tried(case, record, fresh.wait.detail if fresh.wait else "it is no longer due")
    wait = fresh.wait or _being_withdrawn(attempt, work.obstacle)
    return Decision(wait=wait, tasks=fresh.tasks & Task.AWAIT_EMPTY)


def _is_still_due(attempt: RepairAttempt, fresh: Decision) -> bool:
    due = fresh.write.record.running if fresh.write and fresh.write.record else None
    return due is not None and ladder.is_same_action(due, attempt)


def _if_not_yet_tried(case: Case, fleet: Fleet, record: Record, started_by: Handler | None) -> Decision:
    record = record.without_running()
    before = fleet.examine(replace(case.node, record=record), record)
    usual = after_the_drain if before.causes and record.phase in DRAIN_IS_OVER else recovering
    return (started_by or usual)(before, fleet)


def _cannot_start(attempt: RepairAttempt, obstacle: str) -> Wait:
    return Wait(stops.REPAIR_NOT_READY, f"{attempt.title} cannot start: {obstacle}")


def _withdraw(case: Case, record: Record, work: Work, why: str) -> Decision:
    """It stays on the record while its pod can still start, or may have started unseen."""
    if work.is_lost:
        return _not_tried(case, record, why)
    withdrawn = record.attempts[-1].replace(withdrawal=plain(why, 500))
    return writes(case, Action.AMEND, record.with_attempt(withdrawn))


def _withdrawing(case: Case, record: Record, attempt: RepairAttempt, work: Work) -> Decision:
    if work.has_run:
        return writes(case, Action.AMEND, record.with_attempt(attempt.replace(withdrawal="")))
    if not work.exists:
        return _not_tried(case, record, attempt.withdrawal)
    return Decision(wait=_being_withdrawn(attempt, work.message), tasks=Task.WITHDRAW)


def _being_withdrawn(attempt: RepairAttempt, failure: str) -> Wait:
    if failure:
        return Wait(CHECK_FAILED, f"{attempt.title} cannot be withdrawn: {failure}")
    return Wait(REPAIR, f"{attempt.title} is being withdrawn")


def _not_tried(case: Case, record: Record, why: str) -> Decision:
    why = f"{record.attempts[-1].title}, which was not tried: {why}"
    return writes(case, Action.NOT_TRIED, record.without_running(), why)


def _proves_it_off(case: Case, record: Record, attempt: RepairAttempt, work: Work) -> bool:
    """A node that has booted since may be running its pods again."""
    node = case.node
    is_tainted = record.fenced or node.has_taint(OUT_OF_SERVICE_TAINT)
    is_off = attempt.fences and work.succeeded and node.unreachable and not ladder.has_rebooted(node, attempt)
    return bool(is_off) and not is_tainted


def quarantined(case: Case, fleet: Fleet) -> Decision:
    record, node = case.record, case.node
    assert record
    # A new revision is a person's answer to the failure of the last one, and this node needs it most.
    if node.is_asked_to_retry or (case.progress and case.progress.is_superseded and node.turn):
        return let_out(case, fleet, record)
    return Decision(
        wait=Wait(QUARANTINED, f"{record.quarantine}; `kubectl draino retry {node.name}` lets it out")
    )


def let_out(case: Case, fleet: Fleet, record: Record) -> Decision:
    node, now = case.node, fleet.now
    mark = RepairAttempt("retry", Kind.RETRY, now, now, result=Ending.SUCCEEDED, ended_at=now)
    past = Past(node.uid) if record.past and case.policy.quarantine_after != 1 else None
    turn = retried(node, record, case.progress, now) if case.progress else None
    again = record.with_attempt(mark).replace(quarantine="", past=past, queued_at=now, turn=turn)
    return writes(case, Action.LET_OUT, again.requeued(now) if record.phase is Phase.FAILED else again)
