"""Gives the waiting nodes of a run their turns, after every fault and every request has had its slot."""

from collections.abc import Iterator
from dataclasses import replace
from heapq import heapify, heappop, heappush

from draino_py.core.drain.loads import EMPTY
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.causes import ROLL
from draino_py.core.lifecycle.gates import pods
from draino_py.core.lifecycle.gates.budgets import BUDGET_IN_USE
from draino_py.core.lifecycle.gates.turns import CHOOSING, may_run_empty
from draino_py.core.lifecycle.handlers.cordon import held
from draino_py.core.lifecycle.handlers.drain import started_delay
from draino_py.core.lifecycle.plan import Decision, Task
from draino_py.core.lifecycle.planner import Planner
from draino_py.core.lifecycle.waits import CHECK_FAILED, CHECKING, REFUSED, RETRY, Reason, Wait
from draino_py.core.objects.turn import Clock
from draino_py.core.policy.node_roll import Until
from draino_py.core.rolls.candidates import proposal, why_skipped
from draino_py.core.rolls.choice import UNKNOWN, Rank
from draino_py.core.rolls.members import StageMembers
from draino_py.core.rolls.preparing import prepare_nodes
from draino_py.core.rolls.stages import Next, free_places
from draino_py.core.rolls.usage import Usage
from draino_py.core.text import plain, some

REPLACEMENT = Reason(
    "replacement", "Its roll waits for a new node in place of a deleted one", RETRY, "DrainoRollStuck", True
)


def give_turns(usage: Usage, found: Next, no: Wait | None, planner: Planner) -> Wait | None:
    """Returns what the run's next node waits for."""
    members, wait = usage.members, no or found.wait
    if found.queues and found.stage and not wait:
        wait = _give(found.queues, found.stage, usage, planner)
    elif not (wait or found.unprepared or usage.preparing()):
        wait = _let_run_empty(found, usage, planner)
    if not (no or found.wait):
        preparing = prepare_nodes(usage, found, planner)
        wait = wait or preparing
    turns = usage.turns()
    for name in sorted(members.skipped - found.skipped.keys() - turns.keys()):
        case = proposal(usage, name, members.stages_for(usage.fleet.index.nodes[name])[-1])
        found.skipped[name] = case, why_skipped(case, usage) or Wait(ROLL, "it waits for its turn")
    for name, (case, own) in found.skipped.items():
        if name not in turns:
            _note_its_pods(case, own, usage)
            planner.propose(case, Decision(wait=own, tasks=_looks(case, own, usage)))
    for row in () if no else usage.awaited():
        if row.job:
            work = usage.fleet.state.works.get((row.uid, row.job.attempt.started_at))
            why = f": {plain(work.message, 300)}" if work and work.exists is None and work.message else ""
            return Wait(
                REPLACEMENT, f"{row.name} is deleted, and the roll waits for {row.job.attempt.title}{why}"
            )
        if row.workloads and (short := usage.fleet.state.unready.get(row.uid)):
            retry = f"`kubectl draino retry noderoll/{usage.roll.name}` goes on without that"
            return Wait(
                REPLACEMENT,
                f"{row.name} is deleted, and the roll waits for {some(short, 3)} to be ready; {retry}",
            )
    if not no and (names := [row.name for row in usage.awaited()]):
        if usage.roll.spec.until is Until.DELETED:
            return Wait(CHECKING, f"the workloads of {some(names, 5)} are being looked at")
        return Wait(REPLACEMENT, f"no new node is ready in place of {some(names, 5)}")
    return wait


def _give(queues: list[Iterator[Case]], stage: StageMembers, usage: Usage, planner: Planner) -> Wait | None:
    heads = [head for each in queues if (head := _head(each, usage))]
    heapify(heads)
    first, looking, spoken_for = None, 0, set[str]()
    while heads and free_places(stage, usage) > looking:
        *_, case, queue = heappop(heads)
        decision = _with_its_waits(held(case, usage.fleet), case, usage)
        budgets = (usage.fleet.state.load(case.node.name) or EMPTY).budgets
        if not (
            decision.wait or spoken_for.isdisjoint(budgets)
        ):  # Or the quicker look would decide the order.
            decision = Decision(wait=Wait(CHECKING, "a node ahead of it is being looked at"), tasks=Task.LOOK)
        decision = replace(decision, tasks=decision.tasks | _looks(case, None, usage))
        usage.needs_loads |= decision.wait is None or decision.wait.reason in (CHECKING, BUDGET_IN_USE)
        is_own = _holds_it_alone(decision.wait, case, usage)
        if Task.LOOK in decision.tasks or first is None or not decision.wait:
            decision = planner.propose(case, decision)
        if wait := decision.wait:
            first = first or (
                wait if wait.reason.is_routine else replace(wait, detail=f"{case.node.name}: {wait.detail}")
            )
            looking += wait.reason is CHECKING
            spoken_for |= budgets.keys() if wait.reason is CHECKING else set()
        # Any other wait holds the rest of its queue as well.
        has_a_slot = len(usage.unavailable("")) + looking <= usage.allowed(stage) - bool(looking)
        if is_own and (has_a_slot or not looking) and (head := _head(queue, usage)):
            heappush(heads, head)
    return first


def _holds_it_alone(wait: Wait | None, case: Case, usage: Usage) -> bool:
    if wait and wait.reason is BUDGET_IN_USE:  # Those that were in use before this plan are ranked last.
        return case.node.name in usage.ranks and not usage.ranks[case.node.name][0]
    return wait is None or (wait is not CHOOSING and wait.reason in (CHECKING, CHECK_FAILED, REFUSED))


def _head(queue: Iterator[Case], usage: Usage) -> tuple[bool, Rank, str, Case, Iterator[Case]] | None:
    if (case := next(queue, None)) is None:
        return None
    return case.node.is_quorum_member, usage.ranks.get(case.node.name, UNKNOWN), case.node.name, case, queue


def _with_its_waits(decision: Decision, case: Case, usage: Usage) -> Decision:
    """Before its turn a node has waited for what its roll has, unless the roll has skipped it."""
    if not ((write := decision.write) and write.record and write.record.turn):
        return decision
    row, status, started_at = usage.row(case.node.name), usage.resource.status, usage.run.spec.started_at
    clock = status.waited if status.run == usage.run.name else Clock()
    if row.skipped and (since := row.delay.since if row.delay else row.copied):
        clock = Clock(reason=str(ROLL), since=started_at).switched(row.skipped, since)
    turn = write.record.turn.replace(clock=clock.switched("", usage.fleet.now))
    return replace(decision, write=replace(write, record=write.record.replace(turn=turn)))


def _looks(case: Case, wait: Wait | None, usage: Usage) -> Task:
    """A node that was skipped for its pods stays in view until its turn."""
    row = usage.row(case.node.name)
    is_for_its_pods = row.delay or row.skipped in pods.OF_PODS or (wait and wait.reason in pods.OF_PODS)
    return Task.LOOK if is_for_its_pods else Task.NONE


def _let_run_empty(found: Next, usage: Usage, planner: Planner) -> Wait | None:
    """Only skipped nodes are left. One whose pods will finish is cordoned, so that it gets no more."""
    if not found.skipped:
        return None
    for case, wait in found.skipped.values():
        if case.turn and case.delay and wait.reason in pods.HOLDS and may_run_empty(case, usage.fleet):
            _give([iter([case])], usage.members.stages[case.turn.turn.stage], usage, planner)
    name, (_, wait) = next(iter(found.skipped.items()))
    more = f" ({len(found.skipped) - 1} more are skipped for now)" if len(found.skipped) > 1 else ""
    return replace(wait, detail=f"{name}: {wait.detail}{more}")


def _note_its_pods(case: Case, wait: Wait, usage: Usage) -> None:
    """The run stores since when the node's pods have asked for time, so that a new leader knows."""
    row = usage.row(case.node.name)
    delay = started_delay(case, usage.fleet) if wait.reason in pods.HOLDS else row.delay
    if wait.reason in pods.OF_PODS and (row.skipped, row.delay) != (wait.reason, delay):
        usage.learnt.append(row.replace(skipped=str(wait.reason), delay=delay, note=plain(wait.detail, 500)))
