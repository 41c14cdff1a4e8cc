"""`kubectl draino retry`. It asks, and says what the operator will start."""

from draino_py.cli.plugin.asking import RollView, answered, view_of
from draino_py.cli.plugin.main import ROLL_PREFIX
from draino_py.cli.plugin.session import Failure, Session
from draino_py.cluster.access import who_am_i
from draino_py.cluster.client.errors import NotFound
from draino_py.cluster.nodes import annotate, read_node
from draino_py.cluster.rolls import patch_roll
from draino_py.core.objects.node import Node
from draino_py.core.rolls import commands
from draino_py.core.rolls.run import Run
from draino_py.core.text import some
from draino_py.core.values.keys import RETRIED_WORKLOADS_ANNOTATION
from draino_py.core.values.times import format_exact_time
from draino_py.operator.runtime.wakeup import now


async def retry(session: Session) -> None:
    [name], by = session.parsed.operands, await who_am_i(session.api)
    if name.startswith(ROLL_PREFIX):
        await _retry_roll(session, name.removeprefix(ROLL_PREFIX), by)
        return
    try:
        nodes = [await read_node(session.api, name)]
    except NotFound:
        nodes = []
    view, roll = (
        await view_of(session, (nodes[0].owner if nodes else None) or session.owner, nodes),
        session.parsed.values["roll"],
    )
    # A node that was deleted lives on only in its run.
    runs = (run for run in map(view.cache.latest, view.cache.rolls) if run and roll in (None, run.spec.roll))
    if lost := [run for run in runs if any(row.name == name for row in run.lost())]:
        for run in lost:
            await _give_up_on_lost_nodes(session, view, run, by)
        session.output.done(f"The roll {lost[0].spec.roll} goes on without its deleted nodes.", node=name)
        return
    node = await session.node()
    command = commands.retry(node, view.cache, by, roll)
    await _ask(session, view, {node.name: command}, [node])
    session.output.done(f"node/{node.name} will {command.effect}.", node=node.name)


async def _retry_roll(session: Session, name: str, by: str) -> None:
    roll = await session.roll(name)
    view = await view_of(session, roll.status.instance or session.owner)
    if held := commands.held_by_workloads(name, view.cache):
        await patch_roll(session.api, roll, {}, {RETRIED_WORKLOADS_ANNOTATION: format_exact_time(now())})
    if not ((run := view.cache.latest(name)) and (run.failed or run.lost() or run.spec.failure)):
        if not held:
            raise Failure(
                f"roll {name} has no failed node; `kubectl get noderoll {name}` says what it waits for"
            )
        session.output.done(f"The roll {name} no longer waits for the workloads of {some(held)}.", nodes=held)
        return
    nodes = commands.failed_nodes(run, view.cache)
    asked = {node.name: commands.retry(node, view.cache, by, name) for node in nodes}
    names = sorted({*asked, *(row.name for row in run.lost())})
    await _ask(session, view, asked, nodes)
    await _give_up_on_lost_nodes(session, view, run, by)
    effects = "".join(f" {node} will {command.effect}." for node, command in list(asked.items())[:10])
    session.output.done(
        f"The roll {name} goes on{f' from {some(names)}' if names else ''}.{effects}", nodes=names
    )


async def _ask(
    session: Session, view: RollView, asked: dict[str, commands.Command], nodes: list[Node]
) -> None:
    if nodes and not view.has_leader:
        raise Failure("draino has no leader, so nothing would happen; try `kubectl draino doctor`")
    for node in nodes:
        await annotate(session.api, node, asked[node.name].annotations)
    await answered(
        session, [each for each in nodes if asked[each.name].rolls], lambda node: not node.roll_requests
    )


async def _give_up_on_lost_nodes(session: Session, view: RollView, run: Run, by: str) -> None:
    if annotations := commands.give_up_on_lost_nodes(run, by):
        await patch_roll(session.api, view.cache.resources.objects[run.spec.roll], {}, annotations)
