"""Which nodes a run takes."""

from datetime import datetime, timedelta

from draino_py.core.objects.node import Node
from draino_py.core.objects.run import RunNode
from draino_py.core.objects.turn import Result
from draino_py.core.policy.node_roll import Roll
from draino_py.core.rolls.members import CANCEL_LASTS
from draino_py.core.rolls.results import failed
from draino_py.core.rolls.run import Run
from draino_py.core.values.times import EARLIEST

# A node that shows `onlyIf` again this soon after its turn, so many times in a row, would loop for ever.
STRAIGHT_AFTER, MOST_REPEATS = timedelta(hours=1), 2
FILTERED = "the operator's label filter leaves it out"


def admitted(run: Run, roll: Roll, node: Node, earlier: RunNode | None, now: datetime) -> RunNode | None:
    """The row of a node that has none yet. `earlier` is its row in the roll's last run."""
    if not roll.selects(node.name, node.labels):
        return None
    row = RunNode(node.name, node.uid)
    joined = row.replace(result=Result.JOINED, note="it joined after the run began")
    # A node's age has whole seconds. In doubt it is rolled, unless it may be a successor.
    is_new = node.created > run.spec.started_at or bool(
        run.stored
        and not roll.spec.until.returns
        and node.created >= run.spec.started_at.replace(microsecond=0)
    )
    if not roll.is_standing:
        return joined if is_new else row
    if earlier and earlier.cancelled_at and now < earlier.cancelled_at + CANCEL_LASTS:
        return row.replace(
            result=Result.WITHDRAWN,
            note=earlier.note,
            cancelled_at=earlier.cancelled_at,
            log=earlier.log[-1:],
        )
    # Once a step has run, a node that asks may be asking for something that no canary has tried.
    if run.has_begun or not (since := node.asks_since(roll.spec.only_if)):
        return joined if is_new and not roll.spec.until.returns else None
    if earlier and earlier.result in (Result.WAITING, Result.MISSED):
        return earlier.replace(result=Result.WAITING, turn=None, begun=False, copied=None, log=())
    return _with_repeats(row, roll, node, earlier, since, now)


def _with_repeats(
    row: RunNode, roll: Roll, node: Node, earlier: RunNode | None, since: datetime, now: datetime
) -> RunNode:
    last = (earlier.turn if earlier else None) or node.results.get(roll.name)
    asked_at = (earlier.asked_at if earlier else None) or dated(since, now)
    if (
        not (last and last.result is Result.DONE and last.ended_at)
        or asked_at > last.ended_at + STRAIGHT_AFTER
    ):
        return row
    row = row.replace(repeats=last.repeats + 1)
    if row.repeats < MOST_REPEATS:
        return row
    return failed(row, f"it showed onlyIf again straight after each of its last {row.repeats} turns", now)


def dated(since: datetime, now: datetime) -> datetime:
    """A taint or a label has no age."""
    return now if since == EARLIEST else since


def reviewed(row: RunNode, roll: Roll, node: Node, is_selected: bool) -> RunNode | None:
    """For a node without a turn: its row as its labels and conditions are now. None takes it off the run."""
    if row.result is Result.JOINED:
        return row if roll.selects(node.name, node.labels) else None
    if row.result not in (Result.WAITING, Result.EXCLUDED):
        return row
    why = "" if is_selected else FILTERED
    if not roll.selects(node.name, node.labels):
        why = "the roll no longer selects it"
    elif roll.is_standing and not node.asks_since(roll.spec.only_if):
        why = "it no longer shows onlyIf"
    if not why:
        return row.replace(result=Result.WAITING, note="") if row.result is Result.EXCLUDED else row
    is_worth_a_row = why == FILTERED or row.log or (row.turn and not roll.is_standing)
    return row.replace(result=Result.EXCLUDED, note=why) if is_worth_a_row else None
