"""The node index and the schedule store, kept current though events arrive late and out of order."""

from collections.abc import Callable, Collection
from datetime import datetime

from draino_py.core.lifecycle.node_index import NodeIndex
from draino_py.core.lifecycle.schedule_store import ScheduleStore
from draino_py.core.objects.node import Node
from draino_py.core.policy.settings import Config

MOST_DELETED = 1000


class NodeCache:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.index = NodeIndex(config)
        self.schedule = ScheduleStore(config.owner)
        # Names whose stored version dates from before the current listing. A listing may go back in
        # time, after etcd is restored; a watch never does.
        self._unlisted: set[str] = set()
        # The UIDs of the nodes deleted lately: a request can learn of a deletion before the watch does.
        self._deleted: dict[str, None] = {}
        # Goes up whenever a node comes, changes or goes.
        self.changes = 0
        # Told of each node that is deleted.
        self.on_deleted: Callable[[Node], None] = lambda node: None

    def observe(self, node: Node, now: datetime) -> bool:
        """Take in a node from a listing or the watch; say whether the plan may have changed."""
        if self._is_outdated(node):
            return self.schedule.observe_late(node)
        self._unlisted.discard(node.name)
        changed = self.index.put(node, now)
        if changed:
            self.changes += 1
            self.schedule.observe(node, now)
            self.schedule.note_past_repair(node)
        return changed

    def reconfigure(self, config: Config, now: datetime) -> None:
        """For an edit of the policies. Every node keeps its place."""
        self.config, self.index = config, self.index.reconfigured(config, now)

    def replaced_by(self, node: Node) -> Node | None:
        """The deleted node whose name this one has taken, if we still know it."""
        known = self.index.nodes.get(node.name)
        return known if known and known.uid != node.uid and not self._is_outdated(node) else None

    def confirm(self, node: Node, now: datetime) -> None:
        """Take in the answer to a request of our own. It must not revive a node that was deleted since."""
        known = self.index.nodes.get(node.name)
        if known and known.uid == node.uid:
            self.observe(node, now)

    def forget(self, name: str, uid: str) -> bool:
        """Drop a deleted node, and say whether a drain was cancelled with it."""
        known = self.index.nodes.get(name)
        if known and known.uid == uid:
            self.changes += 1
            self.index.remove(name)
            self.on_deleted(known)
        self._deleted[uid] = None
        if len(self._deleted) > MOST_DELETED:
            del self._deleted[next(iter(self._deleted))]
        return self.schedule.cancel(name, uid)

    def begin_listing(self) -> None:
        self._unlisted = set(self.index.nodes)
        self.index.forget_changes()  # The last view of a node that has gone meanwhile may be out of date.
        self._deleted.clear()

    def missing_from(self, listed_uids: Collection[str]) -> list[Node]:
        """The nodes that vanished while nobody was watching."""
        return [node for node in self.index.nodes.values() if node.uid not in listed_uids]

    def _is_outdated(self, node: Node) -> bool:
        if node.uid in self._deleted:
            return True
        known = self.index.nodes.get(node.name)
        return known is not None and node.version < known.version and node.name not in self._unlisted
