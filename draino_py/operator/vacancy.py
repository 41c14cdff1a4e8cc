"""Watches what is still on a drained node: its pods and, before a hand-over, its volumes."""

import asyncio
from collections.abc import Callable
from datetime import timedelta

from draino_py.cluster.api import Api
from draino_py.cluster.backoff import Backoff
from draino_py.cluster.errors import ApiError
from draino_py.cluster.mirror import Mirror
from draino_py.cluster.pods import pods_on
from draino_py.cluster.workloads import attachments_on, volumes_of
from draino_py.core.hand_over import Vacancy, occupants
from draino_py.core.pod import Pod
from draino_py.operator.alarm import Alarm, now
from draino_py.operator.crew import Crew

Report = Callable[[Vacancy | None], None]


async def watch_vacancy(api: Api, node: str, volume_patience: timedelta | None, report: Report) -> None:
    """Reports each change, and None while nothing is known. Without `volume_patience`, only the pods."""
    alarm, pods = Alarm(), pods_on(api, node)
    pods.listeners.add(alarm.ring)

    async def check_volumes() -> None:
        backoff = Backoff()
        while volume_patience is not None:
            try:
                attached = await _await_detachment(api, node, pods, volume_patience, report)
                # The watch may be silent, so only a listing proves that no pod has arrived meanwhile.
                arrived = frozenset(map(str, occupants(await pods_on(api, node).fetch())))
                report(Vacancy(arrived, attached, ready=not arrived))
                if not arrived:
                    return
                await asyncio.sleep(1)
            except ApiError as error:
                report(Vacancy(failure=str(error)))
                await backoff.wait(error)

    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(pods.run())
            crew, was_empty = Crew(tasks), False
            while True:
                names = frozenset(map(str, occupants(pods.items.values())))
                is_empty = pods.synced and not names
                crew.keep({"volumes": check_volumes} if is_empty else {})
                if not pods.synced:
                    report(Vacancy(failure=pods.failure) if pods.failure else None)
                elif not (is_empty and was_empty):
                    report(Vacancy(names))
                was_empty = is_empty
                await alarm.sleep()
    finally:
        report(None)


async def _await_detachment(
    api: Api, node: str, pods: Mirror[Pod], patience: timedelta, report: Report
) -> tuple[str, ...]:
    """Returns the volumes that are still attached when the patience runs out."""
    deadline, alarm = now() + patience, Alarm()
    in_use = await volumes_of(api, [pod for pod in pods.items.values() if not pod.finished])
    attachments = attachments_on(api, node, in_use)
    attachments.listeners.add(alarm.ring)
    async with asyncio.TaskGroup() as tasks:
        watching = tasks.create_task(attachments.run())
        while not attachments.synced or (attachments.items and now() < deadline):
            failure = "" if attachments.synced else attachments.failure
            report(Vacancy(volumes=tuple(sorted(attachments.items.values())), failure=failure))
            await alarm.sleep(deadline if attachments.synced else None)
        left = tuple(sorted(attachments.items.values()))
        watching.cancel()
    return left
