"""Writes the DrainReports of `--history`, and deletes the old ones. Nothing ever waits for it."""

import asyncio
import logging
import time

from draino_py.cluster.client.api import Api
from draino_py.cluster.client.backoff import Backoff
from draino_py.cluster.client.errors import ApiError, Conflict, Unavailable
from draino_py.cluster.reports import delete_report, report_ages, write_report
from draino_py.core.lifecycle.incident import MOST_REPORTS, Spec, expired, report_of, reports_after
from draino_py.core.lifecycle.ladder import unique_name
from draino_py.core.lifecycle.steps import Step
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import Record
from draino_py.operator.runtime.wakeup import Wakeup, now

log = logging.getLogger(__name__)

# The old ones are looked for this often, and after this many new ones.
SWEEP_SECONDS = 3600
SWEEP_AFTER = 100
# In a storm, the cordons need the API server more.
REST_SECONDS = 0.05


class History:
    def __init__(self, api: Api, *, is_on: bool) -> None:
        self._api, self._is_on, self._woken = api, is_on, Wakeup()
        # By name. Changes to one report that wait are merged.
        self._waiting: dict[str, Spec] = {}
        self._made, self._sweep_at, self._last_problem = 0, 0.0, ""

    def landed(self, step: Step) -> None:
        for record, spec in reports_after(step, now()) if self._is_on else ():
            self._put(step.node, record, spec)

    def node_deleted(self, node: Node, record: Record) -> None:
        if self._is_on:
            self._put(node, record, report_of(node, record, now(), "deleted"))

    def _put(self, node: Node, record: Record, spec: Spec) -> None:
        name = unique_name(node.name, record)
        if not node.simulated and (name in self._waiting or len(self._waiting) < MOST_REPORTS):
            self._waiting[name] = self._waiting.get(name, {}) | spec
            self._woken.wake()

    async def run(self) -> None:
        backoff = Backoff()
        while self._is_on:
            try:
                await self._work()
                backoff.reset()
            except ApiError as error:
                if str(error) != self._last_problem and not isinstance(error, Unavailable):
                    self._last_problem = str(error)
                    log.warning(
                        "Cannot keep the history; apply manifests/history/", extra={"error": str(error)}
                    )
                await backoff.wait(error)

    async def _work(self) -> None:
        if self._made >= SWEEP_AFTER or time.monotonic() >= self._sweep_at:
            self._made, self._sweep_at = 0, time.monotonic() + SWEEP_SECONDS
            for name in expired(await report_ages(self._api), now()):
                await delete_report(self._api, name)
        if not self._waiting:
            await self._woken.sleep_for(SWEEP_SECONDS)
            return
        name = next(iter(self._waiting))
        spec = self._waiting.pop(name)
        try:
            self._made += await write_report(self._api, name, spec)
        except (Unavailable, Conflict):
            self._waiting[name] = spec | self._waiting.get(name, {})
            raise
        await asyncio.sleep(REST_SECONDS)
