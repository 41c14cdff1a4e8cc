"""Reads and conditional writes of single nodes."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from draino_py.cluster.api import STRATEGIC_PATCH, Api, resource_path
from draino_py.cluster.mirror import Mirror
from draino_py.cluster.node_view import node_view
from draino_py.cluster.responses import Json
from draino_py.core.marks import drain_condition, node_change
from draino_py.core.moments import format_moment
from draino_py.core.node import DRAIN_CONDITION, FIELD_MANAGER, Node
from draino_py.core.steps import Action, Step


def node_path(name: str = "") -> str:
    return resource_path("v1", "nodes", name=name)


def all_nodes(api: Api) -> Mirror[Node]:
    return Mirror(api, node_path(), node_view)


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
    return node_view(await api.read(node_path(name)))


async def write_step(api: Api, step: Step) -> Node:
    """Raises Conflict if the node has changed, or been replaced, since the planner saw it."""
    metadata: Json = {"resourceVersion": str(step.node.version)}
    patch: Json = {"metadata": metadata}
    path = node_path(step.node.name)
    if step.action is Action.SHOW:
        path += "/status"
        patch["status"] = {"conditions": [_condition_patch(step)]}
    else:
        change = node_change(step)
        metadata["annotations"] = change.annotations
        if change.labels:
            metadata["labels"] = change.labels
        if change.unschedulable is not None:
            patch["spec"] = {"unschedulable": change.unschedulable or None}
    # A plain merge would replace every condition, Ready included, and costs the server an eighth more.
    query, headers = {"fieldManager": FIELD_MANAGER}, {"Content-Type": STRATEGIC_PATCH}
    return node_view(await api.request("PATCH", path, patch, query=query, headers=headers))


def _condition_patch(step: Step) -> Json:
    condition = drain_condition(step.record)
    if condition is None:
        return {"type": DRAIN_CONDITION, "$patch": "delete"}
    return {
        "type": condition.type,
        "status": condition.status,
        "reason": "Draino",
        "message": condition.message,
        "lastHeartbeatTime": format_moment(datetime.now(UTC)),
        "lastTransitionTime": format_moment(condition.since),
    }
