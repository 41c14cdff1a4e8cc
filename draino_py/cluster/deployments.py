"""Deployments: the requests of a surge."""

from draino_py.cluster import schema
from draino_py.cluster.client.api import STRATEGIC_PATCH, Api, resource_path
from draino_py.cluster.client.errors import NotFound
from draino_py.cluster.pods import controller_of, controller_path
from draino_py.cluster.volumes import claim_spec
from draino_py.core.drain.surge import Deployment
from draino_py.core.objects.pod import Controller
from draino_py.core.values.keys import FIELD_MANAGER

RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
SHARED_MODES = {"ReadWriteMany", "ReadOnlyMany"}


async def deployment_of(api: Api, replica_set: Controller) -> Deployment | None:
    try:
        owner = controller_of(await api.get(controller_path(replica_set), schema.Object))
        if owner is None or not owner.is_builtin("Deployment"):
            return None
        raw = await api.get(controller_path(owner), schema.Loose)
    except NotFound:
        return None
    metadata, spec, status = raw.metadata, raw.spec, raw.status
    rolling, template = spec["strategy"].get("rollingUpdate") or {}, spec["template"]
    exclusive = []
    for volume in template["spec"].get("volumes") or ():
        if name := (volume.get("persistentVolumeClaim") or {}).get("claimName"):
            claim = await claim_spec(api, owner.namespace, name)
            if not SHARED_MODES & set(claim.get("accessModes") or ()):
                exclusive.append(name)
    settled = status.get("replicas") == status.get("updatedReplicas") == spec["replicas"]
    return Deployment(
        namespace=owner.namespace,
        name=owner.name,
        version=metadata.resource_version,
        replicas=spec["replicas"],
        paused=bool(spec.get("paused")),
        strategy=spec["strategy"]["type"],
        max_surge=rolling.get("maxSurge", 0),
        max_unavailable=rolling.get("maxUnavailable", 0),
        rolling_out=not settled or status.get("observedGeneration") != metadata.generation,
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
    await api.patch(path, patch, manager=FIELD_MANAGER, media_type=STRATEGIC_PATCH)
