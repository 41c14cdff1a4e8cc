"""The status of a NodeRoll: its counts, what it waits for, and its conditions."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from enum import Enum, auto
from itertools import islice

from draino_py.core.lifecycle.gates import stops
from draino_py.core.lifecycle.gates.put_back import REPAIR
from draino_py.core.lifecycle.gates.system_pods import SYSTEM_PODS
from draino_py.core.lifecycle.handlers.turn import WORKLOADS
from draino_py.core.lifecycle.plan import NodeStatus
from draino_py.core.lifecycle.turns import NOT_AS_EXPECTED
from draino_py.core.lifecycle.waits import CHECK_FAILED, CHECKING, REASONS, Wait
from draino_py.core.objects.node_roll import NodeNote, NodeRoll, RollCondition, RollStatus
from draino_py.core.objects.run import run_prefix
from draino_py.core.objects.turn import Result
from draino_py.core.policy.node_roll import Roll
from draino_py.core.policy.pauses import pause_in
from draino_py.core.rolls import succession
from draino_py.core.rolls.cache import RollCache
from draino_py.core.rolls.limits import MAX_UNAVAILABLE, STAGE, why_stopped
from draino_py.core.rolls.members import StageMembers
from draino_py.core.rolls.pace import expected_end
from draino_py.core.rolls.permits import RUN_NOT_READY as UNSTORED
from draino_py.core.rolls.resources import INVALID, NO_RUNS, REPAIR_NOT_READY, RUN_NOT_READY, pause_of
from draino_py.core.rolls.run import Run
from draino_py.core.rolls.stages import EMPTY_STAGE
from draino_py.core.rolls.usage import Usage
from draino_py.core.text import count, plain, some
from draino_py.core.values.times import format_time

MOST_NODES_LISTED = 100
# So that a row of `kubectl get noderolls` fits 120 columns.
LONGEST_SUMMARY = 36


class Course(Enum):
    PROGRESSING = auto()
    COMPLETE = auto()
    FAILED = auto()


# The conditions that are true in each. Helm 4 and Flux read Ready and Stalled. As for a Job, a roll that is
# under way is healthy: it may wait for days, and a release that timed out would be rolled back.
TRUE_IN = {
    Course.PROGRESSING: ("Progressing", "Ready"),
    Course.COMPLETE: ("Complete", "Ready"),
    Course.FAILED: ("Failed", "Stalled"),
}
CONDITIONS = ("Progressing", "Complete", "Ready", "Failed", "Stalled")
# With these a roll takes no node, but its release has done what it was meant to.
DRY_RUN, SUPERSEDED = "DryRun", "Superseded"


def unusable(resource: NodeRoll, reason: str, problem: str, now: datetime) -> RollStatus:
    status = resource.status.replace(completed_at=None, expected_end=None)
    return _with_conditions(status, resource, Course.FAILED, reason, problem, now)


def damaged_run(roll: Roll, cache: RollCache) -> str:
    return next(
        (name for name in sorted(cache.damaged) if name.rpartition("-")[0] == run_prefix(roll.name)), ""
    )


def without_a_run(roll: Roll, resource: NodeRoll, cache: RollCache) -> RollStatus:
    now, stored = cache.now, resource.status
    if roll.problem:
        return unusable(resource, INVALID, roll.problem, now)
    if cache.resources.runs is None:
        return unusable(resource, RUN_NOT_READY, NO_RUNS, now)
    if name := damaged_run(roll, cache):
        return unusable(resource, RUN_NOT_READY, f"the NodeRollRun {name} is damaged; delete it", now)
    if later := succession.superseded_by(roll, cache):
        return unusable(resource, SUPERSEDED, succession.why_superseded(roll, later), now)
    if stored.instance == cache.config.owner:  # Its run begins in a moment.
        return stored
    selected = [name for name, node in cache.index.nodes.items() if roll.selects(name, node.labels)]
    if not any(name in cache.index.selected for name in selected):  # Another instance may have some.
        return unusable(resource, "NoNodes", _no_nodes(roll, _filtered(len(selected))), now)
    claimed = stored.replace(instance=cache.config.owner, waits_for="")
    return _with_conditions(claimed, resource, Course.PROGRESSING, "Rolling", "It has begun", now)


def _no_nodes(roll: Roll, aside: str) -> str:
    advice = aside or "; compare it with `kubectl get nodes --show-labels`"
    fields = "spec.nodeSelector, with spec.nodeNames," if roll.node_names else "spec.nodeSelector"
    return f"{fields} selects no node that is older than the revision{advice}"


def _left_out(usage: Usage) -> str:
    unfit = sorted(name for name in usage.members.excluded if usage.row(name).is_unfit)
    why = f"; {some(unfit, 5)} left out, as {usage.row(unfit[0]).note}" if unfit else ""
    return _filtered(len(usage.members.excluded) - len(unfit)) + why


def _filtered(excluded: int) -> str:
    return f"; the operator's label filter leaves out {count(excluded, 'node')}" if excluded else ""


def status_of(
    usage: Usage,
    stage: StageMembers | None,
    wait: Wait | None,
    nodes: Mapping[str, NodeStatus],
    cache: RollCache,
) -> RollStatus:
    run, members, resource, now = usage.run, usage.members, usage.resource, usage.fleet.now
    if run.stored is None and run.name not in cache.refusals:
        return resource.status
    stored = resource.status if resource.status.started_at == run.spec.started_at else RollStatus()
    current, failed = list(usage.under_way()), len(run.failed)
    waiting = len(members.waiting) - sum(name in members.waiting for name in usage.turns())
    done, withdrawn = run.counts[Result.DONE], run.counts[Result.WITHDRAWN]
    withdrawn -= sum(usage.row(name).result is Result.WITHDRAWN for name in usage.turns())
    total = done + len(current) + waiting + failed + withdrawn
    notes = tuple(islice(_notes(usage, nodes), MOST_NODES_LISTED))
    waits_for, reason = _waits_for(wait, notes, stored) if usage.is_unfinished else ("", "")
    if failed and not (wait and wait.reason is CHECKING):
        waits_for += f"; failed: {some([row.name for row in usage.failures()], 5)}"
    stage = current[0][1] if current else stage
    status = RollStatus(
        instance=cache.config.owner,
        revision=run.spec.revision,
        run=run.name if run.stored else resource.status.run,
        started_at=run.spec.started_at,
        expected_end=None if _has_a_held_canary(run) else expected_end(usage),
        stage=stage.stage.name if stage else "",
        pause=run.spec.pause or "",
        progress=f"{done}/{total}",
        size=stored.size or total,
        total=total,
        done=done,
        current=len(current),
        waiting=waiting,
        failed=failed,
        withdrawn=withdrawn,
        waits_for=plain(waits_for.removeprefix("; "), 1000),
        waited=stored.waited.switched(reason, now),
        nodes=notes,
        lost=() if run.stored else resource.status.lost,
    )
    course, why, message = _course(usage, status, wait)
    # Whoever waits for the end of a roll may then delete its nodes, so the run must be stored by then.
    if course is not Course.PROGRESSING and not (run.is_saved or run.name in cache.refusals):
        return resource.status
    if course is Course.COMPLETE:
        status = status.replace(completed_at=run.spec.completed_at)
    return _with_conditions(status, resource, course, why, message, now)


def _has_a_held_canary(run: Run) -> bool:
    soaks = filter(None, (run.rows[uid].soak for uid in run.soaking))
    return bool(run.broken_canaries()) or any(each.halted or each.lacks for each in soaks)


def _waits_for(wait: Wait | None, notes: Sequence[NodeNote], stored: RollStatus) -> tuple[str, str]:
    """With its reason. A stage that waits for a node says what that node waits for, if that is unusual."""
    if wait is None:
        own = next((each for each in notes[:1] if each.message), None)
    else:
        current = (
            each for each in notes if each.state == ("preparing" if wait.reason is REPAIR else "current")
        )
        own = next((each for each in current if _explains(each.reason, wait)), None)
    if own:
        return f"{own.name}: {own.message}", own.reason
    if wait and wait.reason is CHECKING:  # It passes in a moment, and is not worth a write.
        return stored.waits_for, stored.waited.reason
    return (wait.detail, str(wait.reason)) if wait else ("", "")


def _explains(reason: str, wait: Wait) -> bool:
    """Whether a node's own reason to wait says more than the roll's."""
    if wait.reason is REPAIR:
        return reason not in ("", REPAIR, CHECKING)
    if reason in (SYSTEM_PODS, WORKLOADS, CHECK_FAILED, NOT_AS_EXPECTED):
        return wait.reason in (STAGE, MAX_UNAVAILABLE)
    return wait.reason is STAGE and bool(reason) and not REASONS[reason].is_routine


def _course(usage: Usage, status: RollStatus, wait: Wait | None) -> tuple[Course, str, str]:
    roll, run, aside = usage.roll, usage.run, _left_out(usage)
    if wait and wait.reason is UNSTORED:
        return Course.FAILED, RUN_NOT_READY, wait.detail
    if usage.is_stopped or (run.failed and not (status.waiting or status.current)):
        return Course.FAILED, RUN_NOT_READY if run.spec.failure else "NodeFailed", f"It {why_stopped(usage)}"
    if _has_no_nodes(usage, status):
        return Course.FAILED, "NoNodes", _no_nodes(roll, aside)
    if roll.repair_problem and (usage.is_unfinished or roll.repeats):
        return Course.FAILED, REPAIR_NOT_READY, roll.repair_problem
    if wait and wait.reason is EMPTY_STAGE:
        return Course.FAILED, "EmptyStage", wait.detail
    if wait and wait.reason is stops.REPAIR_NOT_READY and not status.current:
        return Course.FAILED, REPAIR_NOT_READY, wait.detail
    if usage.is_unfinished or usage.is_next_run_due:
        reason = "Paused" if usage.is_paused else "Rolling"
        return Course.PROGRESSING, reason, f"{status.progress} nodes are done{aside}"
    if (names := usage.members.lacking) and run.spec.expect != roll.spec.expect_digest:
        why = f"spec.expect has changed since {some(sorted(names), 5)} was done; change spec.revision too"
        return Course.FAILED, "ExpectChanged", why
    if roll.is_standing:
        return Course.COMPLETE, "NoNodeAsks", f"No node shows spec.onlyIf{aside}"
    left = f", and {status.withdrawn} withdrawn by a person" if status.withdrawn else ""
    message = f"{count(status.done, 'node')} done{left}{aside}"
    message += f"; the next run is due at {format_time(due)}" if (due := usage.next_run_at) else ""
    return Course.COMPLETE, "NodesWithdrawn" if left else "Done", message


def _has_no_nodes(usage: Usage, status: RollStatus) -> bool:
    """Whether it selects no node, and has either never had one or has dropped some that were waiting."""
    counts = usage.run.counts
    if usage.members.counted:
        return False
    if not (status.total or counts[Result.DELETED] or counts[Result.FAILED]):
        return True
    is_at_an_end = not (usage.roll.is_standing or usage.is_unfinished or usage.members.excluded)
    return is_at_an_end and status.total + counts[Result.DELETED] < status.size


def _notes(usage: Usage, nodes: Mapping[str, NodeStatus]) -> Iterator[NodeNote]:
    def note(name: str, state: str) -> NodeNote:
        wait = nodes[name].wait if name in nodes else None
        return (
            NodeNote(name, state, str(wait.reason), plain(wait.detail, 500))
            if wait
            else NodeNote(name, state)
        )

    turns = usage.turns()
    yield from (NodeNote(row.name, "failed", "roll-stopped", row.note) for row in usage.failures())
    yield from (note(name, "current") for name in sorted(turns))
    skipped = (name for name in nodes if name in usage.members.waiting and name not in turns)
    preparing = usage.preparing()
    yield from (note(name, "preparing" if name in preparing else "skipped") for name in sorted(skipped))


def _with_conditions(
    status: RollStatus, resource: NodeRoll, course: Course, reason: str, message: str, now: datetime
) -> RollStatus:
    was, conditions = {each.type: each for each in resource.status.conditions}, []
    true = ("Failed", "Ready") if reason in (DRY_RUN, SUPERSEDED) else TRUE_IN[course]
    for type_ in CONDITIONS:
        value, old = str(type_ in true), was.get(type_)
        since = old.last_transition_time if old and old.status == value else now.replace(microsecond=0)
        words = plain(message, 1000) if type_ in (*true, "Ready") else ""
        conditions.append(RollCondition(type_, value, reason, words, resource.generation, since))
    waits_for = plain(message, 1000) if course is Course.FAILED else status.waits_for
    return status.replace(
        observed_generation=resource.generation,
        pause=pause_of(resource) or pause_in(resource.annotations, status.pause) or "",
        conditions=tuple(conditions),
        waits_for=waits_for,
        summary=plain(_summary(status, course, reason, waits_for), LONGEST_SUMMARY),
    )


def _summary(status: RollStatus, course: Course, reason: str, waits_for: str) -> str:
    """A reason to wait, with the node that has it. `kubectl draino status` has the whole sentence."""
    if failed := [each.name for each in status.nodes if each.state == "failed"]:
        return f"failed: {some(failed, 1)}"
    if course is Course.FAILED:
        return "" if reason == DRY_RUN else waits_for
    node = next((each.name for each in status.nodes if waits_for.startswith(f"{each.name}: ")), "")
    return ": ".join(filter(None, [status.waited.reason, node]))
