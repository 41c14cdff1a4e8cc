"""DrainPolicy resources."""

from collections.abc import Mapping

from draino_py.cluster import schema
from draino_py.cluster.client.api import Api, resource_path
from draino_py.cluster.client.informer import Informer
from draino_py.cluster.client.responses import Json
from draino_py.core.policy.drain_policy import API_VERSION, DrainPolicy
from draino_py.core.policy.pauses import pause_in
from draino_py.core.values.times import LATEST


def _path(name: str = "") -> str:
    return resource_path(API_VERSION, "drainpolicies", name=name)


def _view(raw: schema.Loose) -> DrainPolicy:
    metadata = raw.metadata
    created, pause = (
        metadata.creation_timestamp or LATEST,
        pause_in(metadata.annotations, raw.status.get("pause")),
    )
    return DrainPolicy(metadata.name, raw.spec, metadata.uid, metadata.generation, created, pause, raw.status)


def all_policies(api: Api) -> Informer[DrainPolicy]:
    return Informer(api, _path(), schema.Loose, _view)


async def write_policy_status(api: Api, policy: DrainPolicy, status: Json) -> None:
    await api.patch(f"{_path(policy.name)}/status", {"metadata": {"uid": policy.uid}, "status": status})


async def annotate_policy(api: Api, name: str, annotations: Mapping[str, str | None]) -> None:
    await api.patch(_path(name), {"metadata": {"annotations": annotations}})
