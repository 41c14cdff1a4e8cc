"""A plan in the making: at most one step a node, none that was refused lately, and the next wake-up."""

from datetime import datetime

from draino_py.core.holds import Hold, HoldReason
from draino_py.core.ledger import Ledger
from draino_py.core.marks import fitted, shows
from draino_py.core.node import (
    Node,
)
from draino_py.core.outcome import Outcome
from draino_py.core.record import Record
from draino_py.core.steps import Action, Plan, Standing, State, Step


class Draft:
    def __init__(self, ledger: Ledger, now: datetime, most_steps: int) -> None:
        self.schedule, self.now, self._most_steps = ledger.schedule, now, most_steps
        self.plan = Plan(healthy=ledger.fleet.count_healthy())
        self.stepped: set[str] = set()

    @property
    def has_room(self) -> bool:
        return len(self.plan.steps) < self._most_steps

    def release(self, node: Node, action: Action, why: str) -> Hold | None:
        """The condition goes first: while the record stays, a successor knows that there is more to do."""
        if shows(node, None) or self.refusal(Action.SHOW, node):
            return self.step(action, node, None, why)
        return self.step(Action.SHOW, node, None)

    def step(
        self, action: Action, node: Node, record: Record | None, why: str = "", outcome: Outcome | None = None
    ) -> Hold | None:
        """Ask for the write, unless one is in flight. Returns the hold if it was refused lately."""
        if hold := self.refusal(action, node):
            return hold
        entry = self.schedule.entries.get(node.name)
        if self.has_room and node.name not in self.stepped and not (entry and entry.writing):
            step = fitted(Step(action, node, record, why, outcome))
            if action is not Action.AMEND or step.record != node.record:
                self.stepped.add(node.name)
                self.plan.steps.append(step)
        return None

    def was_refused(self, action: Action, node: Node) -> bool:
        """True from the first refusal until the write lands, so also while it is being tried again."""
        entry = self.schedule.entries.get(node.name)
        return entry is not None and action in entry.refusals

    def refusal(self, action: Action, node: Node) -> Hold | None:
        entry = self.schedule.entries.get(node.name)
        refusal = entry.refusals.get(action) if entry else None
        if refusal is None or refusal.until <= self.now:
            return None
        self.wake_at(refusal.until)
        return Hold(HoldReason.REFUSED, f"the API server refused a write: {refusal.message}", refusal.until)

    def stand(
        self,
        node: Node,
        state: State,
        hold: Hold | None = None,
        waiting_since: datetime | None = None,
        expected_start: datetime | None = None,
    ) -> None:
        self.plan.standings.append(Standing(node, state, hold, waiting_since, expected_start))
        self.wake_at(hold.until if hold else None)

    def wake_at(self, moment: datetime | None) -> None:
        if moment and moment > self.now:
            self.plan.wake_at = min(moment, self.plan.wake_at or moment)
