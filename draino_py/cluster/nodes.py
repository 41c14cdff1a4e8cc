"""Nodes: the slim view that decisions read, and the conditional writes."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import lru_cache
from sys import intern

from draino_py.cluster import schema
from draino_py.cluster.client.api import ANY_VERSION, STRATEGIC_PATCH, Api, decode, resource_path
from draino_py.cluster.client.backoff import Backoff
from draino_py.cluster.client.errors import Conflict, NotFound, Unavailable
from draino_py.cluster.client.informer import Informer
from draino_py.cluster.client.responses import Json
from draino_py.core.lifecycle.writes import Action, Write, annotation_bytes, drain_condition, node_change
from draino_py.core.objects.booking import read_booking
from draino_py.core.objects.node import Condition, Node, Request, Taint
from draino_py.core.objects.old_roll import decode_old_roll
from draino_py.core.objects.record import Record, StampKind, decode_record, decode_unreported
from draino_py.core.objects.turn import Results, Versions, decode_requests, decode_results
from draino_py.core.placement.requests import Resources, in_units, thousandths
from draino_py.core.text import plain
from draino_py.core.values.keys import (
    DRAIN_CONDITION,
    FIELD_MANAGER,
    KEEP_ANNOTATIONS,
    OLD_ROLL_ANNOTATION,
    RECORD_ANNOTATION,
    REMOVAL_TAINTS,
    REQUEST_ANNOTATION,
    ROLL_REQUESTS_ANNOTATION,
    ROLLS_ANNOTATION,
    UNREPORTED_ANNOTATION,
)
from draino_py.core.values.selectors import Selector
from draino_py.core.values.times import EARLIEST, format_time, parse_time

LONGEST_MESSAGE = 1024
# The API server's own names for fields whose manager it no longer knows.
UNKNOWN_MANAGERS = ("", "ancient-changes", "before-first-apply")
# Short, since the rescheduler placed the pods on a view from before.
TAINT_PATIENCE_SECONDS = 20
# For a trigger's `dueAt`, as a view is made without the policies.
_MAY_BE_A_TIME = re.compile(r"\s*[0-9]{4}.{0,60}", re.DOTALL)
_NO_RESULTS: Results = {}


def node_view(raw: schema.Node) -> Node:
    """Strings are interned, since thousands of nodes share most of them."""
    metadata, text = raw.metadata, raw.metadata.annotations.get(RECORD_ANNOTATION)
    record = None if text is None else decode_record(text)
    stamped = (each.key for each in record.stamps) if isinstance(record, Record) else ()
    faults = (each.sign[1] for each in record.faults if each.sign) if isinstance(record, Record) else ()
    known = (*KEEP_ANNOTATIONS, *stamped, *faults)
    annotations = {
        key: value
        for key, value in metadata.annotations.items()
        if key.startswith("draino") or key in known or _MAY_BE_A_TIME.fullmatch(value)
    }
    results = (
        decode_results(text, metadata.uid) if (text := annotations.get(ROLLS_ANNOTATION)) else _NO_RESULTS
    )
    old_roll = decode_old_roll(text, metadata.uid) if (text := annotations.get(OLD_ROLL_ANNOTATION)) else None
    requests = (
        decode_requests(text, metadata.uid) if (text := annotations.get(ROLL_REQUESTS_ANNOTATION)) else ()
    )
    own = record if isinstance(record, Record) else None
    if old_roll:
        results = {old_roll.name: old_roll.result(own), **results}
        own = own and old_roll.with_turn(own)
    if own and own.turn and own.turn.was_cancelled_by(results.get(own.turn.roll)):
        own = own.replace(turn=own.turn.replace(cancelled=True))
    managers = (each.manager for each in metadata.managed_fields if each.fields_v1.spec.unschedulable)
    return Node(
        name=metadata.name,
        uid=metadata.uid,
        version=int(metadata.resource_version),
        created=metadata.creation_timestamp or EARLIEST,
        labels=interned(metadata.labels),
        annotations=annotations,
        conditions=tuple(map(_condition, raw.status.conditions or ())),
        request=_request(annotations[REQUEST_ANNOTATION]) if REQUEST_ANNOTATION in annotations else None,
        booking=read_booking(annotations),
        unschedulable=raw.spec.unschedulable,
        cordon_managers=tuple(each for each in managers if each not in UNKNOWN_MANAGERS),
        leaving=_leaving(raw),
        record=own or record,
        results=results,
        roll_requests=requests,
        old_roll=old_roll,
        versions=_versions(raw.status.node_info.kernel_version, raw.status.node_info.kubelet_version),
        os_image=intern(raw.status.node_info.os_image[:LONGEST_MESSAGE]),
        runtime=intern(raw.status.node_info.container_runtime_version[:LONGEST_MESSAGE]),
        unreported=decode_unreported(annotations.get(UNREPORTED_ANNOTATION, ""), metadata.uid),
        taints=_shared_taints(raw.spec.taints),
        allocatable=_allocatable(tuple(raw.status.allocatable.items())),
        boot_id=raw.status.node_info.boot_id,
        annotation_bytes=annotation_bytes(metadata.annotations),
    )


@lru_cache(maxsize=256)  # Most nodes share one.
def _versions(kernel: str, kubelet: str) -> Versions:
    return Versions(plain(kernel, 100), plain(kubelet, 100))


@lru_cache(maxsize=256)
def _shared_taints(taints: tuple[Taint, ...]) -> tuple[Taint, ...]:
    return taints


@lru_cache(maxsize=256)
def _allocatable(quantities: tuple[tuple[str, str], ...]) -> Resources:
    return in_units(thousandths({intern(name): text for name, text in quantities}))


def interned(labels: Mapping[str, str]) -> dict[str, str]:
    return {intern(key): intern(value) for key, value in labels.items()}


def _condition(raw: schema.Condition) -> Condition:
    # The API server does not check a status, and some detectors write `true`.
    status, message = raw.status.capitalize(), raw.message[:LONGEST_MESSAGE]
    since = parse_time(raw.last_transition_time)
    return Condition(intern(raw.type), intern(status), since, intern(message), reason=intern(raw.reason))


def _request(text: str) -> Request:
    first, _, rest = text.partition(" ")
    asked = parse_time(first)
    return Request(asked, (rest if asked else text)[:LONGEST_MESSAGE])


def _leaving(raw: schema.Node) -> str:
    if raw.metadata.deletion_timestamp:
        return "it has a deletion timestamp"
    return next(
        (f"it has the taint {each.key}" for each in raw.spec.taints if each.key in REMOVAL_TAINTS), ""
    )


def node_path(name: str = "") -> str:
    return resource_path("v1", "nodes", name=name)


def all_nodes(api: Api, *, may_lag: bool = False) -> Informer[Node]:
    return Informer(api, node_path(), schema.Node, node_view, ANY_VERSION if may_lag else None)


def nodes_matching(api: Api, selector: Selector) -> Informer[Node]:
    return Informer(api, node_path(), schema.Node, node_view, {"labelSelector": str(selector)})


@asynccontextmanager
async def following(api: Api) -> AsyncIterator[Callable[[], Awaitable[list[Node]]]]:
    """For a caller that asks for the nodes again and again, and wants an error if the server is away."""
    nodes = all_nodes(api)
    watching = asyncio.create_task(nodes.run(await nodes.load()))

    async def current() -> list[Node]:
        return list(nodes.items.values()) if nodes.synced else await all_nodes(api).fetch()

    try:
        yield current
    finally:
        watching.cancel()


async def read_node(api: Api, name: str) -> Node:
    return node_view(await api.get(node_path(name), schema.Node))


async def reread_node(api: Api, known: Node) -> Node:
    """Tries until the server answers."""
    node = node_view(await api.get_patiently(node_path(known.name), schema.Node))
    if node.uid != known.uid:
        raise NotFound("another node has its name now")
    return node


async def with_replaced_values(api: Api, write: Write) -> Write:
    """The view holds few annotations, so the values that a hand-over replaces are read just before it."""
    record, old = write.record, write.node.own_record
    stamped = {each.key for each in old.stamps if each.kind is StampKind.ANNOTATION} if old else set()
    unread = [
        each
        for each in (record.stamps if record and write.action is Action.HAND_OVER else ())
        if each.kind is StampKind.ANNOTATION and each.key not in stamped
    ]
    if not (record and unread):
        return write
    present = (await api.get(node_path(write.node.name), schema.Object)).metadata.annotations
    stamps = (
        replace(each, previous=present.get(each.key)) if each in unread else each for each in record.stamps
    )
    return replace(write, record=record.replace(stamps=tuple(stamps)))


async def send_write(api: Api, write: Write) -> Node:
    """Raises Conflict if the node has changed, or been replaced, since the planner saw it."""
    metadata: Json = {"resourceVersion": str(write.node.version)}
    patch: Json = {"metadata": metadata}
    path = node_path(write.node.name)
    if write.action is Action.SHOW:
        path += "/status"
        patch["status"] = {"conditions": [_condition_patch(write)]}
    else:
        change = node_change(write)
        metadata |= {
            key: each
            for key, each in (("annotations", change.annotations), ("labels", change.labels))
            if each
        }
        if change.unschedulable is not None:
            patch["spec"] = {"unschedulable": change.unschedulable or None}
        if change.taints:
            # Taints are one list. The version above keeps this from undoing anyone's change to it.
            taints = (await api.get(path, schema.Loose)).spec.get("taints") or []
            ours = {(each.key, each.effect) for each in change.taints}
            patch.setdefault("spec", {})["taints"] = [
                *(each for each in taints if (each["key"], each["effect"]) not in ours),
                *(asdict(each) for each, is_wanted in change.taints.items() if is_wanted),
            ]
    # A plain merge patch would replace every condition, Ready included.
    answer = await api.patch(path, patch, manager=FIELD_MANAGER, media_type=STRATEGIC_PATCH)
    return node_view(decode(answer, schema.Node))


def _condition_patch(write: Write) -> Json:
    condition = drain_condition(write.record)
    if condition is None:
        return {"type": DRAIN_CONDITION, "$patch": "delete"}
    return {
        "type": condition.type,
        "status": condition.status,
        "reason": "Draino",
        "message": condition.message,
        "lastHeartbeatTime": format_time(datetime.now(UTC)),
        "lastTransitionTime": format_time(condition.since),
    }


async def annotate(
    api: Api, node: Node, annotations: Mapping[str, str | None], *, if_unchanged: bool = False
) -> None:
    """For the plugin. With `if_unchanged`, it raises Conflict if the node has changed since it was read."""
    patch: Json = {"metadata": {"uid": node.uid, "annotations": annotations}}
    if if_unchanged:
        patch["metadata"]["resourceVersion"] = str(node.version)
    await api.patch(node_path(node.name), patch, manager="kubectl-draino")


async def retry_on_conflict(api: Api, node: Node, write: Callable[[Node], Awaitable[None]]) -> None:
    """Gives `write` the node as it is by then, until it lands. A node that is gone needs nothing."""
    with suppress(NotFound):
        while True:
            try:
                return await write(node)
            except Conflict:
                tried, node = node, await reread_node(api, node)
                if node.version == tried.version:
                    raise  # An admission webhook can deny with any code.


async def set_taint(api: Api, node: Node, taint: Taint, *, present: bool) -> bool:
    """False if the node is gone. Taints are one list, so the write is conditional and keeps the others."""
    ours, backoff = asdict(taint), Backoff()
    try:
        async with asyncio.timeout(TAINT_PATIENCE_SECONDS):
            while True:
                raw = await api.get_patiently(node_path(node.name), schema.Loose)
                taints = raw.spec.get("taints") or []
                if raw.metadata.uid != node.uid or (ours in taints) == present:
                    return raw.metadata.uid == node.uid
                taints = [*taints, ours] if present else [each for each in taints if each != ours]
                patch = {
                    "metadata": {"resourceVersion": raw.metadata.resource_version},
                    "spec": {"taints": taints},
                }
                try:
                    await api.patch(node_path(node.name), patch)
                    return True
                except (Conflict, Unavailable) as error:
                    await backoff.wait(error)
    except NotFound:
        return False
    except TimeoutError:
        raise Unavailable(f"no write succeeded in {TAINT_PATIENCE_SECONDS} s") from None
