"""A run's first rows, from what the nodes, the roll's status and the Lease remember without a run.

That is all that 0.2.0 and 0.1.0 kept, and all that is left after someone has deleted a run.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime

from draino_py.core.objects.node import Node
from draino_py.core.objects.node_roll import Begun, RollStatus
from draino_py.core.objects.run import RunNode
from draino_py.core.objects.turn import Result, TurnResult
from draino_py.core.policy.node_roll import Roll
from draino_py.core.rolls.results import deleted_unfinished


def remembered_start(roll: Roll, nodes: Iterable[Node]) -> datetime | None:
    """When its revision began, or the latest of its runs, if a node has had it or is having it."""
    name, revision = roll.name, roll.revision
    starts = [
        each.round
        for node in nodes
        for each in (node.results.get(name), node.turn if node.turn and node.turn.roll == name else None)
        if each and each.revision == revision
    ]
    return max(starts, default=None) if roll.every else min(starts, default=None)


def earlier_revisions(
    name: str, roll: Roll | None, nodes: Collection[Node]
) -> list[tuple[str, datetime, list[RunNode]]]:
    """Oldest first, each revision that a node remembers, with when it began and its rows."""
    found = defaultdict[str, dict[str, RunNode]](dict)
    starts: dict[str, datetime] = {}
    for node in nodes:
        for result in _remembered(name, node):
            starts[result.revision] = min(result.round, starts.get(result.revision, result.round))
            row = RunNode(node.name, node.uid)
            if result is not node.results.get(name):  # The run copies that one for itself.
                row = row.replace(result=result.result, turn=result)
            found[result.revision][node.uid] = row
    for revision, rows in found.items():
        for node in nodes if roll and not roll.is_standing else ():
            if roll and node.created <= starts[revision] and roll.selects(node.name, node.labels):
                rows.setdefault(node.uid, RunNode(node.name, node.uid))
    return [
        (each, starts[each], list(found[each].values())) for each in sorted(found, key=starts.__getitem__)
    ]


def _remembered(name: str, node: Node) -> Iterator[TurnResult]:
    if result := node.results.get(name):
        for revision, ended_at in result.earlier.items():
            yield TurnResult(Result.DONE, revision, ended_at, ended_at=ended_at)
        yield result
    if (turn := node.turn) and turn.roll == name:
        yield TurnResult(Result.WAITING, turn.revision, turn.round)


def lost_nodes(
    name: str, status: RollStatus, on_the_lease: Iterable[Begun], nodes: Collection[Node], now: datetime
) -> Iterator[RunNode]:
    """The nodes that were deleted in their turn, apart from those that a new node has replaced."""
    known = {node.uid for node in nodes}
    known |= {result.replaces[1] for node in nodes if (result := node.results.get(name)) and result.replaces}
    lost = {each.uid: each for each in (*on_the_lease, *status.lost) if each.roll == name}
    for each in (each for uid, each in lost.items() if uid not in known):
        turn = TurnResult(
            Result.WAITING, status.revision, status.started_at or now, each.stage, each.started_at
        )
        row = RunNode(
            each.name,
            each.uid,
            turn=turn.replace(before=each.before, group=each.group),
            begun=True,
            needs_successor=each.is_replaced,
        )
        yield deleted_unfinished(row, None, True, each.lost_at or now)
