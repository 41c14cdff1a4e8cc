"""Stores each run as it changes, and deletes the runs that are old enough."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial

from draino_py.cluster.client.api import Api
from draino_py.cluster.client.backoff import Backoff
from draino_py.cluster.client.errors import ApiError, Conflict, NotFound, Unavailable
from draino_py.cluster.runs import delete_run, write_run
from draino_py.core.rolls.cache import RollCache
from draino_py.core.rolls.planner import RollPlan
from draino_py.core.rolls.run import Run
from draino_py.core.rolls.succession import expired
from draino_py.operator.runtime.tasks import TaskFactory
from draino_py.operator.runtime.wakeup import Wakeup

log = logging.getLogger(__name__)

# etcd keeps every version whole, so a large run is written seldom. A small one never has to wait.
BYTES_A_SECOND, BURST_BYTES = 40 * 2**10, 128 * 2**10
# If the watch has not brought a write back by then, the write is made again.
WATCH_SECONDS = 5
SWEEP_SECONDS = 60
# For how long writes may get no answer before the roll says so.
SILENT_SECONDS = 60


class RunWriter:
    def __init__(self, api: Api, replan: Wakeup) -> None:
        self._api, self._replan = api, replan
        self._unsaved: set[Run] = set()
        self._changed: dict[Run, Wakeup] = {}
        self._expired: list[str] = []
        self._swept: tuple[float, object] = (0, None)

    def tasks(self, plan: RollPlan, cache: RollCache) -> dict[object, TaskFactory]:
        self._unsaved = set(plan.unsaved)
        self._changed = {run: self._changed.get(run) or Wakeup() for run in cache.runs.values()}
        for run in self._unsaved:
            self._changed[run].wake()
        for run in (each for each in cache.runs.values() if each.is_saved):  # Its answer may have been lost.
            self._note(cache, run, "")
        if time.monotonic() >= self._swept[0] or cache.resources is not self._swept[1]:
            self._swept = time.monotonic() + SWEEP_SECONDS, cache.resources
            self._expired = expired(cache, plan.with_turns) if cache.resources.are_known else []
        tasks: dict[object, TaskFactory] = {run: partial(self._keep, run, cache) for run in self._changed}
        return tasks | {(self, name): partial(self._delete, name) for name in self._expired[:1]}

    async def _keep(self, run: Run, cache: RollCache) -> None:
        backoff, changed = Backoff(), self._changed.get(run) or Wakeup()
        paid_until, written_on, patience, failing_since = 0.0, None, 0.0, 0.0
        while True:
            await changed.sleep_for(WATCH_SECONDS if run in self._unsaved else None)
            is_on_its_way = written_on == [run.stored] and time.monotonic() < patience
            failing_since = failing_since if run in self._unsaved else 0
            if run not in self._unsaved or is_on_its_way:
                continue
            stored, written_on, patience = (
                run.to_store(cache.term),
                [run.stored],
                time.monotonic() + WATCH_SECONDS,
            )
            try:
                with suppress(Conflict, NotFound):  # The watch brings what has happened to it.
                    await write_run(self._api, stored)
            except ApiError as error:
                failing_since, patience = failing_since or time.monotonic(), 0
                may_pass = (
                    isinstance(error, Unavailable) and time.monotonic() < failing_since + SILENT_SECONDS
                )
                refusal = "" if may_pass else str(error)
                log.log(
                    logging.WARNING if refusal else logging.DEBUG,
                    "Cannot store a run",
                    extra={"error": str(error)},
                )
                changed.wake()
                self._note(cache, run, refusal or cache.refusals.get(run.name, ""))
                await backoff.wait(error)
                continue
            backoff.reset()
            failing_since = 0
            self._note(cache, run, "")
            size = len(stored.spec.nodes) if stored.spec else 0
            paid_until = max(paid_until, time.monotonic()) + size / BYTES_A_SECOND
            await asyncio.sleep(paid_until - time.monotonic() - BURST_BYTES / BYTES_A_SECOND)

    def _note(self, cache: RollCache, run: Run, refusal: str) -> None:
        if cache.refusals.pop(run.name, "") != refusal:
            self._replan.wake()
        cache.refusals |= {run.name: refusal} if refusal else {}

    async def _delete(self, name: str) -> None:
        backoff = Backoff()
        while True:
            try:
                return await delete_run(self._api, name)
            except ApiError as error:
                await backoff.wait(error)
