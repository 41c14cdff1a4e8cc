"""All that the guards see besides the node itself."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from draino_py.core.ledger import Ledger
from draino_py.core.node import Node
from draino_py.core.policy import Policy
from draino_py.core.record import Phase
from draino_py.core.room import Room
from draino_py.core.text import plain
from draino_py.core.windows import next_open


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


@dataclass(frozen=True, slots=True)
class Surroundings:
    """What is known of the cluster apart from its nodes. A figure is None until it has been read."""

    pause: Pause | None = None
    pending_pods: int | None = None
    # The unfinished pods that match --blocking-pod-selector, by node.
    blocking_pods: Mapping[str, Sequence[str]] | None = None
    # By node, for those that the last plan asked about.
    rooms: Mapping[str, Room] = field(default_factory=dict)


class Tally:
    """A set of nodes, counted as a whole and in each group that has a limit."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._names: set[str] = set()
        self.groups: Counter[tuple[str, str | None]] = Counter()

    def __contains__(self, node: Node) -> bool:
        return node.name in self._names

    def __len__(self) -> int:
        return len(self._names)

    def add(self, node: Node) -> None:
        if node.name not in self._names:
            self._names.add(node.name)
            for group in self._policy.groups_of(node.labels):
                self.groups[group] += 1


class Scene:
    """Starts from the store, writes in flight included. The planner adds to it as it hands out slots."""

    def __init__(self, ledger: Ledger, surroundings: Surroundings, now: datetime) -> None:
        self.policy, self.surroundings, self.now = ledger.policy, surroundings, now
        self.selected, self.group_sizes = len(ledger.fleet.selected), ledger.fleet.group_sizes
        self.window_opens = next_open(self.policy.drain_windows, now)
        self.offending: set[str] = set()
        self.in_hand = Tally(self.policy)
        # Those of them whose drain has ever started.
        self.taken_out = Tally(self.policy)
        self.draining: set[str] = set()
        # Draining or drained: in a dry run, a drained node still has its pods.
        self.emptying: set[str] = set()
        for name, entry in ledger.schedule.entries.items():
            node, record = ledger.fleet.nodes[name], entry.starting or entry.record
            if entry.has_slot:
                self.in_hand.add(node)
            if record and record.started_at:
                self.taken_out.add(node)
            if record and record.phase is Phase.DRAINING:
                self.draining.add(name)
            if record and record.phase in (Phase.DRAINING, Phase.DRAINED):
                self.emptying.add(name)

    def start_drain(self, node: Node) -> None:
        self.taken_out.add(node)
        self.draining.add(node.name)
        self.emptying.add(node.name)
