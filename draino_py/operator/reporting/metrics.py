"""Every metric of the operator. Those that name a node or a pod have a bound on their series."""

from collections import Counter as Tally
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from itertools import islice, product

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.registry import Collector

from draino_py.core.drain.attempts import Result
from draino_py.core.lifecycle.plan import Plan
from draino_py.core.lifecycle.stages import Stage
from draino_py.core.lifecycle.waits import REASONS, Reason
from draino_py.core.objects.attempts import Ending, Kind
from draino_py.core.objects.node_roll import RollStatus
from draino_py.core.policy.settings import Policy
from draino_py.operator.reporting.named_nodes import MOST_NAMED, late_bookings, named_nodes
from draino_py.operator.runtime.wakeup import now

SUCCEEDED, FAILED = "succeeded", "failed"
DRAIN_SECONDS = (1, 5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600)
MOST_HOLDING_PODS = 50
MOST_NAMESPACES = 100
RECOVERY_SECONDS = (60, 300, 600, 1200, 1800, 3600, 7200, 14400, 43200, 86400)


def new_registry() -> CollectorRegistry:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    return registry


def _fill(gauge: Gauge, series: Iterable[tuple[tuple[str, ...], int]]) -> None:
    gauge.clear()
    for labels, value in series:
        gauge.labels(*labels).set(value)


class Metrics(Collector):
    """Every series exists from the start, so `increase` sees its first count. A standby's gauges are 0."""

    def __init__(
        self, is_leading: Callable[[], bool], is_paused: Callable[[], bool], *, dry_run: bool
    ) -> None:
        self._plan, self._policies = Plan(), list[Policy]()
        self.registry = registry = new_registry()
        registry.register(self)
        self.cordoned = self._results("draino_cordoned_nodes_total", "Cordons.")
        self.uncordoned = self._results("draino_uncordoned_nodes_total", "Uncordons.")
        self.scheduled = self._results("draino_drain_scheduled_nodes_total", "Drains put in the queue.")
        self.drained = self._results("draino_drained_nodes_total", "Drains that ended.")
        self.drain_seconds = Histogram(
            "draino_drain_duration_seconds",
            "From a drain's start to its end.",
            ["result"],
            registry=registry,
            buckets=DRAIN_SECONDS,
        )
        self.recovery_seconds = Histogram(
            "draino_recovery_duration_seconds",
            "From a fault to the node's return to service.",
            registry=registry,
            buckets=RECOVERY_SECONDS,
        )
        self.attempts = Counter(
            "draino_repair_attempts_total",
            "Steps and checks that ended.",
            ["kind", "result"],
            registry=registry,
        )
        for series in product(
            (Kind.STEP, Kind.CHECK, Kind.GATE), (Ending.SUCCEEDED, Ending.FAILED, Ending.TIMED_OUT)
        ):
            self.attempts.labels(*series)
        self._evictions = Counter(
            "draino_evictions_total", "Eviction requests.", ["outcome"], registry=registry
        )
        self._messages = Counter(
            "draino_webhook_messages_total", "Messages for --webhook-url.", ["result"], registry=registry
        )
        self._pods_left = Gauge(
            "draino_pods_left", "Workload pods still on drained nodes.", registry=registry
        )
        self._nodes = Gauge("draino_nodes", "Nodes that it looks after.", ["state"], registry=registry)
        self._held = Gauge(
            "draino_held_nodes", "Nodes that wait for a limit or a person.", ["reason"], registry=registry
        )
        self._longest_wait = Gauge(
            "draino_longest_wait_seconds",
            "The longest that a node has had one routine reason to wait.",
            ["reason"],
            registry=registry,
        )
        self._named = Gauge(
            "draino_node_wait_seconds",
            "How long a node has had its reason to wait. It names up to 100 nodes. "
            "The cause is fault, request, roll, or canary for a canary that has failed.",
            ["node", "state", "reason", "cause"],
            registry=registry,
        )
        self._node_pods_left = Gauge(
            "draino_node_pods_left",
            "The same as draino_pods_left, for up to 100 nodes.",
            ["node"],
            registry=registry,
        )
        self._late = Gauge(
            "draino_booking_late_seconds",
            "By how much a booked drain, or the return of its node, is late.",
            ["node", "what"],
            registry=registry,
        )
        # By UID: what each node waits for, and since when.
        self.waiting: dict[str, tuple[Reason, datetime]] = {}
        self._roll_nodes = Gauge(
            "draino_roll_nodes", "Nodes of the rolls that are under way.", ["turn"], registry=registry
        )
        self._noderoll_nodes = Gauge(
            "draino_noderoll_nodes", "Nodes of a NodeRoll.", ["roll", "state"], registry=registry
        )
        self._noderoll_failed = Gauge(
            "draino_noderoll_failed",
            "1 while a NodeRoll has stopped, or cannot be used.",
            ["roll"],
            registry=registry,
        )
        self._noderoll_wait = Gauge(
            "draino_noderoll_wait_seconds",
            "How long a NodeRoll has waited for one thing, with no node done meanwhile.",
            ["roll", "reason"],
            registry=registry,
        )
        self._rolls: Mapping[str, RollStatus] = {}
        # By roll: how many nodes were done, and since when.
        self._roll_progress: dict[str, tuple[int, datetime]] = {}
        self._pod_delay = Gauge(
            "draino_pod_delay_seconds",
            "The longest that a pod of a namespace has now held a node.",
            ["pod_namespace"],
            registry=registry,
        )
        self._holding_pods = Gauge(
            "draino_holding_pods",
            "The seconds for which a pod has now held its node: one pod a node, and the longest waits only.",
            ["node", "pod"],
            registry=registry,
        )
        self._pool_nodes = Gauge(
            "draino_policy_nodes", "Nodes of a DrainPolicy.", ["policy", "state"], registry=registry
        )
        self._pool_ready = Gauge(
            "draino_policy_ready",
            "1 while a DrainPolicy can be used, its repairs included.",
            ["policy"],
            registry=registry,
        )
        self._pool_drains = Counter(
            "draino_policy_drains_total",
            "A DrainPolicy's drains that ended.",
            ["policy", "result"],
            registry=registry,
        )
        self._pools: set[str] = set()
        self._gauge("draino_leader", "1 on the replica that leads.", is_leading)
        self._gauge("draino_paused", "1 on the leader while the cluster-wide pause is on.", is_paused)
        self._gauge(
            "draino_repair_breakers_open",
            "Repair breakers that are open.",
            lambda: len(self._plan.open_breakers),
        )
        self._gauge("draino_dry_run", "1 under --dry-run.", lambda: dry_run)
        self._gauge(
            "draino_oldest_waiting_node_age_seconds",
            "The longest that any node has waited for its cordon or its drain.",
            lambda: max((now() - self._oldest_wait).total_seconds(), 0) if self._oldest_wait else 0,
        )
        for result in (SUCCEEDED, FAILED):
            self.drain_seconds.labels(result)
        for result in ("sent", "dropped"):
            self._messages.labels(result)
        for outcome in Result:
            self._evictions.labels(outcome)
        self._oldest_wait: datetime | None = None

    def count_eviction(self, result: Result) -> None:
        self._evictions.labels(result).inc()

    def count_message(self, result: str) -> None:
        self._messages.labels(result).inc()

    def count_drain(self, result: str, seconds: float, policy: str) -> None:
        self.drained.labels(result).inc()
        self.drain_seconds.labels(result).observe(seconds)
        if policy in self._pools:
            self._pool_drains.labels(policy, result).inc()

    def show(self, plan: Plan, pools: Sequence[Policy], rolls: Mapping[str, RollStatus]) -> None:
        self._plan, self._policies, before, moment = (
            plan,
            [each for each in pools if each.name in plan.pools],
            self.waiting,
            now(),
        )
        reasons = ((each.node.uid, each.wait.reason) for each in plan.statuses if each.wait)
        self.waiting = {
            uid: before[uid] if before.get(uid, (None,))[0] is reason else (reason, moment)
            for uid, reason in reasons
        }
        self._rolls, known = rolls, self._roll_progress
        self._roll_progress = {
            name: known[name] if known.get(name, (None,))[0] == each.done else (each.done, moment)
            for name, each in rolls.items()
        }
        gone, self._pools = self._pools, {pool.name for pool in pools}
        for name in gone - self._pools:
            for metric in (self._pool_nodes, self._pool_ready, self._pool_drains):
                metric.remove_by_labels({"policy": name})

    def collect(self) -> Iterable[Metric]:
        """Registered first, to set the gauges: plans are far more frequent than scrapes."""
        self._show_pools(self._plan, self._policies)
        self._show_nodes(self._plan)
        self._show_rolls()
        self._show_holds(self._plan)
        since = {uid: each for uid, (_, each) in self.waiting.items()}
        _fill(self._named, named_nodes(self._plan, since, now()))
        _fill(self._late, late_bookings(self._plan, now()))
        return ()

    def _show_nodes(self, plan: Plan) -> None:
        drained = (
            (each.node.name, each.node.own_record) for each in plan.statuses if each.state is Stage.DRAINED
        )
        left = [((name,), each.outcome.pods_left) for name, each in drained if each and each.outcome]
        self._pods_left.set(sum(pods for _, pods in left))
        _fill(self._node_pods_left, sorted(each for each in left if each[1])[:MOST_NAMED])
        states = Tally(status.state for status in plan.statuses) + Tally({Stage.HEALTHY: plan.healthy})
        reasons = Tally(status.wait.reason for status in plan.statuses if status.wait)
        for state in Stage:
            self._nodes.labels(state).set(states[state])
        for reason in REASONS.values():
            if not reason.is_routine:
                self._held.labels(reason).set(reasons[reason])
            elif reason.command:
                began = min((since for each, since in self.waiting.values() if each is reason), default=now())
                self._longest_wait.labels(reason).set(int((now() - began).total_seconds()))
        self._oldest_wait = min(filter(None, (each.waiting_since for each in plan.statuses)), default=None)

    def _show_rolls(self) -> None:
        for gauge in (self._noderoll_nodes, self._noderoll_failed, self._noderoll_wait):
            gauge.clear()
        turns = Tally[str]()
        for name, each in self._rolls.items():
            for state in ("waiting", "current", "done", "failed", "withdrawn"):
                self._noderoll_nodes.labels(name, state).set(getattr(each, state))
            self._noderoll_failed.labels(name).set(bool(each.condition("Failed")))
            if each.waited.reason and each.waited.since:
                since = max(each.waited.since, self._roll_progress[name][1])
                self._noderoll_wait.labels(name, each.waited.reason).set(int((now() - since).total_seconds()))
            if not each.completed_at:
                turns.update(
                    waiting=each.waiting,
                    current=each.current + each.failed,
                    done=each.done,
                    cancelled=each.withdrawn,
                )
        for turn in ("waiting", "current", "done", "cancelled"):
            self._roll_nodes.labels(turn).set(turns[turn])

    def _show_holds(self, plan: Plan) -> None:
        oldest: dict[str, datetime] = {}
        holds = sorted(plan.holds.items(), key=lambda each: each[1].since)
        self._holding_pods.clear()
        for node, hold in holds[:MOST_HOLDING_PODS]:
            self._holding_pods.labels(node, hold.asks[0].pod).set(
                max(int((now() - hold.since).total_seconds()), 0)
            )
        for _, hold in holds:
            for ask in hold.asks:
                oldest.setdefault(ask.namespace, hold.since)
        self._pod_delay.clear()
        for namespace, since in islice(oldest.items(), MOST_NAMESPACES):
            self._pod_delay.labels(namespace).set(max(int((now() - since).total_seconds()), 0))

    def _show_pools(self, plan: Plan, pools: Sequence[Policy]) -> None:
        for pool in pools:
            counts = plan.pools[pool.name]
            tally = counts.states + Tally({Stage.HEALTHY: counts.selected - counts.states.total()})
            for state in Stage:
                self._pool_nodes.labels(pool.name, state).set(tally[state])
            for result in (SUCCEEDED, FAILED):
                self._pool_drains.labels(pool.name, result)
            self._pool_ready.labels(pool.name).set(
                not (pool.problem or pool.repair_problem or counts.obstacle)
            )

    def _gauge(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        Gauge(name, meaning, registry=self.registry).set_function(read)

    def _results(self, name: str, meaning: str) -> Counter:
        counter = Counter(name, meaning, ["result"], registry=self.registry)
        for result in (SUCCEEDED, FAILED):
            counter.labels(result)
        return counter
