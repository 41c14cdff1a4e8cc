"""What a policy would do to a cluster now: the operator's planner, with its writes kept in memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from draino_py.core.conditions import parse_condition
from draino_py.core.errors import UsageError
from draino_py.core.ledger import Ledger
from draino_py.core.marks import after
from draino_py.core.moments import LATEST
from draino_py.core.node import Condition, Node
from draino_py.core.planner import plan
from draino_py.core.policy import Policy
from draino_py.core.scene import Surroundings
from draino_py.core.selectors import Selector, parse_selector
from draino_py.core.steps import Plan, Standing, State, Step
from draino_py.core.text import nearest, quoted

_FORM = "write NODE=Type or SELECTOR:Type, as in node-1=KernelDeadlock or zone=a:Ready=False"


@dataclass(frozen=True, slots=True)
class Assumption:
    text: str
    target: str | Selector
    type: str
    # None takes the status that the policy lists for the type.
    status: str | None

    def covers(self, node: Node) -> bool:
        return node.name == self.target if isinstance(self.target, str) else self.target.matches(node.labels)


def parse_assumption(text: str) -> Assumption:
    target, separator, condition = text.partition(":" if ":" in text else "=")
    if not (target.strip() and condition.strip()):
        raise UsageError(f"{quoted(text)} is not an assumption; {_FORM}")
    rule = parse_condition(condition)
    chosen = parse_selector(target) if separator == ":" else target.strip()
    return Assumption(text, chosen, rule.type, rule.status if "=" in condition else None)


def assume(nodes: Sequence[Node], assumption: Assumption, policy: Policy, now: datetime) -> list[Node]:
    """The nodes as they would be once the failure had lasted long enough to count."""
    rules = [
        rule
        for rule in policy.conditions
        if rule.type == assumption.type and assumption.status in (None, rule.status)
    ]
    if not rules:
        listed = ", ".join(f"{rule.type}={rule.status}" for rule in policy.conditions)
        raise UsageError(
            f"--assume: {quoted(assumption.text)} is none of the listed conditions ({listed}); list it too"
        )
    if not any(map(assumption.covers, nodes)):
        close = (
            nearest(assumption.target, (node.name for node in nodes))
            if isinstance(assumption.target, str)
            else None
        )
        advice = f"did you mean {close}?" if close else _FORM
        raise UsageError(f"--assume: {quoted(assumption.text)} matches no node; {advice}")
    failure = Condition(rules[0].type, rules[0].status, now - rules[0].duration, "assumed")

    def failed(node: Node) -> Node:
        return replace(
            node, conditions=(*(each for each in node.conditions if each.type != failure.type), failure)
        )

    return [failed(node) if assumption.covers(node) else node for node in nodes]


def ledger_of(nodes: Iterable[Node], policy: Policy, last_start: datetime | None, now: datetime) -> Ledger:
    ledger = Ledger(policy)
    ledger.schedule.note_start(last_start, now)
    for node in nodes:
        ledger.observe(node, now)
    return ledger


def play_out(ledger: Ledger, surroundings: Surroundings, now: datetime) -> tuple[list[Step], Plan]:
    """Takes every step that is due now, in the ledger alone. Returns them, and the plan that is left."""
    taken: list[Step] = []
    while (current := plan(ledger, surroundings, now)).steps:
        for step in current.steps:
            ledger.observe(after(step), now)
        taken += current.steps
    return taken, current


_ORDER = [State.DRAINING, State.SCHEDULED, State.HELD, State.SUSPECT]


def in_order(standings: Iterable[Standing]) -> list[Standing]:
    """As they will be drained; then those that are done with."""

    def place(standing: Standing) -> tuple[int, datetime]:
        rank = _ORDER.index(standing.state) if standing.state in _ORDER else len(_ORDER)
        return rank, standing.expected_start or LATEST

    return sorted(standings, key=place)
