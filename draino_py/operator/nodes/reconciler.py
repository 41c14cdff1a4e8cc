"""The leader's loop: plan, start what the plan asks for, stop what it no longer does, and sleep."""

import asyncio
import logging
import time
from dataclasses import dataclass, replace
from functools import partial

from draino_py.cluster.client.errors import ApiError, NotFound
from draino_py.core.lifecycle.cache import NodeCache
from draino_py.core.lifecycle.plan import Plan
from draino_py.core.lifecycle.writes import Write
from draino_py.operator.drain.works import Works
from draino_py.operator.nodes.handlers import NodeHandlers
from draino_py.operator.nodes.node_tasks import NodeTasks
from draino_py.operator.nodes.node_watch import NodeWatch
from draino_py.operator.nodes.rehearsal import Rehearsal
from draino_py.operator.nodes.watches import Watches
from draino_py.operator.nodes.writer import Writer
from draino_py.operator.reporting.events import EventReporter
from draino_py.operator.reporting.history import History
from draino_py.operator.rolls.leader import Rolls
from draino_py.operator.rolls.loads import Loads
from draino_py.operator.runtime.leader_election import LeaderElector
from draino_py.operator.runtime.tasks import TaskFactory, TaskSet
from draino_py.operator.runtime.wakeup import Wakeup, now

log = logging.getLogger(__name__)

BREAKER_OPENED = (
    "The repair breaker is open: no other node is repaired until `kubectl draino resume --repairs`"
)
# Few enough that a write is sent soon after it was planned.
MOST_WRITES_UNDER_WAY = 128
# With this many it is a storm, in which every answer would bring a new plan. A rest lets one serve many.
WRITES_IN_A_STORM = 16
STORM_REST_SECONDS = 0.25
# Otherwise it rests this many times as long as it planned, or many turns would fill a core with plans.
REST_FOR_A_PLAN = 3


@dataclass
class Reconciler:
    cache: NodeCache
    node_watch: NodeWatch
    watches: Watches
    rolls: Rolls
    handlers: NodeHandlers
    writer: Writer
    node_tasks: NodeTasks
    works: Works
    loads: Loads
    rehearsal: Rehearsal
    elector: LeaderElector
    reporter: EventReporter
    history: History
    wakeup: Wakeup
    # The UID of the pause that is being obeyed, or empty; None until that is known.
    pause_seen: str | None = None
    _under_way: int = 0

    async def lead(self) -> None:
        self.node_watch.list_again()
        self.works.begin_term()
        try:
            async with asyncio.TaskGroup() as tasks:
                task_set = TaskSet(tasks)
                while True:
                    await self._reconcile(tasks, task_set)
        finally:
            self.pause_seen = None
            for reporter in (self.reporter, self.rehearsal.reporter):
                reporter.planned(Plan(), (), {})

    async def _reconcile(self, tasks: asyncio.TaskGroup, task_set: TaskSet) -> None:
        if self.watches.fresh:
            self.pause_seen = pause.uid if (pause := self.watches.pause) else ""
        if not (self.node_watch.fresh and self.watches.fresh and self.rolls.fresh):
            task_set.keep(self.watches.tasks(None, Plan()) | self.rolls.tasks(has_planned=False))
            await self.wakeup.sleep()
            return
        began = time.thread_time()
        rehearsed = self.rehearsal.play(self.watches.cluster_state({}))
        live, wanted = (Plan(), {}) if self.rehearsal.dry_run.covers_all else self._act(tasks)
        live.add_pools(rehearsed)
        wanted |= self.rolls.tasks(has_planned=True)
        task_set.keep(wanted | self.watches.tasks(live, rehearsed) | self.rehearsal.tasks(rehearsed))
        self.reporter.planned(live, self.cache.config.pools, self.rolls.last_plan.statuses)
        self.rehearsal.reporter.planned(rehearsed, self.cache.config.pools, {})
        self.watches.planned(live)
        rest = min(REST_FOR_A_PLAN * (time.thread_time() - began), STORM_REST_SECONDS)
        await asyncio.sleep(STORM_REST_SECONDS if self._under_way >= WRITES_IN_A_STORM else rest)
        await self.wakeup.sleep(min(filter(None, (live.wake_at, rehearsed.wake_at)), default=None))

    def _act(self, tasks: asyncio.TaskGroup) -> tuple[Plan, dict[object, TaskFactory]]:
        schedule, (works, strays) = self.cache.schedule, self.works.state()
        state = self.watches.cluster_state(self.node_tasks.looks())
        state = replace(
            state,
            failures={**state.failures, "budgets": self.loads.failure},
            works=works,
            strays=strays,
            budgets=self.loads.budgets,
            load=self.loads.by_node.get,
            drain_so_far=self.node_tasks.so_far,
            is_reported=self.history.is_written,
        )
        current = self.rolls.plan(state, now(), MOST_WRITES_UNDER_WAY - self._under_way)
        if opened := current.open_breakers - schedule.ledger.opened.keys():
            log.warning(BREAKER_OPENED, extra={"policies": sorted(opened)})
        schedule.ledger = schedule.ledger.latched(opened, self.cache.config, now())
        schedule.planned({each.node.name: each.wait for each in current.statuses}, now())
        for write in current.writes:
            schedule.begin(write)
            self._under_way += 1
            tasks.create_task(self._carry_out(write)).add_done_callback(partial(self._end, write))
        self.history.planned()
        rolls = self.rolls.last_plan
        wanted = self.node_tasks.wanted(current) | self.loads.tasks(rolls)
        return current, wanted | self.works.tasks(current, rolls_have_jobs=rolls.has_jobs)

    async def _carry_out(self, write: Write) -> bool:
        """Whether it landed. The planner asks again for one that did not, if it is still right."""
        if write.is_a_spaced_start or write.begins_a_repair:
            await self.elector.publish()  # The buffer and the breaker must outlive the node and this process.
        try:
            if (node := await self.writer.write(write)) is None:
                return False
        except NotFound:
            self.handlers.on_node_deleted(write.node.name, write.node.uid)
            return False
        except ApiError as error:
            self.cache.schedule.refuse(write, str(error), now())
            self.reporter.refused(write, str(error))
            return False
        self.cache.confirm(node, now())
        if write.is_a_spaced_start and write.record:
            self.cache.schedule.note_start(now(), now(), write.record.policy)
        self.reporter.landed(write)
        return True

    def _end(self, write: Write, task: asyncio.Task[bool]) -> None:
        self.cache.schedule.end(write, landed=not task.cancelled() and not task.exception() and task.result())
        self._under_way -= 1
        self.wakeup.wake()
