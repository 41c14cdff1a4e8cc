"""The turn that a waiting node would get, and whether the node itself must wait."""

from dataclasses import replace

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.causes import Before
from draino_py.core.lifecycle.flaws import watched_by
from draino_py.core.lifecycle.gates import pods
from draino_py.core.lifecycle.gates.take_out import why_not_take_out
from draino_py.core.lifecycle.gates.turns import NOT_YET
from draino_py.core.lifecycle.waits import CANCEL, Reason, Wait
from draino_py.core.objects.node import Node
from draino_py.core.objects.run import RunNode
from draino_py.core.objects.turn import Result, Turn, TurnResult
from draino_py.core.rolls import bookings
from draino_py.core.rolls.admission import inherited_baseline, open_baseline
from draino_py.core.rolls.members import StageMembers, group_of
from draino_py.core.rolls.resources import requested_by
from draino_py.core.rolls.usage import Usage
from draino_py.core.values.times import format_time

BUSY = Reason(
    "busy", "Its roll skips it while it is out or not ready", CANCEL, "DrainoRollStuck", routine=True
)


def to_go_on_from(row: RunNode, node: Node, own: StageMembers) -> TurnResult | None:
    """A retried node repeats no step that has worked, unless they have all left it without its version."""
    last, spec = row.turn, own.stage.turn
    if not (last and last.digest == own.digest):
        return None
    is_through = last.result in (Result.FAILED, Result.WITHDRAWN) and last.steps_done >= len(spec.steps)
    return None if is_through and node.lacks(spec.expect) else last


def new_turn(usage: Usage, node: Node, stage: StageMembers) -> Turn:
    run, row, stages = usage.run.spec, usage.row(node.name), usage.members.stages_for(node)
    own = usage.members.own_stage(node, stage)
    last = to_go_on_from(row, node, own)
    spec, canary_spec = usage.members.specs_for(node, stage)
    flaws, runs = node.flaws, [*usage.history.get(run.roll, ()), run]
    before = open_baseline(node, runs) or inherited_baseline(node, runs, usage.fleet.index.nodes.values())
    watched = set(watched_by(usage.fleet.index.policy_of(node)) if stage.stage.has_canaries else ())
    for earlier in (before, node.turn):
        watched.update(earlier.watched if earlier else ())
        flaws &= set(earlier.flaws) if earlier and earlier.flaws is not None else flaws
    return Turn(
        run.roll,
        run.revision,
        run.started_at,
        stage.stage.name,
        usage.fleet.now,
        spec,
        requested_by(usage.resource),
        row.turn.before if row.turn and row.log else node.versions,
        group_of(node, stage.stage),
        templates=own.templates,
        borrowed_from="" if stage in stages else stages[-1].stage.name,
        canary_spec=canary_spec,
        canary=stage.stage.has_canaries,
        soak_seconds=stage.stage.soak.total_seconds(),
        flaws=tuple(sorted(flaws)),
        watched=tuple(sorted(watched)) if stage.stage.has_canaries else (),
        owed_pods=before.pods if before else node.turn.owed_pods if node.turn else None,
        repeats=row.repeats,
        started=bool(last and (last.steps_done or last.rebooted)),
        steps_done=last.steps_done if last else 0,
        rebooted=bool(last and last.rebooted),
        blocked=row.turn.blocked if row.turn else None,
    )


def proposal(usage: Usage, name: str, stage: StageMembers) -> Case:
    """Remembered until the node or its row changes."""
    index, now, known = usage.fleet.index, usage.fleet.now, usage.members.proposals.setdefault(name, {})
    node, case = index.nodes[name], known.get(stage.stage.name)
    if case is None or not case.examined_at <= now < case.until:
        case = index.examine(node, None, now, new_turn(usage, node, stage))
        case = replace(case, proposed_delay=usage.row(name).delay)
    # A heartbeat changes nothing but the version, on which a write depends.
    case = known[stage.stage.name] = case if case.node is node else replace(case, node=node)
    return case


def why_skipped(case: Case, usage: Usage) -> Wait | None:
    node, fleet, row = case.node, usage.fleet, usage.row(case.node.name)
    if turn := fleet.next_turns.get(node.name):
        return Wait(BUSY, f"the prepare Job of roll {turn.roll} is under way")
    if soak := (fleet.soaking or {}).get(node.name):  # It reaches the record a moment after it begins.
        return Wait(BUSY, soak.detail)
    is_taken = node.owner or node.name in fleet.turns or fleet.entry(node).has_slot or case.inherited
    if is_taken or case.diagnosis.fires_at or node.request_at(fleet.now):
        return Wait(BUSY, "it must first be clear of faults, requests and other rolls")
    if booked := bookings.within_its_turn(case, usage):
        return Wait(BUSY, booked.wait.detail, booked.wait.until)
    if node.is_down:
        return Wait(BUSY, "it is not ready")
    if row.retry_at and fleet.now < row.retry_at and not _have_its_budgets_opened(row, usage):
        return Wait(NOT_YET, f"{row.note}; it is tried again by {format_time(row.retry_at)}", row.retry_at)
    if usage.members.needs_prepare(row):
        return why_not_take_out(case, fleet, Before.PREPARE)
    unknown = pods.pods_unknown(case, fleet) if row.skipped in pods.OF_PODS else None
    return why_not_take_out(case, fleet, Before.PICK) or unknown


def _have_its_budgets_opened(row: RunNode, usage: Usage) -> bool:
    """Those that made its last drain fail."""
    names, budgets = (
        row.turn.blocked.budgets if row.turn and row.turn.blocked else (),
        usage.fleet.state.budgets,
    )
    if not names or budgets is None:
        return False
    return all(budgets[each].disruptions_allowed for each in names if each in budgets)
