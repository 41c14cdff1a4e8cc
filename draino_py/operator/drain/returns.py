"""Watches what must be ready again when a node returns: system pods, and the evicted workloads."""

import asyncio
from collections import Counter, defaultdict
from functools import partial

from draino_py.cluster.client.api import Api, together
from draino_py.cluster.client.backoff import Backoff
from draino_py.cluster.client.errors import ApiError
from draino_py.cluster.client.informer import LASTING_FAILURES
from draino_py.cluster.pods import current_version, pods_on
from draino_py.cluster.workloads import (
    Replica,
    counted,
    daemon_pods_waiting_for,
    replicas_of,
    wanted_replicas,
    why_absent,
)
from draino_py.core.drain.asks import Look
from draino_py.core.drain.system_pods import (
    control_plane_pods,
    ready_since,
    ready_system_pods,
    system_pod,
    unready_system_pods,
)
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.plan import Plan, Task
from draino_py.core.objects.system_pods import SystemPod, SystemPodsNow
from draino_py.core.objects.turn import Workload
from draino_py.core.policy.settings import PodPolicy
from draino_py.core.text import some
from draino_py.operator.runtime.tasks import TaskFactory
from draino_py.operator.runtime.wakeup import Wakeup

# The role has no watch on controllers, so one that lacks a pod is read this often.
POLL_SECONDS = 3
# One answer then serves many changes of a large workload.
REST_SECONDS = 0.1


class Returns:
    """All is by the node's name."""

    def __init__(self, api: Api, replan: Wakeup) -> None:
        self._api, self._replan = api, replan
        self.system_pods: dict[str, SystemPodsNow] = {}
        self.counted: dict[str, tuple[Workload, ...] | str] = {}
        self.unready: dict[str, list[str]] = {}
        self.control_plane_pods: dict[str, dict[str, bool] | str] = {}
        self._cases: dict[str, Case] = {}

    def tasks(self, plan: Plan, looks: dict[str, Look]) -> dict[object, TaskFactory]:
        tasks: dict[object, TaskFactory] = {}
        self._cases = {case.node.name: case for case in plan.awaiting_system_pods()}
        for case in self._cases.values():
            tasks["system pods", case.node.uid, case.node.boot_id] = partial(self._follow_system_pods, case)
        for case, _ in plan.wanting(Task.COUNT_REPLICAS):
            if (look := looks.get(name := case.node.name)) and look.workloads:
                tasks["count", case.node.uid] = partial(self._count, name, look.workloads)
        for case, record in plan.wanting(Task.AWAIT_WORKLOADS):
            if turn := record.turn:
                tasks["workloads", case.node.uid] = partial(self._follow, case.node.name, turn.workloads)
        for key, workloads in plan.workloads_of_the_deleted.items():
            tasks["workloads", key] = partial(self._follow, key, workloads)
        return tasks | {
            ("member", each.uid): partial(self._follow_member, each.name) for each in plan.watched_members
        }

    async def _follow_member(self, node: str) -> None:
        pods = pods_on(self._api, node, PodPolicy(), cached_since=0)

        def changed() -> None:
            old = self.control_plane_pods.pop(node, None)
            if pods.synced or pods.failure:
                found = control_plane_pods(pods.items.values(), node) if pods.synced else pods.failure
                self.control_plane_pods[node] = found
            if old != self.control_plane_pods.get(node):
                self._replan.wake()

        pods.listeners.add(changed)
        try:
            await pods.run()
        finally:
            self.control_plane_pods.pop(node, None)

    async def _follow_system_pods(self, case: Case) -> None:
        name, backoff, failures = case.node.name, Backoff(), 0
        try:
            while True:
                try:
                    await self._watch_system_pods(case)
                except* ApiError as errors:
                    error = errors.exceptions[0]
                    assert isinstance(error, ApiError)
                    if (failures := failures + 1) >= LASTING_FAILURES:
                        self.system_pods[name] = SystemPodsNow(failure=str(error))
                        self._replan.wake()
                    await backoff.wait(error)
        finally:
            self.system_pods.pop(name, None)

    async def _watch_system_pods(self, case: Case) -> None:
        name, changed = case.node.name, Wakeup()
        # An older view could show a pod as it was before the step.
        version = await current_version(self._api)
        pods = pods_on(self._api, name, case.policy.pods, cached_since=version)
        waiting = daemon_pods_waiting_for(self._api, name, cached_since=version)
        is_a_canary = case.node.canary_since or (case.node.turn and case.node.turn.canary)
        informers = [pods, waiting] if is_a_canary else [pods]
        # It only grows: a plan's record drops the pods that are back, and that write may be refused.
        awaited: dict[str, SystemPod] = {}
        async with asyncio.TaskGroup() as tasks:
            for informer in informers:
                informer.listeners.add(changed.wake)
                tasks.create_task(informer.run(await informer.load()))
            while True:
                case = self._cases.get(name, case)
                staying = [pod for pod in pods.items.values() if not pod.deletion_due]
                present = {str(system_pod(pod)) for pod in staying}
                owed = case.record.system_pods or case.record.soak_pods if case.record else ()
                awaited |= {str(each): each for each in (*owed, *case.node.soak_pods) if not each.was_broken}
                missing = [
                    each
                    for title, each in awaited.items()
                    if pods.synced and each.group is not None and title not in present
                ]
                absences = await together(why_absent(self._api, each, case.node) for each in missing)
                problems = (each.problem or "they are being listed" for each in informers if not each.synced)
                found = SystemPodsNow(
                    ready={str(each): each for each in ready_system_pods(pods.items.values())},
                    absent=dict(zip(map(str, missing), absences, strict=True)),
                    failure=next(problems, ""),
                    unready=tuple(unready_system_pods(staying)),
                    ready_since=ready_since(pods.items.values()),
                    unscheduled={str(system_pod(pod)): pod.created for pod in waiting.items.values()},
                )
                if found != self.system_pods.get(name):
                    self.system_pods[name] = found
                    self._replan.wake()
                await asyncio.sleep(REST_SECONDS)
                await changed.sleep_for(POLL_SECONDS if missing else None)

    async def _count(self, node: str, workloads: tuple[Workload, ...]) -> None:
        backoff, failures = Backoff(), 0
        try:
            while not isinstance(self.counted.get(node), tuple):
                try:
                    self.counted[node] = await counted(self._api, workloads)
                except ApiError as error:
                    if (failures := failures + 1) >= LASTING_FAILURES:
                        self.counted[node] = str(error)
                    await backoff.wait(error)
                self._replan.wake()
            await asyncio.Future()
        finally:
            self.counted.pop(node, None)

    async def _follow(self, node: str, workloads: tuple[Workload, ...]) -> None:
        informers, changed = list(replicas_of(self._api, workloads)), Wakeup()
        try:
            async with asyncio.TaskGroup() as tasks:
                for informer in informers:
                    informer.listeners.add(changed.wake)
                    tasks.create_task(informer.run())
                while True:
                    await changed.sleep_for(POLL_SECONDS)
                    if all(each.synced for each in informers):
                        replicas = [replica for each in informers for replica in each.items.values()]
                        if (short := await self._short(workloads, replicas)) != self.unready.get(node):
                            self.unready[node] = short
                            self._replan.wake()
                        await asyncio.sleep(REST_SECONDS)
        finally:
            self.unready.pop(node, None)

    async def _short(self, workloads: tuple[Workload, ...], replicas: list[Replica]) -> list[str]:
        """Describes those that have fewer ready replicas than before, and than they want."""
        ready, unready = Counter[str](), defaultdict[str, list[str]](list)
        for replica in replicas:
            ready[replica.owner] += replica.is_ready
            unready[replica.owner] += [] if replica.is_ready or replica.is_terminating else [replica.name]
        fewer = [each for each in workloads if each.ready is None or ready[each.uid] < each.ready]
        short = []
        for each, wanted in zip(
            fewer, await together(wanted_replicas(self._api, w) for w in fewer), strict=True
        ):
            pods = sorted(f"{each.namespace}/{name}" for name in unready[each.uid])
            wanted = ready[each.uid] + len(pods) if wanted is None else wanted
            if ready[each.uid] < wanted:
                title = f"the {each.kind} {each.namespace}/{each.name}" if each.kind else "a workload"
                why = f"not {some(pods, 2)}" if pods else "a pod is missing"
                short.append(f"{title} ({ready[each.uid]} of {wanted} ready; {why})")
        return short
