"""What one plan finds of the canaries: which still soak, and whether their system pods are ready."""

from datetime import datetime
from heapq import nsmallest

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.causes import ROLL
from draino_py.core.lifecycle.flaws import is_being_removed
from draino_py.core.lifecycle.gates import system_pods
from draino_py.core.lifecycle.gates.system_pods import SOAK_PODS
from draino_py.core.lifecycle.gates.turns import SUCCESSOR_STARTS
from draino_py.core.lifecycle.handlers.turn import SOAK
from draino_py.core.lifecycle.planner import Planner
from draino_py.core.lifecycle.waits import CHECKING, Wait
from draino_py.core.objects.run import RunNode
from draino_py.core.rolls.admission import CLOCK_SKEW
from draino_py.core.rolls.cache import RollCache
from draino_py.core.rolls.limits import STAGE
from draino_py.core.rolls.results import (
    ailment,
    lasting_ailment,
    pods_before,
    soak_ends,
    starts_until,
    with_harm,
)
from draino_py.core.rolls.run import Run
from draino_py.core.rolls.stages import CANARY_UNHEALTHY, why_soaking
from draino_py.core.rolls.usage import Usage
from draino_py.core.text import plain, some
from draino_py.core.values.times import EARLIEST, format_time

# Each costs a watch, and a stage may have hundreds of canaries. The others are checked as their soak ends.
MOST_WATCHED = 20


def soaking(cache: RollCache, planner: Planner) -> dict[str, Wait]:
    """By name, what each canary that soaks waits for."""
    fleet, waits = planner.fleet, {}
    for run in cache.runs.values():
        rows = [run.rows[uid] for uid in run.soaking]
        watched = {row.uid for row in nsmallest(MOST_WATCHED, rows, key=_rank)}
        for row in rows:
            case, pods = fleet.index.case(fleet.index.nodes[row.name], fleet.now), None
            if row.uid in watched or _is_due(run, row, case, fleet.now):
                pods = _follow_its_pods(run, row, case, cache, planner)
            soak, ends = run.rows[row.uid].soak, _end_of(run, run.rows[row.uid], case)
            planner.wake_at(ends)
            if soak and soak.halted:
                waits[row.name] = Wait(ROLL, f"it is a canary, and {soak.halted}")
            elif pods and (pods.reason is SOAK_PODS or ends <= fleet.now):
                waits[row.name] = pods
            elif ends > fleet.now:
                waits[row.name] = Wait(SOAK, f"it is a canary, and soaks until {format_time(ends)}", ends)
    return waits


def _end_of(run: Run, row: RunNode, case: Case) -> datetime:
    return max(filter(None, (soak_ends(row, run.members), case.diagnosis.fires_at)))


def _is_due(run: Run, row: RunNode, case: Case, now: datetime) -> bool:
    return _end_of(run, row, case) <= now and not (row.soak and row.soak.halted)


def _follow_its_pods(run: Run, row: RunNode, case: Case, cache: RollCache, planner: Planner) -> Wait | None:
    """A pod that crashes again and again is ready now and then, so the canary must soak anew."""
    assert row.soak
    soak, wait, harm, now = row.soak.replace(checked_end=None), None, "", planner.fleet.now
    if (pods := pods_before(row, case.node, run)) is None or soak_ends(row, run.members) == soak.since:
        soak = soak.replace(lacks="")
    elif not (soak.halted and is_being_removed(case.node)):  # That takes the broken pods away too.
        planner.plan.watched_canaries.append(case)
        if not (wait := system_pods.why_soak_goes_on(case, planner.fleet, pods)):
            ready = system_pods.ready_since(case, planner.fleet, pods)
            at, last = max(ready, default=(EARLIEST, ""))
            # At the first look, a time that is still to come only shows that the node's clock is ahead.
            if soak.lacks or (at > soak.pods_ready_at if soak.pods_ready_at else soak.since < at <= now):
                harm = f"{last or 'a system pod'} restarted or was not ready"
            believed = (each for each, _ in ready if each <= now + CLOCK_SKEW)
            since = max([now if soak.lacks else soak.since, *believed])
            soak = soak.replace(since=since, lacks="", pods_ready_at=at)
            if (ends := soak_ends(row.replace(soak=soak), run.members)) <= now:
                soak = soak.replace(checked_end=ends)
        elif wait.reason is SOAK_PODS:
            soak = soak.replace(lacks=wait.detail)
        elif wait.reason is CHECKING and soak.lacks:
            wait = Wait(SOAK_PODS, soak.lacks)
    if pods and len(run.soaking) + len(run.soaked) <= MOST_WATCHED:
        soak = soak.replace(pods=pods)
    if soak != row.soak:
        cache.put(run, row.uid, with_harm(row.replace(soak=soak), harm, run, now), case.node)
    return wait


def doubt_of_the_soaking(usage: Usage, planner: Planner) -> Wait | None:
    """Or a stage of many canaries would give each the patch that has harmed the first."""
    run, fleet, unseen = usage.run, usage.fleet, None
    watched = {each.node.name for each in planner.plan.watched_canaries}
    for row in sorted((run.rows[uid] for uid in run.soaking), key=lambda each: each.name):
        assert row.soak
        case = fleet.index.case(fleet.index.nodes[row.name], fleet.now)
        is_only_cordoned = case.node.unschedulable and not is_being_removed(case.node)
        if (why := ailment(row, case, run)) or (row.soak.halted and not is_only_cordoned):
            own = why_soaking({row.uid}, usage) if row.soak.halted or row.soak.lacks else None
            if own and fleet.now < (until := starts_until(row, run)):  # That calls no drain off.
                unseen = Wait(SUCCESSOR_STARTS, own.detail, until)
                continue
            return own or Wait(STAGE, f"{row.name} is a canary, and {why}", case.diagnosis.changes_at)
        if row.name in watched and isinstance(found := system_pods.ready_now(case, fleet), Wait):
            unseen = _unseen(row, found)
    # Harm that comes and goes would otherwise let a canary through in each gap.
    harmed = {uid for uid in run.soaking if (soak := run.rows[uid].soak) and soak.harm}
    return why_soaking(harmed, usage) or unseen


def _unseen(row: RunNode, wait: Wait) -> Wait:
    return Wait(wait.reason, f"the canary {row.name}: {wait.detail}")


def watch_the_soaked(run: Run, cache: RollCache, planner: Planner) -> Wait | None:
    """A pod can break before the next stage, also while the roll is deleted. Returns what else holds it."""
    fleet, unseen = planner.fleet, None
    rows = (row for row in run.resting(fleet.now) if cache.node(row.name, row.uid))
    for row in nsmallest(MOST_WATCHED, rows, key=_rank):
        assert row.soak
        case, late = fleet.index.case(fleet.index.nodes[row.name], fleet.now), list[str]()
        if (pods := pods_before(row, case.node, run)) is not None:
            planner.plan.watched_canaries.append(case)
            if isinstance(found := system_pods.not_ready(case, fleet, pods), Wait):
                unseen = _unseen(row, found)
                continue
            late = found
        lacks = plain(f"{some(late, 3)} is not ready", 500) if late else ""
        # A removal takes the broken pods away too.
        if lacks != row.soak.lacks and (lacks or not (row.soak.ailment and is_being_removed(case.node))):
            soak = row.soak.replace(lacks=lacks)
            soak = soak.replace(ailment=lasting_ailment(row.replace(soak=soak), case, run))
            cache.put(run, row.uid, row.replace(soak=soak), case.node)
        if is_being_removed(case.node) and (why := ailment(run.rows[row.uid], case, run)):
            unseen = Wait(CANARY_UNHEALTHY, f"the canary {row.name} is being removed, and {why}")
    return unseen


def _rank(row: RunNode) -> tuple[bool, datetime, str]:
    """One that holds the roll stays watched."""
    assert row.soak
    return not row.soak.lacks, row.soak.since, row.name
