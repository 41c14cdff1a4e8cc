"""The stages from the end of a node's drain until it is back in service, or quarantined."""

from dataclasses import replace
from datetime import datetime

from draino_py.core.lifecycle import ladder, marks, turns
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.gates import put_back, stops, system_pods, take_down
from draino_py.core.lifecycle.gates.listed import why_not_listed
from draino_py.core.lifecycle.gates.put_back import REPAIR, why_not_return
from draino_py.core.lifecycle.gates.take_down import why_not_take_down
from draino_py.core.lifecycle.gates.turns import roll_says_no, why_not_prepare
from draino_py.core.lifecycle.handlers import drain
from draino_py.core.lifecycle.handlers.release import release
from draino_py.core.lifecycle.health import HEALING
from draino_py.core.lifecycle.ladder import Work
from draino_py.core.lifecycle.permits import ROLL_UNKNOWN
from draino_py.core.lifecycle.plan import Decision, Task, writes
from draino_py.core.lifecycle.waits import (
    CHECK_FAILED,
    CHECKING,
    DRAIN_FAILED,
    RETRY,
    Reason,
    Wait,
    unchecked,
)
from draino_py.core.lifecycle.writes import Action
from draino_py.core.objects.attempts import Check, Ending, Kind, Past, RepairAttempt
from draino_py.core.objects.record import Phase, Record
from draino_py.core.text import plain, some
from draino_py.core.values.keys import OUT_OF_SERVICE_TAINT

NO_LONGER_DUE = Wait(REPAIR, "it is no longer due")
CRASHED = "it is a canary, and it rebooted, though the step does not have `reboots: true`"
QUARANTINED = Reason("quarantined", "It is quarantined", RETRY, "DrainoNodeQuarantined", routine=True)


def after_the_drain(case: Case, fleet: Fleet) -> Decision:
    record, cause = case.record, case.causes[0]
    assert record
    if decision := drain.queue_again(case, fleet, record):
        return decision
    if cause.quarantine:
        return quarantine(case, record)
    if record.phase is Phase.SKIPPED and case.skip:
        return drain.skip(case, fleet, record)
    if record.phase is Phase.FAILED and not _due(case, fleet, Kind.STEP):
        return Decision(wait=Wait(DRAIN_FAILED, f"`kubectl draino retry {case.node.name}` tries it again"))
    if case.skip or not (cause.step or (case.policy.hands_over and not record.handed_over_at)):
        return Decision(wait=cause.wait)
    wait = why_not_take_down(case, fleet)
    decision = Decision(wait=wait) if wait else _take_down(case, fleet, record)
    if wait and wait.reason is take_down.MAX_REPAIRED:
        opened = record.replace(open_breakers=fleet.breakers_opened(case.node))
        decision = replace(writes(case, Action.AMEND, opened), wait=wait)
    return replace(decision, tasks=_watches(case, wait))


def quarantine(case: Case, record: Record) -> Decision:
    why = plain(case.causes[0].quarantine, 500)
    return writes(case, Action.QUARANTINE, record.replace(quarantine=why), why)


def _watches(case: Case, wait: Wait | None) -> Task:
    if case.keeps_its_pods:
        return Task.LOOK
    return Task.NONE if case.is_dead or (wait and wait.reason not in take_down.EMPTYING) else Task.AWAIT_EMPTY


def _take_down(case: Case, fleet: Fleet, record: Record) -> Decision:
    leftovers = fleet.entry(case.node).leftovers
    seen = fleet.state.look(case.node.name) if case.keeps_its_pods else leftovers
    record = system_pods.noted(record, case, seen.system_pods if seen else (), fleet.now)
    if not case.is_planned:
        record = record.replace(repair_began=record.repair_began or fleet.now, open_breakers={})
    if case.step:
        record = record.replace(check=case.policy.verify and Check.of(case.policy.verify))
        return start(case, fleet, record, Kind.STEP)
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
        why = "it has healed" if record.faults else "it is fit for service"
        if record.cordoned_by:
            return release(case, fleet, Action.UNCORDON, why)
        return release(case, fleet, Action.RELEASE, f"{why}, and the cordon is someone else's")
    if record.phase is Phase.DRAINING:
        return replace(drain.halt(case, record, "the node is recovering"), wait=wait)
    if wait.reason is system_pods.SYSTEM_PODS and record.turn and wait.until and wait.until <= fleet.now:
        why = f"after its turn's last step {wait.detail.replace('it waits', 'it waited in vain', 1)}"
        return writes(case, Action.AMEND, record.replace(turn=record.turn.failed(why, fleet.now)))
    if wait is put_back.CHECK_IS_DUE and case.check:
        return start(case, fleet, record, Kind.CHECK)
    if record.handed_over_at and wait.reason in (put_back.SKIP_UNCORDON, stops.HOLD):
        # Or the other tool would go on rebooting it.
        return replace(writes(case, Action.TAKE_BACK, record.replace(handed_over_at=None)), wait=wait)
    return Decision(wait=wait)


def start(case: Case, fleet: Fleet, record: Record, kind: Kind) -> Decision:
    attempt = _due(case, fleet, kind)
    assert attempt
    if wait := why_not_listed(case, fleet, attempt):
        return Decision(wait=wait)
    if attempt.planned and (turn := record.turn or record.next_turn):
        attempt = attempt.replace(revision=turn.revision)
    return writes(case, Action.REPAIR, record.with_attempt(attempt))


def _due(case: Case, fleet: Fleet, kind: Kind) -> RepairAttempt | None:
    """The attempt of that kind which the node's order calls for next."""
    record, namespace, now = case.record, fleet.config.repair_namespace, fleet.now
    assert record
    if kind is Kind.PREPARE and record.next_turn and (prepare := record.next_turn.read().prepare):
        return ladder.prepare_attempt(prepare, namespace, now)
    if kind is Kind.GATE and case.turn and not case.turn.turn.cancelled:
        name, job = turns.BEFORE_DRAIN, case.turn.spec.before_drain
        if record.phase is Phase.SETTLING:
            name, job = turns.AFTER_RETURN, turns.after_return_due(case.turn.turn, record)
        return ladder.gate_attempt(name, job, namespace, now) if job else None
    # What holds a dead node's drain up will never answer.
    is_drained = record.phase is Phase.DRAINED or (record.phase is Phase.FAILED and case.is_dead)
    is_drained |= record.phase is Phase.SKIPPED and case.keeps_its_pods
    if kind is Kind.STEP and case.step and is_drained and not case.skip:
        attempt = ladder.step_attempt(case.step, case.node, namespace, now)
        if not case.turn:
            return attempt
        outlives_node = not (case.turn.spec.until.returns or attempt.on_node or attempt.template_kind)
        return attempt.replace(
            planned=True, template=case.turn.turn.next_template, outlives_node=outlives_node
        )
    if kind is Kind.CHECK and case.check:
        return ladder.check_attempt(case.check, namespace, now).replace(planned=bool(case.turn))
    return None


def why_not_start(case: Case, fleet: Fleet, kind: Kind) -> Wait | None:
    """The gate of each kind of attempt. It is asked until the attempt's pod has started."""
    if kind is Kind.STEP:
        return why_not_take_down(case, fleet)
    if kind is Kind.CHECK:
        return None if (wait := why_not_return(case, fleet)) is put_back.CHECK_IS_DUE else wait
    if kind is Kind.PREPARE and case.record and case.record.next_turn:
        return why_not_prepare(case, fleet, case.record.next_turn)
    is_back = case.record and case.record.phase is Phase.SETTLING
    wait = stops.first_wait((*stops.STOPS, stops.repair_not_ready), case, fleet)
    return wait or (None if is_back else roll_says_no(case, fleet))


def _why_no_longer(case: Case, fleet: Fleet, attempt: RepairAttempt) -> Wait | None:
    """For an attempt on the record whose pod has not started."""
    if not ((due := _due(case, fleet, attempt.kind)) and ladder.is_same_action(due, attempt)):
        return NO_LONGER_DUE
    return why_not_start(case, fleet, attempt.kind) or why_not_listed(case, fleet, attempt)


def at_work(case: Case, fleet: Fleet) -> Decision:
    """A step or a check is on the record. That comes first, so that no crash makes its Job twice."""
    assert case.record
    decision, attempt = _follow(case, fleet), case.record.attempts[-1]
    if fleet.entry(case.node).refusals and (work := fleet.work(case.node, attempt)).exists:
        # The withdrawal cannot be recorded, and the pod must not start meanwhile.
        is_withdrawn = not work.has_run and _why_withdrawn(case, fleet, attempt)
        return replace(decision, tasks=decision.tasks | Task.WITHDRAW) if is_withdrawn else decision
    return decision


def _why_withdrawn(case: Case, fleet: Fleet, attempt: RepairAttempt) -> Wait | None:
    """Its pod could start at any time, so the gate must still be open."""
    wait = _why_no_longer(case, fleet, attempt)
    # On the node, the step's own pod would count as one that is left.
    undecided = take_down.EMPTYING if attempt.on_node else (CHECKING, CHECK_FAILED, take_down.VOLUMES)
    return wait if wait and wait.reason not in undecided else None


def _follow(case: Case, fleet: Fleet) -> Decision:
    record, node, now = case.record, case.node, fleet.now
    assert record
    attempt = record.attempts[-1]
    work = fleet.work(node, attempt)
    if not attempt.created:
        return _create(case, fleet, record, attempt, work)
    if work.exists is None:
        return Decision(wait=unchecked(work.message, attempt.title, f"{attempt.title} is being looked up"))
    if attempt.withdrawal:
        return _withdrawing(case, record, attempt, work)
    if why := ladder.why_not_tried(attempt, work, now):
        return _withdraw(case, record, work, why)
    under_way = put_back.under_way(case, attempt)
    if not work.has_run:
        if wait := _why_withdrawn(case, fleet, attempt):
            return _withdraw(case, record, work, wait.detail)
        is_elsewhere = attempt.kind is Kind.STEP and not attempt.on_node
        tasks = _watches(case, _why_no_longer(case, fleet, attempt)) if is_elsewhere else Task.NONE
        if obstacle := ladder.obstacle_to(work, now):
            if attempt.reboots and ladder.has_rebooted(node, attempt):  # Its Job has the old BOOT_ID.
                return _withdraw(case, record, work, f"the node has rebooted meanwhile, and {obstacle}")
            return Decision(wait=_cannot_start(attempt, obstacle), tasks=tasks, wake_at=attempt.deadline)
        if _is_a_crashed_canary(case, attempt):  # Its step has not begun, so it is not to blame.
            return _withdraw(case, record, work, "the node has rebooted meanwhile")
        return Decision(wait=under_way, tasks=tasks, wake_at=work.created_at + ladder.POD_PATIENCE)
    if case.turn and attempt.kind is Kind.STEP and record.faults and not case.turn.turn.started:
        record = record.replace(turn=case.turn.turn.replace(started=True))
        return writes(case, Action.AMEND, turns.with_faults(record, node, record.faults, now))
    if (noted := ladder.with_its_reboot(attempt, work, node)) is not attempt:
        return writes(case, Action.AMEND, _as_started(record.with_attempt(noted)))
    if attempt.planned and work.is_presumed and work.exists and (wait := _why_paused(case, fleet)):
        # The kubelet would start its pod when the node is back.
        return _withdraw(case, _as_started(record), work, wait.detail)
    if _proves_it_off(case, record, attempt, work):
        if wait := stops.first_wait(stops.STOPS, case, fleet):
            return Decision(wait=wait)
        return writes(case, Action.FENCE, record.replace(fenced=True), attempt.title)
    has_worked = ladder.has_worked(attempt, work, node)
    is_undated = attempt.kind is Kind.STEP and (record.worked_at or attempt.started_at) <= attempt.started_at
    if has_worked and case.policy.heal_delay and is_undated:  # The delay counts from now.
        return writes(case, Action.AMEND, record.replace(worked_at=now))
    # The node need not be well between two steps of a turn, if it is to be replaced, or once it has failed.
    turn = case.turn
    is_interim = turn and (len(turn.steps) > 1 or not turn.spec.until.returns or turn.turn.failure)
    ending = ladder.how_it_ended(attempt, work, node, None if is_interim else case.unhealed, now)
    if ending := (Ending.FAILED, CRASHED) if _is_a_crashed_canary(case, attempt) else ending:
        ended = attempt.replace(result=ending[0], note=plain(ending[1], 300), ended_at=now)
        if ended.has_failed or attempt.kind is Kind.PREPARE:
            ended = ended.replace(output=work.output)
        if (
            has_worked
            and ended.has_failed
            and case.unhealed
            and case.unhealed.reason is turns.NOT_AS_EXPECTED
        ):
            ended = ended.replace(ran_in_vain=not is_interim)
        if attempt.planned and attempt.reboots and ending[0] is Ending.TIMED_OUT:
            ended = ended.replace(left_it_down=not work.is_presumed and (node.is_down or has_worked))
        if (
            record.turn
            and ending[0] is Ending.SUCCEEDED
            and ladder.may_have_followed_its_reboot(attempt, work)
        ):
            record = record.replace(turn=record.turn.replace(is_unproved=True))
        return writes(case, Action.END_REPAIR, record.with_ended(ended))
    is_healing = (
        has_worked
        and case.unhealed
        and case.unhealed.reason in (HEALING, turns.NOT_AS_EXPECTED, turns.STILL_ASKS)
    )
    lacking = put_back.under_way(case, attempt, has_worked=has_worked)
    return Decision(wait=case.unhealed if is_healing else lacking, wake_at=attempt.deadline)


def _is_a_crashed_canary(case: Case, attempt: RepairAttempt) -> bool:
    is_a_canary = case.turn and case.turn.turn.canary and case.turn.spec.until.returns
    is_unasked = attempt.kind is Kind.STEP and not attempt.reboots and ladder.has_rebooted(case.node, attempt)
    return bool(is_a_canary) and is_unasked


def _as_started(record: Record) -> Record:
    """For a step that may have run unseen. The node then no longer returns unchecked."""
    is_a_step = record.running and record.running.kind is Kind.STEP
    return record.replace(turn=record.turn.replace(started=True)) if record.turn and is_a_step else record


def _why_paused(case: Case, fleet: Fleet) -> Wait | None:
    """A closed window is left out, as a step that began just before it closed would be repeated."""
    no = fleet.permit(case.turn.turn).no if case.turn else None
    return stops.first_wait(stops.STOPS, case, fleet) or (
        None if no and no.reason in (CHECKING, ROLL_UNKNOWN) else no
    )


def _create(case: Case, fleet: Fleet, record: Record, attempt: RepairAttempt, work: Work) -> Decision:
    """The gate is asked again until the Job is there, and the timeout counts only from then."""
    is_rebooted = attempt.reboots and ladder.has_rebooted(case.node, attempt)
    if is_rebooted and attempt.planned and not (work.exists or work.is_refused or work.is_settled):
        # The watch may be silent, and a roll's step whose Job seems gone would fail.
        return Decision(wait=Wait(CHECKING, f"{attempt.title} is being looked up"))
    # Unless we saw it refused, the reboot may be the doing of its Job, though that is gone.
    if (
        work.exists
        or (is_rebooted and not work.is_refused)
        or (work.may_have_expired and work.exists is False)
    ):
        deadline = max(attempt.deadline, min(work.created_at, fleet.now) + attempt.timeout)
        return writes(
            case, Action.AMEND, record.with_attempt(attempt.replace(created=True, deadline=deadline))
        )
    if is_rebooted:
        return writes(case, Action.AMEND, record.with_attempt(attempt.replace(boot_id=case.node.boot_id)))
    wait = _why_no_longer(case, fleet, attempt)
    tasks = _watches(case, wait) if attempt.kind is Kind.STEP else Task.NONE
    if wait is None:
        starting = Wait(REPAIR, f"{attempt.title} is being started")
        wait = _cannot_start(attempt, work.obstacle) if work.obstacle else starting
        return Decision(wait=wait, tasks=tasks | Task.CREATE)
    if work.is_settled and work.exists is False:
        return _not_tried(case, record, wait.detail)
    return Decision(wait=_being_withdrawn(attempt, "") if wait is NO_LONGER_DUE else wait, tasks=tasks)


def _cannot_start(attempt: RepairAttempt, obstacle: str) -> Wait:
    return Wait(stops.REPAIR_NOT_READY, f"{attempt.title} cannot start: {obstacle}")


def _withdraw(case: Case, record: Record, work: Work, why: str) -> Decision:
    """It stays on the record while its pod can still start, or may have started unseen."""
    if work.is_lost:
        return _not_tried(case, record, why)
    withdrawn = record.attempts[-1].replace(withdrawal=plain(why, 500))
    return writes(case, Action.AMEND, record.with_attempt(withdrawn))


def _withdrawing(case: Case, record: Record, attempt: RepairAttempt, work: Work) -> Decision:
    if work.has_run and not (attempt.planned and work.is_presumed):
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
    if node.is_asked_to_retry and not case.turn:  # A turn is retried through its roll.
        return writes(case, Action.LET_OUT, let_out(case, record, fleet.now))
    return Decision(
        wait=Wait(QUARANTINED, f"{record.quarantine}; `kubectl draino retry {node.name}` lets it out")
    )


def let_out(case: Case, record: Record, now: datetime) -> Record:
    mark = RepairAttempt("retry", Kind.RETRY, now, now, result=Ending.SUCCEEDED, ended_at=now)
    past = Past(case.node.uid) if record.past and case.policy.quarantine_after != 1 else None
    again = record.with_attempt(mark).replace(quarantine="", past=past, queued_at=now)
    return again.requeued(now) if record.phase is Phase.FAILED else again
