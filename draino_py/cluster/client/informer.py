"""A local copy of a set of objects: listed once, then kept current by a watch."""

import asyncio
import logging
import traceback
from collections.abc import AsyncGenerator, Callable, MutableMapping
from contextlib import aclosing, nullcontext
from operator import attrgetter
from typing import Generic, TypeVar

from draino_py.cluster.client.api import Api, Page, Query, decode
from draino_py.cluster.client.backoff import Backoff
from draino_py.cluster.client.errors import ApiError, Expired, Forbidden, NotFound, Unavailable
from draino_py.cluster.schema import Object

log = logging.getLogger(__name__)

LASTING_FAILURES = 3
# Between them the event loop runs, and so the next page arrives while this one is read.
ITEMS_A_BATCH = 100

T = TypeVar("T")
Raw = TypeVar("Raw", bound=Object)


class Informer(Generic[T]):
    """`view` keeps what is needed of an object, or returns None to leave it out.

    With `cached_since`, a listing comes from the server's cache, if that has reached this version and all
    that we have seen. `scans` limits how many other listings run at once.
    """

    def __init__(
        self,
        api: Api,
        path: str,
        kind: type[Raw],
        view: Callable[[Raw], T | None],
        query: Query | None = None,
        *,
        cached_since: int | None = None,
        scans: asyncio.Semaphore | None = None,
        key: Callable[[Raw], str] = attrgetter("metadata.uid"),
        new_items: Callable[[], MutableMapping[str, T]] = dict,
    ) -> None:
        self._cached_since, self._scans, self._key, self._new_items = cached_since, scans, key, new_items
        # The newest that it has seen.
        self.version = 0
        self._api, self._path, self._kind, self._view, self._query = api, path, kind, view, query or {}
        # By `key`. It says nothing about the cluster unless `synced` is true.
        self.items = new_items()
        self.synced = False
        # The last error, and the same once it has come several times in a row.
        self.problem = self.failure = ""
        # Whether the last error said that the kind is not served, or not to us.
        self.is_absent = False
        self.listeners: set[Callable[[], None]] = set()

    async def load(self) -> str:
        """Lists once, and returns the version to watch from."""
        items = self._new_items()
        async with aclosing(self._pages()) as pages:
            async for page in pages:
                for number, body in enumerate(page.items or (), 1):
                    if (item := self._view(raw := decode(body, self._kind))) is not None:
                        items[self._key(raw)] = item
                    if number % ITEMS_A_BATCH == 0:
                        await asyncio.sleep(0)
        self.items, self.synced, self.problem, self.is_absent = items, True, "", False
        self.version = _number(page.metadata.resource_version)
        self._notify()
        return page.metadata.resource_version

    async def _pages(self) -> AsyncGenerator[Page]:
        if page := await self._from_cache():
            yield page
            return
        must_wait = self._scans is not None and self._scans.locked()
        async with self._scans or nullcontext():
            if must_wait and (page := await self._from_cache()):
                yield page
                return
            async with aclosing(self._api.pages(self._path, self._query)) as pages:
                async for page in pages:
                    yield page

    async def _from_cache(self) -> Page | None:
        if self._cached_since is None:
            return None
        page, least = await self._api.cached(self._path, self._query), max(self._cached_since, self.version)
        return page if page and _number(page.metadata.resource_version) >= least else None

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
                    self.items, self.synced, since = self._new_items(), False, None
            except ApiError as error:
                traceback.clear_frames(error.__traceback__)  # They hold a failed listing's items.
                if not isinstance(error, Unavailable | Expired) and str(error) != self.problem:
                    log.warning("Cannot watch; retrying", extra={"path": self._path, "error": str(error)})
                self.problem, failures = str(error), failures + 1
                self.is_absent = isinstance(error, NotFound | Forbidden)
                self.failure = self.problem if failures >= LASTING_FAILURES else ""
                self._notify()
                await backoff.wait(error)

    async def _follow(self, since: str) -> str:
        async with aclosing(self._api.watch(self._path, self._query, since)) as events:
            async for change, version, body in events:
                since, self.version = version, _number(version)
                if change != "BOOKMARK":
                    raw = decode(body, self._kind)
                    self._store(self._key(raw), None if change == "DELETED" else self._view(raw))
        return since

    def _store(self, key: str, item: T | None) -> None:
        if item == self.items.get(key):
            return
        if item is None:
            del self.items[key]
        else:
            self.items[key] = item
        self._notify()

    def _notify(self) -> None:
        for listener in self.listeners:
            listener()


def _number(version: str) -> int:
    """An aggregated API need not use numbers."""
    return int(version) if version.isdecimal() else 0
