"""Every metric of the operator. No label holds a node's or a pod's name."""

from collections import Counter as Tally
from collections.abc import Callable
from datetime import datetime

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from draino_py.core.drain.attempts import Result
from draino_py.core.lifecycle.steps import Plan, State
from draino_py.core.lifecycle.waits import GUARDED
from draino_py.operator.runtime.wakeup import now

SUCCEEDED, FAILED = "succeeded", "failed"
DRAIN_SECONDS = (1, 5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600)


def new_registry() -> CollectorRegistry:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    return registry


class Metrics:
    """Every series exists from the start, so `increase` sees its first step. A standby's gauges are 0."""

    def __init__(
        self, is_leading: Callable[[], bool], is_paused: Callable[[], bool], *, dry_run: bool
    ) -> None:
        self.registry = registry = new_registry()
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
        self._held = Gauge("draino_held_nodes", "Nodes that a guard holds.", ["reason"], registry=registry)
        self._gauge("draino_leader", "1 on the replica that leads.", is_leading)
        self._gauge("draino_paused", "1 on the leader while the cluster-wide pause is on.", is_paused)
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
        self.show(Plan())

    def count_eviction(self, result: Result) -> None:
        self._evictions.labels(result).inc()

    def count_message(self, result: str) -> None:
        self._messages.labels(result).inc()

    def show(self, plan: Plan) -> None:
        drained = (each.node.own_record for each in plan.statuses if each.state is State.DRAINED)
        self._pods_left.set(sum(record.outcome.pods_left for record in drained if record and record.outcome))
        states = Tally(status.state for status in plan.statuses)
        states[State.HEALTHY] = plan.healthy
        reasons = Tally(status.wait.reason for status in plan.statuses if status.wait)
        for state in State:
            self._nodes.labels(state).set(states[state])
        for reason in GUARDED:
            self._held.labels(reason).set(reasons[reason])
        self._oldest_wait = min(filter(None, (each.waiting_since for each in plan.statuses)), default=None)

    def _gauge(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        Gauge(name, meaning, registry=self.registry).set_function(read)

    def _results(self, name: str, meaning: str) -> Counter:
        counter = Counter(name, meaning, ["result"], registry=self.registry)
        for result in (SUCCEEDED, FAILED):
            counter.labels(result)
        return counter
