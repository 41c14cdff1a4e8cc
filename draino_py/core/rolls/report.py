"""The rows of `kubectl draino report`: what a roll's runs have stored, and what their nodes show now."""

from collections.abc import Iterator
from typing import Any

from draino_py.core.errors import Refused
from draino_py.core.objects.node import Node
from draino_py.core.objects.run import RunNode, RunSpec, unpack
from draino_py.core.objects.turn import Result, Versions
from draino_py.core.rolls.cache import RollCache
from draino_py.core.rolls.candidates import proposal, why_skipped
from draino_py.core.rolls.planner import RollPlan
from draino_py.core.rolls.run import Run
from draino_py.core.rolls.usage import Usage
from draino_py.core.text import quoted, some

Row = dict[str, Any]
# In the order in which they are listed. `current` is a node whose turn is under way.
RESULTS = ("failed", "deleted", "missed", "withdrawn", "excluded", "waiting", "current", "joined", "done")


def report(name: str, revision: str | None, cache: RollCache, plan: RollPlan) -> tuple[str, list[Row]]:
    """Returns the revision too. A roll with `onlyIf` has many runs, and each node's latest row is given."""
    specs, roll = cache.history.get(name, []), cache.rolls.get(name)
    if not specs:
        known = sorted(cache.resources.objects.keys() | {key for key, each in cache.history.items() if each})
        if name in known:
            raise Refused(f"the roll {name} has no run yet; `kubectl get noderoll {name}` says why")
        raise Refused(f"there is no NodeRoll {quoted(name)}; the cluster has {some(known) or 'none'}")
    if revision is None:
        is_known = roll and any(each.revision == roll.revision for each in specs)
        revision = roll.revision if roll and is_known else specs[-1].revision
    if not (wanted := [each for each in specs if each.revision == revision]):
        revisions = sorted({quoted(each.revision) for each in specs})
        raise Refused(
            f"the roll {quoted(name)} has no run of the revision {quoted(revision)}; it has {some(revisions)}"
        )
    rows: dict[str, Row] = {}
    for spec in wanted:
        for uid, row in _rows(spec, cache, plan):
            rows[uid] = row | {"log": [*rows.get(uid, {}).get("log", ()), *row["log"]]}
    return revision, sorted(rows.values(), key=lambda row: (RESULTS.index(row["result"]), row["node"]))


def _rows(spec: RunSpec, cache: RollCache, plan: RollPlan) -> Iterator[tuple[str, Row]]:
    if (run := cache.runs.get(spec.name)) is None:
        if (rows := unpack(spec.nodes)) is None:
            raise Refused(f"the NodeRollRun {spec.name} is damaged, so its results cannot be read")
        run = Run(spec, rows)
    usage = usage if (usage := plan.usages.get(spec.roll)) and usage.run is run else None
    for row in run.rows.values():
        shown, node = _stored(row) | {"run": run.name}, cache.node(row.name, row.uid)
        if node and run.turn_of(node):
            shown |= _in_its_turn(row, node, cache)
        elif row.soak and row.uid in run.soaking:
            shown |= {"note": row.soak.halted or row.soak.lacks or row.note or "it soaks"}
        elif row.soak and row.uid in run.ailing and not spec.completed_at:
            shown |= {"note": f"since its soak {row.soak.ailment}"}
        elif node and usage and row.result is Result.WAITING:
            shown |= _waiting(row, node, usage)
        elif row.result is Result.WAITING and not (
            spec.roll in cache.rolls and run is cache.latest(spec.roll)
        ):
            shown |= {"result": "missed"}
        yield row.uid, shown


def _versions(before: Versions, after: Versions) -> Row:
    return {
        "kernelBefore": before.kernel or None,
        "kernelAfter": after.kernel or None,
        "kubeletBefore": before.kubelet or None,
        "kubeletAfter": after.kubelet or None,
    }


def _stored(row: RunNode) -> Row:
    turn = row.turn
    has_ended = turn and turn.ended_at and turn.result is not Result.WAITING
    return {
        "node": row.name,
        "result": str(row.result),
        "stage": (turn and turn.stage) or None,
        "canary": bool(turn and turn.canary and (has_ended or row.begun)),
        "startedAt": turn and turn.started_at,
        "endedAt": turn.ended_at if turn and has_ended else row.deleted_at,
        **_versions(turn.before if turn else Versions(), turn.after if turn and has_ended else Versions()),
        "waited": turn.waited if turn else {},
        "note": row.note or None,
        "output": row.output or None,
        "log": [
            {"at": each.at, "what": each.what, "by": each.by or None, "note": each.note or None}
            for each in row.log
        ],
    }


def _in_its_turn(row: RunNode, node: Node, cache: RollCache) -> Row:
    assert node.turn
    turn, resource = node.turn, cache.resources.objects.get(node.turn.roll)
    note = (
        next((each for each in resource.status.nodes if each.name == node.name), None) if resource else None
    )
    # The record's clock moves only with a write.
    clock = turn.clock.switched(note.reason, turn.clock.since or cache.now) if note else turn.clock
    shown = {"stage": turn.stage, "canary": bool(turn.canary), "startedAt": turn.started_at, "endedAt": None}
    shown |= {"waited": clock.totals(cache.now), **_versions(turn.before, node.versions)}
    if row.result is Result.WAITING:
        shown |= {"result": "current", "note": (note and note.message) or None}
    return shown


def _waiting(row: RunNode, node: Node, usage: Usage) -> Row:
    status, now, stage = usage.resource.status, usage.fleet.now, usage.members.stages_for(node)[-1]
    why, waited = row.note if row.skipped else status.waits_for, status.waited.totals(now)
    if (
        node.hold or node.is_down or node.owner or node.leaving or row.retry_at
    ):  # Spares most nodes the question.
        why = own.detail if (own := why_skipped(proposal(usage, node.name, stage), usage)) else why
    if row.delay:
        waited = {row.skipped: round((now - row.delay.since).total_seconds(), 1)}
    shown = {"stage": stage.stage.name, "startedAt": None, "waited": waited, "note": why or None}
    return shown | _versions(node.versions, Versions())
