"""Keeps the fleet and the schedule store true to the cluster, though news arrives late and out of order."""

from collections.abc import Collection
from datetime import datetime

from draino_py.core.fleet import Fleet
from draino_py.core.node import Node
from draino_py.core.policy import Policy
from draino_py.core.schedule import ScheduleStore

MOST_DELETED = 1000


class Ledger:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.fleet = Fleet(policy)
        self.schedule = ScheduleStore(policy.owner)
        # Names whose stored version dates from before the current listing. A listing may go back in
        # time, after etcd is restored; a watch never does.
        self._unlisted: set[str] = set()
        # The UIDs of the nodes deleted lately: a request can learn of a deletion before the watch does.
        self._deleted: dict[str, None] = {}

    def observe(self, node: Node, now: datetime) -> bool:
        """Take in a node from a listing or the watch; say whether the plan may have changed."""
        if self._is_old_news(node):
            return self.schedule.observe_late(node)
        self._unlisted.discard(node.name)
        changed = self.fleet.put(node, now)
        if changed:
            self.schedule.observe(node, now)
        return changed

    def replaced_by(self, node: Node) -> Node | None:
        """The deleted node whose name this one has taken, if we still know it."""
        known = self.fleet.nodes.get(node.name)
        return known if known and known.uid != node.uid and not self._is_old_news(node) else None

    def confirm(self, node: Node, now: datetime) -> None:
        """Take in the answer to a request of our own. It must not revive a node that was deleted since."""
        known = self.fleet.nodes.get(node.name)
        if known and known.uid == node.uid:
            self.observe(node, now)

    def forget(self, name: str, uid: str) -> bool:
        """Drop a deleted node, and say whether a drain was cancelled with it."""
        known = self.fleet.nodes.get(name)
        if known and known.uid == uid:
            self.fleet.remove(name)
        self._deleted[uid] = None
        if len(self._deleted) > MOST_DELETED:
            del self._deleted[next(iter(self._deleted))]
        return self.schedule.cancel(name, uid)

    def begin_listing(self) -> None:
        self._unlisted = set(self.fleet.nodes)
        self._deleted.clear()

    def missing_from(self, listed_uids: Collection[str]) -> list[Node]:
        """The nodes that vanished while nobody was watching."""
        return [node for node in self.fleet.nodes.values() if node.uid not in listed_uids]

    def _is_old_news(self, node: Node) -> bool:
        if node.uid in self._deleted:
            return True
        known = self.fleet.nodes.get(node.name)
        return known is not None and node.version < known.version and node.name not in self._unlisted
