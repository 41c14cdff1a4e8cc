"""The stages in which a node is schedulable, or not yet ours."""

from dataclasses import replace

from draino_py.core.lifecycle import health, ladder, marks
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.causes import Before
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.gates import budgets, pods, stops
from draino_py.core.lifecycle.gates.put_back import still_fenced
from draino_py.core.lifecycle.gates.take_out import why_not_take_out
from draino_py.core.lifecycle.handlers.drain import place_in_queue, skipped
from draino_py.core.lifecycle.handlers.release import release
from draino_py.core.lifecycle.plan import Decision, Task, writes
from draino_py.core.lifecycle.turns import BEFORE_DRAIN
from draino_py.core.lifecycle.waits import CHECK_FAILED, CHECKING
from draino_py.core.lifecycle.writes import Action, Write
from draino_py.core.objects.attempts import Ending, Kind, Past
from draino_py.core.objects.record import Order, Phase, Record
from draino_py.core.values.keys import CONDITIONS_ANNOTATION, FIELD_MANAGER


def in_service(case: Case, fleet: Fleet) -> Decision:
    node, wait = case.node, stops.not_triggered_yet(case, fleet)
    # Marks beside the record of another UID were copied from an older node.
    if CONDITIONS_ANNOTATION in node.annotations and not (node.record or node.unschedulable):
        return replace(
            release(case, fleet, Action.RELEASE, "it is schedulable, so its marks are stale"), wait=wait
        )
    return Decision(wait=wait)


def found(case: Case, fleet: Fleet) -> Decision:
    # With no cordon to lift, it can wait. `uninstall` leaves just such a node between two of its writes.
    if fleet.state.pause and case.inherited and not case.inherited.cordoned_by:
        return Decision(wait=stops.paused(case, fleet))
    return writes(case, Action.ADOPT, case.inherited)


def held(case: Case, fleet: Fleet) -> Decision:
    # Check the write back-off before listing pods.
    refusals = (fleet.refusal(case.node, each) for each in (Action.PREPARE, Action.CORDON, Action.SCHEDULE))
    if case.turn and (refusal := next(filter(None, refusals), None)):
        return Decision(wait=refusal)
    if wait := why_not_take_out(case, fleet, Before.TURN if case.turn else Before.CORDON):
        is_looking = (
            case.turn and wait.reason in (CHECKING, CHECK_FAILED) and pods.pods_unknown(case, fleet) == wait
        )
        return Decision(wait=wait, tasks=Task.LOOK if is_looking else Task.NONE)
    if not (case.turn and (job := case.turn.spec.before_drain)):
        return cordon(case, fleet)
    attempt = ladder.gate_attempt(BEFORE_DRAIN, job, fleet.config.repair_namespace, fleet.now)
    attempt = attempt.replace(revision=case.turn.turn.revision)
    record = _new_record(case, fleet).replace(phase=Phase.PREPARING, cordoned_by=None, attempts=(attempt,))
    return replace(writes(case, Action.PREPARE, record), tasks=Task.LOOK)


def uncordoned(case: Case, fleet: Fleet) -> Decision:
    """Someone has put it back in service. That stands, unless a trigger fires or a turn is unchecked."""
    record = case.record
    assert record
    wait = why_not_take_out(case, fleet, Before.CORDON) if case.is_triggered else None
    again = record.replace(cordoned_by=FIELD_MANAGER, cordoned_again_at=fleet.now)
    if _replaces_a_remediation(record) and not case.node.hold:
        return writes(case, Action.CORDON, again, "its remediator uncordoned it before its repair was over")
    if (_is_in_mid_turn(case) or _is_in_mid_repair(case)) and not case.node.hold:
        if case.step or (case.turn and case.turn.is_left_to_others and not case.turn.is_over):
            again = again.requeued(fleet.now)  # Pods may have landed on it.
        return writes(
            case,
            Action.CORDON,
            again,
            f"someone uncordoned it before its {'turn' if case.turn else 'repair'} was over",
        )
    if case.is_triggered and not wait and not (record.turn and record.running):
        return cordon(case, fleet)
    if attempt := record.running:  # The collector then deletes its Job.
        ended = attempt.replace(result=Ending.FAILED, note="someone uncordoned the node", ended_at=fleet.now)
        return writes(case, Action.AMEND, record.with_attempt(ended))
    if lasting := still_fenced(case, fleet) or stops.an_earlier_job_is_left(case, fleet):
        theirs = record.replace(cordoned_by=None, handed_over_at=None)
        return replace(writes(case, Action.AMEND, theirs), wait=lasting)
    why = (
        "someone uncordoned it"
        if record.faults or record.turn or case.causes
        else "its drain request was cancelled"
    )
    released = release(case, fleet, Action.RELEASE, why)
    return replace(released, wait=wait or released.wait)


def _is_in_mid_turn(case: Case) -> bool:
    """After a step only the check decides, as some programs uncordon their node at every boot."""
    if not (case.turn and case.record) or case.turn.turn.cancelled:
        return False
    if case.turn.is_stuck:  # Only its record knows which system pods a retry must wait for.
        return case.turn.has_worked and case.record.owes_system_pods
    if case.record.running:
        return case.record.running.kind is not Kind.GATE
    is_unproved = case.check or case.unhealed or case.record.owes_system_pods
    return case.turn.turn.started and bool(case.causes or is_unproved)


def _is_in_mid_repair(case: Case) -> bool:
    """The same for a fault. Until its step has rebooted the node, an uncordon still calls the repair off."""
    record = case.record
    if not (record and record.order is Order.FAULT and (step := record.last_step)) or record.quarantine:
        return False
    if step is record.running and not (step.reboots and ladder.has_rebooted(case.node, step)):
        return False
    return bool(record.cordoned_by and (case.check or record.owes_system_pods))


def _replaces_a_remediation(record: Record) -> bool:
    """Two of one kind share a name, so the first was deleted. Its remediator may then uncordon the node."""
    attempt = record.running
    return bool(attempt and attempt.template_kind) and any(
        attempt and each.maker == attempt.maker for each in record.attempts[:-1]
    )


def _new_record(case: Case, fleet: Fleet) -> Record:
    node, old, now = case.node, case.record, fleet.now
    turn = case.progress.turn if case.progress else None
    if turn and not old:
        turn = budgets.noted(turn, case, fleet).replace(started_at=now, clock=turn.clock.switched("", now))
    return Record(
        owner=fleet.config.owner,
        uid=node.uid,
        phase=Phase.SCHEDULED,
        order=case.order,
        is_booked=node.is_booked_out(now),
        conditions=case.diagnosis.firing,
        cordoned_by=None if node.unschedulable else FIELD_MANAGER,
        offending_since=min(case.since, now),
        cordoned_at=now,
        queued_at=old.queued_at if old and old.phase in (Phase.SCHEDULED, Phase.DRAINING) else now,
        expected_at=now,
        policy=case.policy.name,
        past=_past(case, fleet),
        turn=turn,
        delay=None if old and old.phase is Phase.SETTLING and case.delay is old.delay else case.delay,
    )


def cordon(case: Case, fleet: Fleet) -> Decision:
    node, old, now = case.node, case.record, fleet.now
    action = Action.SCHEDULE if node.unschedulable else Action.CORDON
    if wait := fleet.refusal(node, action):
        return Decision(wait=wait)
    if not fleet.may_write:  # In a storm, most records would be made only to be thrown away.
        return Decision(tasks=Task.CLAIM_SLOT)
    record = _new_record(case, fleet)
    if old:  # We undo someone's uncordon, or our own, so what was known still holds.
        record = record.replace(
            started_at=old.started_at,
            is_unspaced=old.is_unspaced,
            boot=old.boot if case.diagnosis.uncleared else None,
            triggers=old.triggers if old.policy == case.policy.name else (),
            stamps=old.stamps,
            fenced=old.fenced,
            system_pods=() if old.is_in_service else old.system_pods,
            soak_pods=old.soak_pods,
            attempts=old.attempts if old.turn else (),  # A turn repeats no step.
        )
    record = health.with_faults(record, node, case.diagnosis.faults, case.policy)
    record = marks.marked(record, case, marks.UNBALANCED if case.policy.exclude_from_load_balancers else {})
    place = place_in_queue(replace(case, record=record), fleet)
    record = record.replace(expected_at=place.expected_start or now)
    why = "someone uncordoned it while it is still unhealthy" if old and not old.is_in_service else ""
    write = Write(action, node, skipped(record, case.why_no_drain, now) if case.why_no_drain else record, why)
    # The look at its pods then runs while the cordon is written.
    looks = (
        Task.LOOK
        if place.starts_at == now and pods.needs_a_look(case) and not case.why_no_drain
        else Task.NONE
    )
    return Decision(
        write, tasks=Task.CLAIM_SLOT | looks, starts_at=None if case.why_no_drain else place.starts_at
    )


def _past(case: Case, fleet: Fleet) -> Past | None:
    past = health.past_of(case.node, case.policy, fleet.now) if case.diagnosis.faults else None
    return Past(case.node.uid) if past and case.record and case.record.quarantine else past
