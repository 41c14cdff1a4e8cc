"""The long-running work that a plan asks for on nodes: drains, and the waits before a hand-over."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from functools import partial

from draino_py.cluster.backoff import Backoff
from draino_py.cluster.errors import ApiError
from draino_py.core.drain import Brief, Drain
from draino_py.core.hand_over import Vacancy
from draino_py.core.ledger import Ledger
from draino_py.core.node import Node
from draino_py.core.outcome import Outcome, Progress
from draino_py.core.record import Record
from draino_py.core.steps import Plan
from draino_py.operator.alarm import Alarm
from draino_py.operator.announcer import Announcer
from draino_py.operator.crew import Job
from draino_py.operator.drainer import Drainer, Watcher
from draino_py.operator.vacancy import watch_vacancy
from draino_py.operator.writer import Writer

# Each costs a watch. The other drained nodes show their pods as last seen, until their turn comes.
MOST_OCCUPIED_WATCHED = 64

DrainKey = tuple[str, datetime | None]


class NodeJobs:
    def __init__(
        self,
        ledger: Ledger,
        writer: Writer,
        drainer: Drainer,
        announcer: Announcer,
        alarm: Alarm,
        *,
        publish: Callable[[], None],
        own_pod: str | None,
        dry_run: bool,
    ) -> None:
        self._schedule, self._policy = ledger.schedule, ledger.policy
        self._writer, self._drainer, self._alarm = writer, drainer, alarm
        self._own_pod, self._dry_run = own_pod, dry_run
        self._announcer, self._publish = announcer, publish
        self._names: dict[DrainKey, str] = {}
        # What the last leader left on the Lease, until the first plan.
        self.inherited: Mapping[str, Progress] | None = None
        # Kept while the view is stale, so that a drain goes on from where it was.
        self._drains: dict[DrainKey, Drain] = {}
        self._started_here: set[DrainKey] = set()

    def progress(self) -> Iterator[tuple[str, Progress]]:
        if self.inherited is not None:
            return iter(self.inherited.items())
        return ((self._names[key], drain.progress()) for key, drain in self._drains.items())

    def take_over(self, inherited: Mapping[str, Progress]) -> None:
        """At the start of a term. Another leader may have gone on with the drains of our last one."""
        self.inherited, self._drains, self._started_here = inherited, {}, set()

    def wanted(self, plan: Plan) -> dict[object, Job]:
        if self._dry_run:
            return {_key(record): partial(self._pretend, node, record) for node, record in plan.draining}
        starting = {_key(record) for entry in self._schedule.entries.values() if (record := entry.starting)}
        self._drains = {_key(record): self._current(node, record) for node, record in plan.draining}
        self._names, self.inherited = {_key(record): node.name for node, record in plan.draining}, None
        self._started_here = starting | (self._started_here & self._drains.keys())
        jobs: dict[object, Job] = {
            _key(record): partial(self._drain, node, record) for node, record in plan.draining
        }
        if jobs or starting:
            jobs["budgets"] = self._drainer.budgets.run
        # One watch for a node: the one before a hand-over does the other's job too.
        watched = {node.uid: (node, None) for node in plan.occupied[:MOST_OCCUPIED_WATCHED]} | {
            node.uid: (node, self._policy.pods.deadline) for node in plan.vacating
        }
        return jobs | {
            (node.uid, patience): partial(self._vacate, node, patience) for node, patience in watched.values()
        }

    def _current(self, node: Node, record: Record) -> Drain:
        drain = self._drains.get(_key(record)) or self._new_drain(node, record)
        if drain.unreachable != node.unreachable:
            drain.unreachable = node.unreachable
            self._drainer.reconsider()
        return drain

    def _new_drain(self, node: Node, record: Record) -> Drain:
        started_at = record.started_at or record.cordoned_at
        progress = (self.inherited or {}).get(node.name)
        if progress is None or progress.started_at != started_at:
            progress = Progress(started_at)
        brief = Brief(
            started_at=started_at,
            resumed=None if _key(record) in self._started_here else progress,
            node=node.name,
            own_pod=self._own_pod,
            blocking_ends=self._policy.pods.blocking_ends(record.cordoned_at),
        )
        return Drain(self._policy.pods, brief)

    async def _drain(self, node: Node, record: Record) -> None:
        watcher = Watcher(partial(self._announcer.blocked, node), self._publish, partial(self._vouch, node))
        outcome = await self._drainer.drain(node.name, self._drains[_key(record)], watcher)
        self._schedule.conclude(node.name, record, outcome)
        self._alarm.ring()

    async def _pretend(self, node: Node, record: Record) -> None:
        self._schedule.conclude(node.name, record, Outcome(True, evicted=0, seconds=0))
        self._alarm.ring()

    async def _vouch(self, node: Node) -> None:
        backoff = Backoff()
        while True:
            try:
                if await self._writer.is_still_cordoned(node):
                    return
                self._alarm.ring()
                await asyncio.Future()  # The next plan cancels the drain.
            except ApiError as error:
                await backoff.wait(error)

    async def _vacate(self, node: Node, patience: timedelta | None) -> None:
        def report(vacancy: Vacancy | None) -> None:
            self._schedule.note_vacancy(node, vacancy)
            self._alarm.ring()

        await watch_vacancy(self._drainer.api, node.name, patience, report)


def _key(record: Record) -> DrainKey:
    return record.uid, record.started_at
