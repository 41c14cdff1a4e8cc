"""Every node by name, indexed so that planning costs nothing for the healthy ones."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from draino_py.core.lifecycle.case import Case, examine
from draino_py.core.lifecycle.observations import observed
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import Record
from draino_py.core.objects.turn import Turn
from draino_py.core.policy.settings import Config, Limits, Policy
from draino_py.core.values.keys import (
    CONDITIONS_ANNOTATION,
    FAULTS_ANNOTATION,
    NOTICED_ANNOTATION,
    WAITING_TAINT,
    instance_mark,
)

# A label and its value, or None for all nodes.
Group = tuple[str, str | None] | None
MOST_UNCOLLECTED = 1000
# A node that has one of these and no record must be tidied.
OUR_NOTES = (CONDITIONS_ANNOTATION, NOTICED_ANNOTATION)


class NodeIndex:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.nodes: dict[str, Node] = {}
        # The nodes that the label filter selects, each with its policy.
        self.selected: dict[str, Policy] = {}
        # Their number in each group that has a limit: in the fleet, and by the name of their policy.
        self.group_sizes: Counter[Group] = Counter()
        self.pool_sizes: defaultdict[str, Counter[Group]] = defaultdict(Counter)
        # The nodes that are ready and schedulable, selected or not, and all others.
        self.serving: set[str] = set()
        self.unavailable: set[str] = set()
        # The nodes that have our taint of --avoid-waiting-nodes.
        self.avoided: set[str] = set()
        # The control-plane and etcd nodes, selected or not.
        self.quorum: set[str] = set()
        # The nodes that hold a past record for its DrainReport.
        self.unreported: set[str] = set()
        self.with_noted_faults: set[str] = set()
        self._waiting_taint = (WAITING_TAINT, instance_mark(config.owner))
        self._of_interest: set[str] = set()
        self._cases: dict[str, Case] = {}
        # By UID, the last view of each node that has changed or gone. None while nobody collects them.
        self._changes: dict[str, Node] | None = None

    def take_changes(self) -> list[Node] | None:
        """The nodes that have changed or gone since the last call. None if some may have been missed."""
        changes, self._changes = self._changes, {}
        return None if changes is None else list(changes.values())

    def forget_changes(self) -> None:
        self._changes = None

    def _note_change(self, node: Node) -> None:
        if self._changes is not None:
            self._changes[node.uid] = node
            if len(self._changes) > len(self.nodes) + MOST_UNCOLLECTED:
                self._changes = None

    def of_interest(self) -> Iterator[Node]:
        """The nodes that show a trigger or carry marks."""
        return (self.nodes[name] for name in sorted(self._of_interest))

    def is_of_interest(self, node: Node) -> bool:
        return node.name in self._of_interest

    def count_healthy(self) -> int:
        return len(self.selected) - sum(name in self.selected for name in self._of_interest)

    def policy_of(self, node: Node) -> Policy:
        """The label filter bounds every DrainPolicy."""
        return self.selected.get(node.name, self._config.policy)

    def case(self, node: Node, now: datetime) -> Case:
        """Remembered, as most plans are made for a change to some other node."""
        case = self._cases.get(node.name)
        if case is None or not case.examined_at <= now < case.until:
            case = self.examine(node, node.own_record if node.owner == self._config.owner else None, now)
        # A heartbeat changes nothing but the version, on which a write depends.
        case = self._cases[node.name] = case if case.node is node else replace(case, node=node)
        return case

    def examine(self, node: Node, record: Record | None, now: datetime, proposed: Turn | None = None) -> Case:
        policy, is_selected = self.policy_of(node), node.name in self.selected
        return examine(node, record, policy, self._config.owner, is_selected, now, proposed)

    def reconfigured(self, config: Config, now: datetime) -> "NodeIndex":
        index = NodeIndex(config)
        for node in self.nodes.values():
            index._store(node, node, now)
        if self._changes is not None:  # A node's policy may have changed.
            index._changes = self._changes | {node.uid: node for node in index.nodes.values()}
        return index

    def put(self, node: Node, now: datetime) -> bool:
        """Store the node, and say whether anything that decisions read has changed."""
        old = self.nodes.get(node.name)
        return self._store(node, old if old and old.uid == node.uid else None, now)

    def _store(self, node: Node, old: Node | None, now: datetime) -> bool:
        known = self.nodes.get(node.name)
        if known and known.labels == node.labels:
            policy = self.selected.get(node.name)
        else:
            config = self._config
            policy = config.policy_for(node.labels) if config.node_filter.matches(node.labels) else None
        node = observed(node, old, policy or self._config.policy, now)
        if node == known:
            self.nodes[node.name] = node
            return False
        self.remove(node.name)
        self.nodes[node.name] = node
        if policy:
            self.selected[node.name] = policy
            self._count(node, policy, 1)
        if node.record is not None or (policy and _needs_a_look(node, policy)):
            self._of_interest.add(node.name)
        self._note_change(node)
        (self.unavailable if node.unschedulable or node.is_down else self.serving).add(node.name)
        if node.has_taint(*self._waiting_taint):
            self.avoided.add(node.name)
        if node.is_quorum_member:
            self.quorum.add(node.name)
        if FAULTS_ANNOTATION in node.annotations:
            self.with_noted_faults.add(node.name)
        if node.unreported:
            self.unreported.add(node.name)
        return True

    def remove(self, name: str) -> None:
        node, policy = self.nodes.pop(name, None), self.selected.pop(name, None)
        if node and policy:
            self._count(node, policy, -1)
        if node:
            self._note_change(node)
        self._cases.pop(name, None)
        for names in (
            self._of_interest,
            self.avoided,
            self.quorum,
            self.unreported,
            self.with_noted_faults,
            self.serving,
            self.unavailable,
        ):
            names.discard(name)

    def reported_types(self) -> set[str]:
        return {condition.type for node in self.nodes.values() for condition in node.conditions}

    def _count(self, node: Node, policy: Policy, change: int) -> None:
        _tally(self.group_sizes, self._config.limits, node, change)
        _tally(self.pool_sizes[policy.name], policy.limits, node, change)


def _tally(sizes: Counter[Group], limits: Limits, node: Node, change: int) -> None:
    for group in (None, *limits.groups_of(node.labels)):
        sizes[group] += change
        if not sizes[group]:
            del sizes[group]


def _needs_a_look(node: Node, policy: Policy) -> bool:
    """The nodes of a policy with `dryRun` are the dry run's, unless they are out already."""
    is_asked_for = node.request or node.booking or node.annotations.keys() & OUR_NOTES
    return not policy.dry_run and bool(is_asked_for or any(map(node.shows, policy.triggers)))
