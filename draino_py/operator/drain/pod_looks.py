"""Looks at the pods of the few nodes that a plan asks about, so that no view of all pods is needed."""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial

from draino_py.cluster.client.api import Api
from draino_py.cluster.client.backoff import Backoff
from draino_py.cluster.client.errors import ApiError
from draino_py.cluster.client.informer import LASTING_FAILURES
from draino_py.cluster.pods import pods_on
from draino_py.core.drain.asks import Look, look_at
from draino_py.core.lifecycle.plan import Plan, Task
from draino_py.core.objects.pod import Pod
from draino_py.core.policy.settings import PodPolicy
from draino_py.operator.runtime.tasks import TaskFactory
from draino_py.operator.runtime.wakeup import Wakeup

# Each costs a connection. The other nodes' pods are listed again now and then.
MOST_WATCHED = 64
RELIST_SECONDS = 30


class PodLooks:
    def __init__(self, api: Api, replan: Wakeup, see: Callable[[str, Iterable[Pod]], None]) -> None:
        self._api, self._replan, self._see, self._watched = api, replan, see, 0
        # By the node's name.
        self.looks: dict[str, Look] = {}

    def tasks(self, *plans: Plan) -> dict[object, TaskFactory]:
        tasks: dict[object, TaskFactory] = {}
        for plan in plans:
            for case in (plan.cases[name] for name, each in plan.tasks.items() if Task.LOOK in each):
                rules = case.look_rules
                tasks[self, case.node.uid, rules] = partial(self._look, case.node.name, rules)
        return tasks

    def _report(self, node: str, look: Look) -> None:
        if self.looks.get(node) != look:
            self.looks[node] = look
            self._replan.wake()

    async def _look(self, node: str, rules: PodPolicy) -> None:
        backoff, failures = Backoff(), 0
        try:
            while True:
                pods = pods_on(self._api, node, rules, cached_since=0)
                try:
                    version = await pods.load()
                except ApiError as error:
                    if (failures := failures + 1) >= LASTING_FAILURES:
                        self._report(node, Look(failure=str(error)))
                    await backoff.wait(error)
                    continue
                self._see(node, pods.items.values())
                self._report(node, look := look_at(pods.items.values(), rules))
                # With nothing in the way the drain starts now, and watches for itself.
                if (look.asks or (look.staying and rules.waits_for_all)) and self._watched < MOST_WATCHED:
                    break
                del pods
                await asyncio.sleep(RELIST_SECONDS)

            def changed() -> None:
                if pods.synced or pods.failure:
                    self._report(
                        node,
                        look_at(pods.items.values(), rules) if pods.synced else Look(failure=pods.failure),
                    )

            pods.listeners.add(changed)
            self._watched += 1
            try:
                await pods.run(version)
            finally:
                self._watched -= 1
        finally:
            self.looks.pop(node, None)
