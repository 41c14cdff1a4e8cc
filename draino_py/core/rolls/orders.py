"""A roll's changes to a turn that is on a node: a person's cancel or retry, an edit, and a new run."""

from typing import Any

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.handlers.release import superseded
from draino_py.core.lifecycle.handlers.repair import let_out
from draino_py.core.lifecycle.ladder import has_rebooted
from draino_py.core.lifecycle.writes import Action, Write
from draino_py.core.objects.record import Phase
from draino_py.core.objects.turn import RollRequest, Turn
from draino_py.core.rolls.candidates import new_turn
from draino_py.core.rolls.members import Members, StageMembers
from draino_py.core.rolls.run import Run
from draino_py.core.rolls.stages import soaking_other_steps, why_a_canary_is_broken
from draino_py.core.rolls.usage import Usage


def answer(case: Case, request: RollRequest, run: Run | None, fleet: Fleet) -> Write:
    """For a request that the run has stored, if one is left. The write that obeys it also removes it."""
    node, record, turn = case.node, case.record, case.progress.turn if case.progress else None
    rest = tuple(each for each in node.roll_requests if each != request)
    if record and record.next_turn and (record.next_turn.roll, request.verb) == (request.roll, "cancel"):
        return Write(Action.RELEASE, node, None, "its roll's prepare Job is cancelled", roll_requests=rest)
    if not (record and turn and turn.roll == request.roll):
        return Write(Action.NOTE, node, None, roll_requests=rest)
    # An earlier run starts no more steps, so a retry takes its node straight to the check.
    is_cancelled = request.verb == "cancel" or not (run and run.owns(turn))
    if request.verb == "retry" and turn.failure and not record.running:
        turn = retried(case, run.members if run and not is_cancelled else None)
        record = let_out(case, record, fleet.now)
    failure = turn.failure if request.verb == "cancel" else ""
    record = record.replace(turn=turn.replace(cancelled=is_cancelled, failure=failure))
    # A result that a `cancel` of 0.2.0 has left would cancel the turn again.
    is_stale = request.verb == "retry" and turn.was_cancelled_by(node.results.get(turn.roll))
    results = {name: each for name, each in node.results.items() if name != turn.roll} if is_stale else None
    what = "cancelled" if request.verb == "cancel" else "retried"
    return Write(
        Action.ORDER,
        node,
        record,
        f"{request.by or 'A person'} {what} its turn",
        results=results,
        roll_requests=rest,
    )


def retried(case: Case, members: Members | None) -> Turn:
    """A reboot that came late is not repeated. Corrected steps apply if they keep the completed steps."""
    assert case.record
    assert case.progress
    turn, step = case.progress.turn.replace(failure="", cancelled=False), case.record.planned_step
    if step and step.left_it_down and (step.rebooted or has_rebooted(case.node, step)):
        turn = turn.replace(steps_done=turn.steps_done + 1)
    # Without these three, a node that still shows onlyIf or lacks a version would fail again at once.
    if members is None:
        return turn.replace(
            spec={key: each for key, each in turn.spec.items() if key not in ("onlyIf", "expect")}
        )
    lacks = case.node.lacks(members.roll.spec.expect)
    if turn.rebooted and (lacks or case.node.asks_since(case.progress.spec.only_if)):
        turn = turn.replace(rebooted=False, boot_id=None)
    # Any one of the steps may be the one that did nothing.
    if lacks and (turn.steps_done >= len(case.progress.spec.steps) or (step and step.ran_in_vain)):
        turn = turn.replace(steps_done=0)
    corrected = turn.replace(spec=_specs_of(case, members)[0])
    old, new, done = turn.read(), corrected.read(), turn.steps_done
    if (old.until, old.steps[:done]) != (new.until, new.steps[:done]):
        return turn
    is_untried = turn.untried or (old.digest != new.digest and not turn.canary)
    return _with_present_templates(corrected.replace(untried=is_untried), members)


def _with_present_templates(turn: Turn, members: Members) -> Turn:
    """A step keeps its digest if it is done, or if the roll no longer lists it."""
    if not members.templates:
        return turn
    present, sources = members.template_of, [each.source for each in turn.read().steps]
    if not turn.templates:
        return turn.replace(templates=tuple(present.get(each, "") for each in sources))
    own = dict(enumerate(turn.templates))
    templates = tuple(
        own.get(at, "") if at < turn.steps_done else present.get(each, own.get(at, ""))
        for at, each in enumerate(sources)
    )
    is_untried = turn.untried or (templates != turn.templates and not turn.canary)
    return turn.replace(templates=templates, untried=is_untried)


def _specs_of(case: Case, members: Members) -> tuple[dict[str, Any], dict[str, Any] | None]:
    assert case.progress
    turn = case.progress.turn
    return members.specs_for(case.node, members.stage_named(turn.stage, is_canary=bool(turn.canary)))


def edited(case: Case, members: Members) -> Write | None:
    """An edit of the roll applies to a turn under way, apart from the fields it is too late for."""
    assert case.record
    assert case.progress
    old, attempt, (spec, canary_spec) = case.progress.turn, case.record.running, _specs_of(case, members)
    present, step = members.stage_of_the_steps(case.node, old).stage.turn, case.record.planned_step
    has_changed = case.progress.spec.digest != present.digest
    has_had_a_step = old.steps_done or old.rebooted or old.failure or step
    # A turn that took its node over cannot be called off, so it takes the new steps in place of that.
    is_renewed = (
        has_changed and old.started and not has_had_a_step and present.until is case.progress.spec.until
    )
    kept = ["until", "steps", "drain", "expect"] if has_changed and not is_renewed else []
    kept += ["drain"] if has_had_a_step else []
    kept.append("prepare")  # It has had that already, so its result must not name another.
    if case.record.phase is Phase.SETTLING:  # It is too late for another, so its result must not name one.
        kept.append("verify")
    spec = {key: each for key, each in spec.items() if key not in kept}
    spec |= {key: old.spec[key] for key in kept if key in old.spec}
    turn = old.replace(spec=spec, canary_spec=canary_spec if old.canary else None)
    turn = turn.replace(untried=True) if is_renewed and not old.canary else turn
    if not (
        old.templates and (case.progress.is_over or case.progress.may_end or (attempt and attempt.created))
    ):
        turn = _with_present_templates(turn, members)
    return None if turn == old else Write(Action.AMEND, case.node, case.record.replace(turn=turn))


def has_its_canary_failed(case: Case, usage: Usage) -> bool:
    """For a turn with steps left. If no canary's place is free, those that are left decide."""
    assert case.progress
    turn = case.progress.turn
    if turn.canary is not False or not turn.started or case.progress.is_over:
        return False
    if not (failed_at := usage.run.canary_failed_at(turn)):
        return False
    if not (proofs := usage.run.proofs_of(turn.digest)):
        return any(each.stage.has_canaries for each in usage.members.stages.values())
    if max(proofs) > failed_at:
        return False
    return (stage := _stage_out_of_order(case, usage)) is None or stage.stage.has_canaries


def admitted(case: Case, usage: Usage) -> Write | None:
    """For a turn that needs a canary: it goes on as one, or once the canaries have soaked."""
    assert case.record
    assert case.progress
    if case.progress.is_over or (stage := _stage_out_of_order(case, usage)) is None:
        return None
    turn = case.progress.turn.replace(untried=False)
    if stage.stage.has_canaries:
        as_new = new_turn(usage, case.node, stage)
        turn = turn.replace(
            stage=as_new.stage,
            borrowed_from=as_new.borrowed_from,
            group=as_new.group,
            canary=as_new.canary,
            soak_seconds=as_new.soak_seconds,
            flaws=as_new.flaws,
            watched=as_new.watched,
        )
    return Write(Action.AMEND, case.node, case.record.replace(turn=turn))


def _stage_out_of_order(case: Case, usage: Usage) -> StageMembers | None:
    """For a node that is out already: the first stage that needs a canary. None if it must wait."""
    members = usage.members
    others = [its for name, its, _ in usage.under_way() if name != case.node.name]
    if soaking_other_steps(usage) or why_a_canary_is_broken(usage):
        return None
    for stage in (each for each in members.stages.values() if each.stage.has_canaries):
        if members.own_stage(case.node, stage).digest != stage.digest:
            continue
        if others.count(stage) + stage.places_taken(usage.run.soaking) < (stage.stage.count or 1):
            return stage
        if stage in others or stage.canaries & usage.run.soaking:
            return None
        if stage.queues and not stage.stage.count:  # It has nodes left, and all of them are canaries.
            return stage
    return members.stages_for(case.node)[-1]


def is_left_cordoned(case: Case) -> bool:
    """Whether the turn of an earlier run, which can go no further, keeps the node out."""
    progress, record, node = case.turn, case.record, case.node
    if not (progress and record) or record.running or record.is_in_service or not node.unschedulable:
        return False
    return not (node.is_down or node.hold or node.leaving) and (
        progress.is_stuck or not (progress.is_over or progress.may_end)
    )


def taken_over(case: Case, usage: Usage) -> Write | None:
    """The node is out already, so it goes first: as a canary, while the run still needs one."""
    assert case.record
    assert case.progress
    fleet, old = usage.fleet, case.progress.turn
    if (stage := _stage_out_of_order(case, usage)) is None:
        return None
    turn = new_turn(usage, case.node, stage).replace(
        started=old.started,
        had_no_step=old.had_no_step and not (old.rebooted or old.failure),
        workloads=old.workloads,
        budgets=old.budgets,
        is_stateful=old.is_stateful,
    )
    record = let_out(case, case.record, fleet.now).replace(turn=turn, worked_at=None)
    why = f"The run {usage.run.name} has taken over its turn"
    return Write(Action.ORDER, case.node, record, why, results=superseded(case, fleet))
