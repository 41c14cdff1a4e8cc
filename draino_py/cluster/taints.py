"""The rescheduler's own taint. Taints are one list, so every write is conditional and keeps the others."""

import asyncio

from draino_py.cluster.api import MERGE_PATCH, Api
from draino_py.cluster.backoff import Backoff
from draino_py.cluster.errors import Conflict, NotFound, Unavailable
from draino_py.cluster.nodes import node_path
from draino_py.core.node import Node

TAINT_KEY = "draino/rescheduling"
# Short, since the pods were placed on a view from before.
PATIENCE_SECONDS = 20


async def set_taint(api: Api, node: Node, value: str, *, present: bool) -> bool:
    """False if the node is gone. Raises if the server refuses, or keeps failing."""
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            return await _set_taint(api, node, value, present)
    except TimeoutError:
        raise Unavailable(f"no write succeeded in {PATIENCE_SECONDS} s") from None


async def _set_taint(api: Api, node: Node, value: str, present: bool) -> bool:
    ours, backoff = {"key": TAINT_KEY, "value": value, "effect": "NoSchedule"}, Backoff()
    while True:
        try:
            raw = await api.read(node_path(node.name))
            taints = raw["spec"].get("taints") or []
            if raw["metadata"]["uid"] != node.uid:
                return False
            if (ours in taints) == present:
                return True
            taints = [*taints, ours] if present else [taint for taint in taints if taint != ours]
            patch = {
                "metadata": {"resourceVersion": raw["metadata"]["resourceVersion"]},
                "spec": {"taints": taints},
            }
            await api.request("PATCH", node_path(node.name), patch, headers={"Content-Type": MERGE_PATCH})
            return True
        except NotFound:
            return False
        except (Conflict, Unavailable) as error:
            await backoff.wait(error)
