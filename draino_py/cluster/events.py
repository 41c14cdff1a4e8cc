"""Kubernetes events: best effort, aggregated and rate-limited. Emitting one never waits."""

import asyncio
import logging
import time
from collections import OrderedDict
from dataclasses import dataclass
from datetime import UTC, datetime

from draino_py.cluster.client.api import Api, resource_path
from draino_py.cluster.client.backoff import Backoff
from draino_py.cluster.client.errors import ApiError, Conflict, NotFound, Unavailable
from draino_py.core.policy.permissions import EVENT_NAMESPACE
from draino_py.core.values.times import format_time

log = logging.getLogger(__name__)

MOST_WAITING = 5000
MOST_REMEMBERED = 1000
BURST = 100
PER_SECOND = 20
TRIES = 6


@dataclass(frozen=True, slots=True)
class Event:
    name: str
    uid: str
    reason: str
    message: str
    type: str = "Warning"
    # Of the cluster-scoped object that it is about.
    api_version: str = "v1"
    kind: str = "Node"


class EventRecorder:
    def __init__(self, api: Api, component: str) -> None:
        self._api, self._component = api, component
        self._queue: asyncio.Queue[Event] = asyncio.Queue(MOST_WAITING)
        # How often, and when last, each waiting event has happened.
        self._waiting: dict[Event, tuple[int, datetime]] = {}
        # The name and count under which each recent event is stored.
        self._sent: OrderedDict[Event, tuple[str, int]] = OrderedDict()
        self._last_problem = ""

    def emit(self, event: Event) -> None:
        if event not in self._waiting:
            if self._queue.full():
                self._complain("too many are waiting")
                return
            self._queue.put_nowait(event)
        count = self._waiting[event][0] if event in self._waiting else 0
        self._waiting[event] = (count + 1, datetime.now(UTC))

    async def flush(self) -> None:
        await self._queue.join()

    async def run(self) -> None:
        next_slot = 0.0
        while True:
            event = await self._queue.get()
            try:
                await self._deliver(event, *self._waiting.pop(event))
            finally:
                self._queue.task_done()
            next_slot = max(next_slot, time.monotonic() - BURST / PER_SECOND) + 1 / PER_SECOND
            await asyncio.sleep(next_slot - time.monotonic())

    async def _deliver(self, event: Event, times: int, at: datetime) -> None:
        # A name holds at most 253 characters, and no part of it may end in a dash.
        fresh_name = f"{event.name[:230].rstrip('.-')}.{time.time_ns():x}"
        name, earlier = self._sent.pop(event, (fresh_name, 0))
        backoff = Backoff()
        for _ in range(TRIES):
            try:
                await self._write(event, name, earlier, times, format_time(at))
            except Conflict:
                pass  # An earlier try landed after all.
            except NotFound:
                name, earlier = fresh_name, 0  # It has expired.
                continue
            except Unavailable as error:
                await backoff.wait(error)
                continue
            except ApiError as error:
                self._complain(str(error))
                return
            self._sent[event] = (name, earlier + times)
            if len(self._sent) > MOST_REMEMBERED:
                self._sent.popitem(last=False)
            return

    async def _write(self, event: Event, name: str, earlier: int, times: int, at: str) -> None:
        latest = {"count": earlier + times, "lastTimestamp": at}
        if earlier:
            path = resource_path("v1", "events", EVENT_NAMESPACE, name)
            await self._api.patch(path, latest)
            return
        body = {
            "metadata": {"name": name},
            "involvedObject": {
                "apiVersion": event.api_version,
                "kind": event.kind,
                "name": event.name,
                "uid": event.uid,
            },
            "reason": event.reason,
            "message": event.message,
            "type": event.type,
            "source": {"component": self._component},
            "firstTimestamp": at,
            **latest,
        }
        await self._api.create(resource_path("v1", "events", EVENT_NAMESPACE), body)

    def _complain(self, problem: str) -> None:
        if problem != self._last_problem:
            self._last_problem = problem
            log.warning("Dropping events", extra={"error": problem})
