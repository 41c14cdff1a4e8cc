"""Who is where in a simulation: a snapshot, and the moves made since."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from draino_py.core.placement.needs import PodQuery
from draino_py.core.placement.room import Room, room_of
from draino_py.core.placement.snapshot import Snapshot
from draino_py.core.placement.things import Taint, Tenant
from draino_py.core.pod import Pod

CORDON = Taint("node.kubernetes.io/unschedulable")


@dataclass(slots=True)
class Occupancy:
    snapshot: Snapshot
    rooms: dict[str, Room]
    leaving: frozenset[str] = frozenset()
    # By uid: the snapshot's pods that left their nodes, and the replacements.
    _gone: dict[str, Tenant] = field(default_factory=dict)
    _come: dict[str, Tenant] = field(default_factory=dict)

    def fork(self) -> "Occupancy":
        return Occupancy(self.snapshot, dict(self.rooms), self.leaving, dict(self._gone), dict(self._come))

    def cordon(self, names: Collection[str]) -> None:
        for name in names:
            if name in self.rooms and name not in self.leaving:
                room, host = self.rooms[name], self.rooms[name].host
                host = replace(
                    host, node=replace(host.node, unschedulable=True), taints=(*host.taints, CORDON)
                )
                self.rooms[name] = replace(room, host=host)
        self.leaving = self.leaving.union(names)

    def remove(self, tenant: Tenant) -> None:
        """From wherever it is by now, if anywhere."""
        uid = tenant.pod.uid
        replacement = self._come.pop(uid, None)
        name = (replacement or tenant).node
        if room := self.rooms.get(name):
            if not replacement:
                self._gone |= {each.pod.uid: each for each in room.tenants if each.pod.uid == uid}
            self.rooms[name] = room_of(room.host, [each for each in room.tenants if each.pod.uid != uid])

    def add(self, tenant: Tenant, name: str) -> None:
        room = self.rooms[name]
        self._come[tenant.pod.uid] = replacement = replace(tenant, node=name)
        self.rooms[name] = room_of(room.host, [*room.tenants, replacement])

    def matches(self, *queries: PodQuery) -> Counter[str]:
        """How many pods match all the queries, by node."""
        counts = self.snapshot.matches(queries).copy()
        for tenant, change in self._moves():
            if all(self.snapshot.selects(query, tenant.pod) for query in queries):
                counts[tenant.node] += change
        return counts

    def repelling(self, pod: Pod) -> dict[str, Counter[str]]:
        """How many anti-affinity terms of other pods select this one, by topology key and node."""
        counts: dict[str, Counter[str]] = {}
        for term, nodes in self.snapshot.repelling(pod):
            counts.setdefault(term.topology_key, Counter()).update(nodes)
        for tenant, change in self._moves():
            for term in tenant.needs.anti_affinity:
                if self.snapshot.selects(term.pods, pod):
                    counts.setdefault(term.topology_key, Counter())[tenant.node] += change
        return counts

    def _moves(self) -> Iterator[tuple[Tenant, int]]:
        yield from ((tenant, -1) for tenant in self._gone.values())
        yield from ((tenant, 1) for tenant in self._come.values())
