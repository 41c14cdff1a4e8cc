"""The leader's watches on everything but nodes and rolls, each running only while a setting needs it."""

from collections.abc import Mapping

from draino_py.cluster.client.api import Api
from draino_py.cluster.pause import pause_switch
from draino_py.cluster.pods import unschedulable_pods
from draino_py.core.drain.asks import Look
from draino_py.core.lifecycle.cache import NodeCache
from draino_py.core.lifecycle.cluster_state import ClusterState, Pause
from draino_py.core.lifecycle.plan import Plan
from draino_py.core.policy.settings import pause_name
from draino_py.operator.drain.pod_looks import PodLooks
from draino_py.operator.drain.returns import Returns
from draino_py.operator.nodes.capacity import CapacityChecker
from draino_py.operator.nodes.placeholders import Placeholders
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
        placeholders: Placeholders,
        looks: PodLooks,
        wakeup: Wakeup,
    ) -> None:
        self._placeholders, self._may_have_placeholders = placeholders, False
        self._looks = looks
        self._returns = Returns(api, wakeup)
        self._api, self._cache, self._wakeup, self._has_needed_capacity = api, cache, wakeup, False
        self._policies, self._status = policies if cache.config.reads_policies else None, status
        self._pause = pause_switch(api, namespace, pause_name(cache.config.owner))
        self._pending = unschedulable_pods(api)
        self._capacity = CapacityChecker(api, cache, wakeup)
        for informer in (self._pause, self._pending):
            informer.listeners.add(wakeup.wake)

    def reconfigure(self) -> None:
        config = self._cache.config
        if self._capacity.protected_keys != config.protected_keys:
            self._capacity = CapacityChecker(self._api, self._cache, self._wakeup)

    @property
    def fresh(self) -> bool:
        """False until the pause and the policies have been read, so that no write ignores one."""
        return self._pause.synced and (self._policies is None or self._policies.fresh)

    @property
    def failing(self) -> bool:
        return bool(self._pause.problem or (self._policies and self._policies.failing))

    @property
    def pause(self) -> Pause | None:
        return next(iter(self._pause.items.values()), None)

    def cluster_state(self, of_drains: Mapping[str, Look]) -> ClusterState:
        return ClusterState(
            pause=self.pause,
            pending_pods=len(self._pending.items) if self._pending.synced else None,
            look={**self._looks.looks, **of_drains}.get,
            unready=self._returns.unready,
            counted=self._returns.counted.get,
            control_plane_pods=self._returns.control_plane_pods.get,
            system_pods=self._returns.system_pods,
            capacity=self._capacity.capacity,
            failures={
                "--max-pending-pods": self._pending.failure,
                "--require-capacity": self._capacity.failure,
                "--reserve-capacity": self._placeholders.failure,
            },
        )

    def planned(self, plan: Plan) -> None:
        if self._policies:
            self._status.planned(self._cache.config, plan)

    def tasks(self, plan: Plan | None, rehearsed: Plan) -> dict[object, TaskFactory]:
        """Takes None while there can be no plan."""
        tasks: dict[object, TaskFactory] = {"pause": self._pause.run}
        if plan:
            tasks |= self._looks.tasks(plan, rehearsed) | self._returns.tasks(plan, self._looks.looks)
        if self._policies:
            tasks |= {"policies": self._policies.run, "status": self._status.run}
        if self._cache.config.counts_pending_pods:
            tasks["pending"] = self._pending.run
        plans = (plan or Plan(), rehearsed)
        # Listing every pod is by far the dearest part of an answer, so the view is kept for the next drain.
        self._has_needed_capacity = any(each.may_need_capacity for each in plans) or (
            self._has_needed_capacity and any(each.capacity_setting for each in self._cache.config.policies)
        )
        if self._has_needed_capacity:
            self._capacity.ask([each.capacity_query for each in plans if each.capacity_query])
            tasks[self._capacity] = self._capacity.run
        # It stays true, so that those of a setting that was just switched off are deleted too.
        self._may_have_placeholders = self._may_have_placeholders or (
            plan is not None and plan.may_have_placeholders
        )
        if self._may_have_placeholders:
            self._placeholders.want(plan.reserving if plan else None)
            tasks["placeholders"] = self._placeholders.run
        return tasks
