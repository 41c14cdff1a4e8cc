"""The pause ConfigMap."""

from draino_py.cluster import schema
from draino_py.cluster.client.api import Api, resource_path
from draino_py.cluster.client.errors import Conflict, NotFound
from draino_py.cluster.client.informer import Informer
from draino_py.core.lifecycle.cluster_state import Pause


def pause_switch(api: Api, namespace: str, name: str) -> Informer[Pause]:
    def view(raw: schema.Loose) -> Pause:
        by, reason = raw.data.get("by", ""), raw.data.get("reason", "")
        return Pause(f"{namespace}/{name}", raw.metadata.uid, by, reason, raw.metadata.creation_timestamp)

    path = resource_path("v1", "configmaps", namespace)
    return Informer(api, path, schema.Loose, view, {"fieldSelector": f"metadata.name={name}"})


async def create_pause(api: Api, namespace: str, name: str, by: str, reason: str) -> bool:
    """False if it exists already."""
    body = {"metadata": {"name": name}, "data": {"by": by, "reason": reason}}
    try:
        await api.create(resource_path("v1", "configmaps", namespace), body)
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
