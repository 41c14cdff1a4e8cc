"""Watches what the guards read besides nodes."""

from collections.abc import Iterable

from draino_py.cluster.api import Api, resource_path
from draino_py.cluster.mirror import Mirror
from draino_py.cluster.pod_view import condition_of
from draino_py.cluster.pods import PODS, RUNNING_ON_A_NODE
from draino_py.cluster.responses import Json
from draino_py.core.moments import parse_moment
from draino_py.core.scene import Pause


def pause_switch(api: Api, namespace: str, name: str) -> Mirror[Pause]:
    path = resource_path("v1", "configmaps", namespace)
    return Mirror(api, path, _pause_view, {"fieldSelector": f"metadata.name={name}"})


def unschedulable_pods(api: Api) -> Mirror[bool]:
    return Mirror(api, PODS, _if_unschedulable, {"fieldSelector": "spec.nodeName=,status.phase=Pending"})


def unfinished_pods(api: Api, selector: str) -> Mirror[tuple[str, str]]:
    """Each as its node and its name."""
    return Mirror(api, PODS, _node_and_name, {"labelSelector": selector, "fieldSelector": RUNNING_ON_A_NODE})


def by_node(pods: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for node, pod in pods:
        names.setdefault(node, []).append(pod)
    return names


def _node_and_name(raw: Json) -> tuple[str, str]:
    return raw["spec"]["nodeName"], f"{raw['metadata']['namespace']}/{raw['metadata']['name']}"


def _pause_view(raw: Json) -> Pause:
    metadata, data = raw["metadata"], raw.get("data") or {}
    return Pause(
        name=f"{metadata['namespace']}/{metadata['name']}",
        uid=metadata["uid"],
        by=data.get("by", ""),
        reason=data.get("reason", ""),
        since=parse_moment(metadata.get("creationTimestamp")),
    )


def _if_unschedulable(raw: Json) -> bool | None:
    refused = condition_of(raw, "PodScheduled").get("reason") == "Unschedulable"
    is_placeholder = (raw["spec"].get("priority") or 0) < 0  # It is pending on purpose.
    return True if refused and not is_placeholder and not raw["metadata"].get("deletionTimestamp") else None
