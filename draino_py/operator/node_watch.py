"""Feeds the ledger from Kopf, starts Kopf again when it fails, and knows whether the view can be trusted."""

import asyncio
import logging
import time
from collections.abc import Set

from draino_py.cluster.api import LIST_SECONDS
from draino_py.cluster.backoff import Backoff, Outage
from draino_py.cluster.credentials import Credentials
from draino_py.cluster.errors import ApiError, Expired, Unavailable
from draino_py.core.conditions import unreported_warnings
from draino_py.core.ledger import Ledger
from draino_py.core.node import Node
from draino_py.core.rehearsal import Rehearsal
from draino_py.operator.alarm import Alarm, now
from draino_py.operator.heap import thaw
from draino_py.operator.kopf_run import KopfRun

log = logging.getLogger(__name__)

# A healthy run makes a request more often than this.
LONGEST_SILENCE = 2 * LIST_SECONDS
STOP_SECONDS = 60


class NodeWatch:
    def __init__(
        self,
        credentials: Credentials,
        ledger: Ledger,
        rehearsal: Rehearsal | None,
        outage: Outage,
        alarm: Alarm,
    ) -> None:
        self._credentials, self._ledger, self._rehearsal = credentials, ledger, rehearsal
        self._outage, self._alarm = outage, alarm
        self._run: KopfRun | None = None
        self._interrupted = Alarm()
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
                self._run = run = KopfRun(self._credentials, self)
                run.start()
                try:
                    await self._supervise(run)
                finally:
                    run.stop()
                tasks.create_task(_see_out(run.ended))
                if self._failure:
                    await self._backoff.wait(self._failure)

    async def _supervise(self, run: KopfRun) -> None:
        while self._run is run:
            await self._interrupted.nap(LONGEST_SILENCE / 4)
            if self._run is run and time.monotonic() - run.last_request > LONGEST_SILENCE:
                self.watch_failed(Unavailable("the node watch is stuck"))

    def list_again(self) -> None:
        self.fresh = False
        if self._run:
            self._run.stop()
            self._run = None
            self._interrupted.ring()
        self._alarm.ring()

    def listing_began(self) -> None:
        if self.fresh:  # Kopf met a 410 Gone.
            self.fresh = self.ready = False
            self._alarm.ring()
        self._ledger.begin_listing()

    def node_changed(self, node: Node) -> None:
        if gone := self._ledger.replaced_by(node):
            self.node_deleted(gone.name, gone.uid)
        if self._ledger.observe(self._rehearsal.disguise(node) if self._rehearsal else node, now()):
            self._alarm.ring()

    def node_deleted(self, name: str, uid: str) -> None:
        if self._rehearsal:
            self._rehearsal.forget(uid)
        if self._ledger.forget(name, uid):
            log.info("Node deleted; its drain schedule is cancelled", extra={"node": name})
        else:
            log.debug("Node deleted", extra={"node": name})
        self._alarm.ring()

    def listing_ended(self, uids: Set[str]) -> None:
        for node in self._ledger.missing_from(uids):
            self.node_deleted(node.name, node.uid)
        self.fresh = self.ready = True
        self._backoff.reset()
        self._alarm.ring()
        fleet = self._ledger.fleet
        log.info("Listed the nodes", extra={"nodes": len(fleet.nodes), "selected": len(fleet.selected)})
        if fleet.nodes and not self._has_warned:
            self._has_warned = True
            if not fleet.selected:
                log.warning(
                    "The label filter selects no node", extra={"filter": str(self._ledger.policy.node_filter)}
                )
            for warning in unreported_warnings(self._ledger.policy.conditions, fleet.reported_types()):
                log.warning(warning)

    def watch_failed(self, error: ApiError) -> None:
        self._failure, self.ready = error, False
        if not isinstance(error, Expired):
            self._outage.failed(error)
        self.list_again()


async def _see_out(ended: asyncio.Event) -> None:
    """Kopf may take seconds to wind down. If it never does, only a restart helps."""
    await asyncio.wait_for(ended.wait(), STOP_SECONDS)
    thaw()  # It leaves a cycle that holds its memory of every node.
