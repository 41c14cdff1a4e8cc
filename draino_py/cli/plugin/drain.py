"""`kubectl draino drain`."""

import asyncio
from collections.abc import Awaitable

from draino_py.cli.plugin import roll
from draino_py.cli.plugin.book import book
from draino_py.cli.plugin.planning import describe, plan_instance, waits_for
from draino_py.cli.plugin.roll import PROGRESS_SECONDS
from draino_py.cli.plugin.session import Failure, Session
from draino_py.cluster.access import who_am_i
from draino_py.cluster.nodes import annotate, following
from draino_py.cluster.pods import pods_on
from draino_py.core.drain.pod_rules import is_workload
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.stages import Stage
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import Phase
from draino_py.core.policy.settings import Config, PodPolicy
from draino_py.core.text import some
from draino_py.core.values.durations import format_duration
from draino_py.core.values.keys import REQUEST_ANNOTATION, RETRY_ONCE_ANNOTATION
from draino_py.core.values.times import format_exact_time, format_time
from draino_py.operator.runtime.wakeup import now


async def drain(session: Session) -> None:
    nodes, values = await session.nodes(), session.parsed.values
    config = await session.with_policies((await session.live_instance()).config)
    for node in nodes:
        _check(node, config)
    by = f"by {await who_am_i(session.api) or 'someone'}" + (
        f": {values['reason']}" if values["reason"] else ""
    )
    if values["selector"] or values["only_prints"] or values["until"] not in (None, "cancelled"):
        if (started := await roll.start(session, config, nodes, by)) and values["wait"]:
            await _in_time(session, roll.follow(session, started))
        return
    [node] = nodes
    if values["at"]:
        await book(session, config, node, by)
        if values["wait"]:
            await _in_time(session, _follow(session, node))
        return
    asked = {REQUEST_ANNOTATION: node.annotations.get(REQUEST_ANNOTATION, f"{format_time(now())} {by}")}
    if (record := node.own_record) and record.has_left_pods and not record.quarantine:
        asked[RETRY_ONCE_ANNOTATION] = format_exact_time(record.queued_at)
    await annotate(session.api, node, asked)
    if values["wait"]:
        await _in_time(session, _follow(session, node))
    else:
        session.output.done(
            f"node/{node.name} will be drained as the guards allow; `kubectl draino status` says when.",
            node=node.name,
        )


def _check(node: Node, config: Config) -> None:
    if node.owner not in (None, config.owner):
        raise Failure(f"node {node.name} is taken out by another instance; use --instance={node.owner}")
    if not config.node_filter.matches(node.labels):
        raise Failure(
            f"the label filter ({config.node_filter}) leaves out node {node.name}; use another --instance"
        )
    if (policy := config.policy_for(node.labels)).dry_run:
        raise Failure(
            f"policy {policy.name} is a dry run, and drains nothing; drop its dryRun, or use `kubectl drain`"
        )


async def _in_time(session: Session, following: Awaitable[None]) -> None:
    timeout = session.parsed.values["timeout"]
    try:
        await asyncio.wait_for(following, timeout.total_seconds() if timeout else None)
    except TimeoutError:
        raise Failure(
            f"--timeout={format_duration(timeout)} is up, and the work goes on; see `kubectl draino status`"
        ) from None


def _is_safe_to_work_on(case: Case) -> bool:
    """Whether it is drained, and no step of a fault or a turn that came first is still to run."""
    record = case.node.own_record
    is_drained = (
        record and record.phase is Phase.DRAINED and not (record.running or case.node.is_asked_to_retry)
    )
    return bool(is_drained) and (case.node.is_booked_out(now()) or bool(case.node.request and not case.step))


async def _follow(session: Session, known: Node) -> None:
    most = 0
    async with following(session.api) as current_nodes:
        try:
            while True:
                nodes = await current_nodes()
                node = next((each for each in nodes if each.uid == known.uid), None)
                if node is None or not (node.booking if session.parsed.values["at"] else node.request):
                    raise Failure(f"the drain of node {known.name} was cancelled, or the node deleted")
                found = await plan_instance(session, await session.instance(), nodes)
                statuses = [each for each in found.plan.statuses if each.node.uid == known.uid]
                if not statuses:
                    raise Failure(
                        f"this instance no longer looks after node {known.name}; see `kubectl draino explain`"
                    )
                [row] = await describe(session, found, statuses, progress=True)
                if _is_safe_to_work_on(found.case(node)):
                    break
                if row["state"] in (Stage.FAILED, Stage.SKIPPED, Stage.QUARANTINED) and not row["nextStep"]:
                    ending = "failed" if row["failure"] else f"is {row['state']}"
                    raise Failure(f"the drain of node {known.name} {ending}: {waits_for(row)}")
                remaining = row["evictions"]["remaining"] if row["evictions"] else most
                most = max(most, remaining)
                # Off a terminal each change is a line, and the time left changes every second.
                shown = row if session.output.is_terminal else row | {"drain": None}
                session.output.progress(
                    f"{row['state']}: {waits_for(shown)}", 1 - remaining / most if most else 0
                )
                await asyncio.sleep(PROGRESS_SECONDS)
            session.output.progress("drained", 1)
        finally:
            session.output.end_progress()
    left = sorted(
        str(pod)
        for pod in await pods_on(session.api, known.name, PodPolicy(), cached_since=node.version).fetch()
        if is_workload(pod)
    )
    warning = f", but still runs {some(left)}; see `kubectl draino explain {known.name}`" if left else ""
    back = f"To put it back: kubectl draino cancel {known.name}"
    session.output.done(
        f"node/{known.name} drained{warning}. {back}", node=known.name, podsLeft=left, outcome=row["outcome"]
    )
    if left and session.parsed.values["require_empty"]:
        raise Failure(f"node {known.name} still runs {some(left)}; move them, or add --no-require-empty")
