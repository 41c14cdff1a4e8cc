"""One node and the pods on it."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from draino_py.core.objects.node import Node
from draino_py.core.placement.info import PodInfo
from draino_py.core.placement.requests import Resources


@dataclass(frozen=True, slots=True)
class NodeLoad:
    node: Node
    # Most are shared views, which have no names.
    pods: Sequence[PodInfo]
    used: Resources
    # The mean of the requested shares of CPU and memory.
    fullness: float
    # Its pods of negative priority, apart from our own placeholders, whose room is spoken for.
    placeholders: Sequence[PodInfo]
    # Set only while a preemption is tried: gone from `pods`, but still in the cluster's counts.
    victims: Sequence[PodInfo] = ()


def load_of(node: Node, pods: Sequence[PodInfo], victims: Sequence[PodInfo] = ()) -> NodeLoad:
    used: dict[str, int] = {}
    for info in pods:
        for name, amount in info.needs.requests.items():
            used[name] = used.get(name, 0) + amount
    shares = [used.get(name, 0) / (node.allocatable.get(name) or 1) for name in ("cpu", "memory")]
    placeholders = [info for info in pods if info.pod.priority < 0 and not info.stands_for]
    return NodeLoad(node, pods, used, sum(shares) / 2, placeholders, victims)


def without(load: NodeLoad, victims: Sequence[PodInfo]) -> NodeLoad:
    gone = {victim.pod.uid for victim in victims}
    return load_of(load.node, [info for info in load.pods if info.pod.uid not in gone], victims)


def with_plenty(load: NodeLoad, resources: Iterable[str]) -> NodeLoad:
    """With no end of each of these that the node does not offer itself."""
    has = load.node.allocatable
    plenty = {name: has.get(name) or sys.maxsize for name in resources}
    return replace(load, node=replace(load.node, allocatable={**has, **plenty}))
