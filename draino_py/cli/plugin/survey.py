"""Runs the planner on the cluster as it is, and describes where each node stands."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from draino_py.cli.plugin.output import relative
from draino_py.cli.plugin.session import Instance, Session
from draino_py.cluster.inventory import Inventory
from draino_py.cluster.surroundings import by_node, pause_switch, unfinished_pods, unschedulable_pods
from draino_py.cluster.together import together
from draino_py.core import lease_notes
from draino_py.core.capacity import find_room
from draino_py.core.diagnosis import describe_cause
from draino_py.core.forecast import ledger_of, play_out
from draino_py.core.ledger import Ledger
from draino_py.core.node import Node
from draino_py.core.placement import Snapshot
from draino_py.core.planner import plan
from draino_py.core.policy import Policy
from draino_py.core.record import Record
from draino_py.core.rehearsal import Rehearsal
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


async def survey_instance(session: Session, instance: Instance, nodes: Iterable[Node]) -> Survey:
    """A dry run keeps its state in memory, so it is shown as if it had started just now."""
    policy = instance.policy
    if instance.dry_run:
        return await survey(session, policy, map(Rehearsal(policy.owner).disguise, nodes), None, pretend=True)
    return await survey(
        session, policy, nodes, lease_notes.read_last_start(instance.lease.annotations), pretend=False
    )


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
        node, hold = standing.node, standing.hold
        record = node.record if isinstance(node.record, Record) and node.record.uid == node.uid else None
        present = tuple(rule for rule in policy.rules if node.has_status(rule.type, rule.status))
        draining = progress and standing.state is State.DRAINING
        return {
            "name": node.name,
            "state": standing.state,
            "cause": describe_cause(node, present or (record.conditions if record else ())),
            "waitsFor": {"reason": hold.reason, "detail": hold.detail, "until": hold.until} if hold else None,
            "nextStep": next_steps.get(node.name),
            "expectedStart": standing.expected_start,
            "startedAt": record.started_at if record and standing.state is not State.SCHEDULED else None,
            "endedAt": record.ended_at if record else None,
            "failure": record.note if record and standing.state is State.FAILED else None,
            "evictions": await eviction_progress(session, node.name, policy) if draining else None,
        }

    return await together(map(row, standings))


async def eviction_progress(session: Session, node: str, policy: Policy) -> dict[str, int]:
    going = [pod for pod, left in await session.judged_pods(node, policy.pods) if left is None]
    return {"remaining": len(going), "terminating": sum(bool(pod.deletion_due) for pod in going)}


def waits_for(row: Row) -> str:
    if pods := row["evictions"]:
        return f"{pods['remaining']} to go, {pods['terminating']} of them terminating"
    reasons = [row["failure"], row["waitsFor"] and row["waitsFor"]["detail"]]
    if row["nextStep"] and not row["waitsFor"]:
        reasons.append(f"the leader to {row['nextStep']} it")
    return "; ".join(filter(None, reasons))


def start_of(row: Row, moment: datetime) -> str:
    return relative(row["expectedStart"] or row["startedAt"], moment)
