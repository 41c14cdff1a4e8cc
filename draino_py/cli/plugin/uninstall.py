"""`kubectl draino uninstall`: leaves the nodes as if the operator had never run. It can be run again."""

import asyncio
from contextlib import suppress
from functools import partial

from draino_py.cli.draino_flags import parse_settings
from draino_py.cli.plugin.pause import until_paused
from draino_py.cli.plugin.session import Failure, Instance, Session
from draino_py.cluster import leftovers
from draino_py.cluster.client.api import resource_path, together
from draino_py.cluster.client.errors import NotFound
from draino_py.cluster.installations import Installation, installations
from draino_py.cluster.leases import lease_path
from draino_py.cluster.leftovers import Leftover
from draino_py.cluster.nodes import all_nodes, annotate, retry_on_conflict, send_write
from draino_py.cluster.pods import pods_on, set_evict_after
from draino_py.cluster.reports import write_report
from draino_py.cluster.rolls import roll_path
from draino_py.core.drain.asks import Ask, Wish
from draino_py.core.errors import UsageError
from draino_py.core.lifecycle import lease_notes, leaving
from draino_py.core.lifecycle.cluster_state import UNINSTALLING
from draino_py.core.lifecycle.incident import ended, is_an_incident, report_of
from draino_py.core.lifecycle.ladder import Work, job_name, unique_name
from draino_py.core.lifecycle.writes import Action, Write, is_avoided, shows
from draino_py.core.objects.node import Node
from draino_py.core.policy.settings import Config, Policy, pause_name
from draino_py.core.rolls.resources import is_ours
from draino_py.core.text import count, plain, some
from draino_py.core.values.keys import EVICT_AFTER_ANNOTATION
from draino_py.core.values.times import format_time
from draino_py.operator.runtime.wakeup import now

POLL_SECONDS = 1


async def uninstall(session: Session) -> None:
    api, output, instance = session.api, session.output, await session.find_instance()
    config = instance.config if instance else Config(Policy(()), owner=session.owner)
    with suppress(Failure):  # The CRD may be gone already.
        config = await session.with_policies(config)
    rolls = sorted(
        name for name, each in (await session.rolls_if_any() or {}).items() if is_ours(each, config.owner)
    )
    nodes, made = await _what_is_left(session, config)
    if is_for_real := session.parsed.values["yes"]:
        await until_paused(session, UNINSTALLING)
        for name in rolls:
            await leftovers.delete(api, roll_path(name))
        nodes, made = await _await_steps(session, config)
    stay_out = {node.name: why for node in nodes if (why := leaving.why_it_stays_out(node, config, now()))}
    last = "Run it again with --yes to do this."
    if is_for_real:
        await together(
            retry_on_conflict(api, node, partial(_clean, session, config, node.name in stay_out))
            for node in nodes
        )
        await together(leftovers.delete(api, each.path) for each in made)
        last = await _last_objects(session, instance)
    if cordoned := [each.name for each in await all_nodes(api).fetch() if each.unschedulable and is_for_real]:
        last += f" Still cordoned: {some(sorted(cordoned), 20)}."
    uncordoned = [node.name for node in nodes if node.unschedulable and node.name not in stay_out]
    objects = [*(f"NodeRoll {name}" for name in rolls), *(f"{each.kind} {each.name}" for each in made)]
    verbs = (
        ("Removed", "Uncordoned", "Deleted")
        if is_for_real
        else ("Would remove", "Would uncordon", "Would delete")
    )
    lines = [
        f"{verbs[0]} draino's marks from {count(len(nodes), 'node')}.",
        *([f"{verbs[1]} {some(uncordoned, 20)}."] if uncordoned else []),
        *(
            f"{name} stays cordoned: {why}. Once it is sound, run `kubectl uncordon {name}`."
            for name, why in stay_out.items()
        ),
        *([f"{verbs[2]} {some(objects)}."] if objects else []),
        f"This command deletes no DrainPolicy, DrainReport, NodeRollRun or CronJob. {last}",
    ]
    data = {"done": is_for_real, "nodes": [node.name for node in nodes], "uncordoned": uncordoned}
    output.show(data | {"stayCordoned": stay_out, "deleted": objects, "message": last}, map(plain, lines))


async def _what_is_left(session: Session, config: Config) -> tuple[list[Node], list[Leftover]]:
    nodes = [each for each in await all_nodes(session.api).fetch() if leaving.has_our_marks(each, config)]
    attempts = (attempt for each in nodes if each.own_record for attempt in each.own_record.attempts)
    return sorted(nodes, key=lambda node: node.name), await leftovers.made_by(
        session.api, config.owner, attempts
    )


async def _await_steps(session: Session, config: Config) -> tuple[list[Node], list[Leftover]]:
    """Each has a timeout. Returns the nodes with their steps ended, whether or not an operator saw that."""
    while True:
        nodes, made = await _what_is_left(session, config)
        by_name = {each.name: each for each in made}
        after = {node.name: leaving.with_its_step_ended(node, _work(node, by_name), now()) for node in nodes}
        if not (running := [name for name, node in after.items() if node is None]):
            session.output.end_progress()
            return list(filter(None, after.values())), made
        steps = (each.own_record.running for each in nodes if each.name in running and each.own_record)
        latest = format_time(max(each.deadline for each in steps if each))
        session.output.progress(
            f"waiting for the step on {some(running, 5)}, until {latest} at most",
            1 - len(running) / len(nodes),
        )
        await asyncio.sleep(POLL_SECONDS)


def _work(node: Node, made: dict[str, Leftover]) -> Work:
    if not ((record := node.own_record) and (attempt := record.running)):
        return Work(False)
    found = made.get(node.name if attempt.template_kind else job_name(node, record, attempt))
    return Work(True, found.succeeded, is_processing=found.succeeded is None) if found else Work(False)


async def _clean(session: Session, config: Config, stays_out: bool, node: Node) -> None:
    """The record goes first, or an operator that still runs would put its marks back."""
    api, record = session.api, node.own_record
    # It may have broken, or someone may have cordoned it, since it was judged.
    uncordons = node.unschedulable and not (stays_out or leaving.why_it_must_not_return(node, config, now()))
    ending = "returned" if uncordons or not node.unschedulable else "released"
    for past in (
        *node.unreported,
        *([ended(record, node, ending, now())] if record and is_an_incident(record) else []),
    ):
        if past.report and config.keeps_history:
            with suppress(NotFound):
                await write_report(api, unique_name(node.name, past), report_of(node.name, past))
    for pod in (
        await pods_on(api, node.name, config.policy.pods, cached_since=0).fetch()
        if (record and record.delay) or (node.booking and node.booking.noticed_at)
        else ()
    ):
        if EVICT_AFTER_ANNOTATION in pod.annotations:
            await set_evict_after(api, Ask(pod.namespace, pod.name, pod.uid, Wish.NOTICE, ""), None)
    if node.record:
        node = await send_write(api, Write(Action.UNCORDON if uncordons else Action.RELEASE, node, None))
    if is_avoided(node, config.owner):
        node = await send_write(api, Write(Action.STOP_AVOIDING, node, None, owner=config.owner))
    if not shows(node, None):
        node = await send_write(api, Write(Action.SHOW, node, None))
    if marks := [key for key in node.annotations if key.startswith(leaving.MARK_PREFIX)]:
        await annotate(api, node, dict.fromkeys(marks))


async def _last_objects(session: Session, instance: Instance | None) -> str:
    """The pause must last for as long as an operator could act, so it goes with the operator's role."""
    api, namespace, owner = session.api, session.namespace, session.owner
    leases = (lease_path(namespace, lease_notes.lease_name(owner, dry_run=each)) for each in (False, True))
    paths = [resource_path("v1", "configmaps", namespace, pause_name(owner)), *leases]
    own = [each for each in await installations(api) if _runs(each, namespace, owner)]
    owners = [
        binding for each in own for binding in await leftovers.bindings_of(api, each.namespace, each.account)
    ]
    if owners:
        await together(leftovers.delete_with(api, path, owners) for path in paths)
        return "The operator is paused. Now remove it, with `helm uninstall` or `kubectl delete`."
    if own or (instance and instance.leader):
        return "The operator is paused. Remove it, and run this again to delete its pause and its Lease."
    await together(leftovers.delete(api, path) for path in paths)
    return "Nothing else of draino's is left."


def _runs(installation: Installation, namespace: str, owner: str) -> bool:
    with suppress(UsageError):
        election = parse_settings(installation.arguments, dict(installation.environment)).election
        return (election.namespace, election.name) == (namespace, owner)
    return False
