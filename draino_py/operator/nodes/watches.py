"""The leader's watches on everything but nodes, each running only while a setting needs it."""

from draino_py.cluster.client.api import Api
from draino_py.cluster.pause import pause_switch
from draino_py.cluster.pods import unfinished_pods, unschedulable_pods
from draino_py.core.lifecycle.cluster_state import ClusterState, Pause, by_node
from draino_py.core.lifecycle.steps import Plan
from draino_py.core.policy.settings import Config, pause_name
from draino_py.core.values.selectors import Selector
from draino_py.operator.nodes.capacity import CapacityChecker
from draino_py.operator.runtime.tasks import TaskFactory
from draino_py.operator.runtime.wakeup import Wakeup


class Watches:
    def __init__(self, api: Api, config: Config, namespace: str, wakeup: Wakeup) -> None:
        self._config, rules = config, config.policy.pods
        self._pause = pause_switch(api, namespace, pause_name(config.owner))
        self._pending = unschedulable_pods(api)
        self._blocking = unfinished_pods(api, rules.blocking_pod_selector or Selector())
        self._capacity = CapacityChecker(api, rules, wakeup)
        for informer in (self._pause, self._pending, self._blocking):
            informer.listeners.add(wakeup.wake)

    @property
    def fresh(self) -> bool:
        """False until the pause ConfigMap has been read, so that no write can ignore a pause."""
        return self._pause.synced

    @property
    def failing(self) -> bool:
        return bool(self._pause.problem)

    @property
    def pause(self) -> Pause | None:
        return next(iter(self._pause.items.values()), None)

    def cluster_state(self) -> ClusterState:
        return ClusterState(
            pause=self.pause,
            pending_pods=len(self._pending.items) if self._pending.synced else None,
            blocking_pods=by_node(self._blocking.items.values()) if self._blocking.synced else None,
            capacity=self._capacity.capacity,
            failures={
                "--max-pending-pods": self._pending.failure,
                "--blocking-pod-selector": self._blocking.failure,
                "--require-capacity": self._capacity.failure,
            },
        )

    def tasks(self, plan: Plan) -> dict[object, TaskFactory]:
        tasks: dict[object, TaskFactory] = {"pause": self._pause.run}
        if self._config.limits.max_pending_pods is not None:
            tasks["pending"] = self._pending.run
        if self._config.policy.pods.blocking_pod_selector:
            tasks["blocking"] = self._blocking.run
        if plan.may_need_capacity:
            self._capacity.ask(plan.capacity_query)
            tasks["capacity"] = self._capacity.run
        return tasks
