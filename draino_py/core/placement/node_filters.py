"""Filters that look at one node alone. Each makes the checks for one pod, or none if it has no such need."""

from collections.abc import Callable, Iterator, Sequence

from draino_py.core.objects.node import CORDON, Node, Taint
from draino_py.core.placement.info import PodInfo
from draino_py.core.placement.needs import Needs
from draino_py.core.placement.node_load import NodeLoad
from draino_py.core.placement.occupancy import Occupancy

# Returns why the pod cannot go there, in the scheduler's words; nothing if it can.
Check = Callable[[NodeLoad], Sequence[str]]


def refuse(reason: str, when: Callable[[NodeLoad], object]) -> Check:
    return lambda load: (reason,) if when(load) else ()


def tolerates(needs: Needs, taint: Taint) -> bool:
    return any(each.tolerates(taint.key, taint.value, taint.effect) for each in needs.tolerations)


def untolerated(needs: Needs, node: Node) -> Taint | None:
    for taint in node.taints:
        if taint.effect != "PreferNoSchedule" and not tolerates(needs, taint):
            return taint
    return None


def selects_node(needs: Needs, node: Node) -> bool:
    return needs.node_selector.matches(node.labels) and (
        not needs.node_terms or any(term.matches(node.name, node.labels) for term in needs.node_terms)
    )


def named_nodes(info: PodInfo, cluster: Occupancy) -> Iterator[Check]:
    """If every term names its nodes, the scheduler looks at no others."""
    named = [
        [set(field.values) for field in term.fields.requirements if field.operator == "In"]
        for term in info.needs.node_terms
    ]
    if named and all(named):
        names = {name for sets in named for name in set.intersection(*sets)}
        reason = "node(s) didn't satisfy plugin(s) [NodeAffinity]"
        yield refuse(reason, lambda load: load.node.name not in names)


def cordon(info: PodInfo, cluster: Occupancy) -> Iterator[Check]:
    if not tolerates(info.needs, CORDON):
        yield refuse("node(s) were unschedulable", lambda load: load.node.unschedulable)


def taints(info: PodInfo, cluster: Occupancy) -> Iterator[Check]:
    yield refuse("node(s) had untolerated taint(s)", lambda load: untolerated(info.needs, load.node))


def node_affinity(info: PodInfo, cluster: Occupancy) -> Iterator[Check]:
    needs = info.needs
    if needs.node_selector.requirements or needs.node_terms:
        reason = "node(s) didn't match Pod's node affinity/selector"
        yield refuse(reason, lambda load: not selects_node(needs, load.node))


def host_ports(info: PodInfo, cluster: Occupancy) -> Iterator[Check]:
    def clash(load: NodeLoad) -> bool:
        taken = (port for other in load.pods for port in other.needs.ports)
        return any(port.clashes_with(wanted) for port in taken for wanted in info.needs.ports)

    if info.needs.ports:
        yield refuse("node(s) didn't have free ports for the requested pod ports", clash)


def resources(info: PodInfo, cluster: Occupancy) -> Iterator[Check]:
    wanted = [(name, amount, f"Insufficient {name}") for name, amount in info.needs.requests.items()]

    def check(load: NodeLoad) -> Sequence[str]:
        has, used = load.node.allocatable, load.used
        short = [reason for name, amount, reason in wanted if amount > has.get(name, 0) - used.get(name, 0)]
        return short if len(load.pods) < has.get("pods", 0) else [*short, "Too many pods"]

    yield check
