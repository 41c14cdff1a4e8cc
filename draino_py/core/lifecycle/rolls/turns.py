"""Gives the nodes of each roll their turns, after every fault and every single request has had its own."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from heapq import heapify, heappop, heappush

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.causes import ROLL
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.gates import pods, rolls
from draino_py.core.lifecycle.handlers.cordon import held
from draino_py.core.lifecycle.handlers.drain import started_delay
from draino_py.core.lifecycle.plan import Decision, Task
from draino_py.core.lifecycle.rolls import memos
from draino_py.core.lifecycle.rolls.lingering import another_node_is_about_to_go
from draino_py.core.lifecycle.rolls.members import StageMembers
from draino_py.core.lifecycle.rolls.order import Line, next_in_line, room_in, why_not_this_group, why_passed
from draino_py.core.lifecycle.rolls.use import RollUse
from draino_py.core.lifecycle.waits import CHECK_FAILED, CHECKING, REFUSED, RETRY, Reason, Wait
from draino_py.core.lifecycle.writes import Action, Write
from draino_py.core.objects.turn import Memo, Result
from draino_py.core.text import some

REPLACEMENT = Reason(
    "replacement", "Its roll waits for a new node in place of a deleted one", RETRY, "DrainoRollStuck", True
)

# Takes a node's decision into the plan.
Settle = Callable[[Case, Decision], Decision]


def give_turns(use: RollUse, fleet: Fleet, settle: Settle) -> tuple[str, Wait | None]:
    """Returns the stage that the roll is in, and what its next node waits for."""
    members, roll, index = use.members, use.members.roll, fleet.index
    line = next_in_line(use, fleet)
    wait = rolls.stopped(use) if use.is_stopped else line.wait
    if line.queues and line.stage and not wait:
        wait = _give(line.queues, line.stage, line.group, use, fleet, settle)
    elif not wait:
        wait = _let_run_empty(line, use, fleet, settle)
    for node in (index.nodes[name] for name in members.passed - line.passed.keys() - use.turns.keys()):
        case = index.offer(node, roll, members.stages_for(node)[-1].stage, fleet.now)
        line.passed[node.name] = case, why_passed(case, fleet) or Wait(ROLL, "it waits for its turn")
    for name, (case, own) in line.passed.items():
        if name not in use.turns:
            settle(case, _pass(case, own, fleet))
    if missing := sorted(each.name for each in use.missing if each.is_replaced and not use.is_stopped):
        wait = Wait(REPLACEMENT, f"no new node is ready in place of {some(missing, 5)}")
    current = (
        each for each in members.stages.values() if any(each.stage.name == its for _, its, _ in use.at_work())
    )
    stage = next(current, line.stage)
    return stage.stage.name if stage else "", wait


def _give(
    queues: list[Iterator[Case]], stage: StageMembers, group: str, use: RollUse, fleet: Fleet, settle: Settle
) -> Wait | None:
    if wait := why_not_this_group(stage, group, use):
        return wait
    heads = [head for each in queues if (head := _head(each))]
    heapify(heads)
    first, looking = None, 0
    while heads and room_in(stage, use) > looking:
        *_, case, queue = heappop(heads)
        decision = held(case, fleet)
        decision = replace(decision, tasks=decision.tasks | _looks(case))
        is_own = decision.wait is None or decision.wait.reason in (CHECKING, CHECK_FAILED, REFUSED)
        if Task.LOOK in decision.tasks or first is None or not decision.wait:
            decision = settle(case, decision)
        if decision.wait:
            detail = (
                decision.wait.detail
                if decision.wait.reason.is_routine
                else f"{case.node.name}: {decision.wait.detail}"
            )
            first = first or replace(decision.wait, detail=detail)
            looking += decision.wait.reason is CHECKING
        # Any other wait holds the rest of its queue as well.
        if (
            is_own
            and len(use.unavailable) + looking <= use.allowed(stage) - bool(looking)
            and (head := _head(queue))
        ):
            heappush(heads, head)
    return first


def _looks(case: Case) -> Task:
    """A node that was passed for its pods stays in view until its turn."""
    return Task.LOOK if (memo := pods.passed_memo(case)) and memo.reason in pods.OF_PODS else Task.NONE


def _head(queue: Iterator[Case]) -> tuple[bool, str, Case, Iterator[Case]] | None:
    case = next(queue, None)
    return (case.node.is_quorum_member, case.node.name, case, queue) if case else None


def _let_run_empty(line: Line, use: RollUse, fleet: Fleet, settle: Settle) -> Wait | None:
    """Only passed nodes are left. One that pods hold is cordoned, so that it gets no more of them."""
    if not line.passed:
        return None
    kept = [case for case, wait in line.passed.values() if wait.reason in pods.HOLDS and pods.delay_of(case)]
    may_cordon = kept and not (fleet.is_slot_wanted or another_node_is_about_to_go(use, fleet))
    if may_cordon and (progress := kept[0].progress):
        where = progress.turn.stage, progress.turn.group
        same = (
            each
            for each in kept
            if each.progress and (each.progress.turn.stage, each.progress.turn.group) == where
        )
        _give([same], use.members.stages[where[0]], where[1], use, fleet, settle)
    name, (_, wait) = next(iter(line.passed.items()))
    more = f" (and {len(line.passed) - 1} more are passed)" if len(line.passed) > 1 else ""
    return replace(wait, detail=f"{name}: {wait.detail}{more}")


def _pass(case: Case, wait: Wait, fleet: Fleet) -> Decision:
    """The node remembers that its pods hold it, so that the clock outlives this process."""
    memo = pods.passed_memo(case)
    if wait.reason not in pods.OF_PODS:
        return Decision(wait=wait, tasks=_looks(case))
    delay = started_delay(case, fleet) if wait.reason in pods.HOLDS else pods.delay_of(case)
    if memo and (memo.reason, memo.delay) == (wait.reason, delay):
        return Decision(wait=wait, tasks=Task.LOOK)
    noted = memos.of_being_passed(case, fleet, wait, delay)
    return Decision(Write(Action.NOTE, case.node, None, memos=noted), wait, Task.LOOK)


def replacements(use: RollUse, fleet: Fleet) -> Iterator[Write]:
    """Marks a new node as done in place of each deleted one. A node stands in for one only."""
    members, roll, taken = use.members, use.members.roll, set[str]()
    for lost in (each for each in use.lost.values() if each.is_replaced):
        stage = members.stages.get(lost.stage)
        for node in (fleet.index.nodes[name] for name in sorted(members.newcomers - taken)):
            is_new = node.created >= lost.started_at.replace(microsecond=0)
            is_serving = node.has_status("Ready", "True") and not (node.unschedulable or node.owner)
            if is_new and is_serving and (stage is None or stage.stage.selector.matches(node.labels)):
                taken.add(node.name)
                where = Result.DONE, roll.revision, roll.since or fleet.now, lost.stage
                memo = Memo(*where, lost.started_at, fleet.now, lost.before, node.versions)
                memo = memo.replace(replaces=(lost.name, lost.uid), note=f"it replaces {lost.name}")
                yield Write(Action.NOTE, node, None, memos=memos.with_memo(node, roll.name, memo, fleet))
                break


def tidying(fleet: Fleet) -> Iterator[Write]:
    """Removes what no roll needs any more: the note that a node was passed, and 0.1.0's annotation."""
    index, known = fleet.index, fleet.state.rolls
    for node in (index.nodes[name] for name in sorted(index.passed) if known is not None):
        for name, memo in node.memos.items():
            members = index.rolls.get(name)
            is_needed = members and node.name in members.waiting and members.memo(node)
            is_unreadable = any(each.name == name and each.problem for each in fleet.config.rolls)
            if memo.result is Result.WAITING and memo.instance and not (is_needed or is_unreadable):
                yield Write(Action.NOTE, node, None, memos=memos.with_memo(node, name, None, fleet))
    for node in (index.nodes[name] for name in sorted(index.in_old_rolls)):
        status = (known or {}).get(node.old_roll.name) if node.old_roll else None
        if node.old_roll and status and status.started_at:
            rest = {
                name: each
                for name, each in node.memos.items()
                if each.result is not Result.WAITING or each.instance
            }
            yield Write(Action.NOTE, node, None, memos=rest)
