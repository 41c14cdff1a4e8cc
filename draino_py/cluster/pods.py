"""Pods: the slim view that a drain reads, the sets that we watch, and evictions."""

import re
from collections.abc import Collection, Mapping
from datetime import timedelta
from functools import lru_cache
from sys import intern

from msgspec import structs

from draino_py.cluster import schema
from draino_py.cluster.client.api import Api, Page, resource_path
from draino_py.cluster.client.backoff import LONGEST_RETRY_AFTER
from draino_py.cluster.client.errors import ApiError, Conflict, Forbidden, NotFound, Refused, Throttled
from draino_py.cluster.client.informer import Informer
from draino_py.cluster.client.responses import BUDGET_CAUSE, OVERLAPPING_BUDGETS, Json
from draino_py.cluster.nodes import interned
from draino_py.core.drain.asks import Ask
from draino_py.core.drain.attempts import Answer, Result
from draino_py.core.drain.pod_rules import (
    DO_NOT_DISRUPT_ANNOTATION,
    READ_ANNOTATIONS,
    Left,
    Undecided,
    is_daemon,
    is_mirror,
    judge,
    repairs_a_node,
)
from draino_py.core.objects.node import CORDON
from draino_py.core.objects.pod import Controller, Pod
from draino_py.core.policy.settings import PodPolicy
from draino_py.core.text import short_digest
from draino_py.core.values.keys import EVICT_AFTER_ANNOTATION, STEP_LABEL
from draino_py.core.values.times import EARLIEST, parse_time

PODS = resource_path("v1", "pods")
UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
LONGEST_ANNOTATION = 1024
_ADMISSION = re.compile(r"""(?:webhook|ValidatingAdmissionPolicy) ["']([^"']+)["']""")


def pod_view(raw: schema.Pod, protected_keys: Collection[str] = ()) -> Pod:
    metadata, spec, controller = raw.metadata, raw.spec, controller_of(raw)
    empty_dirs = {each.get("name", ""): each["emptyDir"] for each in spec.volumes if "emptyDir" in each}
    managers, notes, created = (
        metadata.managed_fields,
        metadata.annotations,
        metadata.creation_timestamp or EARLIEST,
    )
    return Pod(
        namespace=intern(metadata.namespace),
        name=metadata.name,
        uid=metadata.uid,
        created=created,
        labels=metadata.labels,
        annotations=_read_annotations(notes, protected_keys) if notes else {},
        controller=controller,
        priority=spec.priority,
        grace_seconds=max(spec.termination_grace_period_seconds, 0),
        has_empty_dir=bool(empty_dirs),
        scratch_disks=tuple(name for name, each in empty_dirs.items() if each.get("medium") != "Memory"),
        # The scheduler's binding has no field manager.
        pinned=not managers or any(each.fields_v1.spec.node_name for each in managers),
        images=() if controller else tuple(each.image for each in spec.containers),
        tolerates_cordon=any(each.tolerates(CORDON.key, "", CORDON.effect) for each in spec.tolerations),
        claims=tuple(filter(None, (_claim_name(metadata.name, each) for each in spec.volumes))),
        finalizers=metadata.finalizers,
        finished=raw.status.phase in ("Succeeded", "Failed"),
        pending=raw.status.phase == "Pending",
        ready=raw.status.condition("Ready").status == "True",
        deletion_due=metadata.deletion_timestamp,
        deletion_grace_seconds=metadata.deletion_grace_period_seconds,
        version=metadata.resource_version,
        started=parse_time(raw.status.start_time) if DO_NOT_DISRUPT_ANNOTATION in notes else None,
        step_ends=created + timedelta(seconds=spec.active_deadline_seconds)
        if STEP_LABEL in metadata.labels
        else None,
    )


def _read_annotations(notes: Mapping[str, str], protected_keys: Collection[str]) -> dict[str, str]:
    """A tenant may write 256 KiB. Of ours, what is cut off is too long in any case."""
    ours = {key: notes[key][:LONGEST_ANNOTATION] for key in READ_ANNOTATIONS if key in notes}
    return ours | {key: notes[key] for key in protected_keys if key in notes}


def controller_of(raw: schema.Object) -> Controller | None:
    for owner in raw.metadata.owner_references:
        if owner.controller:
            return _controller(owner, raw.metadata.namespace)
    return None


@lru_cache(maxsize=512)  # Replicas share one.
def _controller(owner: schema.OwnerReference, namespace: str) -> Controller:
    return Controller(owner.api_version.rpartition("/")[0], owner.kind, namespace, owner.name, owner.uid)


def _claim_name(pod: str, volume: Json) -> str | None:
    return (
        f"{pod}-{volume['name']}"
        if "ephemeral" in volume
        else volume.get("persistentVolumeClaim", {}).get("claimName")
    )


def why_unschedulable(raw: schema.Pod) -> str:
    scheduled = raw.status.condition("PodScheduled")
    return intern(scheduled.message[:1000] or scheduled.reason) if scheduled.reason == "Unschedulable" else ""


def _view_with_containers(raw: schema.Pod, protected_keys: Collection[str]) -> Pod:
    if not (is_daemon(pod := pod_view(raw, protected_keys)) or is_mirror(pod)):
        return pod
    ids = [pod.uid, *(each.container_id for each in raw.status.container_statuses)]
    statuses = (*raw.status.init_container_statuses, *raw.status.container_statuses)
    is_crashing = any(each.state.waiting.reason == "CrashLoopBackOff" for each in statuses)
    since = parse_time(raw.status.condition("Ready").last_transition_time) or pod.created
    if pod.ready:  # A container can restart too quickly for the condition to show it.
        since = max([since, *filter(None, (parse_time(each.state.running.started_at) for each in statuses))])
    return structs.replace(pod, containers=short_digest(ids), readiness_since=None if is_crashing else since)


def pods_on(api: Api, node: str, rules: PodPolicy, *, cached_since: int | None) -> Informer[Pod]:
    """Only the server's cache has an index by node. Where it is too old, an older server reads every pod."""

    def view(raw: schema.Pod) -> Pod | None:
        """The pod of a finished step or check stays for its log, and concerns no drain."""
        pod = _view_with_containers(raw, rules.protected_keys)
        return None if pod.finished and repairs_a_node(pod, rules) else pod

    query = {"fieldSelector": f"spec.nodeName={node}"}
    return Informer(
        api,
        PODS,
        schema.Pod,
        view,
        query,
        cached_since=cached_since,
        scans=api.scans,
    )


async def pods_now_on(api: Api, node: str, rules: PodPolicy) -> list[Pod]:
    return await pods_on(api, node, rules, cached_since=await current_version(api)).fetch()


async def read_pod(api: Api, namespace: str, name: str) -> tuple[Pod, str]:
    """With the name of its node, if it has one."""
    raw = await api.get(resource_path("v1", "pods", namespace, name), schema.Pod)
    return pod_view(raw), raw.spec.node_name


async def current_version(api: Api) -> int:
    """Listing a namespace that has no pods is a cheap way to learn etcd's current version."""
    return int(
        (await api.get(resource_path("v1", "pods", "kube-node-lease"), Page)).metadata.resource_version
    )


def unschedulable_pods(api: Api) -> Informer[bool]:
    def view(raw: schema.Pod) -> bool | None:
        is_placeholder = raw.spec.priority < 0  # It is pending on purpose.
        return (
            bool(why_unschedulable(raw)) and not is_placeholder and not raw.metadata.deletion_timestamp
        ) or None

    return Informer(api, PODS, schema.Pod, view, {"fieldSelector": "spec.nodeName=,status.phase=Pending"})


async def set_evict_after(api: Api, ask: Ask, moment: str | None) -> None:
    """Through the status, which takes annotations but no change to the spec, such as another image."""
    patch = {"metadata": {"uid": ask.uid, "annotations": {EVICT_AFTER_ANNOTATION: moment}}}
    await api.patch(resource_path("v1", "pods", ask.namespace, ask.name) + "/status", patch)


async def pods_by_node(api: Api, protected_keys: Collection[str]) -> dict[str, list[Pod]]:
    """Every unfinished pod that has a node."""

    def view(raw: schema.Pod) -> tuple[str, Pod]:
        return raw.spec.node_name, pod_view(raw, protected_keys)

    found: dict[str, list[Pod]] = {}
    for node, pod in await Informer(api, PODS, schema.Pod, view, {"fieldSelector": UNFINISHED}).fetch():
        found.setdefault(node, []).append(pod)
    return found


async def every_pod(api: Api) -> list[tuple[Pod, bool]]:
    """Each by its name and labels alone, with whether it uses a ResourceClaim."""

    def view(raw: schema.Pod) -> tuple[Pod, bool]:
        pod = Pod(raw.metadata.namespace, raw.metadata.name, "", labels=interned(raw.metadata.labels))
        return pod, bool(raw.spec.resource_claims)

    return await Informer(api, PODS, schema.Pod, view, {"fieldSelector": UNFINISHED}).fetch()


def controller_path(controller: Controller) -> str:
    return resource_path("apps/v1", controller.kind.lower() + "s", controller.namespace, controller.name)


async def controller_exists(api: Api, controller: Controller) -> bool | Answer:
    try:
        raw = await api.get(controller_path(controller), schema.Object)
    except NotFound:
        return False
    except ApiError as error:
        return failure_answer(error, f"get {controller.kind.lower()}s.apps")
    return raw.metadata.uid == controller.uid


async def judged_pods(api: Api, node: str, rules: PodPolicy) -> list[tuple[Pod, Left | None]]:
    exists: dict[Controller, bool] = {}
    judged = []
    for pod in sorted(await pods_on(api, node, rules, cached_since=0).fetch(), key=str):
        while isinstance(verdict := judge(pod, rules, exists), Undecided):
            # One that the caller may not read is taken to exist, as nearly all do.
            exists[verdict.controller] = await controller_exists(api, verdict.controller) is not False
        judged.append((pod, verdict))
    return judged


async def evict(
    api: Api, pod: Pod, grace_seconds: int, *, if_unchanged: bool, dry_run: bool = False
) -> Answer:
    preconditions = {"uid": pod.uid} | ({"resourceVersion": pod.version} if if_unchanged else {})
    options = {"gracePeriodSeconds": grace_seconds, "preconditions": preconditions}
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"namespace": pod.namespace, "name": pod.name},
        "deleteOptions": options | ({"dryRun": ["All"]} if dry_run else {}),
    }
    try:
        await api.create(resource_path("v1", "pods", pod.namespace, pod.name) + "/eviction", eviction)
    except NotFound:
        return Answer(Result.GONE)
    except Conflict as error:
        # The server also answers 409 when it loses too many races for a budget.
        return Answer(Result.GONE) if "UID" in str(error) else failure_answer(error)
    except ApiError as error:
        if BUDGET_CAUSE in error.causes:
            return Answer(Result.BUDGET, error.causes[BUDGET_CAUSE])
        if "NamespaceTerminating" in error.causes:
            return Answer(Result.NAMESPACE_TERMINATING)
        if OVERLAPPING_BUDGETS in str(error):
            return Answer(Result.OVERLAPPING_BUDGETS, str(error))
        return failure_answer(error, "create pods/eviction")
    return Answer(Result.EVICTED)


def failure_answer(error: ApiError, permission: str = "") -> Answer:
    """`permission` is the one that the request needs."""
    result = Result.REFUSED if isinstance(error, Refused) else Result.ERROR
    admission = _ADMISSION.search(str(error))
    return Answer(
        Result.THROTTLED if isinstance(error, Throttled) else result,
        str(error),
        timedelta(seconds=min(error.retry_after, LONGEST_RETRY_AFTER)),
        webhook=admission[1] if admission else "",
        permission=permission if isinstance(error, Forbidden) and not admission else "",
    )
