"""Who is where in a simulation: a snapshot, and the moves made since."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from msgspec import structs

from draino_py.core.objects.node import CORDON
from draino_py.core.objects.pod import Pod
from draino_py.core.placement.info import PodInfo
from draino_py.core.placement.needs import PodQuery
from draino_py.core.placement.node_load import NodeLoad, load_of
from draino_py.core.placement.snapshot import Snapshot, TermKind


@dataclass(slots=True)
class Occupancy:
    snapshot: Snapshot
    loads: dict[str, NodeLoad]
    leaving: frozenset[str] = frozenset()
    # By uid: the snapshot's pods that left their nodes, and the replacements.
    _gone: dict[str, PodInfo] = field(default_factory=dict)
    _come: dict[str, PodInfo] = field(default_factory=dict)

    def fork(self) -> "Occupancy":
        return Occupancy(self.snapshot, dict(self.loads), self.leaving, dict(self._gone), dict(self._come))

    def cordon(self, names: Collection[str]) -> None:
        for name in names:
            if name in self.loads and name not in self.leaving:
                load = self.loads[name]
                node = replace(load.node, unschedulable=True, taints=(*load.node.taints, CORDON))
                self.loads[name] = replace(load, node=node)
        self.leaving = self.leaving.union(names)

    def remove(self, info: PodInfo) -> None:
        """From wherever it is by now, if anywhere."""
        uid = info.pod.uid
        replacement = self._come.pop(uid, None)
        name = (replacement or info).node
        if load := self.loads.get(name):
            pods = load.pods
            if any(each.is_shared for each in pods):  # Then this is the first pod to leave the node.
                named = self.snapshot.pods_on_node(name)
                pods = [*named, *pods[len(named) :]]
            if not replacement:
                self._gone |= {each.pod.uid: each for each in pods if each.pod.uid == uid}
            self.loads[name] = load_of(load.node, [each for each in pods if each.pod.uid != uid])

    def add(self, info: PodInfo, name: str) -> None:
        load = self.loads[name]
        self._come[info.pod.uid] = replacement = structs.replace(info, node=name)
        self.loads[name] = load_of(load.node, [*load.pods, replacement])

    def matches(self, *queries: PodQuery) -> Counter[str]:
        """How many pods match all the queries, by node."""
        counts = self.snapshot.matches(queries).copy()
        for info, change in self._moves():
            if all(self.snapshot.selects(query, info.pod) for query in queries):
                counts[info.node] += change
        return counts

    def selecting(self, pod: Pod, kind: TermKind) -> dict[str, Counter[str]]:
        """How many terms of that kind of other pods select this one, by topology key and node."""
        counts: dict[str, Counter[str]] = {}
        for term, nodes in self.snapshot.selecting(pod, kind):
            counts.setdefault(term.topology_key, Counter()).update(nodes)
        for info, change in self._moves():
            for term in getattr(info.needs, kind):
                if self.snapshot.selects(term.pods, pod):
                    counts.setdefault(term.topology_key, Counter())[info.node] += change
        return counts

    def _moves(self) -> Iterator[tuple[PodInfo, int]]:
        yield from ((info, -1) for info in self._gone.values())
        yield from ((info, 1) for info in self._come.values())
