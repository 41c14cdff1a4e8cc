"""Filters for the volumes that a pod's claims are bound to."""

from collections.abc import Iterator, Mapping

from draino_py.core.objects.pod import Pod
from draino_py.core.placement.info import PodInfo, Volume
from draino_py.core.placement.node_filters import Check, refuse
from draino_py.core.placement.node_load import NodeLoad
from draino_py.core.placement.occupancy import Occupancy
from draino_py.core.placement.snapshot import Snapshot
from draino_py.core.values.selectors import Requirement

# Each with the label that stands in for it on a node that lacks it.
ZONE_LABELS = {
    f"{prefix}.kubernetes.io/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("topology", "failure-domain.beta")
    for level in ("zone", "region")
}


def unknown_claims(pod: Pod, snapshot: Snapshot) -> Iterator[str]:
    for name in pod.claims:
        claim = snapshot.claims.get((pod.namespace, name))
        if claim is None:
            yield f"its claim {name} does not exist"
        elif claim.deleting:
            yield f"its claim {name} is being deleted"
        elif claim.volume not in snapshot.volumes:
            yield f"its claim {name} is not bound"
        elif claim.for_one_pod and snapshot.claim_users[pod.namespace, name] > pod.claims.count(name):
            yield f"another pod wants its ReadWriteOncePod claim {name}"


def attach_limits(info: PodInfo, cluster: Occupancy) -> Iterator[Check]:
    snapshot = cluster.snapshot
    wanted = {each.name: each.driver for each in volumes_of(info.pod, snapshot) if each.driver}

    def exceeded(load: NodeLoad) -> bool:
        if not (limits := snapshot.attach_limits.get(load.node.name)):
            return False
        users = (other.pod for other in load.pods if other.pod.claims)
        attached = {each.name: each.driver for pod in users for each in volumes_of(pod, snapshot)}
        drivers = list((attached | wanted).values())
        added = (driver for name, driver in wanted.items() if name not in attached and driver in limits)
        return any(drivers.count(driver) > limits[driver] for driver in added)

    if wanted:
        yield refuse("node(s) exceed max volume count", exceeded)


def volume_affinity(info: PodInfo, cluster: Occupancy) -> Iterator[Check]:
    pinned = [each.node_terms for each in volumes_of(info.pod, cluster.snapshot) if each.node_terms]

    def out_of_reach(load: NodeLoad) -> bool:
        node = load.node
        return not all(any(term.matches(node.name, node.labels) for term in terms) for terms in pinned)

    if pinned:
        yield refuse("node(s) didn't match PersistentVolume's node affinity", out_of_reach)


def volume_zones(info: PodInfo, cluster: Occupancy) -> Iterator[Check]:
    if zones := [zone for each in volumes_of(info.pod, cluster.snapshot) for zone in each.zones]:
        reason = "node(s) had no available volume zone"
        yield refuse(reason, lambda load: not all(_is_in(zone, load.node.labels) for zone in zones))


def _is_in(zone: Requirement, labels: Mapping[str, str]) -> bool:
    """A node with no zone or region at all is taken to be in a cluster of one zone."""
    value = labels.get(zone.key, labels.get(ZONE_LABELS[zone.key]))
    return value in zone.values or labels.keys().isdisjoint(ZONE_LABELS)


def volumes_of(pod: Pod, snapshot: Snapshot) -> Iterator[Volume]:
    for name in pod.claims:
        claim = snapshot.claims.get((pod.namespace, name))
        if claim and claim.volume in snapshot.volumes:
            yield snapshot.volumes[claim.volume]
