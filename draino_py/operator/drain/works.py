"""Makes and follows the Jobs and remediations that the records list, and deletes every other one of ours."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from draino_py.cluster.client.api import REQUEST_SECONDS, SLACK_SECONDS, Api
from draino_py.cluster.client.backoff import Backoff
from draino_py.cluster.client.errors import ApiError, Conflict, Forbidden, NotFound, Unavailable
from draino_py.cluster.job_templates import JOBS_STAY
from draino_py.cluster.jobs import Jobs, Made
from draino_py.cluster.nodes import reread_node
from draino_py.cluster.repairs import Remediations
from draino_py.core.lifecycle.cache import NodeCache
from draino_py.core.lifecycle.ladder import Work, is_as_planned, wanted_work
from draino_py.core.lifecycle.plan import Plan, Task
from draino_py.core.objects.attempts import Ending, RepairAttempt
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import UnreadableRecord
from draino_py.core.values.keys import instance_mark
from draino_py.operator.runtime.tasks import TaskFactory
from draino_py.operator.runtime.wakeup import Wakeup, now

log = logging.getLogger(__name__)

Source = Jobs | Remediations


class Works:
    def __init__(self, api: Api, cache: NodeCache, wakeup: Wakeup) -> None:
        self._api, self._cache, self._wakeup = api, cache, wakeup
        # Once watched, always: what we made must be collected even after its policy has gone.
        self._sources: dict[tuple[str, str, str], Source] = {}
        # By the mark of the attempt, or the UID of a stray: the last error in making or deleting it.
        self._errors: dict[str, ApiError] = {}
        # The attempts for which no request to make their Job can still land.
        self._settled: set[str] = set()
        self._plan, self._leads_since = Plan(), now()

    def begin_term(self) -> None:
        self._leads_since = now()

    def _source(self, maker: tuple[str, str, str]) -> Source:
        if maker not in self._sources:
            owner = self._cache.config.owner
            self._sources[maker] = (
                Remediations(self._api, owner, *maker) if maker[1] else Jobs(self._api, owner, maker[2])
            )
            self._sources[maker].listeners.add(self._wakeup.wake)
        return self._sources[maker]

    def _wanted(self) -> Iterator[tuple[Source, Node, str, RepairAttempt]]:
        for name, entry in self._cache.schedule.entries.items():
            for attempt in wanted_work(entry.record) if entry.record else ():
                node, source = self._cache.index.nodes[name], self._source(attempt.maker)
                assert entry.record
                yield source, node, source.mark(node, entry.record, attempt), attempt
        for node, name, attempt in self._plan.jobs_of_the_deleted:
            yield self._source(attempt.maker), node, name, attempt

    def _strays(self) -> list[Made]:
        wanted, owner = {mark: attempt for _, _, mark, attempt in self._wanted()}, self._cache.config.owner
        return [
            made
            for source in self._sources.values()
            for made in source.made()
            if made.mark not in wanted or (made.is_a_pod and wanted[made.mark].withdrawal)
            if made.instance in (None, instance_mark(owner))
            if not self._may_be_listed(made, source)
        ]

    def _may_be_listed(self, made: Made, source: Source) -> bool:
        """By another instance's record, or by what we cannot read. Nothing may start for the latter."""
        is_pending = isinstance(source, Jobs) and source.is_pending(made.mark)
        if made.outlives_node and not (self._plan.knows_every_run or is_pending):
            return True
        if not (node := self._cache.index.nodes.get(made.node)):
            return False
        if node.owner not in (None, self._cache.config.owner):
            return True
        return isinstance(node.record, UnreadableRecord) and not is_pending

    def state(self) -> tuple[dict[tuple[str, datetime], Work], dict[str, str]]:
        """The `works` and the `strays` of the cluster's state."""
        works = {}
        for source, node, mark, attempt in self._wanted():
            work = source.work(node, mark, attempt)
            if not attempt.created and not work.exists:
                error = self._errors.get(mark)
                is_refused = error is not None and not isinstance(error, Unavailable)
                work = replace(
                    work,
                    obstacle=str(error or ""),
                    is_refused=is_refused,
                    is_settled=mark in self._settled,
                    may_have_expired=isinstance(source, Jobs)
                    and attempt.deadline + JOBS_STAY < self._leads_since,
                )
            elif attempt.withdrawal and work.exists:
                work = replace(work, message=str(self._errors.get(mark, "")))
            works[node.uid, attempt.started_at] = work
        # Until the Jobs have been listed, any node that has had one may have it still.
        unlisted = {
            name: source.failure
            for name, entry in self._cache.schedule.entries.items()
            for attempt in (entry.record.attempts if entry.record else ())
            if attempt.source
            and isinstance(source := self._source(attempt.maker), Jobs)
            and not source.is_known
        }
        strays = {each.node: str(self._errors.get(each.uid, "")) for each in self._strays() if each.is_a_job}
        return works, unlisted | strays

    def tasks(self, plan: Plan, *, rolls_have_jobs: bool) -> dict[object, TaskFactory]:
        config, self._plan = self._cache.config, plan
        for pool in (
            each for each in config.pools if not (each.problem or each.repair_problem or each.dry_run)
        ):
            if pool.verify or any(step.cron_job for step in pool.repair_steps):
                self._source(("", "", config.repair_namespace))
        if rolls_have_jobs:
            self._source(("", "", config.repair_namespace))
        tasks: dict[object, TaskFactory] = {each.uid: partial(self._delete, each) for each in self._strays()}
        for source, node, mark, attempt in self._wanted():
            asked = plan.tasks.get(node.name, Task.NONE)
            if attempt.result is Ending.TIMED_OUT and isinstance(source, Remediations):
                if source.work(node, mark, attempt).exists:
                    tasks["give up", mark] = partial(self._give_up, source, node, mark)
            elif Task.WITHDRAW in asked and not attempt.result and isinstance(source, Jobs):
                tasks["withdraw", mark] = partial(self._until_done, mark, partial(source.withdraw, mark))
            elif attempt.created or attempt.result:
                continue
            elif Task.CREATE in asked:
                tasks["create", mark] = partial(self._create, source, node, mark, attempt)
            else:
                tasks["settle", mark] = partial(self._settle, source, node, mark)
        return tasks | {source: source.run for source in self._sources.values()}

    async def _create(self, source: Source, node: Node, mark: str, attempt: RepairAttempt) -> None:
        async def create() -> None:
            # Names are reused, and the watch may be silent, so the server says that this is still the node.
            self._cache.confirm(current := await reread_node(self._api, node), now())
            case = self._plan.cases.get(node.name)
            if not (case and is_as_planned(current, case.node)):
                raise Conflict("the node has changed")
            await source.create(node, mark, attempt)

        await self._until_done(mark, create)

    async def _settle(self, source: Source, node: Node, mark: str) -> None:
        async def settle() -> None:
            # The watch may be silent. If it has missed a Job, it will yet bring it.
            with suppress(NotFound, Forbidden):
                if await source.is_on_the_server(node, mark):
                    raise Conflict("it has been made")
            self._settled.add(mark)
            self._wakeup.wake()

        # A request that was sent earlier, by any leader, can land for this long.
        await asyncio.sleep(REQUEST_SECONDS + SLACK_SECONDS)
        try:
            await self._until_done(mark, settle)
            await asyncio.Future()
        finally:
            self._settled.discard(mark)

    async def _delete(self, made: Made) -> None:
        await self._until_done(made.uid, partial(made.delete, self._api))

    async def _give_up(self, source: Remediations, node: Node, mark: str) -> None:
        try:
            await source.give_up(node, mark, now())
        except ApiError as error:  # A courtesy, which must hold up nothing.
            log.warning(
                "Cannot tell a remediator of its timeout", extra={"node": node.name, "error": str(error)}
            )

    async def _until_done(self, key: str, request: TaskFactory) -> None:
        backoff = Backoff()
        try:
            while True:
                try:
                    return await request()
                except ApiError as error:
                    if not isinstance(error, Conflict):
                        self._errors[key] = error
                    self._wakeup.wake()
                    await backoff.wait(error)
        finally:
            self._errors.pop(key, None)
