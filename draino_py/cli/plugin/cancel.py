"""`kubectl draino cancel`. It asks, and then says what the operator has done."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial

from draino_py.cli.plugin.asking import POLL_SECONDS, RollView, answered, view_of
from draino_py.cli.plugin.planning import plan_instance
from draino_py.cli.plugin.roll import selector_of
from draino_py.cli.plugin.session import Failure, InstanceName, Session
from draino_py.cluster.access import who_am_i
from draino_py.cluster.client.api import together
from draino_py.cluster.nodes import all_nodes, annotate, retry_on_conflict
from draino_py.core.lifecycle.turns import is_ended_by_a_cancel
from draino_py.core.lifecycle.waits import CHECKING, DRAIN_FAILED
from draino_py.core.objects.node import Node
from draino_py.core.rolls import commands
from draino_py.core.rolls.commands import Command
from draino_py.core.text import count, quoted, some
from draino_py.core.values.keys import DRAIN_AT_ANNOTATION
from draino_py.core.values.selectors import Selector
from draino_py.core.values.times import format_time

NO_LEADER = "draino has no leader, and acts on this once it has; try `kubectl draino doctor`"
# How often to look whether the operator has uncordoned a node that nothing keeps out.
MOST_LOOKS = 50


async def cancel(session: Session) -> None:
    by, values = await who_am_i(session.api), session.parsed.values
    if values["selector"]:
        await _cancel_selected(session, values["selector"], by)
        return
    node = await session.node()
    view = await view_of(session, node.owner or session.owner, [node])
    command = partial(
        commands.cancel, cache=view.cache, by=by, roll=values["roll"], booking=values["booking"]
    )
    rolls, keys = command(node).rolls, command(node).annotations
    await _ask(session, [node], command)
    stays = await _why_cordoned(session, view, [node])
    what = f"is out of the roll {some(rolls)}" if rolls else "has no drain request now"
    if DRAIN_AT_ANNOTATION in keys:
        what = "has no booking now"
    elif node.booking and node.booking.at:
        what += f" (its booking for {format_time(node.booking.at)} stays)"
    ending = f", but stays cordoned: {stays[node.name]}" if stays else ", and is schedulable"
    undo = f" To undo that: kubectl draino retry {node.name}" if rolls else ""
    if node.turn and node.turn.roll in rolls and is_ended_by_a_cancel(node.turn, node.own_record):
        what, undo = f"has had its turn in the roll {node.turn.roll}", ""
    session.output.done(f"node/{node.name} {what}{ending}.{undo}", node=node.name)


async def _cancel_selected(session: Session, selector: Selector, by: str) -> None:
    view, roll = await view_of(session, session.owner), session.parsed.values["roll"]
    own = [name for name, each in view.cache.resources.objects.items() if selector_of(each) == str(selector)]
    # Also a node whose labels have changed since its turn began.
    nodes = [
        node
        for _, node in sorted(view.cache.index.nodes.items())
        if selector.matches(node.labels) or (node.turn and node.turn.roll in own)
    ]
    rolls = [each for each in commands.rolls_due(nodes, view.cache) if roll in (None, each)]
    if len(rolls) > 1 and len(rolls := [each for each in rolls if each in own] or rolls) > 1:
        raise Failure(
            f"those nodes are in the rolls {some(rolls)}; add --roll=NAME to say which one they leave"
        )

    def command(node: Node) -> Command | None:
        return commands.cancel_selected(node, view.cache, by, rolls)

    if not (asked := list(filter(command, nodes))):
        raise Failure(f"no node that matches {quoted(str(selector))} is queued by hand, or due in a roll")
    # Those that wait go first, or each would take the slot that another gives up.
    for is_out in (False, True):
        await _ask(session, [each for each in asked if bool(each.own_record) == is_out], command)
    stays = await _why_cordoned(session, view, asked)
    cordoned = "".join(f" {name} stays cordoned: {reason}." for name, reason in sorted(stays.items())[:10])
    message = f"Cancelled the drain or the turn of {count(len(asked), 'node')}.{cordoned}"
    session.output.done(message, nodes=[node.name for node in asked], stayCordoned=stays)


async def _ask(session: Session, nodes: Sequence[Node], command: Callable[[Node], Command | None]) -> None:
    async def write(node: Node) -> None:
        if asked := command(node):
            await annotate(session.api, node, asked.annotations, if_unchanged=True)

    await together(retry_on_conflict(session.api, each, write) for each in nodes)


async def _why_cordoned(session: Session, view: RollView, asked: Sequence[Node]) -> dict[str, str]:
    """By name, for the nodes that stay cordoned once the operator has done what it will."""
    nodes = await answered(session, asked, lambda node: not (view.has_leader and node.roll_requests))
    uids = {node.uid for node in nodes if node.unschedulable}
    if not (uids and view.has_leader):
        return {node.name: NO_LEADER for node in nodes if node.unschedulable}
    about = session.about(InstanceName(session.namespace, view.cache.config.owner))
    instance, reasons = await about.instance(), dict[str, str]()
    for _ in range(MOST_LOOKS):
        nodes = await all_nodes(session.api).fetch()
        found = await plan_instance(about, instance, nodes)
        waits = {each.node.name: each.wait for each in found.plan.statuses}
        reasons, is_settled = {}, True
        for node in (each for each in nodes if each.uid in uids and each.unschedulable):
            record, wait = node.own_record, waits.get(node.name)
            if wait and wait.reason is DRAIN_FAILED:  # That is not what keeps it cordoned.
                wait = found.plan.cases[node.name].causes[0].wait
            if not (record and record.cordoned_by and node.is_cordoned_only_by(record.cordoned_by)):
                reasons[node.name] = "someone else cordoned it"
            elif record.running and (wait is None or wait.reason is CHECKING):  # Only the leader sees Jobs.
                reasons[node.name] = f"{record.running.title} is under way, and it may return after that"
            else:
                reasons[node.name] = wait.detail if wait else f"see `kubectl draino explain {node.name}`"
                is_settled &= wait is not None
        if is_settled:
            break
        await asyncio.sleep(POLL_SECONDS)
    return reasons
