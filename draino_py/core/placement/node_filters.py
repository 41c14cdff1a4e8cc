"""Filters that look at one node alone. Each makes the checks for one pod, or none if it has no such need."""

from collections.abc import Callable, Iterator, Sequence

from draino_py.core.node import Node
from draino_py.core.placement.needs import Needs
from draino_py.core.placement.occupancy import CORDON, Occupancy
from draino_py.core.placement.room import Room
from draino_py.core.placement.things import Host, Taint, Tenant

# Returns why the pod cannot go there, in the scheduler's words; nothing if it can.
Check = Callable[[Room], Sequence[str]]


def refuse(reason: str, when: Callable[[Room], object]) -> Check:
    return lambda room: (reason,) if when(room) else ()


def tolerates(needs: Needs, taint: Taint) -> bool:
    return any(
        each.key in ("", taint.key)
        and each.effect in ("", taint.effect)
        and each.value in (None, taint.value)
        for each in needs.tolerations
    )


def untolerated(needs: Needs, host: Host) -> Taint | None:
    for taint in host.taints:
        if taint.effect != "PreferNoSchedule" and not tolerates(needs, taint):
            return taint
    return None


def selects_node(needs: Needs, node: Node) -> bool:
    return needs.node_selector.matches(node.labels) and (
        not needs.node_terms or any(term.matches(node.name, node.labels) for term in needs.node_terms)
    )


def named_nodes(tenant: Tenant, cluster: Occupancy) -> Iterator[Check]:
    """If every term names its nodes, the scheduler looks at no others."""
    named = [
        [set(field.values) for field in term.fields.requirements if field.operator == "In"]
        for term in tenant.needs.node_terms
    ]
    if named and all(named):
        names = {name for sets in named for name in set.intersection(*sets)}
        reason = "node(s) didn't satisfy plugin(s) [NodeAffinity]"
        yield refuse(reason, lambda room: room.host.node.name not in names)


def cordon(tenant: Tenant, cluster: Occupancy) -> Iterator[Check]:
    if not tolerates(tenant.needs, CORDON):
        yield refuse("node(s) were unschedulable", lambda room: room.host.node.unschedulable)


def taints(tenant: Tenant, cluster: Occupancy) -> Iterator[Check]:
    yield refuse("node(s) had untolerated taint(s)", lambda room: untolerated(tenant.needs, room.host))


def node_affinity(tenant: Tenant, cluster: Occupancy) -> Iterator[Check]:
    needs = tenant.needs
    if needs.node_selector.requirements or needs.node_terms:
        reason = "node(s) didn't match Pod's node affinity/selector"
        yield refuse(reason, lambda room: not selects_node(needs, room.host.node))


def host_ports(tenant: Tenant, cluster: Occupancy) -> Iterator[Check]:
    def clash(room: Room) -> bool:
        taken = (port for other in room.tenants for port in other.needs.ports)
        return any(port.clashes_with(wanted) for port in taken for wanted in tenant.needs.ports)

    if tenant.needs.ports:
        yield refuse("node(s) didn't have free ports for the requested pod ports", clash)


def resources(tenant: Tenant, cluster: Occupancy) -> Iterator[Check]:
    wanted = [(name, amount, f"Insufficient {name}") for name, amount in tenant.needs.requests.items()]

    def check(room: Room) -> Sequence[str]:
        has, used = room.host.allocatable, room.used
        short = [reason for name, amount, reason in wanted if amount > has.get(name, 0) - used.get(name, 0)]
        return short if len(room.tenants) < has.get("pods", 0) else [*short, "Too many pods"]

    yield check
