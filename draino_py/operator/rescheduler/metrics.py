"""k8s-spot-rescheduler's metrics, under its names. A deleted node's series go with it."""

from collections import Counter as Tally
from collections.abc import Iterator, Mapping

from prometheus_client import Counter, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from draino_py.core.drain.attempts import Result
from draino_py.core.rescheduler.rescheduling import Rules
from draino_py.operator.reporting.metrics import new_registry


class Metrics(Collector):
    def __init__(self, rules: Rules) -> None:
        self._types = (rules.on_demand.flag, rules.spot.flag)
        # For each node, its type and how many pods it has.
        self._census: Mapping[str, tuple[str, int]] = {}
        self._drains: Tally[tuple[str, str]] = Tally()
        self.registry = new_registry()
        self.registry.register(self)
        self._evicted = Counter(
            "spot_rescheduler_evicted_pods_total", "Evicted pods.", registry=self.registry
        )

    def show(self, census: Mapping[str, tuple[str, int]]) -> None:
        self._census = census
        self._drains = Tally({key: number for key, number in self._drains.items() if key[1] in census})

    def count_drain(self, node: str, *, succeeded: bool) -> None:
        self._drains["Success" if succeeded else "Failure", node] += 1

    def count_eviction(self, result: Result) -> None:
        self._evicted.inc(result is Result.EVICTED)

    def collect(self) -> Iterator[Metric]:
        nodes = GaugeMetricFamily(
            "spot_rescheduler_nodes_count", "On-demand or spot nodes.", labels=["node_type"]
        )
        pods = GaugeMetricFamily(
            "spot_rescheduler_node_pods_count", "Pods that a drain would move.", labels=["node_type", "node"]
        )
        drains = CounterMetricFamily(
            "spot_rescheduler_node_drain_total",
            "Drains, by Success or Failure.",
            labels=["drain_state", "node"],
        )
        types = Tally(type_ for type_, _ in self._census.values())
        for type_ in self._types:
            nodes.add_metric([type_], types[type_])
        for node, (type_, number) in self._census.items():
            pods.add_metric([type_, node], number)
        for labels, number in self._drains.items():
            drains.add_metric(labels, number)
        yield from (nodes, pods, drains)
