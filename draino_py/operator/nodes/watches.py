"""The leader's watches on everything but nodes, each running only while a setting needs it."""

from draino_py.cluster.client.api import Api
from draino_py.cluster.client.informer import Informer
from draino_py.cluster.pause import pause_switch
from draino_py.cluster.pods import unfinished_pods, unschedulable_pods
from draino_py.core.lifecycle.cache import NodeCache
from draino_py.core.lifecycle.cluster_state import ClusterState, Pause, blocking_by_node
from draino_py.core.lifecycle.steps import Plan
from draino_py.core.policy.settings import pause_name
from draino_py.core.values.selectors import Selector
from draino_py.operator.nodes.capacity import CapacityChecker
from draino_py.operator.policies.policy_watch import PolicyWatch
from draino_py.operator.policies.status import StatusWriter
from draino_py.operator.runtime.tasks import TaskFactory
from draino_py.operator.runtime.wakeup import Wakeup


class Watches:
    def __init__(
        self,
        api: Api,
        cache: NodeCache,
        namespace: str,
        policies: PolicyWatch,
        status: StatusWriter,
        wakeup: Wakeup,
    ) -> None:
        self._api, self._cache, self._wakeup = api, cache, wakeup
        self._policies, self._status = policies if cache.config.reads_policies else None, status
        self._pause = pause_switch(api, namespace, pause_name(cache.config.owner))
        self._pending = unschedulable_pods(api)
        self._blocking: dict[Selector, Informer[tuple[str, str]]] = {}
        self._capacity = CapacityChecker(api, cache.config, wakeup)
        for informer in (self._pause, self._pending):
            informer.listeners.add(wakeup.wake)
        self.reconfigure()

    def reconfigure(self) -> None:
        config, known = self._cache.config, self._blocking
        self._blocking = {
            each: known.get(each) or unfinished_pods(self._api, each) for each in config.blocking_selectors
        }
        for informer in self._blocking.values():
            informer.listeners.add(self._wakeup.wake)
        if self._capacity.protected_keys != config.protected_keys:
            self._capacity = CapacityChecker(self._api, config, self._wakeup)

    @property
    def fresh(self) -> bool:
        """False until the pause and the policies have been read, so that no write can ignore either."""
        return self._pause.synced and (self._policies is None or self._policies.fresh)

    @property
    def failing(self) -> bool:
        return bool(self._pause.problem or (self._policies and self._policies.failing))

    @property
    def pause(self) -> Pause | None:
        return next(iter(self._pause.items.values()), None)

    def cluster_state(self) -> ClusterState:
        blocking = {selector: each.items.values() for selector, each in self._blocking.items()}
        return ClusterState(
            pause=self.pause,
            pending_pods=len(self._pending.items) if self._pending.synced else None,
            blocking_pods=blocking_by_node(blocking, self._cache.index.blocking_selector),
            unlisted=frozenset(selector for selector, each in self._blocking.items() if not each.synced),
            capacity=self._capacity.capacity,
            failures={
                "--max-pending-pods": self._pending.failure,
                "--blocking-pod-selector": max(
                    (each.failure for each in self._blocking.values()), default=""
                ),
                "--require-capacity": self._capacity.failure,
            },
        )

    def planned(self, plan: Plan) -> None:
        if self._policies:
            self._status.planned(self._cache.config, plan)

    def tasks(self, plan: Plan) -> dict[object, TaskFactory]:
        tasks: dict[object, TaskFactory] = {"pause": self._pause.run}
        tasks |= {informer: informer.run for informer in self._blocking.values()}
        if self._policies:
            tasks |= {"policies": self._policies.run, "status": self._status.run}
        if self._cache.config.counts_pending_pods:
            tasks["pending"] = self._pending.run
        if plan.may_need_capacity:
            self._capacity.ask(plan.capacity_query)
            tasks[self._capacity] = self._capacity.run
        return tasks
