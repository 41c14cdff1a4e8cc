"""Pods as placement sees them. There may be 150,000, so the replicas of a workload are read only once."""

from collections.abc import Collection
from hashlib import blake2b
from sys import intern

import msgspec
from msgspec.structs import replace

from draino_py.cluster import schema
from draino_py.cluster.nodes import interned
from draino_py.cluster.pod_needs import needs_view
from draino_py.cluster.pods import pod_view, why_unschedulable
from draino_py.core.drain.pod_rules import READ_ANNOTATIONS
from draino_py.core.placement.info import PodInfo

# A listing is in order of name, so replicas come together.
MOST_SHAPES_KEPT = 2048
_NO_ANNOTATIONS: dict[str, str] = {}
_READY = (schema.Condition("Ready", "True"),)


def pod_info(raw: schema.Pod, protected_keys: Collection[str] = ()) -> PodInfo | None:
    pod = pod_view(raw, protected_keys)
    if pod.finished:
        return None
    lean = replace(
        pod, labels=interned(pod.labels), annotations=pod.annotations or _NO_ANNOTATIONS, version=""
    )
    return PodInfo(lean, intern(raw.spec.node_name), needs_view(raw), why_unschedulable(raw))


class PodInfos:
    def __init__(self, protected_keys: Collection[str] = ()) -> None:
        self._protected_keys = protected_keys
        self._read_keys = frozenset({*READ_ANNOTATIONS, *protected_keys})
        self._by_shape: dict[bytes, PodInfo | None] = {}
        # Comparing with the last costs far less than a digest.
        self._last_shape: schema.Pod | None = None
        self._last_shared: PodInfo | None = None
        self._encode = msgspec.msgpack.Encoder().encode

    def view(self, raw: schema.Pod) -> PodInfo | None:
        if (shape := self._shape(raw)) is None:
            return pod_info(raw, self._protected_keys)
        if shape != self._last_shape:
            self._last_shape, self._last_shared = shape, self._shared(shape)
        return self._last_shared

    def _shared(self, shape: schema.Pod) -> PodInfo | None:
        key = blake2b(self._encode(shape), digest_size=16).digest()
        if key not in self._by_shape:
            if len(self._by_shape) >= MOST_SHAPES_KEPT:
                self._by_shape.clear()
            self._by_shape[key] = pod_info(shape, self._protected_keys)
        return self._by_shape[key]

    def _shape(self, raw: schema.Pod) -> schema.Pod | None:
        """The pod without what differs among replicas. None if placement needs to know which pod it is."""
        metadata, spec, status = raw.metadata, raw.spec, raw.status
        if not spec.node_name or spec.priority < 0 or any("ephemeral" in each for each in spec.volumes):
            return None
        notes = {key: value for key, value in metadata.annotations.items() if key in self._read_keys}
        # The service account's volume has a random name.
        volumes = tuple([each for each in spec.volumes if "projected" not in each])
        is_ready = status.condition("Ready").status == "True"
        return schema.Pod(
            replace(
                metadata, name="", uid="", resource_version="", creation_timestamp=None, annotations=notes
            ),
            replace(spec, node_name="", volumes=volumes),
            replace(status, conditions=_READY if is_ready else None, start_time=None),
        )
