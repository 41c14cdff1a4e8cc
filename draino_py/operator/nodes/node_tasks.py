"""The long-running work that a plan asks for on nodes: drains, and watches on what they leave."""

import asyncio
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import partial

from msgspec import structs

from draino_py.cluster.client.backoff import Backoff
from draino_py.cluster.client.errors import ApiError, NotFound
from draino_py.cluster.nodes import reread_node
from draino_py.core.drain.asks import Look
from draino_py.core.drain.decisions import Drain
from draino_py.core.drain.options import DrainOptions, Machine
from draino_py.core.lifecycle.cache import NodeCache
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.gates.turns import has_an_equal
from draino_py.core.lifecycle.plan import Plan, Task
from draino_py.core.objects.node import Node
from draino_py.core.objects.outcome import Leftovers, Outcome, Progress
from draino_py.core.objects.record import Phase, Record
from draino_py.core.policy.settings import PodPolicy
from draino_py.operator.drain.drainer import Drainer, DrainHooks
from draino_py.operator.drain.hand_over import watch_leftovers
from draino_py.operator.drain.notices import Notices
from draino_py.operator.nodes.handlers import cancel_schedule
from draino_py.operator.nodes.placeholders import Placeholders
from draino_py.operator.reporting.events import EventReporter
from draino_py.operator.reporting.pod_events import PodEvents
from draino_py.operator.runtime.leader_election import LeaderElector
from draino_py.operator.runtime.process import own_pod
from draino_py.operator.runtime.tasks import TaskFactory
from draino_py.operator.runtime.wakeup import Wakeup, now

# Each costs a watch. The other drained nodes show their pods as last seen, until their turn comes.
MOST_DRAINED_WATCHED = 64

DrainKey = tuple[str, datetime | None]


class NodeTasks:
    def __init__(
        self,
        cache: NodeCache,
        drainer: Drainer,
        reporter: EventReporter,
        pod_events: PodEvents,
        placeholders: Placeholders,
        wakeup: Wakeup,
        elector: LeaderElector,
    ) -> None:
        self._cache, self._drainer, self._reporter = cache, drainer, reporter
        self._pod_events, self._placeholders = pod_events, placeholders
        self._wakeup, self._elector, self._own_pod = wakeup, elector, own_pod()
        self._notices = Notices(drainer.api)
        # Kept while the cache is stale, so that a drain goes on from where it was.
        self._drains: dict[DrainKey, Drain] = {}
        self._started_here: set[DrainKey] = set()
        # What the last leader left on the Lease, until our first plan.
        self._inherited: Mapping[str, Progress] = {}

    def progress(self) -> Iterable[tuple[str, Progress]]:
        return self._inherited.items() or (
            (each.options.node, each.progress()) for each in self._drains.values()
        )

    def looks(self) -> dict[str, Look]:
        """What the running drains see, by node."""
        return {each.options.node: Look(each.asks) for each in self._drains.values()}

    def take_over(self, inherited: Mapping[str, Progress]) -> None:
        """At the start of a term. Another leader may have gone on with the drains of our last one."""
        self._inherited, self._drains, self._started_here = inherited, {}, set()

    def so_far(self, node: str) -> Outcome | None:
        entry = self._cache.schedule.entries.get(node)
        drain = self._drains.get(_key(entry.record)) if entry and entry.record else None
        return structs.replace(drain.outcome(now()), evicted_pods=drain.evicted_pods()) if drain else None

    def wanted(self, plan: Plan) -> dict[object, TaskFactory]:
        starting = {
            _key(record) for entry in self._cache.schedule.entries.values() if (record := entry.starting)
        }
        draining = plan.wanting(Task.EVICT)
        self._drains = {_key(record): self._current(case, record) for case, record in draining}
        self._started_here, self._inherited = starting | (self._started_here & self._drains.keys()), {}
        tasks: dict[object, TaskFactory] = {
            # Its view of the pods has only the annotations that were protected when it began.
            (_key(record), *case.policy.pods.protected_keys): partial(self._drain, case, record)
            for case, record in draining
        }
        self._pod_events.planned(plan)
        tasks |= self._notices.tasks(plan)
        if draining or starting:
            tasks["budgets"] = self._drainer.budgets.run
        drained = [
            each
            for each in plan.cases.values()
            if each.record and each.record.phase is Phase.DRAINED and not each.record.running
        ]
        watched = {
            case.node.uid: (case, False) for case in sorted(drained, key=_is_empty)[:MOST_DRAINED_WATCHED]
        }
        watched |= {case.node.uid: (case, True) for case, _ in plan.wanting(Task.AWAIT_EMPTY)}
        return tasks | {
            (case.node.uid, with_volumes, case.policy.pods): partial(
                self._watch_leftovers, case, with_volumes
            )
            for case, with_volumes in watched.values()
        }

    def _current(self, case: Case, record: Record) -> Drain:
        node, rules = case.node, case.policy.pods
        drain = self._drains.get(_key(record)) or self._new_drain(node, record, rules)
        machine = Machine.NOT_READY if node.is_down else Machine.READY
        if node.is_dead:
            machine = Machine.TO_BE_FENCED if case.step and case.step.fences else Machine.DEAD
        # With nowhere to go, no replacement would ever be ready.
        keeps_a_replica = rules.keeps_a_replica and not node.is_down and has_an_equal(node, self._cache.index)
        if (drain.machine, drain.policy, drain.keeps_a_replica) != (machine, rules, keeps_a_replica):
            drain.machine, drain.policy, drain.keeps_a_replica = machine, rules, keeps_a_replica
            self._drainer.reconsider()
        return drain

    def _new_drain(self, node: Node, record: Record, rules: PodPolicy) -> Drain:
        started_at = record.started_at or record.cordoned_at
        progress = self._inherited.get(node.name)
        if progress is None or progress.started_at != started_at:
            progress = Progress(started_at)
        options = DrainOptions(
            started_at,
            None if _key(record) in self._started_here else progress,
            node.name,
            self._own_pod,
            record.cordoned_at,
            record.delay,
            closed_at=node.version,
            names_pods=self._cache.config.keeps_history,
            refused_before=frozenset(record.turn.blocked.pods if record.turn and record.turn.blocked else ()),
        )
        return Drain(rules, options, self._drainer.going)

    async def _drain(self, case: Case, record: Record) -> None:
        node, drain = case.node, self._drains[_key(record)]
        hooks = DrainHooks(
            partial(self._reporter.blocked, node),
            self._elector.renew_soon,
            self._wakeup.wake,
            partial(self._before_evictions, node),
            self._placeholders.make_way if record.reserved_at else None,
            partial(self._pod_events.evicted, case),
            partial(self._pod_events.blocks, case),
            partial(self._pod_events.ignored, case),
        )
        outcome = structs.replace(await self._drainer.drain(drain, hooks), evicted_pods=drain.evicted_pods())
        self._cache.schedule.conclude(node.name, record, outcome)
        self._wakeup.wake()

    async def _before_evictions(self, node: Node) -> None:
        """The Lease names the pods first, so that the next leader can report them if this one dies."""
        await asyncio.gather(self._elector.publish(), self._confirm_node(node))

    async def _confirm_node(self, known: Node) -> None:
        """Returns only if the node is still cordoned. It asks the server, since the watch may be silent."""
        backoff = Backoff()
        while True:
            try:
                self._cache.confirm(node := await reread_node(self._drainer.api, known), now())
                if node.unschedulable:
                    return
            except NotFound:
                cancel_schedule(self._cache, known.name, known.uid)
            except ApiError as error:
                await backoff.wait(error)
                continue
            self._wakeup.wake()
            await asyncio.Future()  # The next plan cancels the drain.

    async def _watch_leftovers(self, case: Case, with_volumes: bool) -> None:
        def report(leftovers: Leftovers | None) -> None:
            self._cache.schedule.note_leftovers(case.node, leftovers)
            self._wakeup.wake()

        await watch_leftovers(self._drainer.api, case.node.name, case.policy.pods, with_volumes, report)


def _key(record: Record) -> DrainKey:
    return record.uid, record.started_at


def _is_empty(case: Case) -> bool:
    record = case.record
    return bool(record and record.outcome and not record.outcome.pods_left)
