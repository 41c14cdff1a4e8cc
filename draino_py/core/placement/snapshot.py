"""The cluster at one moment. Each index is built when first used, so taking a snapshot costs nothing."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal

from draino_py.core.objects.node import Node
from draino_py.core.objects.pod import Controller, Pod
from draino_py.core.placement.info import AttachLimits, Claim, Namespace, PodInfo, Volume
from draino_py.core.placement.needs import Needs, PodQuery, PodTerm
from draino_py.core.placement.node_load import NodeLoad, load_of
from draino_py.core.placement.replicas import Replicas
from draino_py.core.placement.requests import is_extended
from draino_py.core.values.selectors import Requirement

TermKind = Literal["affinity", "anti_affinity"]
TermIndex = dict[tuple[str, str] | None, list[tuple[PodTerm, list[str]]]]
# A view, and the node of each pod that it stands for.
Group = tuple[PodInfo, list[str]]
_NO_REPLICAS = Replicas()


class Snapshot:
    def __init__(
        self,
        nodes: Sequence[Node] = (),
        pods: Sequence[PodInfo] = (),
        claims: Sequence[Claim] = (),
        volumes: Sequence[Volume] = (),
        namespaces: Sequence[Namespace] = (),
        attach_limits: Sequence[AttachLimits] = (),
        replicas: Mapping[str, Replicas] | None = None,
    ) -> None:
        """`replicas` holds further pods, by node."""
        self._replicas = replicas or {}
        self._nodes, self._pods, self._namespaces = nodes, pods, namespaces
        self._claims, self._volumes, self._attach_limits = claims, volumes, attach_limits
        self._by_label: dict[tuple[str, str], dict[str, list[Group]]] = {}
        self._matches: dict[tuple[PodQuery, ...], Counter[str]] = {}
        self._terms: dict[TermKind, TermIndex] = {}
        self._domains: dict[str, dict[str, str]] = {}

    @cached_property
    def nodes(self) -> Mapping[str, Node]:
        return {node.name: node for node in self._nodes}

    def pods_on_node(self, name: str) -> Sequence[PodInfo]:
        return [*self._replicas.get(name, _NO_REPLICAS).named(name), *self._by_node.get(name, ())]

    def load_on_node(self, name: str) -> Sequence[PodInfo]:
        """The same pods at no cost, but most of them without their names."""
        shared, others = self._replicas.get(name, _NO_REPLICAS).shared, self._by_node.get(name)
        return (*shared, *others) if others else shared

    def pods_of(self, controllers: Collection[Controller]) -> list[PodInfo]:
        nodes = {node for node, info in self._placed() if info.pod.controller in controllers}
        return [
            each for node in nodes for each in self.pods_on_node(node) if each.pod.controller in controllers
        ]

    @property
    def pending(self) -> Sequence[PodInfo]:
        return self.pods_on_node("")

    @cached_property
    def reserved(self) -> Mapping[str, PodInfo]:
        """Our placeholders, by the UID of the pod that each stands for."""
        return {info.stands_for: info for info in self._pods if info.pod.priority < 0 and info.stands_for}

    def requested_cpu(self, name: str) -> int:
        return sum(info.cpu for info in self.load_on_node(name))

    @cached_property
    def loads(self) -> Mapping[str, NodeLoad]:
        return {name: load_of(node, self.load_on_node(name)) for name, node in self.nodes.items()}

    @cached_property
    def claims(self) -> Mapping[tuple[str, str], Claim]:
        return {(claim.namespace, claim.name): claim for claim in self._claims}

    @cached_property
    def claim_users(self) -> Counter[tuple[str, str]]:
        return Counter((each.pod.namespace, name) for _, each in self._placed() for name in each.pod.claims)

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
            self._domains[key] = {node.name: node.labels[key] for node in self._nodes if key in node.labels}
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
                node
                for info, nodes in self._candidates(queries[0])
                if all(self.selects(query, info.pod) for query in queries)
                for node in nodes
            )
        return self._matches[queries]

    def selecting(self, pod: Pod, kind: TermKind) -> Iterator[tuple[PodTerm, Sequence[str]]]:
        """Each term of that kind that selects the pod, and the node of each pod that has the term."""
        if kind not in self._terms:
            self._terms[kind] = self._index_terms(kind)
        for label in (None, *pod.labels.items()):
            for term, nodes in self._terms[kind].get(label, ()):
                if self.selects(term.pods, pod):
                    yield term, nodes

    def _placed(self) -> Iterator[tuple[str, PodInfo]]:
        """Every pod's node and view."""
        yield from ((info.node, info) for info in self._pods)
        yield from ((node, info) for node, replicas in self._replicas.items() for info in replicas.shared)

    def _covers(self, query: PodQuery, namespace: str) -> bool:
        return namespace in query.namespaces or (
            query.namespace_selector is not None
            and query.namespace_selector.matches(self._namespace_labels.get(namespace, {}))
        )

    def _candidates(self, query: PodQuery) -> Sequence[Group]:
        """The shortest list that an index has of the pods that might match."""
        found: list[Group] = []
        for namespace in self._by_namespace if query.namespace_selector else set(query.namespaces):
            if self._covers(query, namespace):
                lists = [self._labelled(namespace, requirement) for requirement in _narrowing(query)]
                lists.sort(key=len)
                found += lists[0] if lists else self._by_namespace.get(namespace, ())
        return found

    def _labelled(self, namespace: str, requirement: Requirement) -> list[Group]:
        key = requirement.key
        if (index := self._by_label.get((namespace, key))) is None:
            index = defaultdict(list)
            for group in self._by_namespace.get(namespace, ()):
                if (value := group[0].pod.labels.get(key)) is not None:
                    index[value].append(group)
            self._by_label[namespace, key] = index
        return [group for value in set(requirement.values) for group in index.get(value, ())]

    @cached_property
    def _advertised(self) -> set[str]:
        """Even as 0, which is what a device plugin with no healthy device reports."""
        return {name for node in self._nodes for name in node.allocatable}

    @cached_property
    def _from_dra(self) -> set[str]:
        return {name for _, info in self._placed() for name in info.needs.from_dra}

    @cached_property
    def _by_node(self) -> Mapping[str, list[PodInfo]]:
        index = defaultdict(list)
        for info in self._pods:
            index[info.node].append(info)
        return index

    @cached_property
    def _by_namespace(self) -> Mapping[str, list[Group]]:
        index, nodes = defaultdict(list), dict[int, list[str]]()
        for node, info in self._placed():
            if id(info) not in nodes:
                index[info.pod.namespace].append((info, nodes.setdefault(id(info), [])))
            nodes[id(info)].append(node)
        return index

    @cached_property
    def _namespace_labels(self) -> Mapping[str, Mapping[str, str]]:
        return {namespace.name: namespace.labels for namespace in self._namespaces}

    def _index_terms(self, kind: TermKind) -> TermIndex:
        """By a label that a pod must have to be selected, or under None if there is no such label."""
        nodes: dict[Needs, list[str]] = defaultdict(list)
        for node, info in self._placed():
            if getattr(info.needs, kind):
                nodes[info.needs].append(node)
        index: TermIndex = defaultdict(list)
        for needs, names in nodes.items():
            for term in getattr(needs, kind):
                labels = {(each.key, value) for each in _narrowing(term.pods)[:1] for value in each.values}
                for label in labels or [None]:
                    index[label].append((term, names))
        return index


def _narrowing(query: PodQuery) -> list[Requirement]:
    return [each for each in query.selector.requirements if each.operator == "In"] if query.selector else []
