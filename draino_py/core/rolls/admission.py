"""Which nodes a run takes."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from draino_py.core.objects.node import Node
from draino_py.core.objects.run import RunNode, RunSpec
from draino_py.core.objects.turn import Baseline, Result
from draino_py.core.policy.node_roll import Roll
from draino_py.core.rolls.members import CANCEL_LASTS, Members
from draino_py.core.rolls.results import failed, without_a_turn
from draino_py.core.rolls.run import Run
from draino_py.core.text import plain
from draino_py.core.values.times import EARLIEST

# A node that shows `onlyIf` again this soon after its turn, so many times in a row, would loop for ever.
STRAIGHT_AFTER, MOST_REPEATS = timedelta(hours=1), 2
# The most that the clocks of the operator and the API server are taken to differ.
CLOCK_SKEW = timedelta(minutes=1)
FILTERED = "the operator's label filter leaves it out"


def admitted(
    run: Run, roll: Roll, node: Node, earlier: RunNode | None, runs: Sequence[RunSpec], now: datetime
) -> RunNode | None:
    """The row of a node that has none yet. `earlier` is its row in the last run."""
    if not roll.selects(node.name, node.labels):
        return None
    row, joined = RunNode(node.name, node.uid), as_joined(node, now)
    is_new = is_newer(node, run, replaces=not roll.spec.until.returns)
    is_unchecked = _is_unproved(earlier) if earlier else _was_left_unproved(node, runs)
    earlier = earlier if roll.repeats else None
    is_missed = earlier and earlier.result in (Result.WAITING, Result.MISSED)
    if earlier and is_missed:
        row = earlier.replace(result=Result.WAITING, turn=None, begun=False, copied=None, log=())
    row = row.replace(prepared_by="", is_unchecked=is_unchecked)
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
    return row if is_missed else _with_repeats(row, roll, node, earlier, since, now)


def _is_unproved(row: RunNode) -> bool:
    """Whether its run may have harmed it. A canary is proved only by its soak, which a new run ends."""
    if row.result is not Result.DONE:
        return row.has_had_a_step or (row.is_canary and row.is_changed)
    has_soaked = row.soak and row.soak.is_over and not row.soak.ailment
    return row.is_canary and not (has_soaked or row.cancelled_at)


def _was_left_unproved(node: Node, runs: Sequence[RunSpec]) -> bool:
    """For a node that the last run left out. Its own result tells of the run before."""
    last = node.results.get(runs[-1].roll)
    is_unfinished = last and last.result is not Result.DONE and last.has_had_a_step
    return bool(is_unfinished or open_baseline(node, runs))


def open_baseline(node: Node, runs: Sequence[RunSpec]) -> Baseline | None:
    """Or a new revision would take the damage of the last for the node's ordinary state."""
    if (found := node.baseline(runs[-1].roll)) is None:
        return None
    # A later run can complete without giving any node a turn, so only the canary's own counts for that.
    own = [each.completed_at or EARLIEST for each in runs if each.started_at <= found.since][-1:]
    return None if max([_trusted_at(runs), *own]) > found.since else found


def inherited_baseline(node: Node, runs: Sequence[RunSpec], others: Iterable[Node]) -> Baseline | None:
    """For a node that may have replaced a canary, or is one that has lost its annotations."""
    is_blank, trusted_at = not (node.turn or runs[-1].roll in node.results), _trusted_at(runs)
    canaries = [each for run in runs if not run.completed_at for each in run.canaries]
    for each in (each for each in canaries if each.before.since >= trusted_at):
        since = each.before.since.replace(microsecond=0)
        is_younger = node.created >= since
        if (each.name == node.name and (is_blank or is_younger)) or (each.is_replaced and is_younger):
            # It may be of another pool, whose nodes all have a taint.
            names = {canary.name for canary in canaries}
            older = (other for other in others if other.created < since and other.name not in names)
            ordinary = (flaw for other in older for flaw in other.flaws & node.flaws) if node.flaws else ()
            return each.before.replace(flaws=tuple({*each.before.flaws, *ordinary}))
    return None


def _trusted_at(runs: Sequence[RunSpec]) -> datetime:
    return max(each.trusted_at or EARLIEST for each in runs)


def as_joined(node: Node, now: datetime) -> RunNode:
    return RunNode(node.name, node.uid, Result.JOINED, "it joined after the run began", joined_at=now)


def is_newer(node: Node, run: Run, *, replaces: bool) -> bool:
    """By the API server's clock. In doubt the node is rolled, unless it may be a successor."""
    if node.uid[:8] in run.spec.newest_uids:
        return False
    if run.stored is None:
        return node.created > run.spec.started_at + CLOCK_SKEW
    began, created = run.spec.started_at, run.stored.created
    # A run that was made again is much younger than its start.
    began = created if created and abs(created - began) <= CLOCK_SKEW else began
    return node.created > began or (replaces and node.created >= began.replace(microsecond=0))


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


def reviewed(row: RunNode, members: Members, node: Node, run: RunSpec, is_selected: bool) -> RunNode | None:
    """For a node without a turn: its row as its labels and conditions are now. None takes it off the run."""
    roll = members.roll
    if row.result is Result.JOINED:
        return row if roll.selects(node.name, node.labels) else None
    if row.result not in (Result.WAITING, Result.EXCLUDED):
        return row
    why = lasting = _why_no_job_can_run(run, node, members) if is_selected else FILTERED
    if row.is_unfit != (is_unfit := is_selected and bool(why)):
        row = row.replace(is_unfit=is_unfit)
    if not roll.selects(node.name, node.labels):
        why = "the roll no longer selects it"
    elif roll.is_standing and not node.asks_since(roll.spec.only_if):
        why = "it no longer shows onlyIf"
    # A node that a step may have changed is done only by its check.
    is_unproved = row.has_had_a_step or node.is_down or (node.turn and node.turn.roll == roll.name)
    if not (why or is_unproved) and roll.spec.expect and not node.lacks(roll.spec.expect):
        return without_a_turn(row, "it has what the roll expects")
    if not why:
        return row.replace(result=Result.WAITING, note="") if row.result is Result.EXCLUDED else row
    is_worth_a_row = why == lasting or row.log or (row.turn and not roll.is_standing)
    return row.replace(result=Result.EXCLUDED, note=why) if is_worth_a_row else None


def _why_no_job_can_run(run: RunSpec, node: Node, members: Members) -> str:
    for each in (each for each in run.job_selectors if not each.matches(node.labels)):
        if any(each.cron_job in its.stage.turn.cron_jobs_on_the_node for its in members.stages_for(node)):
            return plain(
                f"the CronJob {each.cron_job} runs only on nodes with {' or '.join(each.selectors)}", 500
            )
    return ""
