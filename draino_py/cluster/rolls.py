"""NodeRoll resources."""

from collections.abc import Mapping
from contextlib import suppress

import msgspec

from draino_py.cluster import schema
from draino_py.cluster.client.api import Api, decode, resource_path
from draino_py.cluster.client.informer import Informer
from draino_py.cluster.client.responses import Json
from draino_py.core.objects.node_roll import NodeRoll, RollStatus
from draino_py.core.objects.old_roll import BY_NAME
from draino_py.core.objects.stored import convert_stored
from draino_py.core.policy.drain_policy import API_VERSION
from draino_py.core.values.keys import (
    INSTANCE_LABEL,
    REQUESTED_BY_ANNOTATION,
    SELECTOR_ANNOTATION,
    instance_mark,
)
from draino_py.core.values.selectors import parse_selector
from draino_py.core.values.times import LATEST


def roll_path(name: str = "") -> str:
    return resource_path(API_VERSION, "noderolls", name=name)


def _view(raw: schema.Loose) -> NodeRoll:
    metadata, status = raw.metadata, RollStatus()
    with suppress(msgspec.ValidationError):  # A damaged status is written anew, from what the nodes remember.
        status = convert_stored(raw.status, RollStatus)
    return NodeRoll(
        metadata.name,
        raw.spec,
        metadata.uid,
        metadata.generation,
        metadata.creation_timestamp or LATEST,
        metadata.labels,
        {key: value for key, value in metadata.annotations.items() if key.startswith("draino/")},
        status,
        metadata.resource_version,
    )


def all_rolls(api: Api) -> Informer[NodeRoll]:
    """A roll that only a finalizer keeps counts as deleted."""
    return Informer(
        api, roll_path(), schema.Loose, lambda raw: None if raw.metadata.deletion_timestamp else _view(raw)
    )


async def read_roll(api: Api, name: str) -> NodeRoll:
    return _view(await api.get(roll_path(name), schema.Loose))


async def write_roll_status(api: Api, roll: NodeRoll, status: RollStatus) -> None:
    """Raises Conflict if the roll has changed since it was read."""
    patch = [
        {"op": "replace", "path": "/metadata/resourceVersion", "value": roll.version},
        {
            "op": "add",
            "path": "/status",
            "value": {k: v for k, v in msgspec.to_builtins(status).items() if v is not None},
        },
    ]
    await api.patch(f"{roll_path(roll.name)}/status", patch, media_type="application/json-patch+json")


def command_roll(name: str, owner: str, by: str, selector: str, spec: Json) -> Json:
    """A roll as `kubectl draino drain` asks for it."""
    nodes: Json = {"nodeSelector": {}, "nodeNames": [selector.removeprefix(BY_NAME)]}
    if not selector.startswith(BY_NAME):
        terms = [
            {"key": each.key, "operator": each.operator}
            | ({"values": list(each.values)} if each.values else {})
            for each in parse_selector(selector).requirements
        ]
        nodes = {"nodeSelector": {"matchExpressions": terms}}
    labels, notes = (
        {INSTANCE_LABEL: instance_mark(owner)},
        {REQUESTED_BY_ANNOTATION: by, SELECTOR_ANNOTATION: selector},
    )
    metadata = {"name": name, "labels": labels, "annotations": notes}
    return {"apiVersion": API_VERSION, "kind": "NodeRoll", "metadata": metadata, "spec": nodes | spec}


async def create_roll(api: Api, body: Json) -> NodeRoll:
    return _view(decode(await api.request("POST", roll_path(), body), schema.Loose))


async def patch_roll(api: Api, roll: NodeRoll, spec: Json, annotations: Mapping[str, str | None]) -> NodeRoll:
    """A change to the spec raises Conflict if the roll has changed since it was read."""
    metadata = {"annotations": annotations} | (
        {"resourceVersion": roll.version} if spec else {"uid": roll.uid}
    )
    return _view(
        decode(await api.patch(roll_path(roll.name), {"metadata": metadata, "spec": spec}), schema.Loose)
    )
