"""Watches what is still on a drained node: its pods and, before a hand-over, its volumes."""

import asyncio
from collections.abc import Callable
from datetime import timedelta

from draino_py.cluster.client.api import Api
from draino_py.cluster.client.backoff import Backoff
from draino_py.cluster.client.errors import ApiError
from draino_py.cluster.client.informer import Informer
from draino_py.cluster.pods import pods_now_on, pods_on
from draino_py.cluster.volumes import attachments_on, volumes_of
from draino_py.core.drain.pod_rules import reasons_to_stay
from draino_py.core.drain.system_pods import all_system_pods
from draino_py.core.objects.outcome import Leftovers
from draino_py.core.objects.pod import Pod
from draino_py.core.policy.settings import PodPolicy
from draino_py.operator.runtime.tasks import TaskSet
from draino_py.operator.runtime.wakeup import Wakeup, now

Report = Callable[[Leftovers | None], None]


async def watch_leftovers(api: Api, node: str, rules: PodPolicy, with_volumes: bool, report: Report) -> None:
    """Reports each change, and None while nothing is known."""
    wakeup, pods = Wakeup(), pods_on(api, node, rules, cached_since=0)
    pods.listeners.add(wakeup.wake)

    async def check_volumes() -> None:
        backoff = Backoff()
        while with_volumes:
            try:
                attached = await _await_detachment(api, node, pods, rules.deadline, report)
                # The watch may be silent, and a cache late: only this listing proves that no pod has come.
                arrived = reasons_to_stay(present := await pods_now_on(api, node, rules), rules)
                report(Leftovers(arrived, attached, ready=not arrived, system_pods=all_system_pods(present)))
                if not arrived:
                    return
                await asyncio.sleep(1)
            except ApiError as error:
                report(Leftovers(failure=str(error)))
                await backoff.wait(error)

    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(pods.run())
            task_set, was_empty = TaskSet(tasks), False
            while True:
                names = reasons_to_stay(pods.items.values(), rules)
                is_empty = pods.synced and not names
                task_set.keep({"volumes": check_volumes} if is_empty else {})
                if not pods.synced:
                    report(Leftovers(failure=pods.failure) if pods.failure else None)
                elif not (is_empty and was_empty):
                    report(Leftovers(names))
                was_empty = is_empty
                await wakeup.sleep()
    finally:
        report(None)


async def _await_detachment(
    api: Api, node: str, pods: Informer[Pod], patience: timedelta, report: Report
) -> tuple[str, ...]:
    """Returns the volumes that are still attached when the patience runs out."""
    deadline, wakeup = now() + patience, Wakeup()
    in_use = await volumes_of(api, [pod for pod in pods.items.values() if not pod.finished])
    attachments = attachments_on(api, node, in_use)
    attachments.listeners.add(wakeup.wake)
    async with asyncio.TaskGroup() as tasks:
        watching = tasks.create_task(attachments.run())
        while not attachments.synced or (attachments.items and now() < deadline):
            failure = "" if attachments.synced else attachments.failure
            report(
                Leftovers(volumes=tuple(sorted(attachments.items.values())), failure=failure, until=deadline)
            )
            await wakeup.sleep(deadline if attachments.synced else None)
        left = tuple(sorted(attachments.items.values()))
        watching.cancel()
    return left
