"""Slips in a set of policies that only the nodes can show."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from draino_py.core.objects.node import Node
from draino_py.core.policy.settings import Config
from draino_py.core.policy.triggers import unreported_warnings
from draino_py.core.text import some


def slips(config: Config, nodes: Sequence[Node]) -> Iterator[tuple[str, str]]:
    """Each with its fix. An overlap that priorities settle is on purpose."""
    governed, matched = defaultdict[str, list[Node]](list), set()
    ties = defaultdict[tuple[str, str], list[str]](list)
    for node in (each for each in nodes if config.node_filter.matches(each.labels)):
        if pools := [pool for pool in config.pools if pool.selector.matches(node.labels)]:
            matched |= {pool.name for pool in pools}
            governed[pools[0].name].append(node)
            for loser in (pool for pool in pools[1:] if pool.priority == pools[0].priority):
                ties[pools[0].name, loser.name].append(node.name)
    for (winner, other), names in ties.items():
        what = (
            f"policies {winner} and {other} overlap on {some(names, 5)}, and {winner} wins only by its name"
        )
        yield what, "give one a higher priority, or narrow their selectors"
    for pool in config.pools:
        if pool.problem:
            yield f"policy {pool.name} cannot be used: {pool.problem}", "correct it; its nodes wait meanwhile"
        if pool.repair_problem:
            yield (
                f"policy {pool.name} cannot repair or check: {pool.repair_problem}",
                "do that before a node needs it",
            )
        if pool.name not in matched:
            what = f"policy {pool.name} selects no node ({pool.selector})"
            yield what, "compare its nodeSelector with `kubectl get nodes --show-labels`"
        elif pool.name not in governed:
            yield (
                f"other policies take every node that policy {pool.name} selects",
                "raise its priority, or delete it",
            )
        else:
            reported = {condition.type for node in governed[pool.name] for condition in node.conditions}
            for warning in unreported_warnings(pool.triggers, reported):
                yield (
                    f"policy {pool.name}: {warning}",
                    "correct the condition, or start the detector that sets it",
                )
