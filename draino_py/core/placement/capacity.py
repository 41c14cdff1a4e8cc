"""Whether the pods that a drain would evict have somewhere to go.

The scheduler plans nothing: it gives each pod its best node, which may be the only one that a later pod
fits on. So one packing is no proof, and the drain is rehearsed with the pods in random orders.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice

from draino_py.core.drain.pod_rules import is_daemon, judge
from draino_py.core.placement import Fit, Placement, PodInfo, Simulator, Snapshot
from draino_py.core.placement.capacity_query import Capacity, CapacityQuery
from draino_py.core.placement.placeholders import placeholders_for, why_unplaced
from draino_py.core.placement.simulator import runs_only_there
from draino_py.core.policy.settings import PodPolicy
from draino_py.core.text import count, plain, some

MOST_PENDING_COUNTED = 500
# Fewer misses would refuse too many nodes that do fit; docs/reference/performance.md has the figures.
CLEAN_REHEARSALS, MOST_REHEARSALS, MOST_MISSES = 12, 40, 10


def needs_a_place(info: PodInfo, policy: PodPolicy) -> bool:
    """A bare pod is not made again, and a terminating one has been, unless its name must first be free."""
    pod, controller = info.pod, info.pod.controller
    if (
        controller is None
        or is_daemon(pod)
        or (pod.deletion_due and not controller.is_builtin("StatefulSet"))
    ):
        return False
    return judge(pod, policy, None) is None


def landings(snapshot: Snapshot, question: CapacityQuery, policy: PodPolicy) -> dict[str, list[Placement]]:
    """For each node asked about, where its pods would land after those that are already on their way."""
    simulator = _simulator(snapshot, question, policy)
    return {
        node: simulator.place(_moving(snapshot, [node], question, policy), leaving=[node])
        for node in question.nodes
    }


def check_capacity_in_turn(
    snapshot: Snapshot, question: CapacityQuery, order: Iterable[str], policy: PodPolicy, now: datetime
) -> dict[str, Capacity]:
    """For a whole queue: the pods of each node that can go take up room before the next is judged."""
    simulator, answers = _simulator(snapshot, question, policy), {}
    for node in order:
        pods = _moving(snapshot, [node], question, policy)
        placements = simulator.place(pods, leaving=[node])
        answers[node] = Capacity(question.emptying, now, _shortage(placements), _unknown(placements))
        if not answers[node].shortage:
            simulator.place(pods, leaving=[node], keep=True)
    return answers


def _simulator(snapshot: Snapshot, question: CapacityQuery, policy: PodPolicy) -> Simulator:
    out_of_bounds = question.triggered | question.emptying
    targets = [
        name for name, node in snapshot.nodes.items() if not (node.unschedulable or name in out_of_bounds)
    ]
    simulator = Simulator(snapshot, targets)
    pending = [
        each
        for each in snapshot.pending
        if not (each.unschedulable or each.pod.deletion_due or each.stands_for)
    ]
    ahead = (
        _moving(snapshot, question.emptying - question.nodes, question, policy)
        + pending[:MOST_PENDING_COUNTED]
    )
    simulator.place(ahead, leaving=question.emptying, keep=True)
    return simulator


def _moving(
    snapshot: Snapshot, nodes: Iterable[str], question: CapacityQuery, policy: PodPolicy
) -> list[PodInfo]:
    return [
        each
        for node in sorted(nodes)
        for each in snapshot.pods_on_node(node)
        if needs_a_place(each, question.pod_policies.get(node, policy))
        if not (node in question.returning and runs_only_there(each, snapshot))
    ]


def check_capacity(
    snapshot: Snapshot, question: CapacityQuery, policy: PodPolicy, now: datetime
) -> dict[str, Capacity]:
    simulator, answers = _simulator(snapshot, question, policy), {}
    for node in question.nodes:
        if not (pods := _moving(snapshot, [node], question, policy)):
            answers[node] = Capacity(question.emptying, now)
            continue
        placements = simulator.place(pods, leaving=[node])
        shortage = ""
        if miss := likely_miss(simulator, pods, node):
            shortage = _shortage(placements) or plain(
                f"that the scheduler may well leave no room for {miss.info.pod}: {miss.reason}",
                1000,
            )
        answers[node] = Capacity(question.emptying, now, shortage, _unknown(placements))
    for node in question.reserving & snapshot.nodes.keys():
        wanted = placeholders_for(_moving(snapshot, [node], question, policy), snapshot.nodes[node], snapshot)
        answers[node] = replace(answers[node], placeholders=wanted, unplaced=why_unplaced(wanted, snapshot))
    return answers


def likely_miss(simulator: Simulator, pods: Sequence[PodInfo], node: str) -> Placement | None:
    """That the pods can be packed is not enough: the scheduler takes them as they come."""
    misses: list[Placement] = []
    for number, miss in enumerate(islice(simulator.rehearsals(pods, node), MOST_REHEARSALS), 1):
        misses += [miss] if miss else []
        if len(misses) > MOST_MISSES:
            return misses[0]
        if number == CLEAN_REHEARSALS and not misses:
            break
    return None


def _shortage(placements: list[Placement]) -> str:
    misses = [each for each in placements if each.fit is Fit.NO]
    if not misses:
        return ""
    others = f" and {count(len(misses) - 1, 'other pod')}" if len(misses) > 1 else ""
    return plain(f"no room for {misses[0].info.pod}{others}: {misses[0].reason}", 1000)


def _unknown(placements: list[Placement]) -> str:
    unknown = [f"{each.info.pod} ({each.reason})" for each in placements if each.fit is Fit.UNKNOWN]
    return plain(f"cannot tell whether there is room for {some(unknown, 5)}", 1000) if unknown else ""
