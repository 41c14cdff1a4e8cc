"""The leader's watches on everything but nodes, each running only while a rule needs it."""

from draino_py.cluster.api import Api
from draino_py.cluster.surroundings import by_node, pause_switch, unfinished_pods, unschedulable_pods
from draino_py.core.policy import Policy
from draino_py.core.scene import Check, Pause, Surroundings
from draino_py.core.steps import Plan
from draino_py.operator.alarm import Alarm
from draino_py.operator.crew import Job
from draino_py.operator.surveyor import Surveyor


class Lookout:
    def __init__(self, api: Api, policy: Policy, namespace: str, alarm: Alarm) -> None:
        self._policy = policy
        self._pause = pause_switch(api, namespace, policy.pause_name)
        self._pending = unschedulable_pods(api)
        selector = policy.pods.blocking_selector
        self._blocking = unfinished_pods(api, selector.text if selector else "")
        self._surveyor = Surveyor(api, policy.pods, alarm) if policy.require_capacity else None
        for mirror in (self._pause, self._pending, self._blocking):
            mirror.listeners.add(alarm.ring)

    @property
    def fresh(self) -> bool:
        """Nothing may be done while a pause could go unseen."""
        return self._pause.synced

    @property
    def failing(self) -> bool:
        return bool(self._pause.problem)

    @property
    def pause(self) -> Pause | None:
        return next(iter(self._pause.items.values()), None)

    def surroundings(self) -> Surroundings:
        return Surroundings(
            pause=self.pause,
            pending_pods=len(self._pending.items) if self._pending.synced else None,
            blocking_pods=by_node(self._blocking.items.values()) if self._blocking.synced else None,
            rooms=self._surveyor.rooms if self._surveyor else {},
            failures={
                Check.PENDING_PODS: self._pending.failure,
                Check.BLOCKING_PODS: self._blocking.failure,
                Check.CAPACITY: self._surveyor.failure if self._surveyor else "",
            },
        )

    def jobs(self, plan: Plan) -> dict[object, Job]:
        jobs: dict[object, Job] = {"pause": self._pause.run}
        if self._policy.max_pending_pods is not None:
            jobs["pending"] = self._pending.run
        if self._policy.pods.blocking_selector:
            jobs["blocking"] = self._blocking.run
        if self._surveyor and plan.has_queue:
            self._surveyor.ask(plan.room_question)
            jobs["room"] = self._surveyor.run
        return jobs
