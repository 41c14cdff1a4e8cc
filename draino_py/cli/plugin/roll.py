"""`kubectl draino drain -l`: makes a NodeRoll, or joins the one that is under way, and follows it."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from shlex import quote

from draino_py.cli.plugin.planning import Row, wait_row
from draino_py.cli.plugin.session import Failure, Session
from draino_py.cluster.budgets import all_budgets
from draino_py.cluster.client.errors import Conflict, NotFound
from draino_py.cluster.pods import pods_by_node
from draino_py.cluster.rolls import command_roll, create_roll, patch_roll, read_roll
from draino_py.core.drain.loads import Load, loads_of
from draino_py.core.lifecycle.cluster_state import ClusterState
from draino_py.core.lifecycle.forecast import cache_of
from draino_py.core.lifecycle.waits import REASONS, Wait
from draino_py.core.objects.node import Node
from draino_py.core.objects.node_roll import NodeRoll, RollStatus
from draino_py.core.objects.old_roll import BY_NAME
from draino_py.core.objects.pod import Budget
from draino_py.core.policy.node_roll import COMMAND_PREFIX, Until, command_roll_name
from draino_py.core.policy.settings import Config
from draino_py.core.rolls.lookahead import as_if_applied, in_turn
from draino_py.core.rolls.resources import NO_RUNS, Resources, is_complete, pause_of, requested_by, roll_of
from draino_py.core.text import count, plain, some
from draino_py.core.values.keys import REQUESTED_BY_ANNOTATION, SELECTOR_ANNOTATION
from draino_py.core.values.selectors import Requirement, Selector
from draino_py.core.values.times import format_exact_time
from draino_py.operator.runtime.wakeup import now

PROGRESS_SECONDS = 1
POLL_SECONDS = 0.25
# A status may be a second old, so a failure must last longer to be believed; and a leader gets this long.
FAILURE_POLLS, UNSEEN_POLLS = 8, 120
MOST_TRIES = 10


async def start(session: Session, config: Config, nodes: Sequence[Node], by: str) -> NodeRoll | None:
    """None after a dry run."""
    values = session.parsed.values
    selector = _as_label_selector(values["selector"], nodes) if values["selector"] else None
    text = str(selector or f"{BY_NAME}{nodes[0].name}")
    name = command_roll_name(config.owner, selector.canonical if selector else text)
    for _ in range(MOST_TRIES):
        with suppress(Conflict):  # Another command was quicker, so this one joins its roll.
            return await _start(session, config, nodes, name, text, plain(by, 300))
    raise Failure(f"the NodeRoll {name} keeps changing, or a webhook refuses it; try again")


def _as_label_selector(selector: Selector, nodes: Sequence[Node]) -> Selector:
    """A resource's selector has no < or >, so those become the values that match now."""
    terms = tuple(
        Requirement(each.key, "In", tuple(sorted({node.labels[each.key] for node in nodes})))
        if each.operator in ("Gt", "Lt")
        else each
        for each in selector.requirements
    )
    return selector if terms == selector.requirements else Selector(terms)


async def _start(
    session: Session, config: Config, nodes: Sequence[Node], name: str, selector: str, by: str
) -> NodeRoll | None:
    values, rolls = session.parsed.values, await session.rolls()
    old, limit = rolls.get(name), values["max_unavailable"]
    under_way = old if old and not is_complete(old) else None
    spec: Row = {"maxUnavailable": int(limit) if limit.isdecimal() else limit} if limit else {}
    if under_way and (until := under_way.spec["until"].lower()) != (values["until"] or until):
        raise Failure(
            f"that roll is under way with --until={until}; drop --until, or first run `{_cancel(under_way)}`"
        )
    if not under_way:
        fresh = {"revision": format_exact_time(now()), "until": (values["until"] or "cancelled").title()}
        spec = {"maxUnavailable": 1, **fresh, **spec}
    body = command_roll(name, config.owner, by, selector, {**under_way.spec, **spec} if under_way else spec)
    if (runs := await session.runs()) is None:
        raise Failure(NO_RUNS)
    tried = replace(old, spec=body["spec"]) if old else NodeRoll(name, body["spec"])
    loads, budgets = dict[str, Load](), dict[str, Budget]()
    state = ClusterState(load=loads.get, budgets=budgets)
    usage = as_if_applied(tried, cache_of(nodes, config, {}, now()), Resources(runs=runs), state, now())
    roll, members, by_name = usage.roll, usage.members, usage.fleet.index.nodes
    if values["only_prints"]:
        budgets |= {str(each): each for each in await all_budgets(session.api).fetch()}
        loads |= loads_of(await pods_by_node(session.api, ()), members.waiting, budgets)
    left = [by_name[each] for each in (*sorted(usage.turns()), *(each.node for each in in_turn(usage)))]
    for node in left:
        _check(node, name, roll.spec.until, config, rolls)
    size = len(members.counted)
    what = f"{count(len(left), 'node')}{' that the roll has left' if under_way else ''}"
    how = f"at most {min(roll.max_unavailable.of(size), size)} at a time as the limits allow"
    how, names = f"{how}, each until it is {roll.spec.until.lower()}", [node.name for node in left]
    if values["only_prints"]:
        rows = [
            (at, node.name, config.policy_for(node.labels).name, node.hold) for at, node in enumerate(left, 1)
        ]
        message = f"It would drain {what}, {how}. A node that must wait is skipped for now."
        table = session.output.table(("TURN", "NODE", "POLICY", "ON HOLD"), rows)
        session.output.show({"message": message, "nodes": names}, [*table, "", message])
        return None
    if old is None:
        stored = await create_roll(session.api, body)
    else:
        stored = await patch_roll(session.api, old, spec, {} if under_way else {REQUESTED_BY_ANNOTATION: by})
    if not values["wait"]:
        await _until_seen(session, stored)
        message = f"It will drain {what}, {how}; `kubectl get noderoll {name}` shows how far it is."
        message += f" It is paused until `kubectl draino resume noderoll/{name}`." if pause_of(stored) else ""
        session.output.done(message, nodes=names, name=name)
    return stored


def _cancel(roll: NodeRoll) -> str:
    selector = roll.annotations.get(SELECTOR_ANNOTATION, "SELECTOR")
    name = selector.removeprefix(BY_NAME)
    return f"kubectl draino cancel {f'-l {quote(name)}' if name == selector else name}"


def _check(node: Node, name: str, until: Until, config: Config, rolls: dict[str, NodeRoll]) -> None:
    policy = config.policy_for(node.labels)
    if until is Until.REPAIRED and not policy.repair_steps:
        cause = (
            f"policy {policy.name} of node {node.name} has no repair step"
            if policy.name
            else f"no DrainPolicy selects node {node.name}"
        )
        raise Failure(f"--until=repaired needs a repair step, but {cause}; add one, or use --until=rebooted")
    if policy.skip_drain:
        raise Failure(f"{policy.spell('skip_drain')} keeps node {node.name} from being drained; leave it out")
    for other in rolls.values():
        is_another = (
            other.name.startswith(COMMAND_PREFIX) and other.name != name and not other.status.completed_at
        )
        if is_another and roll_of(other).selects(node.name, node.labels):
            raise Failure(
                f"node {node.name} is part of the roll of {selector_of(other)}, which is under way; "
                f"let it end, or run `{_cancel(other)}`"
            )


async def _current(session: Session, known: NodeRoll) -> NodeRoll:
    with suppress(NotFound):
        if (roll := await read_roll(session.api, known.name)).uid == known.uid:
            return roll
    raise Failure(f"the NodeRoll {known.name} was deleted, which withdraws its waiting nodes")


async def _until_seen(session: Session, known: NodeRoll) -> NodeRoll:
    for _ in range(UNSEEN_POLLS):
        if (roll := await _current(session, known)).status.observed_generation >= known.generation:
            return roll
        await asyncio.sleep(POLL_SECONDS)
    raise Failure(
        f"the NodeRoll {known.name} is made, but the operator has not taken it up; if its role is from "
        "an earlier release, run `kubectl apply -f manifests/`"
    )


async def follow(session: Session, known: NodeRoll) -> None:
    output, roll, failures = session.output, await _until_seen(session, known), 0
    try:
        while not roll.status.condition("Complete") and failures < FAILURE_POLLS:
            status = roll.status
            words = f"{status.done} done, {status.current + status.failed} current, {status.waiting} left"
            waits = [f"{each.name}: {each.message}" for each in status.nodes[:5] if each.message]
            waits = list(dict.fromkeys([words, *waits, status.waits_for]))
            output.progress("; ".join(filter(None, waits)), status.done / max(status.total, 1))
            await asyncio.sleep(POLL_SECONDS)
            roll = await _current(session, known)
            failures = failures + 1 if roll.status.condition("Failed") else 0
    finally:
        output.end_progress()
    row = roll_row(roll, roll.status)
    if failures:
        at = f" at {some(row['failed'])}" if row["failed"] else ""
        why = next(
            (each.message for each in roll.status.nodes if each.state == "failed"), roll.status.waits_for
        )
        retry = ". Mend the cause, and run `kubectl draino retry NODE`" if at else ""
        raise Failure(f"the roll has stopped{at}: {why}{retry}")
    if row["cancelled"]:
        raise Failure(
            f"the roll was cancelled for {count(row['cancelled'], 'node')}, with {row['done']} done"
        )
    gone = f", and {row['gone']} deleted" if row["gone"] else ""
    output.done(f"The roll is over: {count(row['done'], 'node')} done{gone}.", roll=row)


def selector_of(resource: NodeRoll) -> str:
    return resource.annotations.get(SELECTOR_ANNOTATION) or str(roll_of(resource).selector)


def roll_row(resource: NodeRoll, status: RollStatus) -> Row:
    """docs/reference/kubectl-draino.md promises this shape."""
    roll, reason = roll_of(resource), REASONS.get(status.waited.reason)
    wait = Wait(reason, status.waits_for) if reason else None
    return {
        "name": roll.name,
        "revision": roll.revision,
        "stage": status.stage or None,
        "selector": selector_of(resource),
        "startedAt": status.started_at,
        "expectedEnd": resource.status.expected_end,  # Only the leader knows what the waiting nodes carry.
        "by": requested_by(resource).removeprefix("by "),
        "until": (roll.spec.until or "").lower(),
        "maxUnavailable": str(roll.max_unavailable),
        "allowed": roll.max_unavailable.of(status.size),
        "size": status.size,
        "done": status.done,
        "current": sorted(each.name for each in status.nodes if each.state in ("current", "failed")),
        "left": status.waiting,
        "cancelled": status.withdrawn,
        "gone": 0 if roll.is_standing else max(status.size - status.total, 0),
        "failed": [each.name for each in status.nodes if each.state == "failed"],
        "problem": failed.message if (failed := status.condition("Failed")) else None,
        "waitsFor": wait_row(wait, roll=roll.name),
    }
