"""What people write, with their own credentials: the pause, and annotations on a node."""

import getpass
from collections.abc import Mapping
from contextlib import suppress

from draino_py.cluster.api import MERGE_PATCH, Api, resource_path
from draino_py.cluster.errors import ApiError, Conflict, NotFound
from draino_py.cluster.nodes import node_path
from draino_py.cluster.responses import Json
from draino_py.core.node import Node


async def who_am_i(api: Api) -> str:
    with suppress(ApiError):  # Served from Kubernetes 1.28.
        review = await api.request(
            "POST", resource_path("authentication.k8s.io/v1", "selfsubjectreviews"), {}
        )
        return str(review["status"]["userInfo"]["username"])
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return ""


async def create_pause(api: Api, namespace: str, name: str, by: str, reason: str) -> bool:
    """False if it exists already."""
    body = {"metadata": {"name": name}, "data": {"by": by, "reason": reason}}
    try:
        await api.request("POST", resource_path("v1", "configmaps", namespace), body)
    except Conflict:
        return False
    return True


async def delete_pause(api: Api, namespace: str, name: str) -> bool:
    """False if there was none."""
    try:
        await api.request("DELETE", resource_path("v1", "configmaps", namespace, name))
    except NotFound:
        return False
    return True


async def annotate(
    api: Api, node: Node, annotations: Mapping[str, str | None], *, uncordon: bool = False
) -> None:
    """An uncordon raises Conflict if the node has changed since it was read."""
    patch: Json = {"metadata": {"uid": node.uid, "annotations": annotations}}
    if uncordon:
        patch["metadata"]["resourceVersion"] = str(node.version)
        patch["spec"] = {"unschedulable": None}
    query = {"fieldManager": "kubectl-draino"}
    await api.request(
        "PATCH", node_path(node.name), patch, query=query, headers={"Content-Type": MERGE_PATCH}
    )
