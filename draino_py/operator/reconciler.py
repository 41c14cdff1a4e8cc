"""The leader's loop: plan, start what the plan asks for, stop what it no longer does, and sleep."""

import asyncio
import time

from draino_py.core.ledger import Ledger
from draino_py.core.planner import plan
from draino_py.core.steps import Plan, Step
from draino_py.operator.alarm import Alarm, now
from draino_py.operator.announcer import Announcer
from draino_py.operator.crew import Crew
from draino_py.operator.lookout import Lookout
from draino_py.operator.node_jobs import NodeJobs
from draino_py.operator.node_watch import NodeWatch
from draino_py.operator.writer import Writer

# Few enough that a step is sent soon after it was planned.
MOST_STEPS_UNDER_WAY = 128
# Planning that takes longer than this is spaced out, so that it never starves the requests it makes.
QUICK_PLAN_SECONDS = 0.005
REST_PER_SECOND_SPENT = 10
LONGEST_REST_SECONDS = 0.5


class Reconciler:
    def __init__(
        self,
        ledger: Ledger,
        watch: NodeWatch,
        lookout: Lookout,
        writer: Writer,
        node_jobs: NodeJobs,
        announcer: Announcer,
        alarm: Alarm,
    ) -> None:
        self._ledger, self._watch, self._lookout, self._writer = ledger, watch, lookout, writer
        self._node_jobs, self._announcer, self._alarm = node_jobs, announcer, alarm
        self._steps_under_way = 0
        # The UID of the pause that is being obeyed, or empty; None until that is known.
        self.pause_seen: str | None = None

    async def lead(self) -> None:
        self._watch.list_again()
        try:
            await self._reconcile()
        finally:
            self.pause_seen = None
            self._announcer.planned(Plan())

    async def _reconcile(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            crew = Crew(tasks)
            while True:
                if self._lookout.fresh:
                    self.pause_seen = pause.uid if (pause := self._lookout.pause) else ""
                if not (self._watch.fresh and self._lookout.fresh):
                    crew.keep(self._lookout.jobs(Plan()))
                    await self._alarm.sleep()
                    continue
                began = time.thread_time()
                room = MOST_STEPS_UNDER_WAY - self._steps_under_way
                current = plan(self._ledger, self._lookout.surroundings(), now(), room)
                for step in current.steps:
                    self._launch(step, tasks)
                crew.keep(self._lookout.jobs(current) | self._node_jobs.wanted(current))
                self._announcer.planned(current)
                if (spent := time.thread_time() - began) > QUICK_PLAN_SECONDS:
                    await asyncio.sleep(min(REST_PER_SECOND_SPENT * spent, LONGEST_REST_SECONDS))
                await self._alarm.sleep(current.wake_at)

    def _launch(self, step: Step, tasks: asyncio.TaskGroup) -> None:
        def end(task: asyncio.Task[bool]) -> None:
            landed = not task.cancelled() and task.exception() is None and task.result()
            self._ledger.schedule.end(step, landed=landed)
            self._steps_under_way -= 1
            self._alarm.ring()

        self._ledger.schedule.begin(step)
        self._steps_under_way += 1
        tasks.create_task(self._writer.carry_out(step)).add_done_callback(end)
