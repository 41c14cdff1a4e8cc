"""When a roll's next run begins, when an earlier run is closed, and which runs are old enough to go."""

from datetime import datetime

from draino_py.core.objects.node_roll import NodeRoll
from draino_py.core.objects.run import RunSpec
from draino_py.core.objects.turn import Result
from draino_py.core.policy.node_roll import Roll
from draino_py.core.rolls import upgrade
from draino_py.core.rolls.cache import RollCache
from draino_py.core.rolls.run import Run
from draino_py.core.text import quoted
from draino_py.core.values.times import LATEST

MOST_NEWEST = 200
RUN_DELETED = "its NodeRollRun {} was deleted, and with it the failures of any deleted node"


def superseded_by(roll: Roll, cache: RollCache) -> RunSpec | None:
    """The later run that keeps this revision from being rolled again."""
    specs, own = cache.history.get(roll.name, []), (roll.revision, roll.is_standing)
    if not specs or (specs[-1].revision, specs[-1].standing) == own:
        return None
    latest = cache.latest(roll.name)
    if specs[-1].revision != roll.revision:
        return specs[-1] if any(each.revision == roll.revision for each in specs) else None
    # A new run would not stop at this one's failures, or at its canaries.
    is_open = latest and (
        latest.failed
        or latest.spec.failure
        or latest.soaking
        or (latest.has_begun and not latest.spec.completed_at)
    )
    return specs[-1] if is_open or any((each.revision, each.standing) == own for each in specs) else None


def why_superseded(roll: Roll, later: RunSpec) -> str:
    if later.revision == roll.revision:
        return "adding or removing spec.onlyIf would roll the same revision again; change spec.revision too"
    return (
        f"the revision {quoted(roll.revision)} came before {quoted(later.revision)}, "
        "and is not rolled again; to roll it, give it a new name"
    )


def begin_if_due(roll: Roll, resource: NodeRoll, cache: RollCache) -> None:
    """For a roll without a present run: it is new, has a new revision, or its run was deleted."""
    latest, status, nodes = cache.latest(roll.name), resource.status, cache.index.nodes.values()
    if latest and (latest.stored is None or (latest.members and not _is_behind(latest.spec, status.run))):
        return
    history = cache.history[roll.name]
    is_deleted = bool(status.run) and all(each.name != status.run for each in history)
    if is_upgraded := not (history or status.run):
        begin_earlier_revisions(roll.name, roll, cache)
    if superseded_by(roll, cache) and not is_deleted:
        return
    goes_on = status.revision == roll.revision and status.started_at and (is_deleted or is_upgraded)
    has_had_a_run = any(each.revision == roll.revision for each in history)
    is_forgotten = not roll.is_standing and (is_deleted or not has_had_a_run)
    starts = [
        status.started_at if goes_on else None,
        upgrade.remembered_start(roll, nodes) if is_forgotten else None,
    ]
    spec = _next_spec(roll, resource, cache, min(filter(None, starts), default=cache.now))
    if goes_on and status.completed_at and status.observed_generation == resource.generation:
        spec = spec.replace(completed_at=status.completed_at)
    elif is_deleted and (goes_on or has_had_a_run):
        spec = spec.replace(failure=RUN_DELETED.format(status.run), failed_at=cache.now)
    old_turns = cache.resources.old_turns.values() if is_upgraded else ()
    cache.begin(spec, upgrade.lost_nodes(roll.name, status, old_turns, nodes, cache.now) if goes_on else ())


def _is_behind(spec: RunSpec, named: str) -> bool:
    return _number(named) > spec.number


def _number(name: str) -> int:
    number = name.rpartition("-")[2]
    return int(number) if number.isdecimal() and len(number) < 10 else 0


def begin_next_round(roll: Roll, resource: NodeRoll, cache: RollCache) -> None:
    cache.begin(_next_spec(roll, resource, cache, cache.now))


def _next_spec(roll: Roll, resource: NodeRoll, cache: RollCache, started_at: datetime) -> RunSpec:
    number = max([_number(resource.status.run), *(each.number for each in cache.history[roll.name])]) + 1
    where = roll.name, number, started_at, cache.config.owner
    spec = RunSpec(*where, roll.revision, roll.is_standing, resource.uid, resource.generation)
    earlier = (
        latest.spec if (latest := cache.latest(roll.name)) else next(reversed(cache.history[roll.name]), spec)
    )
    spec = spec.replace(pause=earlier.pause, expect=roll.spec.expect_digest)
    if latest:
        leaving = (
            row for row in latest.rows.values() if row.needs_successor and (row.deleted_at or row.stepped_at)
        )
        spec = spec.replace(owed=latest.still_owed(LATEST) + sum(1 for _ in leaving))
    if started_at != cache.now or not (nodes := cache.index.nodes.values()):
        return spec
    newest = max(each.created for each in nodes)
    uids = tuple(each.uid[:8] for each in nodes if each.created == newest)
    return spec.replace(newest_uids=uids if len(uids) <= MOST_NEWEST else ())


def begin_earlier_revisions(name: str, roll: Roll | None, cache: RollCache) -> None:
    """For a roll that has no run at all: one for each other revision that its nodes remember."""
    found = upgrade.earlier_revisions(name, roll, cache.index.nodes.values())
    earlier = found[:-1] if roll and found and found[-1][0] == roll.revision else found
    for number, (revision, started_at, rows) in enumerate(earlier, 1):
        cache.begin(RunSpec(name, number, started_at, cache.config.owner, revision), rows)


def close(run: Run, has_turns: bool, cache: RollCache) -> None:
    """For a run that a later one has followed. Its canaries need soak no longer."""
    for uid in list(run.soaking):
        run.put(run.rows[uid].replace(soak=None))
    latest = cache.latest(run.spec.roll)
    if has_turns or run.spec.closed or (latest and latest.stored is None):
        return
    for row in [each for each in run.rows.values() if each.result is Result.WAITING]:
        run.put(row.replace(result=Result.MISSED))
    run.amend(closed=True)


def expired(cache: RollCache, with_turns: set[str]) -> list[str]:
    """Runs are kept as DrainReports are. Neither a roll's latest nor one with a turn under way ever goes."""
    config, kept = cache.config, with_turns.copy()
    kept |= {
        specs[-1].name for name, specs in cache.history.items() if specs and name in cache.resources.objects
    }
    kept |= {run.name for run in cache.runs.values() if run.soaking or not run.is_saved}
    specs = (each for specs in cache.history.values() for each in specs)
    return [
        each.name
        for rank, each in enumerate(sorted(specs, key=lambda each: each.started_at, reverse=True))
        if each.name not in kept
        and (
            rank >= config.max_reports
            or cache.now - (each.completed_at or each.started_at) > config.history_for
        )
    ]
