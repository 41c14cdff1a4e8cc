"""The JSON of pods, nodes and storage into what placement reads. Replicas share what they have in common."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import lru_cache
from sys import intern
from weakref import WeakValueDictionary

from draino_py.cluster.needs_view import MIGRATED_DRIVERS, needs_view, node_terms_view
from draino_py.cluster.node_view import node_view
from draino_py.cluster.pod_view import condition_of, pod_view
from draino_py.cluster.responses import Json
from draino_py.core.placement.requests import in_units, thousandths
from draino_py.core.placement.things import AttachLimits, Claim, Host, Namespace, Taint, Tenant, Volume
from draino_py.core.placement.volume_filters import ZONE_LABELS
from draino_py.core.pod import Controller
from draino_py.core.selectors import Requirement


class _Strings(dict[str, str]):
    """A plain dict cannot be referred to weakly."""

    __slots__ = ("__weakref__",)


_strings: WeakValueDictionary[int, _Strings] = WeakValueDictionary()


def tenant_view(raw: Json, kept_annotations: Collection[str] = ()) -> Tenant | None:
    pod = pod_view(raw)
    if pod.finished:
        return None
    lean = replace(
        pod,
        namespace=intern(pod.namespace),
        labels=_shared(pod.labels),
        annotations=_shared(
            {key: pod.annotations[key] for key in kept_annotations if key in pod.annotations}
        ),
        controller=_recent(pod.controller),
    )
    refused = condition_of(raw, "PodScheduled").get("reason") == "Unschedulable"
    return Tenant(lean, intern(raw["spec"].get("nodeName") or ""), needs_view(raw), refused)


def host_view(raw: Json) -> Host:
    taints = (raw.get("spec") or {}).get("taints") or ()
    return Host(
        node_view(raw),
        in_units(thousandths((raw.get("status") or {}).get("allocatable") or {})),
        tuple(Taint(taint["key"], taint.get("value", ""), taint["effect"]) for taint in taints),
    )


def namespace_view(raw: Json) -> Namespace:
    return Namespace(raw["metadata"]["name"], raw["metadata"].get("labels") or {})


def claim_view(raw: Json) -> Claim:
    metadata, spec = raw["metadata"], raw["spec"]
    bound = (raw.get("status") or {}).get("phase") == "Bound"
    return Claim(
        intern(metadata["namespace"]),
        metadata["name"],
        volume=spec.get("volumeName", "") if bound else "",
        deleting="deletionTimestamp" in metadata,
        for_one_pod="ReadWriteOncePod" in (spec.get("accessModes") or ()),
    )


def volume_view(raw: Json) -> Volume:
    labels, spec = raw["metadata"].get("labels") or {}, raw["spec"]
    migrated = next((driver for kind, driver in MIGRATED_DRIVERS.items() if kind in spec), "")
    return Volume(
        raw["metadata"]["name"],
        node_terms_view((spec.get("nodeAffinity") or {}).get("required")),
        tuple(
            Requirement(key, "In", tuple(labels[key].split("__"))) for key in ZONE_LABELS if labels.get(key)
        ),
        intern(spec["csi"]["driver"] if "csi" in spec else migrated),
    )


def attach_limits_view(raw: Json) -> AttachLimits:
    counts = {
        each["name"]: (each.get("allocatable") or {}).get("count")
        for each in raw["spec"].get("drivers") or ()
    }
    limits = {driver: count for driver, count in counts.items() if count is not None}
    return AttachLimits(raw["metadata"]["name"], limits)


def _shared(strings: Mapping[str, str]) -> Mapping[str, str]:
    key = hash(tuple(strings.items()))
    found = _strings.get(key)
    if found is None or found != strings:
        found = _strings[key] = _Strings({intern(name): value for name, value in strings.items()})
    return found


@lru_cache(maxsize=16384)
def _recent(controller: Controller | None) -> Controller | None:
    """An equal one that was seen lately, or else this one."""
    return controller
