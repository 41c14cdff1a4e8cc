"""Snapshots from the API's own JSON, so that the tables test the views too."""

import msgspec

from draino_py.cluster import schema
from draino_py.cluster.nodes import node_view
from draino_py.cluster.pod_infos import pod_info
from draino_py.cluster.volumes import claim_view, volume_view
from draino_py.core.placement import Fit, Simulator, Snapshot
from draino_py.sandbox import builders

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
HOSTNAME = "kubernetes.io/hostname"


def host(name, labels=None, cpu="4", cordoned=False, extras=None, **details):
    raw = builders.node(name, labels, cpu=cpu, **details)
    raw["metadata"] |= {"uid": name, "resourceVersion": "1"}
    raw["spec"]["unschedulable"] = cordoned
    raw["status"]["allocatable"] |= extras or {}
    return node_view(msgspec.convert(raw, schema.Node))


def container(**requests):
    return {"name": "main", "resources": {"requests": requests}}


def tenant(name="mover", node=None, cpu="0", labels=None, metadata=None, status=None, **spec):
    raw = builders.pod(name, node, labels, **{"containers": [container(cpu=cpu)], **spec})
    raw["metadata"] |= {"uid": name, "namespace": "default", **(metadata or {})}
    return pod_info(msgspec.convert(raw | {"status": status or {}}, schema.Pod))


def term(app, key=HOSTNAME, **details):
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key, **details}


def seeks(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def shuns(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def spread(app, key="zone", **details):
    return [term(app, key, **{"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **details})]


def node_terms(*terms):
    return {"nodeSelectorTerms": list(terms)}


def expression(key, operator, *values, part="matchExpressions"):
    return {part: [{"key": key, "operator": operator, "values": list(values)}]}


def mounts(*claims):
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]


def claim(name, phase="Bound", mode="ReadWriteOnce", **metadata):
    spec = {"volumeName": name, "accessModes": [mode]}
    metadata |= {"name": name, "namespace": "default"}
    return claim_view(
        msgspec.convert({"metadata": metadata, "spec": spec, "status": {"phase": phase}}, schema.Loose)
    )


def volume(name, labels=None, **spec):
    return volume_view(
        msgspec.convert({"metadata": {"name": name, "labels": labels or {}}, "spec": spec}, schema.Loose)
    )


def simulator(hosts, tenants=(), fullest_first=False, **others):
    snapshot = Snapshot(hosts, tenants, **others)
    return Simulator(snapshot, snapshot.nodes, fullest_first=fullest_first)


def allowed(mover, hosts, tenants=(), **others):
    """The names of the nodes that would take it, run together."""
    snapshot = Snapshot(hosts, tenants, **others)
    fits = {name: Simulator(snapshot, [name]).place([mover])[0].fit for name in snapshot.nodes}
    return "".join(name for name, fit in fits.items() if fit is Fit.YES)


def landings(placements):
    return {each.info.pod.name: each.node for each in placements}
