"""All that the guards see besides the node itself."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from itertools import islice

from draino_py.core.drain_report import count, some
from draino_py.core.ledger import Ledger
from draino_py.core.node import Node
from draino_py.core.policy import Policy
from draino_py.core.record import Phase
from draino_py.core.room import Room
from draino_py.core.text import plain
from draino_py.core.windows import next_open

MOST_NODES_NAMED = 5


@dataclass(frozen=True, slots=True)
class Pause:
    name: str  # Of the ConfigMap, with its namespace.
    uid: str = ""
    by: str = ""
    reason: str = ""
    since: datetime | None = None

    @property
    def explanation(self) -> str:
        by = f", by {plain(self.by, 100)}" if self.by else ""
        return by + (f": {plain(self.reason, 200)}" if self.reason else "")


class Check(StrEnum):
    PENDING_PODS = "--max-pending-pods"
    BLOCKING_PODS = "--blocking-pod-selector"
    CAPACITY = "--require-capacity"


@dataclass(frozen=True, slots=True)
class Surroundings:
    """What is known of the cluster apart from its nodes. A figure is None until it has been read."""

    pause: Pause | None = None
    pending_pods: int | None = None
    # The unfinished pods that match --blocking-pod-selector, by node.
    blocking_pods: Mapping[str, Sequence[str]] | None = None
    # By node, for those that the last plan asked about.
    rooms: Mapping[str, Room] = field(default_factory=dict)
    # Why a figure above cannot be read, where that has lasted.
    failures: Mapping[Check, str] = field(default_factory=dict)


# A label and its value.
Group = tuple[str, str | None]


class Tally:
    """A set of nodes, counted as a whole and in each group that has a limit."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        # None is the whole.
        self._members: defaultdict[Group | None, dict[str, Node]] = defaultdict(dict)

    def __contains__(self, node: Node) -> bool:
        return node.name in self._members[None]

    def __len__(self) -> int:
        return self.count(None)

    def count(self, group: Group | None) -> int:
        return len(self._members[group])

    def add(self, node: Node) -> None:
        for group in (None, *self._policy.groups_of(node.labels)):
            self._members[group][node.name] = node

    def describe(self, group: Group | None = None) -> str:
        """Such as `: node-1 (drained, 2 pods left), node-2 and 7 more`."""
        nodes = self._members[group].values()
        names = [_with_state(node) for node in islice(nodes, MOST_NODES_NAMED)]
        return f": {some(names, total=len(nodes))}" if names else ""


def _with_state(node: Node) -> str:
    record = node.own_record
    if record is None or record.phase not in (Phase.DRAINED, Phase.FAILED):
        return node.name
    left = record.outcome.pods_left if record.outcome else 0
    return (
        f"{node.name} ({record.phase}, {count(left, 'pod')} left)"
        if left
        else f"{node.name} ({record.phase})"
    )


class Scene:
    """Starts from the store, writes in flight included. The planner adds to it as it hands out slots."""

    def __init__(self, ledger: Ledger, surroundings: Surroundings, now: datetime) -> None:
        self.policy, self.surroundings, self.now = ledger.policy, surroundings, now
        self.selected, self.group_sizes = len(ledger.fleet.selected), ledger.fleet.group_sizes
        self.window_opens = next_open(self.policy.drain_windows, now)
        self.offending: set[str] = set()
        # Those with a fault, and not only a request.
        self.unhealthy: set[str] = set()
        self.in_hand = Tally(self.policy)
        # Those of them whose drain has ever started.
        self.taken_out = Tally(self.policy)
        self.draining: set[str] = set()
        # Draining or drained: in a dry run, a drained node still has its pods.
        self.emptying: set[str] = set()
        for name, entry in ledger.schedule.entries.items():
            node, record = ledger.fleet.nodes[name], entry.starting or entry.record
            if entry.is_refused and not node.unschedulable and not entry.is_cordoning:
                continue  # It is in service, whatever its record says.
            if entry.has_slot:
                self.in_hand.add(node)
            if record and record.started_at:
                self.taken_out.add(node)
            if entry.starting or (record and record.phase is Phase.DRAINING and not entry.is_refused):
                self.draining.add(name)
            if record and record.phase in (Phase.DRAINING, Phase.DRAINED):
                self.emptying.add(name)

    def start_drain(self, node: Node) -> None:
        self.taken_out.add(node)
        self.draining.add(node.name)
        self.emptying.add(node.name)
