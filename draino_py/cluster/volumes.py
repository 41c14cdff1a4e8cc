"""Claims, volumes and attachments."""

from collections.abc import Collection, Iterable
from sys import intern

import msgspec

from draino_py.cluster import schema
from draino_py.cluster.client.api import Api, resource_path
from draino_py.cluster.client.errors import NotFound
from draino_py.cluster.client.informer import Informer
from draino_py.cluster.client.responses import Json
from draino_py.cluster.pod_needs import MIGRATED_DRIVERS, node_terms
from draino_py.core.objects.pod import Pod
from draino_py.core.placement.info import AttachLimits, Claim, Volume
from draino_py.core.placement.volume_filters import ZONE_LABELS
from draino_py.core.values.selectors import Requirement


def claim_view(raw: schema.Loose) -> Claim:
    return Claim(
        intern(raw.metadata.namespace),
        raw.metadata.name,
        volume=raw.spec.get("volumeName", "") if raw.status.get("phase") == "Bound" else "",
        deleting=raw.metadata.deletion_timestamp is not None,
        for_one_pod="ReadWriteOncePod" in (raw.spec.get("accessModes") or ()),
    )


def volume_view(raw: schema.Loose) -> Volume:
    labels, spec = raw.metadata.labels, raw.spec
    migrated = next((driver for kind, driver in MIGRATED_DRIVERS.items() if kind in spec), "")
    return Volume(
        raw.metadata.name,
        node_terms(msgspec.convert(spec.get("nodeAffinity", {}).get("required", {}), schema.NodeSelector)),
        tuple(
            Requirement(key, "In", tuple(labels[key].split("__"))) for key in ZONE_LABELS if labels.get(key)
        ),
        intern(spec["csi"]["driver"] if "csi" in spec else migrated),
    )


def attach_limits_view(raw: schema.Loose) -> AttachLimits:
    counts = {
        each["name"]: each.get("allocatable", {}).get("count") for each in raw.spec.get("drivers") or ()
    }
    return AttachLimits(
        raw.metadata.name, {driver: count for driver, count in counts.items() if count is not None}
    )


async def volumes_of(api: Api, pods: Iterable[Pod]) -> set[str]:
    """The names of the PersistentVolumes that these pods use."""
    claims = {(pod.namespace, name) for pod in pods for name in pod.claims}
    return {volume for claim in claims if (volume := (await claim_spec(api, *claim)).get("volumeName"))}


def attachments_on(api: Api, node: str, apart_from: Collection[str]) -> Informer[str]:
    def view(raw: schema.Loose) -> str | None:
        volume: str = raw.spec["source"].get("persistentVolumeName") or raw.metadata.name
        return volume if raw.spec["nodeName"] == node and volume not in apart_from else None

    return Informer(api, resource_path("storage.k8s.io/v1", "volumeattachments"), schema.Loose, view)


async def claim_spec(api: Api, namespace: str, name: str) -> Json:
    try:
        return (
            await api.get(resource_path("v1", "persistentvolumeclaims", namespace, name), schema.Loose)
        ).spec
    except NotFound:
        return {}
