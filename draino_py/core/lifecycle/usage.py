"""How much of each limit is in use: nodes taken out, draining and unhealthy."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from draino_py.core.lifecycle.cache import NodeCache
from draino_py.core.lifecycle.cluster_state import ClusterState
from draino_py.core.lifecycle.schedule_store import Entry
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import Phase
from draino_py.core.policy.settings import Limits
from draino_py.core.text import count, some

MOST_NODES_NAMED = 5

# A label and its value, or None for all nodes.
Group = tuple[str, str | None] | None


class NodeSet:
    """Some nodes, as a whole and in each group that has a limit."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.groups: defaultdict[Group, dict[str, Node]] = defaultdict(dict)

    def __contains__(self, node: Node) -> bool:
        return node.name in self.groups[None]

    def add(self, node: Node) -> None:
        for group in (None, *self._limits.groups_of(node.labels)):
            self.groups[group][node.name] = node

    def describe(self, group: Group) -> str:
        """Such as `: node-1 (drained, 2 pods left), node-2 and 7 more`."""
        nodes = self.groups[group].values()
        names = [_with_state(node) for node in islice(nodes, MOST_NODES_NAMED)]
        return f": {some(names, total=len(nodes))}" if names else ""


def _with_state(node: Node) -> str:
    record = node.own_record
    if record is None or record.phase not in (Phase.DRAINED, Phase.FAILED):
        return node.name
    left = (
        f", {count(record.outcome.pods_left, 'pod')} left"
        if record.outcome and record.outcome.pods_left
        else ""
    )
    return f"{node.name} ({record.phase}{left})"


@dataclass(frozen=True, slots=True)
class Limit:
    """One limit and its use. The guards enforce it, and `kubectl draino status` shows it."""

    flag: str
    used: int
    allowed: int
    # The number of nodes that a percentage is of.
    size: int = 0
    group: Group = None


class Usage:
    """Starts from the schedule store, writes in flight included. The planner adds each slot it gives."""

    def __init__(self, cache: NodeCache, cluster_state: ClusterState, now: datetime) -> None:
        self.limits, self.cluster_state, self.now = cache.config.limits, cluster_state, now
        self.group_sizes = cache.index.group_sizes
        # The nodes on which a trigger fires, and those of them that have a fault and not only a request.
        self.triggered: set[str] = set()
        self.unhealthy: set[str] = set()
        # The nodes that have a slot, and those of them whose drain has ever started.
        self.taken_out, self.drain_started = NodeSet(self.limits), NodeSet(self.limits)
        self.draining: set[str] = set()
        # Draining or drained: in a dry run, a drained node still has its pods.
        self.emptying: set[str] = set()
        for name, entry in cache.schedule.entries.items():
            self._count(cache.index.nodes[name], entry)

    def _count(self, node: Node, entry: Entry) -> None:
        if entry.is_refused and not node.unschedulable and not entry.is_cordoning:
            return  # It is in service, whatever its record says.
        if entry.has_slot:
            self.taken_out.add(node)
        if (record := entry.starting or entry.record) and record.started_at:
            self.drain_started.add(node)
            if entry.starting or (record.phase is Phase.DRAINING and not entry.is_refused):
                self.draining.add(node.name)
            if record.phase in (Phase.DRAINING, Phase.DRAINED):
                self.emptying.add(node.name)

    def start_drain(self, node: Node) -> None:
        self.drain_started.add(node)
        self.draining.add(node.name)
        self.emptying.add(node.name)

    def cordon_limits(self, nodes: NodeSet, of: Node | None = None) -> Iterator[Limit]:
        """Those that apply to one node, or else all."""
        if amount := self.limits.max_cordoned:
            size = self.group_sizes[None]
            yield Limit(f"--max-cordoned={amount}", len(nodes.groups[None]), amount.of(size), size)
        for label, amount in self.limits.max_cordoned_per:
            groups = (
                [(label, of.labels.get(label))] if of else sorted(filter(None, self.group_sizes), key=str)
            )
            for group in (each for each in groups if each[0] == label):
                size, used = self.group_sizes[group], len(nodes.groups[group])
                yield Limit(f"--max-cordoned-per={label}={amount}", used, amount.of(size), size, group)

    def unhealthy_limit(self) -> Limit | None:
        amount, size = self.limits.max_unhealthy, self.group_sizes[None]
        return (
            Limit(f"--max-unhealthy={amount}", len(self.unhealthy), amount.of(size), size) if amount else None
        )

    def drains_limit(self) -> Limit | None:
        most = self.limits.max_concurrent_drains
        return None if most is None else Limit(f"--max-concurrent-drains={most}", len(self.draining), most)

    def pending_pods_limit(self) -> Limit | None:
        most, pending = self.limits.max_pending_pods, self.cluster_state.pending_pods
        return None if most is None else Limit(f"--max-pending-pods={most}", pending or 0, most)

    def all_limits(self) -> list[Limit]:
        others = (self.unhealthy_limit(), self.drains_limit(), self.pending_pods_limit())
        return [*self.cordon_limits(self.taken_out), *filter(None, others)]
