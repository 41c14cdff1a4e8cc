"""The leader's loop: plan, start what the plan asks for, stop what it no longer does, and sleep."""

import asyncio
import time
from datetime import datetime
from functools import partial

from draino_py.cluster.backoff import Backoff
from draino_py.cluster.errors import ApiError
from draino_py.core.drain import Drain
from draino_py.core.ledger import Ledger
from draino_py.core.node import Node
from draino_py.core.planner import plan
from draino_py.core.record import Record
from draino_py.core.steps import Action, Outcome, Plan, Step
from draino_py.operator.alarm import Alarm, now
from draino_py.operator.announcer import Announcer
from draino_py.operator.crew import Crew, Job
from draino_py.operator.drainer import Drainer
from draino_py.operator.lookout import Lookout
from draino_py.operator.node_watch import NodeWatch
from draino_py.operator.writer import Writer

# Few enough that a step is sent soon after it was planned.
MOST_STEPS_UNDER_WAY = 64
# Planning that takes longer than this is spaced out, so that it never starves the requests it makes.
QUICK_PLAN_SECONDS = 0.005

DrainKey = tuple[str, datetime | None]


class Reconciler:
    def __init__(
        self,
        ledger: Ledger,
        watch: NodeWatch,
        lookout: Lookout,
        writer: Writer,
        drainer: Drainer,
        announcer: Announcer,
        alarm: Alarm,
        *,
        own_pod: str | None,
        dry_run: bool,
    ) -> None:
        self._ledger, self._watch, self._writer, self._drainer = ledger, watch, writer, drainer
        self._announcer, self._alarm, self._own_pod, self._dry_run = announcer, alarm, own_pod, dry_run
        self._lookout = lookout
        self._steps_under_way = 0
        # Kept while the view is stale, so that a drain goes on from where it was.
        self._drains: dict[DrainKey, Drain] = {}
        self._started_here: set[DrainKey] = set()

    async def lead(self) -> None:
        self._watch.list_again()
        try:
            await self._reconcile()
        finally:
            self._announcer.planned(Plan())

    async def _reconcile(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            crew = Crew(tasks)
            while True:
                if not (self._watch.fresh and self._lookout.fresh):
                    crew.keep(self._lookout.jobs())
                    await self._alarm.sleep()
                    continue
                began = time.thread_time()
                current = plan(self._ledger, self._lookout.surroundings(), now())
                for step in current.steps[: MOST_STEPS_UNDER_WAY - self._steps_under_way]:
                    self._launch(step, tasks)
                crew.keep(self._lookout.jobs() | self._jobs(current))
                self._announcer.planned(current)
                if (spent := time.thread_time() - began) > QUICK_PLAN_SECONDS:
                    await asyncio.sleep(4 * spent)
                await self._alarm.sleep(current.wake_at)

    def _launch(self, step: Step, tasks: asyncio.TaskGroup) -> None:
        def end(task: asyncio.Task[bool]) -> None:
            landed = not task.cancelled() and task.exception() is None and task.result()
            self._ledger.schedule.end(step, landed=landed)
            self._steps_under_way -= 1
            self._alarm.ring()

        self._ledger.schedule.begin(step)
        self._steps_under_way += 1
        if step.action is Action.START and step.record:
            self._started_here.add(_key(step.record))
        tasks.create_task(self._writer.carry_out(step)).add_done_callback(end)

    def _jobs(self, current: Plan) -> dict[object, Job]:
        jobs: dict[object, Job] = {
            _key(record): partial(self._drain, node, record) for node, record in current.draining
        }
        self._drains = {key: drain for key, drain in self._drains.items() if key in jobs}
        starting = {
            _key(record) for entry in self._ledger.schedule.entries.values() if (record := entry.starting)
        }
        self._started_here &= starting | jobs.keys()
        if (jobs or starting) and not self._dry_run:
            jobs["budgets"] = self._drainer.budgets.run
        return jobs

    async def _drain(self, node: Node, record: Record) -> None:
        if self._dry_run:
            outcome = Outcome(True, "no pod was evicted")
        else:
            key = _key(record)
            resumed_from = None if key in self._started_here else record.started_at
            drain = self._drains.setdefault(key, Drain(self._ledger.policy.pods, self._own_pod, resumed_from))
            outcome = await self._drainer.drain(node.name, drain, partial(self._vouch, node))
        self._ledger.schedule.conclude(node.name, record, outcome)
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


def _key(record: Record) -> DrainKey:
    return record.uid, record.started_at
