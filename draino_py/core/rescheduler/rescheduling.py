"""Which on-demand node to empty next, and why not the others."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from draino_py.core.drain.asks import asks_of
from draino_py.core.drain.delays import hold_of
from draino_py.core.drain.pod_rules import (
    CLUSTER_API_LABEL,
    SAFE_TO_EVICT_ANNOTATION,
    is_daemon,
    is_mirror,
    is_skipped,
    unsafe_to_evict,
)
from draino_py.core.lifecycle.health import diagnose
from draino_py.core.lifecycle.observations import observed
from draino_py.core.objects.node import Node
from draino_py.core.objects.pod import Budget, BudgetIndex, Controller
from draino_py.core.objects.record import Phase
from draino_py.core.placement import Fit, Placement, PodInfo, Simulator, Snapshot
from draino_py.core.policy.flags import duration, option
from draino_py.core.policy.settings import Config, PodPolicy
from draino_py.core.text import plain
from draino_py.core.values.labels import RequiredLabels, parse_node_label, require_labels
from draino_py.core.values.times import doubling

LONGEST_NODE_BACKOFF = timedelta(minutes=10)
LEAST_BOUNCE_BACKOFF = timedelta(minutes=10)
LONGEST_BOUNCE_BACKOFF = timedelta(hours=24)
# How long after a move a new pod on an on-demand node counts as the moved one coming back.
BOUNCE_WINDOW = timedelta(minutes=10)


@dataclass(frozen=True, slots=True)
class NodeType:
    flag: str  # As written, since the metrics' label is that.
    labels: RequiredLabels


def parse_node_type(text: str) -> NodeType:
    return NodeType(text.strip(), require_labels([parse_node_label(text if "=" in text else f"{text}=")]))


@dataclass(frozen=True, slots=True)
class Rules:
    pods: PodPolicy
    on_demand: NodeType = option(
        "KEY[=VALUE]",
        parse_node_type,
        "The nodes to empty.",
        "kubernetes.io/role=worker",
        "on-demand-node-label",
    )
    spot: NodeType = option(
        "KEY[=VALUE]",
        parse_node_type,
        "The nodes to fill.",
        "kubernetes.io/role=spot-worker",
        "spot-node-label",
    )
    interval: timedelta = duration("10s", "How often it looks.", "housekeeping-interval")
    drain_delay: timedelta = duration("10m", "Pause after a drain.", "node-drain-delay")
    # It stays: moving it would lose the memory of bounces, and so could go on for ever.
    own_pod: str | None = None

    def type_of(self, node: Node) -> NodeType | None:
        """A node with both labels is a spot node."""
        return next((each for each in (self.spot, self.on_demand) if each.labels.matches(node.labels)), None)


@dataclass(frozen=True, slots=True)
class Verdict:
    node: Node
    moves: tuple[Placement, ...] = ()
    obstacle: str = ""


@dataclass(slots=True)
class _Backoff:
    count: int = 0
    until: datetime | None = None

    def extend(self, first: timedelta, most: timedelta, now: datetime) -> None:
        self.count += 1
        self.until = now + doubling(first, self.count, max(first, most))


@dataclass(slots=True)
class Backoffs:
    """What has not worked, so that it is not tried again at once."""

    nodes: dict[str, _Backoff] = field(default_factory=dict)
    bounces: dict[Controller, _Backoff] = field(default_factory=dict)
    # For each controller whose pods were moved: until when to watch it, and its pods on on-demand nodes then.
    moved: dict[Controller, tuple[datetime, set[str]]] = field(default_factory=dict)

    def node_failed(self, node: Node, rules: Rules, now: datetime) -> None:
        self.nodes.setdefault(node.uid, _Backoff()).extend(2 * rules.interval, LONGEST_NODE_BACKOFF, now)

    def note_move(self, verdict: Verdict, snapshot: Snapshot, rules: Rules, now: datetime) -> None:
        owners = {owner for move in verdict.moves if (owner := move.info.pod.controller)}
        on_demand = _on_demand_pods(snapshot, rules, owners)
        for owner in owners:
            self.moved[owner] = now + rules.pods.deadline + BOUNCE_WINDOW, on_demand.get(owner, set())

    def review(self, snapshot: Snapshot, rules: Rules, now: datetime) -> None:
        on_demand = _on_demand_pods(snapshot, rules, self.moved) if self.moved else {}
        for controller, (until, before) in list(self.moved.items()):
            if on_demand.get(controller, set()) - before:
                first = max(2 * rules.drain_delay, LEAST_BOUNCE_BACKOFF)
                self.bounces.setdefault(controller, _Backoff()).extend(first, LONGEST_BOUNCE_BACKOFF, now)
                del self.moved[controller]
            elif until < now:
                del self.moved[controller]
        uids = {node.uid for node in snapshot.nodes.values()}
        self.nodes = {uid: backoff for uid, backoff in self.nodes.items() if uid in uids}
        self.bounces = {
            key: each for key, each in self.bounces.items() if _lasts(each, now - LONGEST_BOUNCE_BACKOFF)
        }


def _lasts(backoff: _Backoff | None, now: datetime) -> bool:
    return backoff is not None and backoff.until is not None and now < backoff.until


def _on_demand_pods(
    snapshot: Snapshot, rules: Rules, owners: Collection[Controller]
) -> dict[Controller, set[str]]:
    pods: dict[Controller, set[str]] = {}
    for info in snapshot.pods_of(owners):
        node = snapshot.nodes.get(info.node)
        if info.pod.controller and node and rules.type_of(node) is rules.on_demand:
            pods.setdefault(info.pod.controller, set()).add(info.pod.uid)
    return pods


def counts(info: PodInfo) -> bool:
    return not (is_daemon(info.pod) or is_mirror(info.pod))


def draino_objection(nodes: Iterable[Node], emptying: str = "") -> str:
    for node in nodes:
        if node.own_record and node.own_record.phase is Phase.DRAINING:
            return f"draino is draining {node.name}"
        if node.name == emptying and node.hold:
            return f"the node has the annotation {node.hold}"
    return ""


def faulty_nodes(nodes: Iterable[Node], draino: Config | None, now: datetime) -> list[Node]:
    """Those that draino will cordon when their turn comes."""
    if draino is None:
        return []
    waiting = (node for node in nodes if not node.unschedulable)
    selected = (node for node in waiting if draino.node_filter.matches(node.labels))
    return [
        node
        for node in selected
        if not (policy := draino.policy_for(node.labels)).dry_run
        and bool(
            node.request_at(now) or diagnose(observed(node, None, policy, now), None, policy, now).firing
        )
    ]


def a_pod_is_unschedulable(snapshot: Snapshot) -> str:
    """Placeholders of negative priority are meant to be pushed out, and to wait."""
    for info in snapshot.pending:
        if info.unschedulable and info.pod.priority >= 0:
            return f"the pod {info.pod} is unschedulable"
    return ""


def judge_nodes(
    snapshot: Snapshot,
    budgets: Collection[Budget],
    backoffs: Backoffs,
    rules: Rules,
    now: datetime,
    faulty: Collection[str] = (),
) -> Iterator[Verdict]:
    """Judges on-demand nodes from the least requested CPU up. The caller stops at the first it can use."""
    usable = [
        node
        for node in snapshot.nodes.values()
        if node.has_status("Ready", "True") and not (node.unschedulable or node.leaving)
    ]
    targets = [node.name for node in usable if rules.type_of(node) is rules.spot and node.name not in faulty]
    simulator = Simulator(snapshot, targets, fullest_first=True)
    index = BudgetIndex(budgets)
    sources = [node for node in usable if rules.type_of(node) is rules.on_demand and not node.hold]
    for node in sorted(sources, key=lambda node: (snapshot.requested_cpu(node.name), node.name)):
        pods = [each for each in snapshot.pods_on_node(node.name) if _is_to_move(each, rules)]
        if not pods or _lasts(backoffs.nodes.get(node.uid), now):
            continue
        obstacle = _pod_obstacle(pods, backoffs, rules.pods, now) or _budget_obstacle(pods, index)
        moves = [] if obstacle else simulator.place(pods, leaving=[node.name], stop_at_first_miss=True)
        obstacle = obstacle or _placement_obstacle(moves)
        yield Verdict(node, obstacle=plain(obstacle, 1000)) if obstacle else Verdict(node, tuple(moves))


def _is_to_move(info: PodInfo, rules: Rules) -> bool:
    selector = rules.pods.pod_selector
    selected = selector is None or selector.matches(info.pod.labels)
    return selected and counts(info) and not info.pod.deletion_due and str(info.pod) != rules.own_pod


def _pod_obstacle(pods: list[PodInfo], backoffs: Backoffs, policy: PodPolicy, now: datetime) -> str:
    for pod in (info.pod for info in pods):
        if unsafe_to_evict(pod, policy):
            return f"{pod} is annotated {SAFE_TO_EVICT_ANNOTATION}=false"
        if is_skipped(pod):
            return f"{pod} is labelled {CLUSTER_API_LABEL}=skip"
        # Saving money is no reason to give a notice, or to cut a hold short.
        if hold := hold_of(asks_of([pod], policy), policy, None, now, now):
            return f"{pod} {hold.asks[0].words}"
        if pod.controller is None and not policy.evict_unreplicated_pods:
            return f"{pod} is not replicated (use --delete-non-replicated-pods)"
        if pod.controller and _lasts(backoffs.bounces.get(pod.controller), now):
            owner = f"{pod.controller.kind} {pod.namespace}/{pod.controller.name}"
            return f"moved pods of the {owner} landed on on-demand nodes again; make them prefer spot nodes"
    return ""


def _budget_obstacle(pods: list[PodInfo], budgets: BudgetIndex) -> str:
    needed: Counter[Budget] = Counter()
    for pod in (info.pod for info in pods):
        covering = budgets.covering(pod)
        if len(covering) > 1:
            return f"{pod} is under more than one disruption budget"
        needed.update(covering)
    for budget, evictions in needed.items():
        if evictions > budget.disruptions_allowed:
            allowed = budget.disruptions_allowed
            return f"the disruption budget {budget} allows {allowed} of the {evictions} evictions"
    return ""


def _placement_obstacle(moves: list[Placement]) -> str:
    for move in moves:
        if move.fit is Fit.NO:
            return f"{move.info.pod} fits on no spot node: {move.reason}"
        if move.fit is Fit.UNKNOWN:
            return f"cannot tell where {move.info.pod} would land: {move.reason}"
    return ""
