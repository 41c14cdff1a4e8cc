"""Which on-demand node to empty next, and why not the others."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from draino_py.core.diagnosis import diagnose
from draino_py.core.labels import RequiredLabels
from draino_py.core.moments import doubling
from draino_py.core.node import Node
from draino_py.core.placement import Fit, Host, Placement, Simulator, Snapshot, Tenant
from draino_py.core.pod import Budget, Controller
from draino_py.core.pod_rules import SAFE_TO_EVICT_ANNOTATION, is_daemon, is_mirror, unsafe_to_evict
from draino_py.core.policy import PodPolicy, Policy
from draino_py.core.record import Phase
from draino_py.core.text import plain

LONGEST_NODE_BACKOFF = timedelta(minutes=10)
LEAST_BOUNCE_BACKOFF = timedelta(minutes=10)
LONGEST_BOUNCE_BACKOFF = timedelta(hours=24)
# How long after a move a new pod on an on-demand node counts as the moved one coming back.
BOUNCE_WINDOW = timedelta(minutes=10)


@dataclass(frozen=True, slots=True)
class NodeType:
    flag: str  # As written, since the metrics' label is that.
    labels: RequiredLabels


@dataclass(frozen=True, slots=True)
class Rules:
    on_demand: NodeType
    spot: NodeType
    pods: PodPolicy
    interval: timedelta
    drain_delay: timedelta
    # It stays: moving it would lose the memory of bounces, and so could go on for ever.
    own_pod: str | None = None

    def type_of(self, host: Host) -> NodeType | None:
        """A node with both labels is a spot node."""
        return next(
            (each for each in (self.spot, self.on_demand) if each.labels.matches(host.node.labels)), None
        )


@dataclass(frozen=True, slots=True)
class Verdict:
    host: Host
    moves: tuple[Placement, ...] = ()
    obstacle: str = ""


@dataclass(slots=True)
class _Setback:
    count: int = 0
    until: datetime | None = None

    def extend(self, first: timedelta, most: timedelta, now: datetime) -> None:
        self.count += 1
        self.until = now + doubling(first, self.count, max(first, most))


@dataclass(slots=True)
class Setbacks:
    """What has not worked, so that it is not tried again at once."""

    nodes: dict[str, _Setback] = field(default_factory=dict)
    bounces: dict[Controller, _Setback] = field(default_factory=dict)
    # For each controller whose pods were moved: until when to watch it, and its pods on on-demand nodes then.
    moved: dict[Controller, tuple[datetime, set[str]]] = field(default_factory=dict)

    def node_failed(self, host: Host, rules: Rules, now: datetime) -> None:
        self.nodes.setdefault(host.node.uid, _Setback()).extend(2 * rules.interval, LONGEST_NODE_BACKOFF, now)

    def note_move(self, verdict: Verdict, snapshot: Snapshot, rules: Rules, now: datetime) -> None:
        on_demand = _on_demand_pods(snapshot, rules)
        for move in verdict.moves:
            if controller := move.tenant.pod.controller:
                self.moved[controller] = (
                    now + rules.pods.deadline + BOUNCE_WINDOW,
                    on_demand.get(controller, set()),
                )

    def review(self, snapshot: Snapshot, rules: Rules, now: datetime) -> None:
        on_demand = _on_demand_pods(snapshot, rules) if self.moved else {}
        for controller, (until, before) in list(self.moved.items()):
            if on_demand.get(controller, set()) - before:
                first = max(2 * rules.drain_delay, LEAST_BOUNCE_BACKOFF)
                self.bounces.setdefault(controller, _Setback()).extend(first, LONGEST_BOUNCE_BACKOFF, now)
                del self.moved[controller]
            elif until < now:
                del self.moved[controller]
        uids = {host.node.uid for host in snapshot.hosts.values()}
        self.nodes = {uid: setback for uid, setback in self.nodes.items() if uid in uids}
        self.bounces = {
            key: each for key, each in self.bounces.items() if _lasts(each, now - LONGEST_BOUNCE_BACKOFF)
        }


def _lasts(setback: _Setback | None, now: datetime) -> bool:
    return setback is not None and setback.until is not None and now < setback.until


def _on_demand_pods(snapshot: Snapshot, rules: Rules) -> dict[Controller, set[str]]:
    pods: dict[Controller, set[str]] = {}
    for name, host in snapshot.hosts.items():
        if rules.type_of(host) is rules.on_demand:
            for tenant in snapshot.tenants_on(name):
                if tenant.pod.controller:
                    pods.setdefault(tenant.pod.controller, set()).add(tenant.pod.uid)
    return pods


def counts(tenant: Tenant) -> bool:
    return not (is_daemon(tenant.pod) or is_mirror(tenant.pod))


def draino_objects(hosts: Iterable[Host], emptying: str = "") -> str:
    for node in (host.node for host in hosts):
        if node.own_record and node.own_record.phase is Phase.DRAINING:
            return f"draino is draining {node.name}"
        if node.name == emptying and node.hold:
            return f"the node has the annotation {node.hold}"
    return ""


def faulty_nodes(hosts: Iterable[Host], draino: Policy | None, now: datetime) -> list[Node]:
    """Those that draino will cordon when their turn comes."""
    if draino is None:
        return []
    waiting = (host.node for host in hosts if not host.node.unschedulable)
    selected = (node for node in waiting if draino.node_filter.matches(node.labels))
    return [node for node in selected if diagnose(node, None, draino, now).offending]


def a_pod_is_unschedulable(snapshot: Snapshot) -> str:
    """Placeholders of negative priority are meant to be pushed out, and to wait."""
    for tenant in snapshot.pending:
        if tenant.unschedulable and tenant.pod.priority >= 0:
            return f"the pod {tenant.pod} is unschedulable"
    return ""


def survey(
    snapshot: Snapshot,
    budgets: Collection[Budget],
    setbacks: Setbacks,
    rules: Rules,
    now: datetime,
    faulty: Collection[str] = (),
) -> Iterator[Verdict]:
    """Judges on-demand nodes from the least requested CPU up. The caller stops at the first it can use."""
    usable = [
        host
        for host in snapshot.hosts.values()
        if host.ready and not (host.node.unschedulable or host.node.leaving)
    ]
    targets = [
        host.node.name
        for host in usable
        if rules.type_of(host) is rules.spot and host.node.name not in faulty
    ]
    simulator = Simulator(snapshot, targets, fullest_first=True)
    by_namespace: dict[str, list[Budget]] = {}
    for budget in budgets:
        by_namespace.setdefault(budget.namespace, []).append(budget)
    sources = [host for host in usable if rules.type_of(host) is rules.on_demand and not host.node.hold]
    for host in sorted(sources, key=lambda host: (snapshot.requested_cpu(host.node.name), host.node.name)):
        tenants = [each for each in snapshot.tenants_on(host.node.name) if _is_to_move(each, rules)]
        if not tenants or _lasts(setbacks.nodes.get(host.node.uid), now):
            continue
        obstacle = _pod_obstacle(tenants, setbacks, rules.pods, now) or _budget_obstacle(
            tenants, by_namespace
        )
        moves = (
            [] if obstacle else simulator.place(tenants, leaving=[host.node.name], stop_at_first_miss=True)
        )
        obstacle = obstacle or _placement_obstacle(moves)
        yield Verdict(host, obstacle=plain(obstacle, 1000)) if obstacle else Verdict(host, tuple(moves))


def _is_to_move(tenant: Tenant, rules: Rules) -> bool:
    selector = rules.pods.pod_selector
    selected = selector is None or selector.matches(tenant.pod.labels)
    return selected and counts(tenant) and not tenant.pod.deletion_due and str(tenant.pod) != rules.own_pod


def _pod_obstacle(tenants: list[Tenant], setbacks: Setbacks, policy: PodPolicy, now: datetime) -> str:
    for pod in (tenant.pod for tenant in tenants):
        if unsafe_to_evict(pod, policy):
            return f"{pod} is annotated {SAFE_TO_EVICT_ANNOTATION}=false"
        if pod.controller is None and not policy.evict_unreplicated_pods:
            return f"{pod} is not replicated (use --delete-non-replicated-pods)"
        if pod.controller and _lasts(setbacks.bounces.get(pod.controller), now):
            owner = f"{pod.controller.kind} {pod.namespace}/{pod.controller.name}"
            return f"moved pods of the {owner} landed on on-demand nodes again; make them prefer spot nodes"
    return ""


def _budget_obstacle(tenants: list[Tenant], budgets: Mapping[str, list[Budget]]) -> str:
    needed: Counter[Budget] = Counter()
    for pod in (tenant.pod for tenant in tenants):
        covering = [budget for budget in budgets.get(pod.namespace, ()) if budget.covers(pod)]
        if len(covering) > 1:
            return f"{pod} is under more than one disruption budget"
        needed.update(covering)
    for budget, pods in needed.items():
        if pods > budget.disruptions_allowed:
            return (
                f"the disruption budget {budget} allows {budget.disruptions_allowed} of the {pods} evictions"
            )
    return ""


def _placement_obstacle(moves: list[Placement]) -> str:
    for move in moves:
        if move.fit is Fit.NO:
            return f"{move.tenant.pod} fits on no spot node: {move.reason}"
        if move.fit is Fit.UNKNOWN:
            return f"cannot tell where {move.tenant.pod} would land: {move.reason}"
    return ""
