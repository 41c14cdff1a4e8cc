"""The commands that write to one node: hold, release, retry, drain and cancel."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from draino_py.cli.plugin.planning import describe, plan_instance, waits_for
from draino_py.cli.plugin.session import Failure, Instance, Session
from draino_py.cluster.access import who_am_i
from draino_py.cluster.client.errors import Conflict
from draino_py.cluster.nodes import annotate, following
from draino_py.cluster.pods import pods_on
from draino_py.core.drain.pod_rules import is_workload
from draino_py.core.lifecycle.health import why_not_healed
from draino_py.core.lifecycle.observations import observed
from draino_py.core.lifecycle.steps import State
from draino_py.core.lifecycle.waits import WaitReason
from draino_py.core.objects.attempts import Ending
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import Phase
from draino_py.core.policy.triggers import REQUESTED
from draino_py.core.text import some
from draino_py.core.values.keys import HOLD_ANNOTATION, REQUEST_ANNOTATION, RETRY_ONCE_ANNOTATION
from draino_py.core.values.times import format_exact_time, format_time
from draino_py.operator.runtime.wakeup import now

POLL_SECONDS = 0.2
PROGRESS_SECONDS = 1


async def hold(session: Session) -> None:
    node = await session.node()
    reason = session.parsed.values["reason"]
    value = f"true, by {await who_am_i(session.api)}: {reason}" if reason else "true"
    await annotate(session.api, node, {HOLD_ANNOTATION: value})
    then = f" To put it back in service: kubectl uncordon {node.name}" if node.unschedulable else ""
    session.output.done(f"node/{node.name} held; healing goes on.{then}", node=node.name)


async def release(session: Session) -> None:
    node = await session.node()
    await annotate(session.api, node, {HOLD_ANNOTATION: None})
    session.output.done(f"node/{node.name} {'released' if node.hold else 'was not held'}.", node=node.name)


async def retry(session: Session) -> None:
    node = await session.node()
    record = node.own_record
    if not (record and (record.phase is Phase.FAILED or record.quarantine)):
        raise Failure(
            f"node {node.name} has no failed drain or quarantine; see `kubectl draino explain {node.name}`"
        )
    await _live_instance(session)
    await annotate(session.api, node, {RETRY_ONCE_ANNOTATION: format_exact_time(record.queued_at)})
    then = "leave quarantine, and its repair begin again" if record.quarantine else "be queued once more"
    session.output.done(f"node/{node.name} will {then}.", node=node.name)


async def drain(session: Session) -> None:
    node, instance = await session.node(), await _live_instance(session)
    config = instance.config
    if node.owner not in (None, config.owner):
        raise Failure(f"node {node.name} is in the hands of another instance; use --instance={node.owner}")
    if not config.node_filter.matches(node.labels):
        raise Failure(
            f"the label filter ({config.node_filter}) leaves out node {node.name}; use another --instance"
        )
    if (policy := (await session.with_policies(config)).policy_for(node.labels)).dry_run:
        raise Failure(
            f"policy {policy.name} is a dry run, and drains nothing; drop its dryRun, or use `kubectl drain`"
        )
    if REQUEST_ANNOTATION not in node.annotations:
        by, reason = await who_am_i(session.api), session.parsed.values["reason"]
        request = f"{format_time(now())} by {by or 'someone'}" + (f": {reason}" if reason else "")
        await annotate(session.api, node, {REQUEST_ANNOTATION: request})
    if (record := node.own_record) and record.phase is Phase.FAILED and not record.quarantine:
        await annotate(session.api, node, {RETRY_ONCE_ANNOTATION: format_exact_time(record.queued_at)})
    if session.parsed.values["wait"]:
        await _follow(session, node)
    else:
        session.output.done(
            f"node/{node.name} will be drained as the guards allow; `kubectl draino status` says when.",
            node=node.name,
        )


async def _follow(session: Session, known: Node) -> None:
    most = 0
    async with following(session.api) as current_nodes:
        try:
            while True:
                nodes = await current_nodes()
                node = next((each for each in nodes if each.uid == known.uid), None)
                if node is None or not node.condition(REQUESTED.type):
                    raise Failure(f"the drain of node {known.name} was cancelled, or the node deleted")
                found = await plan_instance(session, await session.instance(), nodes)
                statuses = [each for each in found.plan.statuses if each.node.uid == known.uid]
                if not statuses:
                    raise Failure(
                        f"this instance no longer looks after node {known.name}; see `kubectl draino explain`"
                    )
                [row] = await describe(session, found, statuses, progress=True)
                if node.own_record and node.own_record.phase is Phase.DRAINED:
                    break
                if row["state"] in (State.FAILED, State.SKIPPED, State.QUARANTINED) and not row["nextStep"]:
                    ending = "failed" if row["failure"] else "is skipped"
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
    left = sorted(str(pod) for pod in await pods_on(session.api, known.name).fetch() if is_workload(pod))
    warning = f", but still runs {some(left)}; see `kubectl draino explain {known.name}`" if left else ""
    back = f"To put it back: kubectl draino cancel {known.name}"
    session.output.done(
        f"node/{known.name} drained{warning}. {back}", node=known.name, podsLeft=left, outcome=row["outcome"]
    )
    if left and session.parsed.values["require_empty"]:
        raise Failure(f"node {known.name} is not empty (--require-empty): it still runs {some(left)}")


async def cancel(session: Session) -> None:
    while True:
        node = await session.node()
        if REQUEST_ANNOTATION not in node.annotations:
            advice = f"to stop its drain, run `kubectl draino hold {node.name}`"
            raise Failure(f"node {node.name} was not queued by hand; {advice}")
        stays = await _reason_to_stay_cordoned(session, node)
        with suppress(Conflict):
            await annotate(session.api, node, {REQUEST_ANNOTATION: None}, uncordon=not stays)
            ending = f", but stays cordoned: {stays}" if stays else " and is schedulable"
            session.output.done(f"node/{node.name} is taken back{ending}.", node=node.name)
            return
        await asyncio.sleep(POLL_SECONDS)


async def _reason_to_stay_cordoned(session: Session, node: Node) -> str:
    record = node.own_record
    if not node.unschedulable:
        return ""
    if not (record and record.cordoned_by and node.is_cordoned_only_by(record.cordoned_by)):
        return "someone else cordoned it"
    session.owner = record.owner
    taken_back = replace(
        node, conditions=tuple(each for each in node.conditions if each.type != REQUESTED.type)
    )
    policy = (await session.with_policies((await session.instance()).config)).policy_for(node.labels)
    hold = why_not_healed(observed(taken_back, None, policy, now()), record, policy, now())
    # A person need not wait out the delay, unless there was a fault.
    if hold and not (hold.reason is WaitReason.HEALING and record.faults == (REQUESTED,)):
        return hold.detail
    is_unchecked = (
        policy.verify and record.faults != (REQUESTED,) and record.check_result is not Ending.SUCCEEDED
    )
    return (
        "its repair or its check is not over"
        if record.running or record.fenced or is_unchecked
        else node.leaving
    )


async def _live_instance(session: Session) -> Instance:
    instance = await session.instance()
    if instance.dry_run:
        raise Failure(
            "only a dry run is running, and it drains nothing; drop its --dry-run, or use `kubectl drain`"
        )
    if not instance.leader:
        raise Failure("draino has no leader, so nothing would happen; try `kubectl draino doctor`")
    return instance
