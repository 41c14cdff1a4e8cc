"""A Node's JSON into a view. Strings are interned, since thousands of nodes share most of them."""

from collections.abc import Mapping
from sys import intern
from typing import Any

from draino_py.core.marks import annotation_bytes
from draino_py.core.moments import EARLIEST, parse_moment
from draino_py.core.node import REQUEST_ANNOTATION, REQUESTED, Condition, Node
from draino_py.core.record import RECORD_ANNOTATION, decode_record

REMOVAL_TAINTS = frozenset(
    {"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption"}
)
LONGEST_MESSAGE = 256
# The API server's own names for fields whose manager it no longer knows.
UNKNOWN_MANAGERS = (None, "", "ancient-changes", "before-first-apply")


def node_view(raw: Mapping[str, Any]) -> Node:
    metadata, spec = raw["metadata"], raw.get("spec") or {}
    unschedulable = bool(spec.get("unschedulable"))
    annotations = metadata.get("annotations") or {}
    record, size = annotations.get(RECORD_ANNOTATION), annotation_bytes(annotations)
    if record is None and not unschedulable:
        annotations = {key: value for key, value in annotations.items() if key.startswith("draino")}
    conditions = tuple(map(_condition, (raw.get("status") or {}).get("conditions") or ()))
    if REQUEST_ANNOTATION in annotations:
        conditions += (_request(annotations[REQUEST_ANNOTATION]),)
    return Node(
        name=metadata["name"],
        uid=metadata["uid"],
        version=int(metadata["resourceVersion"]),
        created=parse_moment(metadata.get("creationTimestamp")) or EARLIEST,
        labels=interned(metadata.get("labels")),
        annotations=annotations,
        conditions=conditions,
        unschedulable=unschedulable,
        cordon_managers=_cordon_managers(metadata) if unschedulable else (),
        leaving=_leaving(metadata, spec),
        record=None if record is None else decode_record(record),
        boot_id=((raw.get("status") or {}).get("nodeInfo") or {}).get("bootID") or "",
        annotation_bytes=size,
    )


def interned(labels: Mapping[str, str] | None) -> dict[str, str]:
    return {intern(key): intern(value) for key, value in (labels or {}).items()}


def _condition(raw: Mapping[str, Any]) -> Condition:
    return Condition(
        intern(raw.get("type") or ""),
        # The API server does not check a status, and some detectors write `true`.
        intern((raw.get("status") or "").capitalize()),
        parse_moment(raw.get("lastTransitionTime")),
        intern((raw.get("message") or "")[:LONGEST_MESSAGE]),
    )


def _request(text: str) -> Condition:
    first, _, rest = text.partition(" ")
    asked = parse_moment(first)
    return Condition(REQUESTED.type, REQUESTED.status, asked, (rest if asked else text)[:LONGEST_MESSAGE])


def _cordon_managers(metadata: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(
        entry["manager"]
        for entry in metadata.get("managedFields") or ()
        if entry.get("manager") not in UNKNOWN_MANAGERS
        and "f:unschedulable" in (entry.get("fieldsV1") or {}).get("f:spec", ())
    )


def _leaving(metadata: Mapping[str, Any], spec: Mapping[str, Any]) -> str:
    if metadata.get("deletionTimestamp"):
        return "it has a deletion timestamp"
    for taint in spec.get("taints") or ():
        if taint.get("key") in REMOVAL_TAINTS:
            return f"it has the taint {taint['key']}"
    return ""
