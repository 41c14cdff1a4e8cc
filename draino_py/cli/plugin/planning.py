"""Runs the planner on the cluster as it is, and describes each node."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from msgspec import to_builtins

from draino_py.cli.plugin.output import Output, relative
from draino_py.cli.plugin.session import Instance, Session
from draino_py.cluster.client.api import together
from draino_py.cluster.inventory import Inventory
from draino_py.cluster.pause import pause_switch
from draino_py.cluster.pods import judged_pods, pods_on, unschedulable_pods
from draino_py.core.drain import report
from draino_py.core.drain.asks import Look, look_at
from draino_py.core.lifecycle import lease_notes
from draino_py.core.lifecycle.cache import NodeCache
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.cluster_state import ClusterState
from draino_py.core.lifecycle.dry_run import DryRun, play_out, rehearsed, steps_that_would_run, what_would_run
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.forecast import cache_of, in_order
from draino_py.core.lifecycle.gates.put_back import REPAIR, under_way
from draino_py.core.lifecycle.gates.take_out import RESERVING
from draino_py.core.lifecycle.handlers.turn import WORKLOADS
from draino_py.core.lifecycle.ladder import job_name
from draino_py.core.lifecycle.plan import NodeStatus, Plan, Task
from draino_py.core.lifecycle.planner import plan
from draino_py.core.lifecycle.stages import Stage
from draino_py.core.lifecycle.waits import CHECKING, PODS, Wait
from draino_py.core.lifecycle.writes import Action, Write
from draino_py.core.objects.attempts import RepairAttempt
from draino_py.core.objects.node import Node
from draino_py.core.objects.node_roll import NodeRoll
from draino_py.core.objects.outcome import Blocker, Outcome, Progress
from draino_py.core.objects.record import Phase, Record
from draino_py.core.placement import Snapshot
from draino_py.core.placement.capacity import check_capacity, check_capacity_in_turn
from draino_py.core.placement.capacity_query import CapacityQuery
from draino_py.core.policy.settings import Config, Policy, pause_name
from draino_py.core.rolls import planner as rolls_planner
from draino_py.core.rolls.cache import RollCache
from draino_py.core.rolls.planner import RollPlan
from draino_py.core.text import plain
from draino_py.core.values.durations import format_duration
from draino_py.operator.runtime.wakeup import now

Row = dict[str, Any]

VERBS = {
    Action.PREPARE: "ask beforeDrain about",
    Action.CORDON: "cordon",
    Action.SCHEDULE: "queue",
    Action.ADOPT: "take over",
    Action.RESERVE: "make placeholders for",
    Action.START: "drain",
    Action.HALT: "halt",
    Action.SKIP: "skip",
    Action.REPAIR: "start a step or a check on",
    Action.QUARANTINE: "quarantine",
    Action.LET_OUT: "let out",
    Action.UNCORDON: "uncordon",
    Action.RELEASE: "release",
}
# The state and the cause say as much.
OBVIOUS = ("fault", "request", "drain-failed")


@dataclass(frozen=True, slots=True)
class Forecast:
    cache: NodeCache
    fleet: Fleet
    plan: Plan
    # The writes that were played out in memory, and the nodes that only a policy's dry run has taken out.
    taken: list[Write]
    simulated: frozenset[str] = frozenset()
    # From the leader, by node.
    drains: Mapping[str, Progress] = field(default_factory=dict)
    waits: Mapping[str, Wait] = field(default_factory=dict)
    rolls: Mapping[str, NodeRoll] = field(default_factory=dict)
    roll_plan: RollPlan = field(default_factory=RollPlan)

    def case(self, node: Node) -> Case:
        return self.plan.cases.get(node.name) or self.cache.index.case(
            self.cache.index.nodes[node.name], self.fleet.now
        )

    def capacity_query(self, *nodes: Node) -> CapacityQuery:
        rules = {name: each.policy.pods for name, each in self.plan.cases.items()}
        asked = {node.name: self.case(node).policy.pods for node in nodes}
        return CapacityQuery(
            frozenset(asked),
            self.fleet.emptied,
            frozenset(self.fleet.triggered),
            rules | asked,
            returning=self.plan.returning(),
        )

    def progress(self, node: Node) -> Progress | None:
        progress, record = self.drains.get(node.name), node.own_record
        return progress if progress and record and progress.started_at == record.started_at else None


async def plan_instance(session: Session, instance: Instance, nodes: Iterable[Node]) -> Forecast:
    """A dry run keeps its state in memory, so it is shown as if it had started just now."""
    notes = {} if instance.dry_run else instance.lease.annotations
    resources = await session.roll_resources(instance.config.owner)
    cache = cache_of(nodes, await session.with_policies(instance.config), notes, now())
    state = await _cluster_state(session, cache)
    dry_run = DryRun(cache, covers_all=instance.dry_run)
    rehearsal = await _forecast(session, cache, dry_run.play, lambda: dry_run.cache, state)
    if instance.dry_run:
        return replace(rehearsal, rolls=resources.objects)
    runs, roll_plan = RollCache(cache.config, now()), RollPlan()

    def whole_plan(state: ClusterState, moment: datetime) -> tuple[list[Write], Plan]:
        nonlocal roll_plan
        current, roll_plan = rolls_planner.plan(cache, runs, resources, state, moment)
        return [], current

    found = await _forecast(session, cache, whole_plan, lambda: cache, rehearsal.fleet.state)
    simulated = [each for each in rehearsal.plan.statuses if each.node.name not in found.plan.cases]
    found.plan.statuses += simulated
    found.plan.cases |= {each.node.name: rehearsal.case(each.node) for each in simulated}
    found.plan.add_pools(rehearsal.plan)
    found = replace(
        found,
        rolls=resources.objects,
        roll_plan=roll_plan,
        simulated=frozenset(each.node.name for each in simulated),
    )
    return (
        replace(found, drains=lease_notes.read_drains(notes), waits=lease_notes.read_waits(notes))
        if instance.leader
        else found
    )


async def plan_cluster(
    session: Session, config: Config, nodes: Iterable[Node], notes: Mapping[str, str]
) -> Forecast:
    """Makes every write that is due, in memory. `notes` are the Lease's."""
    cache = cache_of(nodes, rehearsed(config), notes, now())
    return await _forecast(
        session, cache, partial(play_out, cache), lambda: cache, await _cluster_state(session, cache)
    )


async def _forecast(
    session: Session,
    real: NodeCache,
    play: Callable[[ClusterState, datetime], tuple[list[Write], Plan]],
    played_in: Callable[[], NodeCache],
    state: ClusterState,
) -> Forecast:
    """Plans again with the answer to each question about pods and about room."""
    moment, looks = now(), dict[str, Look]()
    state = replace(state, look=looks.get)
    snapshot, asked, taken = None, None, list[Write]()
    while True:
        writes, current = play(state, moment)
        taken += writes
        if unseen := [
            current.cases[name]
            for name, each in current.tasks.items()
            if Task.LOOK in each and name not in looks
        ]:
            found = await together(look_at_node(session, case) for case in unseen)
            looks |= {case.node.name: look for case, look in zip(unseen, found, strict=True)}
            continue
        if current.capacity_query is None or current.capacity_query == asked:
            return Forecast(played_in(), Fleet(played_in(), state, moment), current, taken)
        snapshot, asked = snapshot or await load_snapshot(session, real.config), current.capacity_query
        state = replace(
            state,
            capacity={**state.capacity, **check_capacity(snapshot, asked, real.config.policy.pods, moment)},
        )


async def look_at_node(session: Session, case: Case) -> Look:
    rules = case.policy.pods
    return look_at(await pods_on(session.api, case.node.name, rules, cached_since=0).fetch(), rules)


async def with_capacity_for_the_queue(session: Session, found: Forecast) -> Forecast:
    """The operator looks for room when a node's turn comes. A forecast must look for the whole queue."""
    queue = [each.node.name for each in in_order(found.plan.statuses) if each.state is Stage.SCHEDULED]
    config, fleet = found.cache.config, found.fleet
    if not (queue := [name for name in queue if found.plan.cases[name].policy.capacity_setting]):
        return found
    snapshot = await load_snapshot(session, config)
    capacity = check_capacity_in_turn(snapshot, found.capacity_query(), queue, config.policy.pods, fleet.now)
    # A node that cannot go now, ahead of the queue, cannot go behind it either.
    capacity |= {name: each for name, each in fleet.state.capacity.items() if each.shortage}
    return replace(found, plan=plan(found.cache, replace(fleet.state, capacity=capacity), fleet.now))


async def load_snapshot(session: Session, config: Config) -> Snapshot:
    return await Inventory(session.api, config.protected_keys).load()


async def _cluster_state(session: Session, cache: NodeCache) -> ClusterState:
    api, config = session.api, cache.config
    pauses = await pause_switch(api, session.namespace, pause_name(config.owner)).fetch()
    return ClusterState(
        pause=next(iter(pauses), None),
        load=lambda node: None,  # So it is the leader that says which node a roll takes next.
        pending_pods=len(await unschedulable_pods(api).fetch()) if config.counts_pending_pods else None,
    )


async def describe(
    session: Session, found: Forecast, statuses: Sequence[NodeStatus], *, progress: bool
) -> list[Row]:
    """docs/reference/kubectl-draino.md promises this shape."""
    next_steps = {write.node.name: VERBS.get(write.action) for write in found.plan.writes}

    async def row(status: NodeStatus) -> Row:
        node, wait, record = status.node, status.wait, status.node.own_record
        case, is_simulated = found.case(node), node.name in found.simulated
        policy = case.policy
        titles = [
            *(record.triggers if record else ()),
            *(rule.title for rule in policy.triggers if node.shows(rule)),
        ]
        draining = progress and status.state is Stage.DRAINING and not is_simulated
        drain = found.progress(node) if draining else None
        if node.name in found.waits and (next_steps.get(node.name) or draining or _is_checking(wait)):
            wait = found.waits[node.name]
        elif drain and drain.obstacles:
            wait = Wait(PODS, _waits_of(drain), drain.deadline)
        elif (
            record and (attempt := record.running) and wait and wait.reason is CHECKING
        ):  # Only the leader sees Jobs.
            wait = under_way(case, attempt)
        ended = record.outcome if record and record.phase in (Phase.DRAINED, Phase.FAILED) else None
        return {
            "name": node.name,
            "state": status.state,
            "policy": policy.name or None,
            "triggers": list(dict.fromkeys(titles)),
            "simulated": is_simulated,
            "cause": case.words,
            "waitsFor": wait_row(
                wait, node.name, policy.name, case.progress.turn.roll if case.progress else ""
            ),
            "nextStep": next_steps.get(node.name),
            "expectedStart": status.expected_start,
            "startedAt": record.started_at if record and status.state is not Stage.SCHEDULED else None,
            "endedAt": record.ended_at if record else None,
            "failure": record.note if record and status.state is Stage.FAILED else None,
            "evictions": await eviction_progress(session, node.name, policy) if draining else None,
            "attempts": [_attempt(node, record, each) for each in record.attempts] if record else [],
            "roll": case.progress.turn.roll if case.progress else None,
            "heldBy": sorted({each.pod for each in hold.asks})
            if (hold := found.plan.holds.get(node.name))
            else [],
            "booking": {"at": booking.at, "until": booking.until, "text": booking.text or None}
            if (booking := node.booking)
            else None,
            "wouldRun": what_would_run(case) or None,
            "steps": list(steps_that_would_run(case)),
            "fenced": bool(record and record.fenced),
            "drain": _drain(drain, found.fleet.now) if drain else None,
            "outcome": {**ended.to_json(), "summary": _ending(ended)} if ended else None,
        }

    return await together(map(row, statuses))


def wait_row(wait: Wait | None, node: str = "NODE", policy: str = "", roll: str = "") -> Row | None:
    if wait is None:
        return None
    command = (
        wait.reason.command.replace("NODE", node)
        .replace("POLICY", policy or "POLICY")
        .replace("ROLL", roll or "ROLL")
    )
    return {"reason": wait.reason, "detail": wait.detail, "until": wait.until, "command": command or None}


def _attempt(node: Node, record: Record, attempt: RepairAttempt) -> Row:
    has_a_job = attempt.created and not attempt.template_kind
    times = {"startedAt": attempt.started_at, "endedAt": attempt.ended_at}
    return {
        "name": attempt.name,
        "kind": attempt.kind,
        **times,
        "result": attempt.result,
        "note": attempt.note or None,
        "job": f"{attempt.namespace}/{job_name(node, record, attempt)}" if has_a_job else None,
        "output": attempt.output if attempt.has_failed and attempt.output else None,
    }


def _is_checking(wait: Wait | None) -> bool:
    return wait is not None and wait.reason in (CHECKING, RESERVING, REPAIR, WORKLOADS)


def _waits_of(drain: Progress) -> str:
    blocked = [each for each in drain.obstacles if each.kind is not Blocker.TERMINATING]
    return report.obstacles(blocked or drain.obstacles)


def _drain(drain: Progress, moment: datetime) -> Row:
    left = max(round((drain.deadline - moment).total_seconds()), 0) if drain.deadline else None
    obstacles = to_builtins(drain.obstacles)
    return {"evicted": drain.evicted, "deadline": drain.deadline, "secondsLeft": left, "obstacles": obstacles}


def _ending(outcome: Outcome) -> str:
    evicted = report.evicted(outcome) if outcome.seconds else ""
    return "; ".join(filter(None, [evicted, report.pods_left(outcome)]))


async def eviction_progress(session: Session, node: str, policy: Policy) -> dict[str, int]:
    going = [
        pod for pod, left in await judged_pods(session.api, node, policy.pods) if not (left or pod.finished)
    ]
    return {"remaining": len(going), "terminating": sum(bool(pod.deletion_due) for pod in going)}


def waits_for(row: Row, *, with_outcome: bool = True) -> str:
    parts = [row["failure"]]
    if pods := row["evictions"]:
        parts.append(f"{pods['remaining']} to go, {pods['terminating']} of them terminating")
    if row["drain"] and row["drain"]["secondsLeft"] is not None:
        parts.append(f"{format_duration(timedelta(seconds=row['drain']['secondsLeft']))} left")
    if row["waitsFor"] and row["waitsFor"]["reason"] not in OBVIOUS:
        parts.append(row["waitsFor"]["detail"])
    elif row["nextStep"]:
        parts.append(f"the leader is about to {row['nextStep']} the node")
    if with_outcome and row["outcome"] and row["outcome"]["succeeded"]:
        parts.append(row["outcome"]["summary"])
    if row["wouldRun"]:
        parts.append(f"after its drain it would run {row['wouldRun']}")
    return "; ".join(filter(None, parts))


def start_of(row: Row, moment: datetime) -> str:
    return relative(row["expectedStart"] or row["startedAt"], moment)


def policy_of(row: Row) -> str:
    """Such as `gpu (xid)`."""
    named = [each for each in row["triggers"] if each not in row["cause"]]
    triggers = f" ({plain(', '.join(named), 60)})" if named else ""
    return f"{row['policy'] or '<flags>'}{triggers}{', dry run' if row['simulated'] else ''}"


def nodes_table(
    output: Output, found: Forecast, header: Sequence[str], rows: Sequence[tuple[Row, Sequence[str]]]
) -> list[str]:
    """Each node's name, its policy where there are any, and then the given cells."""
    if found.cache.config.reads_policies:
        header, rows = ("POLICY", *header), [(row, (policy_of(row), *cells)) for row, cells in rows]
    return output.table(("NODE", *header), [(row["name"], *cells) for row, cells in rows])
