"""Watches a drained node until it is really empty and its volumes are detached."""

import asyncio
from collections.abc import Callable
from datetime import timedelta

from draino_py.cluster.api import Api
from draino_py.cluster.backoff import Backoff
from draino_py.cluster.errors import ApiError
from draino_py.cluster.mirror import Mirror
from draino_py.cluster.pods import pods_on
from draino_py.cluster.workloads import attachments_on, volumes_of
from draino_py.core.drain_report import some
from draino_py.core.hand_over import occupants
from draino_py.core.pod import Pod
from draino_py.operator.alarm import Alarm, now
from draino_py.operator.crew import Crew


async def watch_vacancy(
    api: Api, node: str, patience: timedelta, report: Callable[[str | None], None]
) -> None:
    """Reports a description whenever the node becomes ready to hand over, and None when it no longer is."""
    alarm, pods = Alarm(), pods_on(api, node)
    pods.listeners.add(alarm.ring)

    async def report_while_empty() -> None:
        try:
            report(await _await_detachment(api, node, pods, patience))
            await asyncio.Future()
        finally:
            report(None)

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(pods.run())
        crew = Crew(tasks)
        while True:
            empty = pods.synced and not occupants(pods.items.values())
            crew.keep({"empty": report_while_empty} if empty else {})
            await alarm.sleep()


async def _await_detachment(api: Api, node: str, pods: Mirror[Pod], patience: timedelta) -> str:
    deadline, alarm, backoff = now() + patience, Alarm(), Backoff()
    while True:
        try:
            in_use = await volumes_of(api, [pod for pod in pods.items.values() if not pod.finished])
            break
        except ApiError as error:
            await backoff.wait(error)
    attachments = attachments_on(api, node, in_use)
    attachments.listeners.add(alarm.ring)
    async with asyncio.TaskGroup() as tasks:
        watching = tasks.create_task(attachments.run())
        while not attachments.synced or (attachments.items and now() < deadline):
            await alarm.sleep(deadline if attachments.synced else None)
        left = sorted(attachments.items.values())
        watching.cancel()
    return f"it is empty, though still attached to {some(left)}" if left else "it is empty"
