"""What happens to a cluster in a story: nodes join, break, heal and leave, and workloads run on them."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from typing import Any

from draino_py.sandbox import builders
from draino_py.sandbox.api import ApiFailure, Json
from draino_py.sandbox.control_plane import ControlPlane
from draino_py.sandbox.waiting import wait_for

_NODES = "/api/v1/nodes"
_EVENTS = "/api/v1/namespaces/default/events"
_ADMISSION = "/apis/admissionregistration.k8s.io/v1"
# Owners come before what they own, so that nothing is made again.
_WORKLOADS = (
    ("/apis/apps/v1", "deployments"),
    ("/apis/apps/v1", "replicasets"),
    ("/apis/apps/v1", "daemonsets"),
    ("/apis/apps/v1", "statefulsets"),
    ("/apis/batch/v1", "cronjobs"),
    ("/apis/batch/v1", "jobs"),
    ("/apis/policy/v1", "poddisruptionbudgets"),
    ("/api/v1", "replicationcontrollers"),
    ("/api/v1", "pods"),
    ("/api/v1", "nodes"),
    ("/apis/storage.k8s.io/v1", "volumeattachments"),
)
_OPERATOR_STATE = (
    "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases",
    "/api/v1/namespaces/kube-system/configmaps",
)


class Cluster:
    def __init__(self, plane: ControlPlane) -> None:
        self.plane = plane
        self.api = plane.api
        self._resources: dict[tuple[str, str], Json] = {}
        self.namespace = self._new_namespace()

    def add_node(self, name: str, **details: Any) -> str:
        self.api.create(_NODES, builders.node(name, **details))
        return name

    def add_nodes(self, count: int, prefix: str = "node", **details: Any) -> list[str]:
        names = [f"{prefix}-{number:0{len(str(count))}}" for number in range(1, count + 1)]
        with ThreadPoolExecutor(8) as workers:
            return list(workers.map(lambda name: self.add_node(name, **details), names))

    def node(self, name: str) -> Json:
        return self.api.get(f"{_NODES}/{name}")

    def delete_node(self, name: str) -> None:
        self.api.delete(f"{_NODES}/{name}", missing_ok=False)

    def set_condition(
        self, name: str, type: str, status: str = "True", since: datetime | None = None, message: str = ""
    ) -> None:
        self._patch_condition(name, builders.condition(type, status, since, message))

    def remove_condition(self, name: str, type: str) -> None:
        self._patch_condition(name, {"type": type, "$patch": "delete"})

    def cordon(self, name: str) -> None:
        self.api.patch(f"{_NODES}/{name}", {"spec": {"unschedulable": True}})

    def uncordon(self, name: str) -> None:
        self.api.patch(f"{_NODES}/{name}", {"spec": {"unschedulable": None}})

    def annotate(self, name: str, key: str, value: str | None) -> None:
        self.api.patch(f"{_NODES}/{name}", {"metadata": {"annotations": {key: value}}}, "merge")

    def label(self, name: str, key: str, value: str | None) -> None:
        self.api.patch(f"{_NODES}/{name}", {"metadata": {"labels": {key: value}}}, "merge")

    def create(self, body: Json) -> Json:
        """Create an object of any kind, in `namespace` unless it names its own."""
        version, kind = body["apiVersion"], body["kind"]
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"
        if (root, kind) not in self._resources:
            served = self.api.get(root)["resources"]
            self._resources |= {(root, each["kind"]): each for each in served if "/" not in each["name"]}
        resource = self._resources[root, kind]
        namespace = body["metadata"].get("namespace", self.namespace) if resource["namespaced"] else None
        return self.api.create(_collection(root, resource["name"], namespace), body)

    def pods(self, node: str | None = None, app: str | None = None) -> list[Json]:
        listing = self.api.get(
            _collection("/api/v1", "pods", self.namespace),
            fieldSelector=node and f"spec.nodeName={node}",
            labelSelector=app and f"app={app}",
        )
        return list(listing["items"])

    def events(self, node: str, reason: str | None = None) -> list[Json]:
        """The events about a node, oldest first."""
        selector = f"involvedObject.kind=Node,involvedObject.name={node}"
        listing = self.api.get(_EVENTS, fieldSelector=f"{selector},reason={reason}" if reason else selector)
        return sorted(
            listing["items"],
            key=lambda e: (e["metadata"]["creationTimestamp"], int(e["metadata"]["resourceVersion"])),
        )

    def reset(self) -> None:
        """Remove what a story leaves behind, and move to a new namespace."""
        for hooks in ("validatingwebhookconfigurations", "mutatingwebhookconfigurations"):
            self.api.delete(f"{_ADMISSION}/{hooks}")
        self.api.delete("/apis/draino.dev/v1alpha1/noderolls")
        self.api.delete("/apis/draino.dev/v1alpha1/noderollruns")
        # A terminating namespace refuses the pods that a lagging controller would still create.
        with suppress(ApiFailure):
            self.api.delete(f"/api/v1/namespaces/{self.namespace}")
        wait_for(lambda: sum(self._sweep(*kind) for kind in _WORKLOADS) == 0, "an empty cluster", 120)
        self.api.delete(_EVENTS, fieldSelector="involvedObject.kind=Node")
        for path in _OPERATOR_STATE:
            for item in self.api.get(path)["items"]:
                if (name := item["metadata"]["name"]).startswith(("draino", "k8s-spot-rescheduler")):
                    self.api.delete(f"{path}/{name}")
        self.namespace = self._new_namespace()

    def _sweep(self, root: str, plural: str) -> int:
        """Delete every object of one kind at once, and say how many there were."""
        found = [item["metadata"] for item in self.api.get(f"{root}/{plural}")["items"]]
        for metadata in found:
            if metadata.get("finalizers"):
                path = f"{_collection(root, plural, metadata.get('namespace'))}/{metadata['name']}"
                with suppress(ApiFailure):  # it went meanwhile, or the next sweep tries again
                    self.api.patch(path, {"metadata": {"finalizers": None}}, "merge")
        for namespace in {metadata.get("namespace") for metadata in found}:
            path = _collection(root, plural, namespace)
            self.api.delete(path, gracePeriodSeconds=0, propagationPolicy="Background")
        return len(found)

    def _new_namespace(self) -> str:
        name = f"story-{secrets.token_hex(4)}"
        self.api.create("/api/v1/namespaces", {"metadata": {"name": name}})
        try:
            self.api.create(
                _collection("/api/v1", "serviceaccounts", name), {"metadata": {"name": "default"}}
            )
        except ApiFailure as failure:
            if failure.status != 409:  # the controller was quicker
                raise
        return name

    def _patch_condition(self, name: str, condition: Json) -> None:
        self.api.patch(f"{_NODES}/{name}/status", {"status": {"conditions": [condition]}})


def _collection(root: str, plural: str, namespace: str | None) -> str:
    return f"{root}/namespaces/{namespace}/{plural}" if namespace else f"{root}/{plural}"
