"""Every node by name, indexed so that planning costs nothing for the healthy ones."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from draino_py.core.objects.node import VANISHED, Condition, Node
from draino_py.core.objects.record import Record
from draino_py.core.policy.settings import Config
from draino_py.core.values.keys import CONDITIONS_ANNOTATION


class NodeIndex:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.nodes: dict[str, Node] = {}
        # The nodes that the label filter selects, and their number in each group that has a limit.
        self.selected: set[str] = set()
        self.group_sizes: Counter[tuple[str, str | None] | None] = Counter()
        self._of_interest: set[str] = set()

    def of_interest(self) -> Iterator[Node]:
        """The nodes that show a listed condition or carry marks."""
        return (self.nodes[name] for name in sorted(self._of_interest))

    def count_healthy(self) -> int:
        return len(self.selected) - len(self._of_interest & self.selected)

    def put(self, node: Node, now: datetime) -> bool:
        """Store the node, and say whether anything that decisions read has changed."""
        old = self.nodes.get(node.name)
        conditions = self._dated_conditions(node, old if old and old.uid == node.uid else None, now)
        if conditions != node.conditions:
            node = replace(node, conditions=conditions)
        if node == old:
            self.nodes[node.name] = node
            return False
        self.remove(node.name)
        self.nodes[node.name] = node
        if selected := self._config.node_filter.matches(node.labels):
            self.selected.add(node.name)
            self.group_sizes.update([None, *self._config.limits.groups_of(node.labels)])
        if node.record is not None or (selected and self._needs_a_look(node)):
            self._of_interest.add(node.name)
        return True

    def remove(self, name: str) -> None:
        node = self.nodes.pop(name, None)
        if node and name in self.selected:
            self.selected.remove(name)
            for group in (None, *self._config.limits.groups_of(node.labels)):
                self.group_sizes[group] -= 1
                if not self.group_sizes[group]:
                    del self.group_sizes[group]
        self._of_interest.discard(name)

    def reported_types(self) -> set[str]:
        return {condition.type for node in self.nodes.values() for condition in node.conditions}

    def _needs_a_look(self, node: Node) -> bool:
        return CONDITIONS_ANNOTATION in node.annotations or any(
            node.has_status(rule.type, rule.status)
            for rule in self._config.policy_for(node.labels).all_triggers
        )

    def _dated_conditions(self, node: Node, old: Node | None, now: datetime) -> tuple[Condition, ...]:
        """Each with an age. A watched one that disappears stays as VANISHED, which dates that too."""
        conditions = list(node.conditions)
        if isinstance(node.record, Record):
            awaited = {rule.type for rule in node.record.faults}
            awaited |= {
                rule.type
                for rule in self._config.policy_for(node.labels).all_triggers
                if old and old.condition(rule.type)
            }
            conditions += [
                Condition(type_, VANISHED) for type_ in sorted(awaited) if not node.condition(type_)
            ]
        return tuple(_dated(new, old.condition(new.type) if old else None, now) for new in conditions)


def _dated(new: Condition, old: Condition | None, now: datetime) -> Condition:
    believable = new.transition is not None and new.transition <= now
    if old and old.status == new.status and (old.transition == new.transition or not believable):
        noticed = old.noticed if believable else old.since
    elif believable and not (old and old.transition == new.transition):
        noticed = None
    else:  # No time, one in the future, or a new status under the old one's time.
        noticed = now
    return new if noticed == new.noticed else replace(new, noticed=noticed)
