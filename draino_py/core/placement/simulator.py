"""Places pods one after another, on nodes that pass every filter."""

from bisect import insort
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import count
from random import Random

from msgspec.structs import replace

from draino_py.core.placement import node_filters, topology_filters, volume_filters
from draino_py.core.placement.info import PodInfo
from draino_py.core.placement.needs import Needs
from draino_py.core.placement.node_filters import Check
from draino_py.core.placement.node_load import NodeLoad, with_plenty, without
from draino_py.core.placement.occupancy import Occupancy
from draino_py.core.placement.scores import best_node, soft_taints
from draino_py.core.placement.snapshot import Snapshot

# In the scheduler's order, since a node is counted under the first that refuses it.
FILTERS = (
    node_filters.named_nodes,
    node_filters.cordon,
    node_filters.taints,
    node_filters.node_affinity,
    node_filters.host_ports,
    node_filters.resources,
    volume_filters.attach_limits,
    volume_filters.volume_affinity,
    volume_filters.volume_zones,
    topology_filters.topology_spread,
    topology_filters.pod_affinity,
    topology_filters.pod_anti_affinity,
    topology_filters.others_anti_affinity,
)
# What these refuse now, they may allow later.
_PASSING = (node_filters.cordon, node_filters.resources, volume_filters.attach_limits)
# A rehearsal compares only the emptiest nodes that fit, among which the scheduler's choice nearly always is.
MOST_COMPARED, MOST_LOOKED_AT = 8, 100


class Fit(Enum):
    YES = "yes"
    NO = "no"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Placement:
    info: PodInfo
    fit: Fit
    node: str = ""
    reason: str = ""


class Simulator:
    """Only `targets` receive pods; the other nodes still count for topology."""

    def __init__(self, snapshot: Snapshot, targets: Collection[str], *, fullest_first: bool = False) -> None:
        self._snapshot, self._targets, self._fullest_first = snapshot, targets, fullest_first
        self._kept: Occupancy | None = None
        self._eligible: dict[Hashable, frozenset[str]] = {}

    def place(
        self,
        pods: Iterable[PodInfo],
        *,
        leaving: Collection[str] = (),
        keep: bool = False,
        stop_at_first_miss: bool = False,
    ) -> list[Placement]:
        """Where the pods' replacements would go, with the `leaving` nodes cordoned.

        A miss is a NO. An UNKNOWN stops nothing and takes no room.
        """
        queue = sorted(pods, key=_turn)
        cluster = self._without(queue, leaving)
        targets = (cluster.loads.keys() & self._targets) - cluster.leaving
        placements = _Round(cluster, targets, self._eligible_for, self._fullest_first).place_all(
            queue, stop_at_first_miss
        )
        if keep:
            self._kept = cluster
        return placements

    def rehearsals(self, pods: Sequence[PodInfo], leaving: str) -> Iterator[Placement | None]:
        """Without end, the first pod that is left pending when the scheduler gets them in some order.

        It chooses among nodes as the scheduler would. So a pod that tolerates the cordon may come back.
        """
        # The same orders every time, so that asking again gives no luckier answer.
        start, orders, pods = self._without(pods, [leaving]), Random(0), sorted(pods, key=_turn)
        targets = start.loads.keys() & ({*self._targets} - start.leaving | {leaving})
        for number in count():
            placing = _Round(
                start.fork(), targets, self._eligible_for, fullest_first=False, dice=Random(number)
            )
            placements = placing.place_all(orders.sample(pods, len(pods)), stop_at_first_miss=True)
            misses = [each for each in placements if each.fit is Fit.NO]
            misses += [
                Placement(each, Fit.NO, reason="another of them preempts it")
                for each in pods
                if each.pod.uid in placing.preempted
            ]
            yield next(iter(misses), None)

    def _eligible_for(self, needs: Needs) -> frozenset[str]:
        """The nodes that its selectors and tolerations allow. No placement changes those."""
        if (key := (needs.node_selector, needs.node_terms, needs.tolerations)) not in self._eligible:
            self._eligible[key] = frozenset(
                name
                for name, each in self._snapshot.nodes.items()
                if node_filters.selects_node(needs, each) and not node_filters.untolerated(needs, each)
            )
        return self._eligible[key]

    def _without(self, pods: Iterable[PodInfo], leaving: Collection[str]) -> Occupancy:
        cluster = self._kept.fork() if self._kept else Occupancy(self._snapshot, dict(self._snapshot.loads))
        cluster.cordon(leaving)
        for info in pods:
            cluster.remove(info)
            if placeholder := self._snapshot.reserved.get(info.pod.uid):
                cluster.remove(placeholder)
        return cluster


class _Round:
    """Without `dice`, each pod takes the first node that it fits on."""

    def __init__(
        self,
        cluster: Occupancy,
        targets: Collection[str],
        eligible_for: Callable[[Needs], frozenset[str]],
        fullest_first: bool,
        dice: Random | None = None,
    ) -> None:
        self._cluster, self._fullest_first, self._dice = cluster, fullest_first, dice
        self._targets = sorted(targets, key=self._rank)
        self._eligible_for, self.preempted = eligible_for, set[str]()

    def place_all(self, queue: Sequence[PodInfo], stop_at_first_miss: bool) -> list[Placement]:
        """A pod that depends on where others are gets another try once they have moved."""
        settled: list[Placement] = []
        while True:
            waiting: list[Placement] = []
            worth_retrying = False
            for placement in map(self._place, queue):
                needs = placement.info.needs
                if placement.fit is Fit.NO and (needs.affinity or needs.spreads):
                    waiting.append(placement)
                    continue
                settled.append(placement)
                if placement.fit is Fit.NO and stop_at_first_miss:
                    return settled
                worth_retrying |= bool(waiting) and placement.fit is Fit.YES
            if not worth_retrying:
                return settled + (waiting[:1] if stop_at_first_miss else waiting)
            queue = [placement.info for placement in waiting]

    def _place(self, info: PodInfo) -> Placement:
        cluster = self._cluster
        if unknowns := [*info.needs.unknowns, *volume_filters.unknown_claims(info.pod, cluster.snapshot)]:
            return Placement(info, Fit.UNKNOWN, reason="; ".join(unknowns))
        replacement = replace(info, pod=replace(info.pod, deletion_due=None))
        checks = [check for make in FILTERS for check in make(replacement, cluster)]
        refusals: dict[str, Sequence[str]] = {}
        if name := self._choose(replacement, checks, refusals):
            self._settle(replacement, name)
            return Placement(info, Fit.YES, name)
        for name in self._targets if info.needs.may_preempt else ():
            if victims := _victims(info, checks, cluster.loads[name]):
                self._settle(replacement, name, victims)
                return Placement(info, Fit.YES, name)
        if devices := sorted(filter(cluster.snapshot.may_come_from_dra, info.needs.requests)):
            for load in (with_plenty(cluster.loads[name], devices) for name in self._targets):
                if not _refusal(checks, load) or (info.needs.may_preempt and _victims(info, checks, load)):
                    return Placement(info, Fit.UNKNOWN, reason=f"it may get {', '.join(devices)} from DRA")
        for name in cluster.loads.keys() - refusals.keys():
            refusals[name] = _refusal(checks, cluster.loads[name]) or ("node(s) were not eligible",)
        return Placement(info, Fit.NO, reason=_summary(refusals.values()))

    def _choose(self, info: PodInfo, checks: Sequence[Check], refusals: dict[str, Sequence[str]]) -> str:
        """Fills in `refusals` for the nodes that it looks at."""
        loads, placeholder = self._cluster.loads, self._cluster.snapshot.reserved.get(info.pod.uid)
        reserved = placeholder.node if placeholder and placeholder.node not in self._cluster.leaving else ""
        if reserved in loads and not _refusal(checks, loads[reserved]):
            return reserved
        fitting, untainted = [], 0
        for name in filter(self._eligible_for(info.needs).__contains__, self._targets):
            refusals[name] = _refusal(checks, loads[name])
            if not refusals[name]:
                fitting.append(name)
                untainted += not soft_taints(info, loads[name])
            if fitting and (not self._dice or untainted >= MOST_COMPARED or len(refusals) >= MOST_LOOKED_AT):
                break
        return (
            best_node(info, fitting, self._cluster, self._dice)
            if fitting and self._dice
            else next(iter(fitting), "")
        )

    def _settle(self, info: PodInfo, name: str, victims: Sequence[PodInfo] = ()) -> None:
        for victim in victims:
            self._cluster.remove(victim)
            self.preempted.add(victim.pod.uid)
        self._cluster.add(info, name)
        if name in self._targets:
            self._targets.remove(name)
            insort(self._targets, name, key=self._rank)

    def _rank(self, name: str) -> tuple[float, str]:
        """Fullest is as k8s-spot-rescheduler had it, and emptiest as the scheduler scores it."""
        load = self._cluster.loads[name]
        return -load.used.get("cpu", 0) if self._fullest_first else load.fullness, name


def runs_only_there(info: PodInfo, snapshot: Snapshot) -> bool:
    """Whether no other node would take the pod however much room it had, so that it waits for its own.

    Its volume or its affinity names the node, or it is a StatefulSet's and has a sibling on every other host.
    """
    pod = info.pod
    terms = [
        *info.needs.node_terms,
        *(term for each in volume_filters.volumes_of(pod, snapshot) for term in each.node_terms),
    ]
    wanted = [
        *info.needs.node_selector.requirements,
        *(each for term in terms for each in term.labels.requirements),
    ]
    names_a_node = any(term.fields.requirements for term in terms) or any(
        each.operator == "In" and each.key.endswith(("/hostname", "/node", "/nodename")) for each in wanted
    )
    is_one_a_host = (
        pod.controller
        and pod.controller.is_builtin("StatefulSet")
        and (
            info.needs.ports
            or any(each.topology_key.endswith("/hostname") for each in info.needs.anti_affinity)
        )
    )
    if not (names_a_node or is_one_a_host):
        return False
    cluster = Occupancy(snapshot, dict(snapshot.loads))
    checks = [check for make in FILTERS if make not in _PASSING for check in make(info, cluster)]
    return all(_refusal(checks, load) for name, load in cluster.loads.items() if name != info.node)


def _turn(info: PodInfo) -> tuple[int, int, int, str]:
    """Largest first, but placeholders last, so that no pod preempts one that was placed with it."""
    memory = info.needs.requests.get("memory", 0)
    return -min(info.pod.priority, 0), -info.cpu, -memory, str(info.pod)


def _refusal(checks: Sequence[Check], load: NodeLoad) -> Sequence[str]:
    for check in checks:
        if reasons := check(load):
            return reasons
    return ()


def _victims(info: PodInfo, checks: Sequence[Check], load: NodeLoad) -> Sequence[PodInfo]:
    """The placeholders that must go for the pod to fit; none if that would not help."""
    victims = [each for each in load.placeholders if each.pod.priority < info.pod.priority]
    if not victims or _refusal(checks, without(load, victims)):
        return ()
    for spared in sorted(victims, key=_turn):
        others = [each for each in victims if each is not spared]
        if not _refusal(checks, without(load, others)):
            victims = others
    return victims


def _summary(refusals: Collection[Sequence[str]]) -> str:
    if not refusals:
        return "no nodes available to schedule pods"
    counts = Counter(reason for reasons in refusals for reason in reasons)
    listed = ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items()))
    return f"0/{len(refusals)} nodes are available: {listed}."
