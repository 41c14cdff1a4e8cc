"""The stages in which a node is schedulable, or not yet ours."""

from dataclasses import replace

from draino_py.core.lifecycle import health, ladder, marks
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.causes import Before
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.gates import pods, stops
from draino_py.core.lifecycle.gates.put_back import still_fenced
from draino_py.core.lifecycle.gates.take_out import why_not_take_out
from draino_py.core.lifecycle.handlers.drain import place_in_queue, skipped
from draino_py.core.lifecycle.plan import Decision, Task, writes
from draino_py.core.lifecycle.rolls import memos
from draino_py.core.lifecycle.waits import CHECK_FAILED, CHECKING, Wait
from draino_py.core.lifecycle.writes import Action, Write, shows
from draino_py.core.objects.attempts import Ending, Kind, Past, recall
from draino_py.core.objects.record import Phase, Record
from draino_py.core.objects.turn import Result
from draino_py.core.values.keys import CONDITIONS_ANNOTATION, FIELD_MANAGER, INCIDENTS_ANNOTATION

# A condition that cannot be removed then stays, as it must keep no node out of service.
TRIES_AT_THE_CONDITION = 3
BEFORE_DRAIN = "before-drain"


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
    before = (
        min(case.causes, key=lambda each: (not each.takes_out, each.rank)).before
        if case.causes
        else Before.CORDON
    )
    # Or a turn that is refused would have its pods listed again and again.
    refusals = (fleet.refusal(case.node, each) for each in (Action.PREPARE, Action.CORDON, Action.SCHEDULE))
    if case.progress and (refusal := next(filter(None, refusals), None)):
        return Decision(wait=refusal)
    if wait := why_not_take_out(case, fleet, before):
        is_looking = (
            case.progress
            and wait.reason in (CHECKING, CHECK_FAILED)
            and pods.pods_unknown(case, fleet) == wait
        )
        return Decision(wait=wait, tasks=Task.LOOK if is_looking else Task.NONE)
    if not (case.progress and (gate := case.progress.recipe.before_drain)):
        return cordon(case, fleet)
    attempt = ladder.gate_attempt(BEFORE_DRAIN, gate, fleet.config.repair_namespace, fleet.now)
    record = _new_record(case, fleet).replace(phase=Phase.PREPARING, cordoned_by=None, attempts=(attempt,))
    return replace(writes(case, Action.PREPARE, record), tasks=Task.LOOK)


def uncordoned(case: Case, fleet: Fleet) -> Decision:
    """Someone has put it back in service. That stands, unless a trigger fires."""
    record = case.record
    assert record
    wait = why_not_take_out(case, fleet, Before.CORDON) if case.is_triggered else None
    if _replaces_a_remediation(record) and not case.node.hold:
        again = record.replace(cordoned_by=FIELD_MANAGER, cordoned_again_at=fleet.now)
        return writes(case, Action.CORDON, again, "its remediator uncordoned it before its repair was over")
    if case.is_triggered and not wait and not (record.turn and record.running):
        return cordon(case, fleet)
    if attempt := record.running:  # The collector then deletes its Job.
        ended = attempt.replace(result=Ending.FAILED, note="someone uncordoned the node", ended_at=fleet.now)
        return writes(case, Action.AMEND, record.with_attempt(ended))
    if lasting := still_fenced(case, fleet) or stops.an_earlier_job_is_left(case, fleet):
        theirs = record.replace(cordoned_by=None, handed_over_at=None)
        return replace(writes(case, Action.AMEND, theirs), wait=lasting)
    cancelled = f"its {'turn' if record.turn else 'drain request'} was cancelled"
    why = "someone uncordoned it" if record.faults or case.causes else cancelled
    released = release(case, fleet, Action.RELEASE, why)
    return replace(released, wait=wait or released.wait)


def _replaces_a_remediation(record: Record) -> bool:
    """Two of one kind share a name, so the first was deleted. Its remediator may then uncordon the node."""
    attempt = record.running
    return bool(attempt and attempt.template_kind) and any(
        attempt and each.maker == attempt.maker for each in record.attempts[:-1]
    )


def release(case: Case, fleet: Fleet, action: Action, why: str) -> Decision:
    """Removes the record last. After a crash, it tells the next leader to finish the clean-up."""
    node, record = case.node, case.record
    if not shows(node, None):
        if not (wait := fleet.refusal(node, Action.SHOW)):
            return writes(case, Action.SHOW, None)
        if fleet.entry(node).refusals[Action.SHOW].count < TRIES_AT_THE_CONDITION:
            return Decision(wait=wait)
    if not (record and (progress := case.progress) and node.turn):
        return writes(case, action, None, why)
    if not progress.has_touched:  # It waits for another turn, and its pods' clock runs on.
        wait = Wait(pods.POD_DELAY, why)
        noted = memos.of_being_passed(case, fleet, wait, record.delay) if record.delay else None
        return Decision(Write(action, node, None, why, memos=noted))
    if not progress.has_worked or case.check or case.causes or record.quarantine:
        noted = memos.of_the_turn(case, fleet, Result.WITHDRAWN, case.turn_failure or why)
        return Decision(Write(action, node, None, f"{why}, so it is withdrawn from its roll", memos=noted))
    recipe, turn = progress.recipe, progress.turn
    if recipe.after_return or recipe.pause_after_return or (turn.workloads and recipe.wait_for_workloads):
        back = record.replace(phase=Phase.SETTLING, cordoned_by=None, handed_over_at=None)
        turn = turn.replace(returned_at=fleet.now, settled_at=None, known_faults=len(record.faults))
        return writes(case, action, back.replace(turn=turn), why)
    noted = memos.of_the_turn(case, fleet, Result.DONE)
    return Decision(Write(action, node, None, f"{why}, and its turn is done", memos=noted))


def _new_record(case: Case, fleet: Fleet) -> Record:
    node, old, now = case.node, case.record, fleet.now
    turn = case.progress.turn if case.progress else None
    if turn and not old:
        turn = turn.replace(started_at=now, clock=memos.waited_so_far(case, fleet))
    return Record(
        owner=fleet.config.owner,
        uid=node.uid,
        phase=Phase.SCHEDULED,
        conditions=case.diagnosis.firing,
        cordoned_by=None if node.unschedulable else FIELD_MANAGER,
        offending_since=min(case.since, now),
        cordoned_at=now,
        queued_at=old.queued_at if old and old.phase in (Phase.SCHEDULED, Phase.DRAINING) else now,
        expected_at=now,
        policy=case.policy.name,
        past=_past(case, fleet),
        turn=turn and turn.replace(known_faults=0),
        delay=None if old and old.phase is Phase.SETTLING else pods.delay_of(case),
    )


def cordon(case: Case, fleet: Fleet) -> Decision:
    node, old, now = case.node, case.record, fleet.now
    action = Action.SCHEDULE if node.unschedulable else Action.CORDON
    if wait := fleet.refusal(node, action):
        return Decision(wait=wait)
    if not fleet.has_room:  # In a storm, most records would be made only to be thrown away.
        return Decision(tasks=Task.CLAIM_SLOT)
    record = _new_record(case, fleet)
    if old:  # We undo someone's uncordon, or our own, so what was known still holds.
        record = record.replace(
            started_at=old.started_at,
            boot=old.boot if case.diagnosis.uncleared else None,
            triggers=old.triggers if old.policy == case.policy.name else (),
            stamps=old.stamps,
            fenced=old.fenced,
            # A turn repeats no step, and forgets no failure.
            attempts=tuple(
                each for each in old.attempts if old.turn and (each.kind is not Kind.GATE or each.has_failed)
            ),
        )
    record = health.with_faults(record, node, case.diagnosis.faults, case.policy)
    record = marks.marked(record, case, marks.UNBALANCED if case.policy.exclude_from_load_balancers else {})
    place = place_in_queue(replace(case, record=record), fleet)
    record = record.replace(expected_at=place.expected_start or now)
    why = "someone uncordoned it while it is still unhealthy" if old and not old.is_in_service else ""
    write = Write(action, node, skipped(record, case.skip, now) if case.skip else record, why)
    # The look at its pods then runs while the cordon is written.
    looks = Task.LOOK if place.starts_at == now and pods.needs_a_look(case) and not case.skip else Task.NONE
    return Decision(write, tasks=Task.CLAIM_SLOT | looks, starts_at=None if case.skip else place.starts_at)


def _past(case: Case, fleet: Fleet) -> Past | None:
    node, policy = case.node, case.policy
    if not (case.diagnosis.faults and (policy.quarantine_after or policy.repair_steps)):
        return None
    if case.record and case.record.quarantine:
        return Past(node.uid)
    return recall(
        node.annotations.get(INCIDENTS_ANNOTATION, ""), node.uid, policy.quarantine_within, fleet.now
    )
