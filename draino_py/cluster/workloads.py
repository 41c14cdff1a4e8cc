"""What controllers want: the replicas of the workloads that a turn evicts, and a DaemonSet's nodes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from draino_py.cluster import schema
from draino_py.cluster.client.api import Api, resource_path, together
from draino_py.cluster.client.errors import ApiError, NotFound
from draino_py.cluster.client.informer import Informer
from draino_py.cluster.pod_needs import needs_view
from draino_py.cluster.pods import PODS, UNFINISHED, controller_of, controller_path, pod_view
from draino_py.core.drain.asks import workload_of
from draino_py.core.drain.last_replicas import Replicas
from draino_py.core.drain.pod_rules import is_daemon
from draino_py.core.objects.node import Node
from draino_py.core.objects.pod import Controller, Pod
from draino_py.core.objects.system_pods import Absence, SystemPod
from draino_py.core.objects.turn import Workload
from draino_py.core.placement.node_filters import selects_node, tolerates
from draino_py.core.text import short_digest

REVISION = "deployment.kubernetes.io/revision"


class Replica(NamedTuple):
    # The short UID of its controller.
    owner: str
    name: str
    uid: str
    is_ready: bool
    is_terminating: bool
    is_scheduled: bool


def _replica(raw: schema.Pod, owner: Controller) -> Replica:
    metadata, is_terminating = raw.metadata, bool(raw.metadata.deletion_timestamp)
    is_ready = raw.status.condition("Ready").status == "True" and not is_terminating
    is_scheduled = bool(raw.spec.node_name)
    return Replica(owner.uid[:8], metadata.name, metadata.uid, is_ready, is_terminating, is_scheduled)


def replicas_of(api: Api, workloads: Sequence[Workload]) -> Iterator[Informer[Replica]]:
    """Workloads that share a label's key share a watch."""
    uids = {each.uid for each in workloads}

    def view(raw: schema.Pod) -> Replica | None:
        if (owner := controller_of(raw)) is None or owner.uid[:8] not in uids:
            return None
        return _replica(raw, owner)

    for namespace, key in sorted({(each.namespace, each.key) for each in workloads}):
        values = sorted({each.value for each in workloads if (each.namespace, each.key) == (namespace, key)})
        query = {"fieldSelector": UNFINISHED} | (
            {"labelSelector": f"{key} in ({','.join(values)})"} if key else {}
        )
        yield Informer(api, resource_path("v1", "pods", namespace), schema.Pod, view, query, cached_since=0)


async def counted(api: Api, workloads: Sequence[Workload]) -> tuple[Workload, ...]:
    """The workloads, with how they are now."""
    listings = await together(each.fetch() for each in replicas_of(api, workloads))
    ready = Counter(each.owner for listing in listings for each in listing if each.is_ready)

    async def count(workload: Workload) -> Workload:
        template = ""
        if workload.is_builtin and workload.kind == "StatefulSet":
            with suppress(NotFound):
                template = _template(await api.get(_path(workload), schema.Loose))
        return workload.replace(ready=ready[workload.uid], template=template)

    return tuple(await together(map(count, workloads)))


async def replicas_now(api: Api, pods: Iterable[Pod]) -> dict[Controller, Replicas]:
    """Of these pods' workloads."""
    workloads = {pod.controller: workload_of(pod, pod.controller) for pod in pods if pod.controller}
    by_owner = defaultdict[str, list[Replica]](list)
    for listing in await together(each.fetch() for each in replicas_of(api, list(workloads.values()))):
        for each in listing:
            by_owner[each.owner].append(each)

    async def count(workload: Workload) -> Replicas:
        found = by_owner[workload.uid]
        # Only the controller can tell a lone replica from one whose fellow has yet to be made.
        is_unclear = sum(not each.is_terminating for each in found) <= 1
        wanted, deployment = await _controllers(api, workload) if is_unclear else (None, None)
        if deployment and _is_rolling_out(deployment):
            found = await _replicas_of_a_deployment(api, deployment)
            wanted = max(deployment.spec.get("replicas", 1), sum(not each.is_terminating for each in found))
        unscheduled = (f"{workload.namespace}/{each.name}" for each in found if not each.is_scheduled)
        ready = frozenset(each.uid for each in found if each.is_ready)
        return Replicas(ready, wanted or len(found), min(unscheduled, default=""))

    return dict(zip(workloads, await together(map(count, workloads.values())), strict=True))


def _is_rolling_out(deployment: schema.Loose) -> bool:
    is_seen = deployment.status.get("observedGeneration") == deployment.metadata.generation
    return not is_seen or deployment.status.get("replicas") != deployment.status.get("updatedReplicas")


async def _replicas_of_a_deployment(api: Api, deployment: schema.Loose) -> list[Replica]:
    """Of all its ReplicaSets."""

    def view(raw: schema.Pod) -> Replica | None:
        owner = controller_of(raw)
        is_its = owner and owner.name.rpartition("-")[0] == deployment.metadata.name
        return _replica(raw, owner) if owner and is_its else None

    selector = schema.selector(msgspec.convert(deployment.spec["selector"], schema.LabelSelector))
    path = resource_path("v1", "pods", deployment.metadata.namespace)
    query = {"fieldSelector": UNFINISHED, "labelSelector": str(selector)}
    return await Informer(api, path, schema.Pod, view, query, cached_since=0).fetch()


async def wanted_replicas(api: Api, workload: Workload) -> int | None:
    """0 if it is deleted, or its template has changed. None if only its pods can tell."""
    return (await _controllers(api, workload))[0]


async def _controllers(api: Api, workload: Workload) -> tuple[int | None, schema.Loose | None]:
    """Its `wanted_replicas`, and a ReplicaSet's Deployment."""
    if not (workload.is_builtin and workload.kind in ("ReplicaSet", "StatefulSet")):
        return None, None
    try:
        raw, deployment = await api.get(_path(workload), schema.Loose), None
        if (owner := controller_of(raw)) and owner.is_builtin("Deployment"):
            deployment = await api.get(controller_path(owner), schema.Loose)
            if deployment.metadata.annotations.get(REVISION) != raw.metadata.annotations.get(REVISION):
                return 0, deployment
    except NotFound:
        return 0, None
    except ApiError:
        return None, None
    is_same = raw.metadata.uid.startswith(workload.uid) and workload.template in ("", _template(raw))
    is_wanted = is_same and not raw.metadata.deletion_timestamp
    return int(raw.spec.get("replicas", 1)) if is_wanted else 0, deployment


def _path(workload: Workload) -> str:
    return resource_path("apps/v1", f"{workload.kind.lower()}s", workload.namespace, workload.name)


def _template(raw: schema.Loose) -> str:
    return short_digest(raw.spec.get("template"))


def daemon_pods_waiting_for(api: Api, node: str, *, cached_since: int) -> Informer[Pod]:
    """Those that are not scheduled yet. A DaemonSet gives each this label, and names its node."""

    def view(raw: schema.Pod) -> Pod | None:
        pod, is_its = pod_view(raw), any(term.matches(node, {}) for term in needs_view(raw).node_terms)
        return pod if is_its and is_daemon(pod) and not pod.deletion_due else None

    query = {"fieldSelector": "spec.nodeName=", "labelSelector": "pod-template-generation"}
    return Informer(api, PODS, schema.Pod, view, query, cached_since=cached_since, scans=api.scans)


async def why_absent(api: Api, daemon_set: SystemPod, node: Node) -> Absence:
    """For a DaemonSet that has no pod there. The role lets us read only the built-in kind."""
    if daemon_set.group != "apps":
        return Absence.UNWANTED
    try:
        raw = await api.get(
            resource_path("apps/v1", "daemonsets", daemon_set.namespace, daemon_set.name), schema.Loose
        )
    except NotFound:
        return Absence.UNWANTED
    except ApiError:
        return Absence.MISSING
    needs = needs_view(msgspec.convert({"metadata": {}, "spec": raw.spec["template"]["spec"]}, schema.Pod))
    # Kubernetes' own taints pass, or its controller tolerates them.
    taints = (
        each for each in node.taints if each.effect != "PreferNoSchedule" and "kubernetes.io/" not in each.key
    )
    if raw.metadata.deletion_timestamp or not all(tolerates(needs, each) for each in taints):
        return Absence.UNWANTED
    return Absence.MISSING if selects_node(needs, node) else Absence.DESELECTED
