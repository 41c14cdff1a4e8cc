"""A pod's JSON into what it needs of a node."""

import marshal
from collections import Counter
from collections.abc import Iterator, Mapping
from hashlib import blake2b
from weakref import WeakValueDictionary

from draino_py.cluster.pod_view import requirement_view, selector_view
from draino_py.cluster.responses import Json
from draino_py.core.placement.needs import (
    ANY_ADDRESS,
    HostPort,
    Needs,
    NodeTerm,
    PodQuery,
    PodTerm,
    Spread,
    Toleration,
)
from draino_py.core.placement.requests import Container, pod_requests, thousandths
from draino_py.core.selectors import Requirement, Selector

# The built-in volume types that a CSI driver has taken over.
MIGRATED_DRIVERS = {
    "awsElasticBlockStore": "ebs.csi.aws.com",
    "azureDisk": "disk.csi.azure.com",
    "cinder": "cinder.csi.openstack.org",
    "gcePersistentDisk": "pd.csi.storage.gke.io",
    "portworxVolume": "pxd.portworx.com",
    "vsphereVolume": "csi.vsphere.vmware.com",
}
_UNKNOWN_VOLUMES = {
    "ephemeral": "it has a generic ephemeral volume",
    **{kind: f"it has an inline {kind} volume" for kind in (*MIGRATED_DRIVERS, "iscsi", "rbd")},
}
_DEVICE_CLASS = "deviceclass.resource.kubernetes.io/"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_COPIED = ("nodeSelector", "affinity", "tolerations", "resources", "overhead", "preemptionPolicy")

_shared: WeakValueDictionary[bytes, Needs] = WeakValueDictionary()


def needs_view(raw: Json) -> Needs:
    """Pods with equal needs get the same object, which lives as long as one of them does."""
    essence = _essence(raw)
    # Version 2 is the last whose bytes do not depend on which objects are identical.
    key = blake2b(marshal.dumps(essence, 2), digest_size=16).digest()
    if (needs := _shared.get(key)) is None:
        needs = _shared[key] = _needs(essence)
    return needs


def node_terms_view(raw: Json | None) -> tuple[NodeTerm, ...]:
    def selector(term: Json, part: str) -> Selector:
        return Selector(tuple(map(requirement_view, term.get(part) or ())))

    terms = (raw or {}).get("nodeSelectorTerms") or ()
    return tuple(
        NodeTerm(selector(term, "matchExpressions"), selector(term, "matchFields")) for term in terms
    )


def _essence(raw: Json) -> Json:
    """All that `_needs` reads, without what differs between replicas."""
    metadata, spec, status = raw["metadata"], raw["spec"], raw.get("status") or {}
    labels = metadata.get("labels") or {}
    states = (*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ()))
    by_name = {state["name"]: state for state in states}
    return {
        **{key: spec[key] for key in _COPIED if spec.get(key)},
        **{
            part: [_container_essence(each, by_name.get(each["name"], {})) for each in spec.get(part) or ()]
            for part in ("containers", "initContainers")
        },
        "spreads": [
            (each, {key: labels[key] for key in each.get("matchLabelKeys") or () if key in labels})
            for each in spec.get("topologySpreadConstraints") or ()
            if each["whenUnsatisfiable"] == "DoNotSchedule"
        ],
        "namespace": metadata["namespace"],
        "unknowns": list(_unknowns(spec)),
        "claimed": [
            each["resourceName"]
            for each in (status.get("extendedResourceClaimStatus") or {}).get("requestMappings") or ()
        ],
    }


def _container_essence(container: Json, state: Json) -> Json:
    return {
        # They differ while a resize is under way.
        "requests": [
            (container.get("resources") or {}).get("requests"),
            (state.get("resources") or {}).get("requests"),
            state.get("allocatedResources"),
        ],
        "ports": [port for port in container.get("ports") or () if port.get("hostPort")],
        "sidecar": container.get("restartPolicy") == "Always",
    }


def _unknowns(spec: Json) -> Iterator[str]:
    if (scheduler := spec.get("schedulerName") or "default-scheduler") != "default-scheduler":
        yield f"it uses the scheduler {scheduler}"
    if spec.get("resourceClaims"):
        yield "it has ResourceClaims"
    if spec.get("schedulingGates"):
        yield "it has scheduling gates"
    if any(each.get("operator") in ("Gt", "Lt") for each in spec.get("tolerations") or ()):
        yield "it has a toleration that compares numbers"
    kinds = {kind for volume in spec.get("volumes") or () for kind in volume}
    yield from (_UNKNOWN_VOLUMES[kind] for kind in sorted(kinds & _UNKNOWN_VOLUMES.keys()))


def _needs(essence: Json) -> Needs:
    namespace, containers, inits = essence["namespace"], essence["containers"], essence["initContainers"]
    lasting = (*containers, *(each for each in inits if each["sidecar"]))
    required = {kind: (rules or {}).get(_REQUIRED) for kind, rules in essence.get("affinity", {}).items()}
    requests = pod_requests(
        map(_container, containers),
        map(_container, inits),
        essence.get("resources", {}).get("requests") or {},
        essence.get("overhead", {}),
    )
    from_dra = sorted({*essence["claimed"], *(name for name in requests if name.startswith(_DEVICE_CLASS))})
    return Needs(
        requests=requests,
        node_selector=Selector(_exactly(essence.get("nodeSelector", {}))),
        node_terms=node_terms_view(required.get("nodeAffinity")),
        tolerations=tuple(map(_toleration, essence.get("tolerations", ()))),
        ports=tuple(_port(port) for container in lasting for port in container["ports"]),
        affinity=tuple(_pod_term(term, namespace) for term in required.get("podAffinity") or ()),
        anti_affinity=tuple(_pod_term(term, namespace) for term in required.get("podAntiAffinity") or ()),
        spreads=tuple(_spread(spread, labels, namespace) for spread, labels in essence["spreads"]),
        may_preempt=essence.get("preemptionPolicy") != "Never",
        from_dra=tuple(from_dra),
        unknowns=(*essence["unknowns"], *(f"it gets {name} from DRA" for name in from_dra)),
    )


def _container(essence: Json) -> Container:
    largest: Counter[str] = Counter()
    for quantities in filter(None, essence["requests"]):
        largest |= thousandths(quantities)
    return Container(largest, essence["sidecar"])


def _exactly(labels: Mapping[str, str]) -> tuple[Requirement, ...]:
    return tuple(Requirement(key, "In", (value,)) for key, value in labels.items())


def _toleration(raw: Json) -> Toleration:
    value = None if raw.get("operator") == "Exists" else raw.get("value", "")
    return Toleration(raw.get("key", ""), value, raw.get("effect", ""))


def _port(raw: Json) -> HostPort:
    return HostPort(raw["hostPort"], raw.get("protocol") or "TCP", raw.get("hostIP") or ANY_ADDRESS)


def _pod_term(raw: Json, namespace: str) -> PodTerm:
    """The API server has already merged the term's matchLabelKeys into its selector."""
    namespace_selector = selector_view(raw.get("namespaceSelector"))
    namespaces = tuple(raw.get("namespaces") or (() if namespace_selector else (namespace,)))
    query = PodQuery(selector_view(raw.get("labelSelector")), namespaces, namespace_selector)
    return PodTerm(query, raw["topologyKey"])


def _spread(raw: Json, own_labels: Mapping[str, str], namespace: str) -> Spread:
    selector = selector_view(raw.get("labelSelector"))
    requirements = (*selector.requirements, *_exactly(own_labels)) if selector else ()
    # Unlike affinity, spread counts no pod for an empty selector.
    selector = Selector(requirements) if requirements else None
    return Spread(
        PodQuery(selector, (namespace,), counts_terminating=False),
        raw["topologyKey"],
        raw["maxSkew"],
        raw.get("minDomains") or 1,
        honours_affinity=raw.get("nodeAffinityPolicy") != "Ignore",
        honours_taints=raw.get("nodeTaintsPolicy") == "Honor",
    )
