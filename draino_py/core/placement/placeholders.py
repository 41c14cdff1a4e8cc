"""What a placeholder must ask for, so that the room that it gets suits the pod that it stands for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product

from draino_py.core.objects.node import CORDON, Node
from draino_py.core.placement.info import PodInfo
from draino_py.core.placement.needs import Needs, NodeTerm, PodTerm
from draino_py.core.placement.node_filters import tolerates
from draino_py.core.placement.snapshot import Snapshot
from draino_py.core.placement.volume_filters import ZONE_LABELS, volumes_of
from draino_py.core.text import count, plain
from draino_py.core.values.selectors import Requirement, Selector

MOST_A_NODE = 250
MOST_NODE_TERMS = 32
HOSTNAME = "kubernetes.io/hostname"
ANY_NODE = NodeTerm(Selector(), Selector())


@dataclass(frozen=True, slots=True)
class Placeholder:
    node: Node
    # The real pod, as namespace/name.
    pod: str
    pod_uid: str
    needs: Needs


def placeholders_for(pods: Sequence[PodInfo], node: Node, snapshot: Snapshot) -> tuple[Placeholder, ...]:
    """The largest first. A pod that cannot be judged delays nothing, so it gets none."""
    wanted = (each for each in pods if not (each.needs.unknowns or _is_stranded(each, snapshot)))
    largest = sorted(
        wanted, key=lambda each: (-each.cpu, -each.needs.requests.get("memory", 0), str(each.pod))
    )
    return tuple(
        Placeholder(node, str(each.pod), each.pod.uid, _needs(each, pods, node, snapshot))
        for each in largest[:MOST_A_NODE]
    )


def _is_stranded(info: PodInfo, snapshot: Snapshot) -> bool:
    """Its placeholder's node has since been cordoned. Leaving the pod out once makes way for another."""
    placeholder = snapshot.reserved.get(info.pod.uid)
    if not (placeholder and placeholder.node) or tolerates(info.needs, CORDON):
        return False
    return placeholder.node not in snapshot.nodes or snapshot.nodes[placeholder.node].unschedulable


def why_unplaced(wanted: Sequence[Placeholder], snapshot: Snapshot) -> str:
    found = ((each, snapshot.reserved.get(each.pod_uid)) for each in wanted)
    waiting = [
        (each.pod, info.unschedulable if info else "") for each, info in found if not (info and info.node)
    ]
    if not waiting:
        return ""
    pod, reason = next((each for each in waiting if each[1]), waiting[0])
    number = f"{len(waiting)} of {count(len(wanted), 'placeholder')} to be scheduled"
    return plain(f"{number}, such as that of {pod}: {reason or 'the scheduler has not seen it yet'}", 1000)


def _needs(info: PodInfo, moving: Sequence[PodInfo], node: Node, snapshot: Snapshot) -> Needs:
    """A placeholder has none of the pod's labels, and the pods that move are still where they were.

    So a rule about those pods cannot be copied. The placeholder keeps to the pod's present zone instead.
    """

    def concerns_the_moving(term: PodTerm) -> bool:
        return any(snapshot.selects(term.pods, each.pod) for each in moving)

    needs = info.needs
    affinity = tuple(each for each in needs.affinity if not concerns_the_moving(each))
    anti_affinity = tuple(
        each for each in needs.anti_affinity if each.topology_key == HOSTNAME or not concerns_the_moving(each)
    )
    dropped = {*needs.affinity, *needs.anti_affinity} - {*affinity, *anti_affinity}
    keys = {each.topology_key for each in dropped} | {each.topology_key for each in needs.spreads}
    pins = [
        Requirement(key, "In", (node.labels[key],)) for key in sorted(keys - {HOSTNAME}) if key in node.labels
    ]
    return replace(
        needs,
        node_terms=tuple(islice(_node_terms(info, pins, snapshot), MOST_NODE_TERMS)),
        affinity=affinity,
        anti_affinity=anti_affinity,
    )


def _node_terms(info: PodInfo, pins: Sequence[Requirement], snapshot: Snapshot) -> Iterator[NodeTerm]:
    """Each is one of the pod's own terms, joined with one of each of its volumes."""
    volumes = list(volumes_of(info.pod, snapshot))
    zones = [replace(zone, key=ZONE_LABELS[zone.key]) for each in volumes for zone in each.zones]
    choices = [info.needs.node_terms, *(each.node_terms for each in volumes)]
    for terms in product(
        *([each for each in choice if each != ANY_NODE] or [ANY_NODE] for choice in choices)
    ):
        labels = (*(each for term in terms for each in term.labels.requirements), *zones, *pins)
        fields = tuple(each for term in terms for each in term.fields.requirements)
        if labels or fields:
            yield NodeTerm(Selector(labels), Selector(fields))
