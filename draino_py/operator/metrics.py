"""Every metric of the operator. No label holds a node's or a pod's name."""

from prometheus_client import CollectorRegistry, Counter, ProcessCollector, disable_created_metrics

SUCCEEDED, FAILED = "succeeded", "failed"


def new_registry() -> CollectorRegistry:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    return registry


class Metrics:
    def __init__(self) -> None:
        self.registry = new_registry()
        self.cordoned = self._results("draino_cordoned_nodes_total", "Cordons.")
        self.uncordoned = self._results("draino_uncordoned_nodes_total", "Uncordons.")
        self.scheduled = self._results("draino_drain_scheduled_nodes_total", "Drains put in the queue.")
        self.drained = self._results("draino_drained_nodes_total", "Drains that ended.")

    def _results(self, name: str, meaning: str) -> Counter:
        counter = Counter(name, meaning, ["result"], registry=self.registry)
        for result in (SUCCEEDED, FAILED):
            counter.labels(result)  # A series that starts at 0 lets `increase` see the first one.
        return counter
