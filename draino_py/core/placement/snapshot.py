"""The cluster at one moment. Each index is built when first used, so taking a snapshot costs nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from draino_py.core.placement.needs import Needs, PodQuery, PodTerm
from draino_py.core.placement.requests import is_extended
from draino_py.core.placement.room import Room, room_of
from draino_py.core.placement.things import AttachLimits, Claim, Host, Namespace, Tenant, Volume
from draino_py.core.pod import Pod
from draino_py.core.selectors import Requirement


class Snapshot:
    def __init__(
        self,
        hosts: Sequence[Host] = (),
        tenants: Sequence[Tenant] = (),
        claims: Sequence[Claim] = (),
        volumes: Sequence[Volume] = (),
        namespaces: Sequence[Namespace] = (),
        attach_limits: Sequence[AttachLimits] = (),
    ) -> None:
        self._hosts, self._tenants, self._namespaces = hosts, tenants, namespaces
        self._claims, self._volumes, self._attach_limits = claims, volumes, attach_limits
        self._by_label: dict[tuple[str, str], dict[str, list[Tenant]]] = {}
        self._matches: dict[tuple[PodQuery, ...], Counter[str]] = {}
        self._domains: dict[str, dict[str, str]] = {}

    @cached_property
    def hosts(self) -> Mapping[str, Host]:
        return {host.node.name: host for host in self._hosts}

    def tenants_on(self, name: str) -> Sequence[Tenant]:
        return self._by_node.get(name, ())

    @property
    def pending(self) -> Sequence[Tenant]:
        return self.tenants_on("")

    def requested_cpu(self, name: str) -> int:
        return sum(tenant.cpu for tenant in self.tenants_on(name))

    @cached_property
    def rooms(self) -> Mapping[str, Room]:
        return {name: room_of(host, self.tenants_on(name)) for name, host in self.hosts.items()}

    @cached_property
    def claims(self) -> Mapping[tuple[str, str], Claim]:
        return {(claim.namespace, claim.name): claim for claim in self._claims}

    @cached_property
    def claim_users(self) -> Counter[tuple[str, str]]:
        return Counter((each.pod.namespace, name) for each in self._tenants for name in each.pod.claims)

    @cached_property
    def volumes(self) -> Mapping[str, Volume]:
        return {volume.name: volume for volume in self._volumes}

    @cached_property
    def attach_limits(self) -> Mapping[str, Mapping[str, int]]:
        return {limits.node: limits.by_driver for limits in self._attach_limits}

    def may_come_from_dra(self, resource: str) -> bool:
        """Judged from pods and nodes, as reading DeviceClasses would need another permission."""
        return is_extended(resource) and (resource not in self._advertised or resource in self._from_dra)

    def domains(self, key: str) -> Mapping[str, str]:
        """The value of this label, by node."""
        if key not in self._domains:
            nodes = (host.node for host in self._hosts)
            self._domains[key] = {node.name: node.labels[key] for node in nodes if key in node.labels}
        return self._domains[key]

    def selects(self, query: PodQuery, pod: Pod) -> bool:
        return (
            query.selector is not None
            and self._covers(query, pod.namespace)
            and (query.counts_terminating or pod.deletion_due is None)
            and query.selector.matches(pod.labels)
        )

    def matches(self, queries: tuple[PodQuery, ...]) -> Counter[str]:
        """How many pods match all the queries, by node."""
        if queries not in self._matches:
            self._matches[queries] = Counter(
                tenant.node
                for tenant in self._candidates(queries[0])
                if all(self.selects(query, tenant.pod) for query in queries)
            )
        return self._matches[queries]

    def repelling(self, pod: Pod) -> Iterator[tuple[PodTerm, Sequence[str]]]:
        """Each anti-affinity term that selects the pod, and the node of each pod that has the term."""
        for label in (None, *pod.labels.items()):
            for term, nodes in self._anti_affinity.get(label, ()):
                if self.selects(term.pods, pod):
                    yield term, nodes

    def _covers(self, query: PodQuery, namespace: str) -> bool:
        return namespace in query.namespaces or (
            query.namespace_selector is not None
            and query.namespace_selector.matches(self._namespace_labels.get(namespace, {}))
        )

    def _candidates(self, query: PodQuery) -> Sequence[Tenant]:
        """The shortest list that an index has of the pods that might match."""
        found: list[Tenant] = []
        for namespace in self._by_namespace if query.namespace_selector else set(query.namespaces):
            if self._covers(query, namespace):
                lists = [self._labelled(namespace, requirement) for requirement in _narrowing(query)]
                lists.sort(key=len)
                found += lists[0] if lists else self._by_namespace.get(namespace, ())
        return found

    def _labelled(self, namespace: str, requirement: Requirement) -> list[Tenant]:
        key = requirement.key
        if (index := self._by_label.get((namespace, key))) is None:
            index = defaultdict(list)
            for tenant in self._by_namespace.get(namespace, ()):
                if key in tenant.pod.labels:
                    index[tenant.pod.labels[key]].append(tenant)
            self._by_label[namespace, key] = index
        return [tenant for value in set(requirement.values) for tenant in index.get(value, ())]

    @cached_property
    def _advertised(self) -> set[str]:
        """Even as 0, which is what a device plugin with no healthy device reports."""
        return {name for host in self._hosts for name in host.allocatable}

    @cached_property
    def _from_dra(self) -> set[str]:
        return {name for tenant in self._tenants for name in tenant.needs.from_dra}

    @cached_property
    def _by_node(self) -> Mapping[str, list[Tenant]]:
        index = defaultdict(list)
        for tenant in self._tenants:
            index[tenant.node].append(tenant)
        return index

    @cached_property
    def _by_namespace(self) -> Mapping[str, list[Tenant]]:
        index = defaultdict(list)
        for tenant in self._tenants:
            index[tenant.pod.namespace].append(tenant)
        return index

    @cached_property
    def _namespace_labels(self) -> Mapping[str, Mapping[str, str]]:
        return {namespace.name: namespace.labels for namespace in self._namespaces}

    @cached_property
    def _anti_affinity(self) -> Mapping[tuple[str, str] | None, list[tuple[PodTerm, list[str]]]]:
        """By a label that a pod must have to be selected, or under None if there is no such label."""
        nodes: dict[Needs, list[str]] = defaultdict(list)
        for tenant in self._tenants:
            if tenant.needs.anti_affinity:
                nodes[tenant.needs].append(tenant.node)
        index: dict[tuple[str, str] | None, list[tuple[PodTerm, list[str]]]] = defaultdict(list)
        for needs, names in nodes.items():
            for term in needs.anti_affinity:
                labels = {(each.key, value) for each in _narrowing(term.pods)[:1] for value in each.values}
                for label in labels or [None]:
                    index[label].append((term, names))
        return index


def _narrowing(query: PodQuery) -> list[Requirement]:
    return [each for each in query.selector.requirements if each.operator == "In"] if query.selector else []
