"""A local copy of a set of objects, kept true by listing once and then watching."""

import asyncio
import logging
import traceback
from collections.abc import Callable
from contextlib import aclosing
from typing import Generic, TypeVar

from draino_py.cluster.api import Api, Query
from draino_py.cluster.backoff import Backoff
from draino_py.cluster.errors import ApiError, Expired, Unavailable
from draino_py.cluster.responses import Json

log = logging.getLogger(__name__)

VIEWS_AT_A_TIME = 10
FREED_AT_A_TIME = 2000
LASTING_FAILURES = 3

T = TypeVar("T")


class Mirror(Generic[T]):
    """`view` keeps what is needed of an object, or returns None to leave it out."""

    def __init__(
        self, api: Api, path: str, view: Callable[[Json], T | None], query: Query | None = None
    ) -> None:
        self._api, self._path, self._view, self._query = api, path, view, query or {}
        self.items: dict[str, T] = {}
        # While this is false, `items` says nothing about the cluster.
        self.synced = False
        self.problem = ""
        # The same once it has come up several times in a row, until a watch works again.
        self.failure = ""
        self.listeners: set[Callable[[], None]] = set()

    async def load(self) -> str:
        """List once, and return the version to watch from."""
        items: dict[str, T] = {}
        async with aclosing(self._api.pages(self._path, self._query)) as pages:
            async for metadata, page in pages:
                since: str = metadata["resourceVersion"]
                for number, raw in enumerate(page):
                    if number % VIEWS_AT_A_TIME == 0:
                        await asyncio.sleep(0)  # A long listing must not keep the Lease waiting.
                    if (item := self._view(raw)) is not None:
                        items[raw["metadata"]["uid"]] = item
        self.items, self.synced, self.problem = items, True, ""
        self._notify()
        return since

    async def fetch(self) -> list[T]:
        await self.load()
        return list(self.items.values())

    async def run(self, since: str | None = None) -> None:
        """`since` goes on from a `load`."""
        backoff, failures = Backoff(), 0
        self.problem = self.failure = ""
        while True:
            try:
                try:
                    since = since or await self.load()
                    while True:
                        since = await self._follow(since)
                        backoff.reset()
                        failures, self.failure = 0, ""
                finally:
                    _free_gradually(self.items)
                    self.items, self.synced, since = {}, False, None
            except ApiError as error:
                traceback.clear_frames(error.__traceback__)  # They hold all that was listed, in a cycle.
                if not isinstance(error, Unavailable | Expired) and str(error) != self.problem:
                    log.warning("Cannot watch; retrying", extra={"path": self._path, "error": str(error)})
                self.problem, failures = str(error), failures + 1
                self.failure = self.problem if failures >= LASTING_FAILURES else ""
                self._notify()
                await backoff.wait(error)

    async def _follow(self, since: str) -> str:
        async with aclosing(self._api.watch(self._path, self._query, since)) as events:
            async for event in events:
                raw = event["object"]
                since = raw["metadata"]["resourceVersion"]
                if event["type"] == "BOOKMARK":
                    continue
                uid = raw["metadata"]["uid"]
                item = None if event["type"] == "DELETED" else self._view(raw)
                if item == self.items.get(uid):
                    continue
                if item is None:
                    del self.items[uid]
                else:
                    self.items[uid] = item
                self._notify()
        return since

    def _notify(self) -> None:
        for listener in self.listeners:
            listener()


def _free_gradually(items: dict[str, T]) -> None:
    """Freeing 150,000 pods at once takes 60 ms."""
    if len(items) > FREED_AT_A_TIME:
        for _ in range(FREED_AT_A_TIME):
            items.popitem()
        asyncio.get_running_loop().call_soon(_free_gradually, items)
