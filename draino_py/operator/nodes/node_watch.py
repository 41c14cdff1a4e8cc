"""Keeps Kopf running, and knows whether the cache can be trusted."""

import asyncio
import logging
import time
from collections.abc import Set

from draino_py.cluster.client.api import LIST_SECONDS
from draino_py.cluster.client.backoff import Backoff, Outage
from draino_py.cluster.client.credentials import Credentials
from draino_py.cluster.client.errors import ApiError, Expired, Unavailable
from draino_py.core.lifecycle.cache import NodeCache
from draino_py.core.policy.triggers import unreported_warnings
from draino_py.operator.nodes.handlers import NodeHandlers
from draino_py.operator.nodes.kopf_runner import KopfRunner
from draino_py.operator.runtime.wakeup import Wakeup

log = logging.getLogger(__name__)

# A healthy run makes a request more often than this.
LONGEST_SILENCE = 2 * LIST_SECONDS
STOP_SECONDS = 60


class NodeWatch:
    def __init__(
        self,
        credentials: Credentials,
        cache: NodeCache,
        handlers: NodeHandlers,
        outage: Outage,
        wakeup: Wakeup,
    ) -> None:
        self._credentials, self._cache, self._handlers = credentials, cache, handlers
        self._outage, self._wakeup = outage, wakeup
        self._run: KopfRunner | None = None
        self._interrupted = Wakeup()
        self._backoff = Backoff()
        self._failure: ApiError | None = None
        self._has_warned = False
        # Every node is known and the watch is open.
        self.fresh = False
        # The same, except that it stays true while a sound view is listed again for a new leader.
        self.ready = False

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._failure = None
                self._run = run = KopfRunner(self._credentials, self._handlers, self)
                run.start()
                try:
                    await self._supervise(run)
                finally:
                    run.stop()
                # Kopf may take seconds to stop. If it never does, only a restart helps.
                tasks.create_task(asyncio.wait_for(run.ended.wait(), STOP_SECONDS))
                if self._failure:
                    await self._backoff.wait(self._failure)

    async def _supervise(self, run: KopfRunner) -> None:
        while self._run is run:
            await self._interrupted.sleep_for(LONGEST_SILENCE / 4)
            if self._run is run and time.monotonic() - run.last_request > LONGEST_SILENCE:
                self.watch_failed(Unavailable("the node watch is stuck"))

    def list_again(self) -> None:
        self.fresh = False
        if self._run:
            self._run.stop()
            self._run = None
            self._interrupted.wake()
        self._wakeup.wake()

    def listing_began(self) -> None:
        if self.fresh:  # Kopf lists again by itself after a 410 Gone.
            self.fresh = self.ready = False
            self._wakeup.wake()
        self._cache.begin_listing()

    def listing_ended(self, uids: Set[str]) -> None:
        for node in self._cache.missing_from(uids):
            self._handlers.on_node_deleted(node.name, node.uid)
        self.fresh = self.ready = True
        self._backoff.reset()
        self._wakeup.wake()
        index = self._cache.index
        log.info("Listed the nodes", extra={"nodes": len(index.nodes), "selected": len(index.selected)})
        if index.nodes and not self._has_warned:
            self._has_warned = True
            if not index.selected:
                log.warning(
                    "The label filter selects no node", extra={"filter": str(self._cache.config.node_filter)}
                )
            for warning in unreported_warnings(self._cache.config.policy.triggers, index.reported_types()):
                log.warning(warning)

    def watch_failed(self, error: ApiError) -> None:
        self._failure, self.ready = error, False
        if not isinstance(error, Expired):
            self._outage.failed(error)
        self.list_again()
