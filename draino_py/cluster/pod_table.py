"""Where the informer of every pod keeps them."""

from collections.abc import Iterator, MutableMapping

from draino_py.cluster import schema
from draino_py.core.placement.info import PodInfo
from draino_py.core.placement.replicas import Replicas

_NONE = Replicas()


def pod_key(raw: schema.Pod) -> str:
    return f"{raw.spec.node_name} {raw.metadata.uid} {raw.metadata.name}"


class PodTable(MutableMapping[str, PodInfo]):
    """By `pod_key`. A pod that is bound replaces its unbound self; it never changes its node after that."""

    def __init__(self) -> None:
        self.replicas: dict[str, Replicas] = {}
        # Those with a view of their own, by UID and name.
        self.others: dict[str, PodInfo] = {}

    def __getitem__(self, key: str) -> PodInfo:
        node, _, identity = key.partition(" ")
        return self.replicas.get(node, _NONE).get(identity) or self.others[identity]

    def __setitem__(self, key: str, info: PodInfo) -> None:
        node, _, identity = key.partition(" ")
        if info.is_shared:
            self.others.pop(identity, None)
            self.replicas[node] = self.replicas.get(node, _NONE).plus(identity, info)
        else:
            self._drop_replica(node, identity)
            self.others[identity] = info

    def __delitem__(self, key: str) -> None:
        node, _, identity = key.partition(" ")
        if not self._drop_replica(node, identity):
            del self.others[identity]

    def __iter__(self) -> Iterator[str]:
        yield from (f"{info.node} {identity}" for identity, info in self.others.items())
        yield from (f"{node} {each}" for node, row in self.replicas.items() for each in row.identities())

    def __len__(self) -> int:
        return len(self.others) + sum(len(row.shared) for row in self.replicas.values())

    def _drop_replica(self, node: str, identity: str) -> bool:
        before = self.replicas.pop(node, _NONE)
        if (after := before.minus(identity)).shared:
            self.replicas[node] = after
        return after is not before
