"""Deployments and volumes: the requests of a surge and of a hand-over."""

from collections.abc import Collection, Iterable

from draino_py.cluster.api import STRATEGIC_PATCH, Api, resource_path
from draino_py.cluster.errors import NotFound
from draino_py.cluster.mirror import Mirror
from draino_py.cluster.pod_view import controller_of
from draino_py.cluster.pods import controller_path
from draino_py.cluster.responses import Json
from draino_py.core.node import FIELD_MANAGER
from draino_py.core.pod import Controller, Pod
from draino_py.core.surge import Deployment

RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
SHARED_MODES = {"ReadWriteMany", "ReadOnlyMany"}


async def deployment_of(api: Api, replica_set: Controller) -> Deployment | None:
    try:
        owner = controller_of(await api.request("GET", controller_path(replica_set)))
        if owner is None or not owner.is_builtin("Deployment"):
            return None
        raw = await api.request("GET", controller_path(owner))
    except NotFound:
        return None
    metadata, spec, status = raw["metadata"], raw["spec"], raw.get("status") or {}
    rolling, template = spec["strategy"].get("rollingUpdate") or {}, spec["template"]
    exclusive = []
    for volume in template["spec"].get("volumes") or ():
        if name := (volume.get("persistentVolumeClaim") or {}).get("claimName"):
            claim = await _claim_spec(api, owner.namespace, name)
            if not SHARED_MODES & set(claim.get("accessModes") or ()):
                exclusive.append(name)
    settled = status.get("replicas") == status.get("updatedReplicas") == spec["replicas"]
    return Deployment(
        namespace=owner.namespace,
        name=owner.name,
        version=metadata["resourceVersion"],
        replicas=spec["replicas"],
        paused=bool(spec.get("paused")),
        strategy=spec["strategy"]["type"],
        max_surge=rolling.get("maxSurge", 0),
        max_unavailable=rolling.get("maxUnavailable", 0),
        rolling_out=not settled or status.get("observedGeneration") != metadata["generation"],
        restarted_at=(template["metadata"].get("annotations") or {}).get(RESTARTED_AT, ""),
        exclusive_claims=tuple(exclusive),
    )


async def restart(api: Api, deployment: Deployment, at: str) -> None:
    """As `kubectl rollout restart`, but only if the Deployment is still as it was judged."""
    patch = {
        "metadata": {"resourceVersion": deployment.version},
        "spec": {"template": {"metadata": {"annotations": {RESTARTED_AT: at}}}},
    }
    path = resource_path("apps/v1", "deployments", deployment.namespace, deployment.name)
    headers = {"Content-Type": STRATEGIC_PATCH}
    await api.request("PATCH", path, patch, query={"fieldManager": FIELD_MANAGER}, headers=headers)


async def volumes_of(api: Api, pods: Iterable[Pod]) -> set[str]:
    """The names of the PersistentVolumes that these pods use."""
    claims = {(pod.namespace, name) for pod in pods for name in pod.claims}
    return {volume for claim in claims if (volume := (await _claim_spec(api, *claim)).get("volumeName"))}


def attachments_on(api: Api, node: str, apart_from: Collection[str]) -> Mirror[str]:
    def view(raw: Json) -> str | None:
        volume: str = raw["spec"]["source"].get("persistentVolumeName") or raw["metadata"]["name"]
        return volume if raw["spec"]["nodeName"] == node and volume not in apart_from else None

    return Mirror(api, resource_path("storage.k8s.io/v1", "volumeattachments"), view)


async def _claim_spec(api: Api, namespace: str, name: str) -> Json:
    try:
        return dict(
            (await api.request("GET", resource_path("v1", "persistentvolumeclaims", namespace, name)))["spec"]
        )
    except NotFound:
        return {}
