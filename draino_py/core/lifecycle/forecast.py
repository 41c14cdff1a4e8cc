"""For the plugin: a cache of the cluster as it is, or as it would be after a failure."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from draino_py.core.errors import UsageError
from draino_py.core.lifecycle import lease_notes
from draino_py.core.lifecycle.cache import NodeCache
from draino_py.core.lifecycle.plan import NodeStatus
from draino_py.core.lifecycle.stages import Stage
from draino_py.core.objects.node import ASSUMED, Condition, Node
from draino_py.core.policy.assumptions import FORM, Assumption
from draino_py.core.policy.settings import Config
from draino_py.core.text import nearest, quoted, some
from draino_py.core.values.times import LATEST


def assume(nodes: Sequence[Node], assumption: Assumption, config: Config, now: datetime) -> list[Node]:
    """The nodes as they would be once the failure had lasted long enough to count."""
    if not any(map(assumption.trigger_in, config.policies)):
        listed = some(
            list({rule.name or rule.words: 0 for each in config.policies for rule in each.triggers})
        )
        raise UsageError(
            f"--assume: {quoted(assumption.text)} is none of the listed conditions ({listed}); list it too"
        )
    if not any(assumption.covers(node.name, node.labels) for node in nodes):
        close = (
            nearest(assumption.target, (node.name for node in nodes))
            if isinstance(assumption.target, str)
            else None
        )
        advice = f"did you mean {close}?" if close else FORM
        raise UsageError(f"--assume: {quoted(assumption.text)} matches no node; {advice}")

    def failed(node: Node) -> Node:
        if not (rule := assumption.trigger_in(config.policy_for(node.labels))):
            return node
        matched = (rule.patterns,) if rule.patterns else ()
        failure = Condition(rule.type, rule.status, now - rule.duration, ASSUMED, matched=matched)
        return replace(
            node, conditions=(*(each for each in node.conditions if each.type != rule.type), failure)
        )

    return [failed(node) if assumption.covers(node.name, node.labels) else node for node in nodes]


def cache_of(nodes: Iterable[Node], config: Config, notes: Mapping[str, str], now: datetime) -> NodeCache:
    cache = NodeCache(config)
    cache.schedule.note_starts(lease_notes.read_starts(notes), now)
    cache.schedule.note_ledger(lease_notes.read_ledger(notes))
    for node in nodes:
        cache.observe(node, now)
    return cache


_ORDER = [Stage.DRAINING, Stage.SCHEDULED, Stage.HELD, Stage.SUSPECT, Stage.BOOKED]


def in_order(statuses: Iterable[NodeStatus]) -> list[NodeStatus]:
    """As they will be drained; then those that are done with."""

    def place(status: NodeStatus) -> tuple[int, datetime]:
        rank = _ORDER.index(status.state) if status.state in _ORDER else len(_ORDER)
        return rank, status.expected_start or LATEST

    return sorted(statuses, key=place)
