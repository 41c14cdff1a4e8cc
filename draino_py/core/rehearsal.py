"""A dry run's memory: shows each node as it would be had the steps been written."""

from dataclasses import replace

from draino_py.core.marks import after
from draino_py.core.node import CONDITIONS_ANNOTATION, DRAIN_CONDITION, Node
from draino_py.core.record import Record, UnreadableRecord
from draino_py.core.steps import Action, Step


class Rehearsal:
    def __init__(self, owner: str) -> None:
        self._owner = owner
        self._records: dict[str, Record] = {}

    def perform(self, step: Step, current: Node) -> Node:
        if step.action is not Action.SHOW:
            self.forget(step.node.uid)
            if step.record:
                self._records[step.node.uid] = step.record
        return after(replace(step, node=current))

    def forget(self, uid: str) -> None:
        self._records.pop(uid, None)

    def disguise(self, node: Node) -> Node:
        """Hide what a live instance did, so that a dry run beside it tells its own story."""
        if isinstance(node.record, UnreadableRecord) or node.owner not in (None, self._owner):
            return node
        if node.record or CONDITIONS_ANNOTATION in node.annotations or node.condition(DRAIN_CONDITION):
            node = _unmarked(node)
        record = self._records.get(node.uid)
        if record is None:
            return node
        node = after(Step(Action.CORDON if record.cordoned_by else Action.SCHEDULE, node, record))
        return after(Step(Action.SHOW, node, record))


def _unmarked(node: Node) -> Node:
    action = Action.UNCORDON if CONDITIONS_ANNOTATION in node.annotations else Action.RELEASE
    return after(Step(Action.SHOW, after(Step(action, node, None)), None))
