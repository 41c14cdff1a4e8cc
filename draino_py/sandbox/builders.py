"""Kubernetes objects as plain dicts, with defaults that suit the sandbox.

Extra keyword arguments go into the spec under the API's own names: `budget("web", {...}, maxUnavailable=1)`.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from draino_py.sandbox.api import Json

Strings = Mapping[str, str] | None


def timestamp(moment: datetime | None = None) -> str:
    return (moment or datetime.now(UTC)).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def condition(type: str, status: str = "True", since: datetime | None = None, message: str = "") -> Json:
    return {
        "type": type,
        "status": status,
        "reason": "Sandbox",
        "message": message,
        "lastHeartbeatTime": timestamp(),
        "lastTransitionTime": timestamp(since),
    }


def node(
    name: str,
    labels: Strings = None,
    annotations: Strings = None,
    conditions: Mapping[str, str] | list[Json] | None = None,
    cpu: str = "32",
    memory: str = "128Gi",
    pods: int = 250,
    taints: list[Json] | None = None,
) -> Json:
    """A Ready node. `conditions` maps types to statuses, or lists whole conditions."""
    if isinstance(conditions, Mapping):
        conditions = [condition(type, status) for type, status in conditions.items()]
    by_type = {each["type"]: each for each in [condition("Ready"), *(conditions or [])]}
    room = {"cpu": cpu, "memory": memory, "pods": str(pods)}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", **(labels or {})},
            "annotations": dict(annotations or {}),
        },
        "spec": {"taints": taints or []},
        "status": {"capacity": room, "allocatable": dict(room), "conditions": list(by_type.values())},
    }


def pod(
    name: str,
    node: str | None = None,
    labels: Strings = None,
    annotations: Strings = None,
    owner: Json | None = None,
    **spec: Any,
) -> Json:
    """`owner` is the controller, as the API server returned it, or an owner reference."""
    body: Json = {"apiVersion": "v1", "kind": "Pod", **_template(name, labels, annotations, spec)}
    metadata, pod_spec = body["metadata"], body["spec"]
    metadata["name"] = name
    if node:
        pod_spec["nodeName"] = node
    if owner:
        metadata["ownerReferences"] = [_reference(owner)]
    return body


def deployment(
    name: str,
    replicas: int,
    labels: Strings = None,
    annotations: Strings = None,
    strategy: Json | None = None,
    **pod_spec: Any,
) -> Json:
    template = _template(name, labels, annotations, pod_spec)
    return _workload("Deployment", name, template, replicas=replicas, strategy=strategy or {})


def daemonset(name: str, labels: Strings = None, annotations: Strings = None, **pod_spec: Any) -> Json:
    return _workload("DaemonSet", name, _template(name, labels, annotations, pod_spec))


def statefulset(
    name: str, replicas: int = 1, labels: Strings = None, annotations: Strings = None, **pod_spec: Any
) -> Json:
    template = _template(name, labels, annotations, pod_spec)
    return _workload("StatefulSet", name, template, replicas=replicas, serviceName=name)


def job(name: str, labels: Strings = None, annotations: Strings = None, **pod_spec: Any) -> Json:
    template = _template(name, labels, annotations, {"restartPolicy": "Never", **pod_spec})
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {"template": template},
    }


def cron_job(name: str, namespace: str, annotations: Strings = None, **pod_spec: Any) -> Json:
    """A suspended one, whose Jobs have one pod."""
    template = {"spec": {"backoffLimit": 0, **job(name, None, annotations, **pod_spec)["spec"]}}
    return {
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"suspend": True, "schedule": "@yearly", "jobTemplate": template},
    }


def budget(name: str, labels: Mapping[str, str], **spec: Any) -> Json:
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": dict(labels)}, **spec},
    }


def _template(name: str, labels: Strings, annotations: Strings, spec: Json) -> Json:
    return {
        "metadata": {"labels": {"app": name, **(labels or {})}, "annotations": dict(annotations or {})},
        "spec": {"containers": [{"name": "main", "image": "simulated"}], **spec},
    }


def _workload(kind: str, name: str, template: Json, **spec: Any) -> Json:
    selector = {"matchLabels": dict(template["metadata"]["labels"])}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": {"selector": selector, "template": template, **spec},
    }


def _reference(owner: Json) -> Json:
    if "metadata" not in owner:
        return {"controller": True, **owner}
    return {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": True,
    }
