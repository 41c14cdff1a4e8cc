"""Whether the pods that a drain would evict have somewhere to go."""

from collections.abc import Iterable
from datetime import datetime

from draino_py.core.drain_report import count, some
from draino_py.core.placement import Fit, Placement, Simulator, Snapshot, Tenant
from draino_py.core.pod_rules import is_daemon, judge
from draino_py.core.policy import PodPolicy
from draino_py.core.room import Room, RoomQuestion
from draino_py.core.text import plain

MOST_PENDING_COUNTED = 500


def needs_a_new_home(tenant: Tenant, policy: PodPolicy) -> bool:
    """A bare pod is not made again, and a terminating one has been, unless its name must first be free."""
    pod, controller = tenant.pod, tenant.pod.controller
    if (
        controller is None
        or is_daemon(pod)
        or (pod.deletion_due and not controller.is_builtin("StatefulSet"))
    ):
        return False
    return judge(pod, policy, {controller: True}) is None


def landings(snapshot: Snapshot, question: RoomQuestion, policy: PodPolicy) -> dict[str, list[Placement]]:
    """For each node asked about, where its pods would land after those that are already on their way."""
    simulator = _simulator(snapshot, question, policy)
    return {
        node: simulator.place(_moving(snapshot, [node], policy), leaving=[node]) for node in question.nodes
    }


def find_room_in_turn(
    snapshot: Snapshot, question: RoomQuestion, order: Iterable[str], policy: PodPolicy, now: datetime
) -> dict[str, Room]:
    """For a whole queue: the pods of each node that can go take up room before the next is judged."""
    simulator, rooms = _simulator(snapshot, question, policy), {}
    for node in order:
        pods = _moving(snapshot, [node], policy)
        placements = simulator.place(pods, leaving=[node])
        rooms[node] = Room(question.emptying, now, _shortage(placements), _unknown(placements))
        if not rooms[node].shortage:
            simulator.place(pods, leaving=[node], keep=True)
    return rooms


def _simulator(snapshot: Snapshot, question: RoomQuestion, policy: PodPolicy) -> Simulator:
    out_of_bounds = question.offending | question.emptying
    targets = [
        name
        for name, host in snapshot.hosts.items()
        if not (host.node.unschedulable or name in out_of_bounds)
    ]
    simulator = Simulator(snapshot, targets)
    pending = [each for each in snapshot.pending if not (each.unschedulable or each.pod.deletion_due)]
    ahead = _moving(snapshot, question.emptying - question.nodes, policy) + pending[:MOST_PENDING_COUNTED]
    simulator.place(ahead, leaving=question.emptying, keep=True)
    return simulator


def _moving(snapshot: Snapshot, nodes: Iterable[str], policy: PodPolicy) -> list[Tenant]:
    return [
        each for node in sorted(nodes) for each in snapshot.tenants_on(node) if needs_a_new_home(each, policy)
    ]


def find_room(
    snapshot: Snapshot, question: RoomQuestion, policy: PodPolicy, now: datetime
) -> dict[str, Room]:
    return {
        node: Room(question.emptying, now, _shortage(placements), _unknown(placements))
        for node, placements in landings(snapshot, question, policy).items()
    }


def _shortage(placements: list[Placement]) -> str:
    misses = [each for each in placements if each.fit is Fit.NO]
    if not misses:
        return ""
    others = f" and {count(len(misses) - 1, 'other pod')}" if len(misses) > 1 else ""
    return plain(f"no room for {misses[0].tenant.pod}{others}: {misses[0].reason}", 1000)


def _unknown(placements: list[Placement]) -> str:
    unknown = [f"{each.tenant.pod} ({each.reason})" for each in placements if each.fit is Fit.UNKNOWN]
    return plain(f"cannot tell whether there is room for {some(unknown, 5)}", 1000) if unknown else ""
