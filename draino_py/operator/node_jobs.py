"""The long-running work that a plan asks for on nodes: drains, and the waits before a hand-over."""

import asyncio
from datetime import datetime
from functools import partial

from draino_py.cluster.backoff import Backoff
from draino_py.cluster.errors import ApiError
from draino_py.core.drain import Brief, Drain
from draino_py.core.ledger import Ledger
from draino_py.core.node import Node
from draino_py.core.record import Record
from draino_py.core.steps import Outcome, Plan
from draino_py.operator.alarm import Alarm
from draino_py.operator.crew import Job
from draino_py.operator.drainer import Drainer
from draino_py.operator.vacancy import watch_vacancy
from draino_py.operator.writer import Writer

DrainKey = tuple[str, datetime | None]


class NodeJobs:
    def __init__(
        self,
        ledger: Ledger,
        writer: Writer,
        drainer: Drainer,
        alarm: Alarm,
        *,
        own_pod: str | None,
        dry_run: bool,
    ) -> None:
        self._schedule, self._policy = ledger.schedule, ledger.policy
        self._writer, self._drainer, self._alarm = writer, drainer, alarm
        self._own_pod, self._dry_run = own_pod, dry_run
        # Kept while the view is stale, so that a drain goes on from where it was.
        self._drains: dict[DrainKey, Drain] = {}
        self._started_here: set[DrainKey] = set()

    def wanted(self, plan: Plan) -> dict[object, Job]:
        if self._dry_run:
            return {_key(record): partial(self._pretend, node, record) for node, record in plan.draining}
        starting = {_key(record) for entry in self._schedule.entries.values() if (record := entry.starting)}
        self._drains = {_key(record): self._current(node, record) for node, record in plan.draining}
        self._started_here = starting | (self._started_here & self._drains.keys())
        jobs: dict[object, Job] = {
            _key(record): partial(self._drain, node, record) for node, record in plan.draining
        }
        if jobs or starting:
            jobs["budgets"] = self._drainer.budgets.run
        return jobs | {node.uid: partial(self._vacate, node) for node in plan.vacating}

    def _current(self, node: Node, record: Record) -> Drain:
        drain = self._drains.get(_key(record)) or self._new_drain(record)
        if drain.unreachable != node.unreachable:
            drain.unreachable = node.unreachable
            self._drainer.reconsider()
        return drain

    def _new_drain(self, record: Record) -> Drain:
        brief = Brief(
            started_at=record.started_at or record.cordoned_at,
            resumed=_key(record) not in self._started_here,
            own_pod=self._own_pod,
            blocking_ends=self._policy.pods.blocking_ends(record.cordoned_at),
            hands_over=self._policy.hands_over,
        )
        return Drain(self._policy.pods, brief)

    async def _drain(self, node: Node, record: Record) -> None:
        outcome = await self._drainer.drain(node.name, self._drains[_key(record)], partial(self._vouch, node))
        self._schedule.conclude(node.name, record, outcome)
        self._alarm.ring()

    async def _pretend(self, node: Node, record: Record) -> None:
        self._schedule.conclude(node.name, record, Outcome(True, "no pod was evicted"))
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

    async def _vacate(self, node: Node) -> None:
        def report(vacancy: str | None) -> None:
            self._schedule.note_vacancy(node, vacancy)
            self._alarm.ring()

        await watch_vacancy(self._drainer.api, node.name, self._policy.pods.deadline, report)


def _key(record: Record) -> DrainKey:
    return record.uid, record.started_at
