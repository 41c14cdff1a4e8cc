"""The JSON of pods, budgets and selectors into views."""

from draino_py.cluster.responses import Json
from draino_py.core.moments import EARLIEST, parse_moment
from draino_py.core.pod import Budget, Controller, Pod
from draino_py.core.selectors import Requirement, Selector
from draino_py.core.text import plain

CORDON_TAINT = "node.kubernetes.io/unschedulable"


def pod_view(raw: Json) -> Pod:
    metadata, spec, status = raw["metadata"], raw.get("spec") or {}, raw.get("status") or {}
    volumes, controller = spec.get("volumes") or (), controller_of(raw)
    return Pod(
        namespace=metadata["namespace"],
        name=metadata["name"],
        uid=metadata["uid"],
        created=parse_moment(metadata.get("creationTimestamp")) or EARLIEST,
        labels=metadata.get("labels") or {},
        annotations=metadata.get("annotations") or {},
        controller=controller,
        priority=spec.get("priority") or 0,
        grace_seconds=max(spec.get("terminationGracePeriodSeconds", 30), 0),
        has_empty_dir=any("emptyDir" in volume for volume in volumes),
        scratch_disks=tuple(
            volume["name"]
            for volume in volumes
            if "emptyDir" in volume and (volume["emptyDir"] or {}).get("medium") != "Memory"
        ),
        pinned=_is_pinned(metadata),
        images=() if controller else tuple(each.get("image", "") for each in spec.get("containers") or ()),
        tolerates_cordon=any(map(_tolerates_cordon, spec.get("tolerations") or ())),
        claims=claims_of(raw),
        finalizers=tuple(metadata.get("finalizers") or ()),
        finished=status.get("phase") in ("Succeeded", "Failed"),
        pending=status.get("phase") == "Pending",
        ready=condition_of(raw, "Ready").get("status") == "True",
        deletion_due=parse_moment(metadata.get("deletionTimestamp")),
        deletion_grace_seconds=metadata.get("deletionGracePeriodSeconds") or 0,
    )


def _is_pinned(metadata: Json) -> bool:
    """The scheduler's binding has no field manager."""
    managers = metadata.get("managedFields")
    return not managers or any(
        "f:nodeName" in (each.get("fieldsV1") or {}).get("f:spec", ()) for each in managers
    )


def unready_view(raw: Json) -> str | None:
    """A pod that a budget is short of, and why."""
    pod = pod_view(raw)
    if pod.ready or pod.finished or pod.deletion_due:
        return None
    scheduled, states = condition_of(raw, "PodScheduled"), raw["status"].get("containerStatuses") or ()
    waits = [((each.get("state") or {}).get("waiting") or {}).get("reason") for each in states]
    why = scheduled.get("message") if scheduled.get("status") == "False" else next(filter(None, waits), "")
    return f"{pod} ({'Pending' if pod.pending else 'not ready'}{f': {plain(why, 250)}' if why else ''})"


def controller_of(raw: Json) -> Controller | None:
    metadata = raw["metadata"]
    for owner in metadata.get("ownerReferences") or ():
        if owner.get("controller"):
            group = owner.get("apiVersion", "").rpartition("/")[0]
            return Controller(group, owner["kind"], metadata["namespace"], owner["name"], owner["uid"])
    return None


def condition_of(raw: Json, type_: str) -> Json:
    conditions = (raw.get("status") or {}).get("conditions") or ()
    return next((condition for condition in conditions if condition.get("type") == type_), {})


def claims_of(pod: Json) -> tuple[str, ...]:
    """The names of the pod's PersistentVolumeClaims, those of ephemeral volumes included."""
    return tuple(
        f"{pod['metadata']['name']}-{volume['name']}"
        if "ephemeral" in volume
        else volume["persistentVolumeClaim"]["claimName"]
        for volume in (pod.get("spec") or {}).get("volumes") or ()
        if "ephemeral" in volume or "persistentVolumeClaim" in volume
    )


def budget_view(raw: Json) -> Budget:
    metadata, spec, status = raw["metadata"], raw.get("spec") or {}, raw.get("status") or {}
    allowed = condition_of(raw, "DisruptionAllowed")
    return Budget(
        namespace=metadata["namespace"],
        name=metadata["name"],
        version=metadata["resourceVersion"],
        selector=selector_view(spec.get("selector")),
        disruptions_allowed=status.get("disruptionsAllowed", 0),
        expected_pods=status.get("expectedPods", 0),
        desired_healthy=status.get("desiredHealthy", 0),
        current_healthy=status.get("currentHealthy", 0),
        evicts_unready_pods=spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow",
        uid=metadata["uid"],
        generation=status.get("observedGeneration", 0),
        sync_failure=plain(allowed.get("message") or "SyncFailed", 250)
        if allowed.get("reason") == "SyncFailed"
        else "",
    )


def selector_view(raw: Json | None) -> Selector | None:
    if raw is None:
        return None
    exact = [Requirement(key, "In", (value,)) for key, value in (raw.get("matchLabels") or {}).items()]
    return Selector((*exact, *map(requirement_view, raw.get("matchExpressions") or ())))


def requirement_view(raw: Json) -> Requirement:
    return Requirement(raw["key"], raw["operator"], tuple(raw.get("values") or ()))


def _tolerates_cordon(toleration: Json) -> bool:
    return toleration.get("key", "") in ("", CORDON_TAINT) and toleration.get("effect", "") in (
        "",
        "NoSchedule",
    )
