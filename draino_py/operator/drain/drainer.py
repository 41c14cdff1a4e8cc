"""Runs one drain: watches the node's pods, and makes the requests that `Drain` asks for."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from draino_py.cluster.budgets import all_budgets, unready_pods
from draino_py.cluster.client.api import Api
from draino_py.cluster.client.errors import ApiError
from draino_py.cluster.client.informer import Informer
from draino_py.cluster.deployments import deployment_of, restart
from draino_py.cluster.pods import controller_exists, evict, failure_answer, pods_on
from draino_py.cluster.workloads import replicas_now
from draino_py.core.drain import obstacles
from draino_py.core.drain.asks import ignored_asks
from draino_py.core.drain.attempts import GOING, Answer, Result
from draino_py.core.drain.decisions import Drain
from draino_py.core.drain.evictions import BY_BUDGET
from draino_py.core.drain.last_replicas import Going
from draino_py.core.drain.moves import Moves, Surge
from draino_py.core.drain.pod_rules import grace_seconds
from draino_py.core.objects.outcome import Outcome
from draino_py.core.objects.pod import Budget, Controller, Pod
from draino_py.operator.runtime.wakeup import Wakeup, now

log = logging.getLogger(__name__)

LEAST_PATIENCE = timedelta(minutes=2)
REST_SECONDS_A_POD = 0.0003
# Fewer than the client allows, so that one node's slow evictions leave room for every other node's requests.
MOST_EVICTIONS_IN_FLIGHT = 12


@dataclass(frozen=True, slots=True)
class DrainHooks:
    """The caller's part in a drain."""

    # Says that the drain cannot go on without a person. Called once for each cause.
    warn: Callable[[str], None]
    # Called when the drain's progress holds news.
    report: Callable[[], None] = lambda: None
    # Called when what the node's pods ask for has changed.
    asked: Callable[[], None] = lambda: None
    # Pods name their node, and names are reused. This returns only while the node is still the one to drain.
    confirm_node: Callable[[], Awaitable[None]] | None = None
    # Frees the room that is kept for the pod's replacement.
    make_way: Callable[[Pod], Awaitable[None]] | None = None
    evicted: Callable[[Pod], None] = lambda pod: None
    # Called once for each pod that is refused, or that outlasts the deadline, with the reason.
    blocks: Callable[[Pod, str], None] = lambda pod, why: None
    # Called once for each pod that asks for time in vain, with the annotation.
    ignores: Callable[[Pod, str], None] = lambda pod, key: None


class Drainer:
    """Whoever runs drains also runs `budgets`, which they share, for as long as there are any."""

    def __init__(self, api: Api, count_eviction: Callable[[Result], None]) -> None:
        self.api, self.count_eviction = api, count_eviction
        self.budgets, self.going = all_budgets(api), Going()

    def reconsider(self) -> None:
        """Makes every running drain decide again."""
        for listener in self.budgets.listeners:
            listener()

    async def drain(self, drain: Drain, hooks: DrainHooks) -> Outcome:
        """Cancelling it stops the evictions at once; the same `drain` can be run again later."""
        drain.resume()
        return await _Run(self, drain, hooks).finish()


class _Run:
    def __init__(self, drainer: Drainer, drain: Drain, hooks: DrainHooks) -> None:
        self._drainer, self._node, self._drain = drainer, drain.options.node, drain
        self._api, self._budgets = drainer.api, drainer.budgets
        self._hooks, self._confirmed_for, self._warned = hooks, set[str](), set[str]()
        self._blocking, self._closed_at = set[str](), drain.options.closed_at
        self._ignored = set[str]()
        self._slots = asyncio.Semaphore(MOST_EVICTIONS_IN_FLIGHT)
        self._wakeup = Wakeup()

    async def finish(self) -> Outcome:
        self._budgets.listeners.add(self._wakeup.wake)
        try:
            outcome, _ = await self._until_outcome(pods := self._pods(0))
            is_proven = False
            while outcome.succeeded and not is_proven:
                # The watch may lag behind a pod that has just landed, so only a listing proves success. The
                # server's cache will do, if it is newer than both the cordon and all that we have seen.
                outcome, is_proven = await self._until_outcome(
                    pods := self._pods(max(self._closed_at or 0, pods.version))
                )
            for pod, obstacle in self._drain.stuck():
                self._tell_blocking(pod, obstacle.detail)
            return outcome
        finally:
            self._budgets.listeners.discard(self._wakeup.wake)

    def _pods(self, cached_since: int) -> Informer[Pod]:
        since = None if self._closed_at is None else cached_since
        return pods_on(self._api, self._node, self._drain.policy, cached_since=since)

    async def _until_outcome(self, pods: Informer[Pod]) -> tuple[Outcome, bool]:
        """Also whether the listing alone decided it."""
        pods.listeners.add(self._wakeup.wake)
        from_a_listing = True
        async with asyncio.TaskGroup() as tasks:
            running = {tasks.create_task(pods.run())}
            while not (moves := await self._decide(pods)).outcome:
                # A cache that is older than the cordon may not show that a pod is now protected.
                from_a_listing, may_be_stale = False, pods.version < (self._closed_at or 0)
                if self._hooks.confirm_node and any(
                    pod.uid not in self._confirmed_for for pod in moves.evict
                ):
                    self._confirmed_for = set(pods.items)
                    self._hooks.report()
                    await self._hooks.confirm_node()
                requests = [
                    *(self._evict(pod, may_be_stale) for pod in moves.evict),
                    *map(self._look_up, moves.look_up),
                    *map(self._surge, moves.surge),
                    *map(self._examine, moves.examine),
                    *([self._count(moves.count)] if moves.count else []),
                ]
                for task in map(tasks.create_task, requests):
                    running.add(task)
                    task.add_done_callback(running.discard)
                # Every answer and every pod event wakes us. A short rest lets one decision serve many.
                await asyncio.sleep(REST_SECONDS_A_POD * len(pods.items))
                await self._wakeup.sleep(moves.wake_at)
            for task in running:
                task.cancel()
        return moves.outcome, from_a_listing

    async def _decide(self, pods: Informer[Pod]) -> Moves:
        give_up = now() + max(self._drain.policy.deadline, LEAST_PATIENCE)
        while not (pods.synced and self._budgets.synced):
            problem = (
                f"its pods and their budgets could not be listed: {pods.problem or self._budgets.problem}"
            )
            if now() >= give_up:
                return Moves(outcome=self._drain.outcome(now(), problem))
            if any(informer.failure and not informer.synced for informer in (pods, self._budgets)):
                self._warn("listing", problem)
            await self._wakeup.sleep(give_up)
        for pod in (
            each for each in pods.items.values() if each.annotations and each.uid not in self._ignored
        ):
            for key in ignored_asks(pod, self._drain.policy):
                self._ignored.add(pod.uid)
                self._hooks.ignores(pod, key)
        asks = self._drain.asks
        moves = self._drain.decide(pods.items.values(), self._budgets.items.values(), now())
        if self._drain.asks != asks:
            self._hooks.asked()
        return moves

    async def _evict(self, pod: Pod, if_unchanged: bool) -> None:
        async with self._slots:
            answer = await self._ask(pod, if_unchanged)
        self._drain.answered(pod, answer, now())
        if answer.result not in GOING and not pod.finished:
            self._note_refusal(f"{pod} cannot be evicted", answer)
            if answer.result in (*BY_BUDGET, Result.REFUSED):
                self._tell_blocking(pod, self._drain.why_refused(pod))
        self._drainer.count_eviction(answer.result)
        fields = {"node": self._node, "pod": str(pod)}
        if answer.result is Result.EVICTED:
            log.info("Evicted pod", extra=fields)
            self._hooks.evicted(pod)
        else:
            log.debug("Pod not evicted", extra={**fields, "result": answer.result, "error": answer.message})
        self._wakeup.wake()

    async def _ask(self, pod: Pod, if_unchanged: bool) -> Answer:
        ask = partial(
            evict, self._api, pod, grace_seconds(pod, self._drain.policy), if_unchanged=if_unchanged
        )
        if self._hooks.make_way:
            # Its room stays reserved for as long as the eviction would be refused.
            if (answer := await ask(dry_run=True)).result is not Result.EVICTED:
                return answer
            await self._hooks.make_way(pod)
        return await ask()

    async def _look_up(self, controller: Controller) -> None:
        exists = await controller_exists(self._api, controller)
        self._drain.looked_up(controller, exists, now())
        if isinstance(exists, Answer):
            self._note_refusal(
                f"the {controller.kind} {controller.namespace}/{controller.name} cannot be read", exists
            )
        self._wakeup.wake()

    async def _count(self, pods: list[Pod]) -> None:
        try:
            found = await replicas_now(self._api, pods)
        except ApiError as error:  # The pods wait, for as long as a last replica would.
            self._warn("replicas", f"the replicas of {pods[0]} cannot be listed: {error}")
            found = {}
            await asyncio.sleep(max(error.retry_after, 1))
        self._drain.counted(found, now())
        self._wakeup.wake()

    async def _examine(self, budget: Budget) -> None:
        try:
            unready = await unready_pods(self._api, budget)
        except ApiError:
            unready = []  # It only makes a message better.
        self._drain.examined(budget, unready, now())
        self._hooks.report()
        self._wakeup.wake()

    async def _surge(self, surge: Surge) -> None:
        try:
            deployment = await deployment_of(self._api, surge.replica_set)
            if self._drain.should_surge(surge, deployment, now()) and deployment:
                if self._hooks.make_way:
                    await self._hooks.make_way(surge.pod)
                await restart(self._api, deployment, self._drain.surge_mark)
                self._drain.surged(surge, deployment)
                log.info("Surged Deployment", extra={"node": self._node, "deployment": str(deployment)})
        except ApiError as error:
            answer = failure_answer(error)
            self._drain.surge_failed(surge, answer, now())
            self._note_refusal(f"the Deployment of {surge.pod} cannot be surged", answer)
        self._wakeup.wake()

    def _tell_blocking(self, pod: Pod, why: str) -> None:
        if pod.uid not in self._blocking:
            self._blocking.add(pod.uid)
            self._hooks.blocks(pod, why)

    def _note_refusal(self, what: str, answer: Answer) -> None:
        self._hooks.report()
        if answer.result is Result.REFUSED:
            self._warn(answer.permission or answer.webhook, obstacles.refusal(what, answer))

    def _warn(self, cause: str, message: str) -> None:
        if cause not in self._warned:
            self._warned.add(cause)
            self._hooks.warn(message)
