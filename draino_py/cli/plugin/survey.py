"""Runs the planner on the cluster as it is, and describes where each node stands."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from msgspec import to_builtins

from draino_py.cli.plugin.output import relative
from draino_py.cli.plugin.session import Instance, Session
from draino_py.cluster.inventory import Inventory
from draino_py.cluster.surroundings import by_node, pause_switch, unfinished_pods, unschedulable_pods
from draino_py.cluster.together import together
from draino_py.core import drain_report, lease_notes
from draino_py.core.capacity import find_room, find_room_in_turn
from draino_py.core.durations import format_duration
from draino_py.core.forecast import in_order, ledger_of, play_out
from draino_py.core.health import describe_cause
from draino_py.core.holds import Hold, HoldReason
from draino_py.core.ledger import Ledger
from draino_py.core.node import Node
from draino_py.core.outcome import Blocker, Outcome, Progress
from draino_py.core.placement import Snapshot
from draino_py.core.planner import plan
from draino_py.core.policy import Policy
from draino_py.core.record import Phase
from draino_py.core.rehearsal import Rehearsal
from draino_py.core.room import RoomQuestion
from draino_py.core.scene import Scene, Surroundings
from draino_py.core.steps import Action, Plan, Standing, State, Step
from draino_py.operator.alarm import now

Row = dict[str, Any]

VERBS = {
    Action.CORDON: "cordon",
    Action.SCHEDULE: "queue",
    Action.ADOPT: "take over",
    Action.START: "drain",
    Action.HALT: "halt",
    Action.SKIP: "skip",
    Action.UNCORDON: "uncordon",
    Action.RELEASE: "release",
}


@dataclass(frozen=True, slots=True)
class Survey:
    ledger: Ledger
    scene: Scene
    plan: Plan
    # The steps that were played out in memory.
    taken: list[Step]
    # From the leader, by node.
    drains: Mapping[str, Progress] = field(default_factory=dict)
    waits: Mapping[str, Hold] = field(default_factory=dict)

    def progress(self, node: Node) -> Progress | None:
        progress, record = self.drains.get(node.name), node.own_record
        return progress if progress and record and progress.started_at == record.started_at else None


async def survey_instance(session: Session, instance: Instance, nodes: Iterable[Node]) -> Survey:
    """A dry run keeps its state in memory, so it is shown as if it had started just now."""
    policy = instance.policy
    if instance.dry_run:
        return await survey(session, policy, map(Rehearsal(policy.owner).disguise, nodes), None, pretend=True)
    notes = instance.lease.annotations
    found = await survey(session, policy, nodes, lease_notes.read_last_start(notes), pretend=False)
    if not instance.leader:
        return found
    return replace(found, drains=lease_notes.read_drains(notes), waits=lease_notes.read_waits(notes))


async def survey(
    session: Session, policy: Policy, nodes: Iterable[Node], last_start: datetime | None, *, pretend: bool
) -> Survey:
    surroundings = await _surroundings(session, policy)
    moment = now()
    ledger, taken = ledger_of(nodes, policy, last_start, moment), list[Step]()
    snapshot, asked = None, None
    while True:
        steps, current = (
            play_out(ledger, surroundings, moment) if pretend else ([], plan(ledger, surroundings, moment))
        )
        taken += steps
        if current.room_question in (None, asked):
            return Survey(ledger, Scene(ledger, surroundings, moment), current, taken)
        snapshot, asked = snapshot or await load_snapshot(session, policy), current.room_question
        assert asked
        surroundings = replace(
            surroundings, rooms={**surroundings.rooms, **find_room(snapshot, asked, policy.pods, moment)}
        )


async def with_room_for_the_queue(session: Session, found: Survey) -> Survey:
    """The operator looks for room when a node's turn comes. A forecast must look for the whole queue."""
    queue = [each.node.name for each in in_order(found.plan.standings) if each.state is State.SCHEDULED]
    policy, scene = found.ledger.policy, found.scene
    if not (queue and policy.require_capacity):
        return found
    question = RoomQuestion(frozenset(), frozenset(scene.emptying), found.plan.offending)
    rooms = find_room_in_turn(await load_snapshot(session, policy), question, queue, policy.pods, scene.now)
    # A node that cannot go now, ahead of the queue, cannot go behind it either.
    rooms |= {name: room for name, room in scene.surroundings.rooms.items() if room.shortage}
    return replace(found, plan=plan(found.ledger, replace(scene.surroundings, rooms=rooms), scene.now))


async def load_snapshot(session: Session, policy: Policy) -> Snapshot:
    inventory = Inventory(session.api, policy.pods.protected_keys)
    await inventory.load()
    return inventory.snapshot()


async def _surroundings(session: Session, policy: Policy) -> Surroundings:
    api, selector = session.api, policy.pods.blocking_selector
    pauses = await pause_switch(api, session.namespace, policy.pause_name).fetch()
    return Surroundings(
        pause=next(iter(pauses), None),
        pending_pods=None if policy.max_pending_pods is None else len(await unschedulable_pods(api).fetch()),
        blocking_pods=by_node(await unfinished_pods(api, selector.text).fetch()) if selector else None,
    )


async def describe(
    session: Session, found: Survey, standings: Sequence[Standing], *, progress: bool
) -> list[Row]:
    """docs/kubectl-draino.md promises this shape."""
    policy = found.ledger.policy
    next_steps = {step.node.name: VERBS.get(step.action) for step in found.plan.steps}

    async def row(standing: Standing) -> Row:
        node, hold, record = standing.node, standing.hold, standing.node.own_record
        present = tuple(rule for rule in policy.rules if node.has_status(rule.type, rule.status))
        draining = progress and standing.state is State.DRAINING
        drain = found.progress(node) if draining else None
        if node.name in found.waits and (next_steps.get(node.name) or draining or _is_checking(hold)):
            hold = found.waits[node.name]
        elif drain and drain.obstacles:
            hold = Hold(HoldReason.PODS, _waits_of(drain), drain.deadline)
        ended = record.outcome if record and record.phase in (Phase.DRAINED, Phase.FAILED) else None
        return {
            "name": node.name,
            "state": standing.state,
            "cause": describe_cause(node, present or (record.faults if record else ())),
            "waitsFor": {"reason": hold.reason, "detail": hold.detail, "until": hold.until} if hold else None,
            "nextStep": next_steps.get(node.name),
            "expectedStart": standing.expected_start,
            "startedAt": record.started_at if record and standing.state is not State.SCHEDULED else None,
            "endedAt": record.ended_at if record else None,
            "failure": record.note if record and standing.state is State.FAILED else None,
            "evictions": await eviction_progress(session, node.name, policy) if draining else None,
            "drain": _drain(drain, found.scene.now) if drain else None,
            "outcome": {**ended.to_json(), "summary": _ending(ended)} if ended else None,
        }

    return await together(map(row, standings))


def _is_checking(hold: Hold | None) -> bool:
    return hold is not None and hold.reason is HoldReason.CHECKING


def _waits_of(drain: Progress) -> str:
    blocked = [each for each in drain.obstacles if each.kind is not Blocker.TERMINATING]
    return drain_report.obstacles(blocked or drain.obstacles)


def _drain(drain: Progress, moment: datetime) -> Row:
    left = max(round((drain.deadline - moment).total_seconds()), 0) if drain.deadline else None
    obstacles = to_builtins(drain.obstacles)
    return {"evicted": drain.evicted, "deadline": drain.deadline, "secondsLeft": left, "obstacles": obstacles}


def _ending(outcome: Outcome) -> str:
    evicted = "" if outcome.evicted is None else drain_report.evicted(outcome)
    return "; ".join(filter(None, [evicted, drain_report.pods_left(outcome)]))


async def eviction_progress(session: Session, node: str, policy: Policy) -> dict[str, int]:
    going = [pod for pod, left in await session.judged_pods(node, policy.pods) if not (left or pod.finished)]
    return {"remaining": len(going), "terminating": sum(bool(pod.deletion_due) for pod in going)}


def waits_for(row: Row) -> str:
    parts = [row["failure"]]
    if pods := row["evictions"]:
        parts.append(f"{pods['remaining']} to go, {pods['terminating']} of them terminating")
    if row["drain"] and row["drain"]["secondsLeft"] is not None:
        parts.append(f"{format_duration(timedelta(seconds=row['drain']['secondsLeft']))} left")
    if row["waitsFor"]:
        parts.append(row["waitsFor"]["detail"])
    elif row["nextStep"]:
        parts.append(f"the leader is about to {row['nextStep']} the node")
    if row["outcome"] and row["outcome"]["succeeded"]:
        parts.append(row["outcome"]["summary"])
    return "; ".join(filter(None, parts))


def start_of(row: Row, moment: datetime) -> str:
    return relative(row["expectedStart"] or row["startedAt"], moment)
