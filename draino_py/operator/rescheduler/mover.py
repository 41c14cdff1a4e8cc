"""Empties one on-demand node: taint it, evict the chosen pods, see them replaced, and take the taint off."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from draino_py.cluster.client.errors import ApiError
from draino_py.cluster.events import Event, EventRecorder, pod_event
from draino_py.cluster.inventory import Inventory
from draino_py.cluster.nodes import set_taint
from draino_py.core.drain import report
from draino_py.core.drain.decisions import Drain
from draino_py.core.drain.options import DrainOptions
from draino_py.core.objects.node import Node, Taint
from draino_py.core.objects.pod import Pod
from draino_py.core.policy.settings import PodPolicy
from draino_py.core.rescheduler.replacements import Replacements
from draino_py.core.rescheduler.rescheduling import Verdict
from draino_py.core.text import count, some
from draino_py.core.values.keys import instance_mark
from draino_py.operator.drain.drainer import Drainer, DrainHooks
from draino_py.operator.runtime.wakeup import Wakeup, now

log = logging.getLogger(__name__)

SHUTDOWN_SECONDS = 3
SECONDS_BETWEEN_LOOKS = 0.2


class Mover:
    def __init__(
        self,
        drainer: Drainer,
        inventory: Inventory,
        events: EventRecorder,
        pod_events: EventRecorder,
        policy: PodPolicy,
        owner: str,
        *,
        dry_run: bool,
    ) -> None:
        self._drainer, self._events, self._policy, self._dry_run = drainer, events, policy, dry_run
        self._inventory, self._pod_events = inventory, pod_events
        self.taint = Taint("draino/rescheduling", instance_mark(owner))

    def announce(self, verdict: Verdict) -> None:
        node = verdict.node
        if verdict.obstacle:
            self._say(node, f"Cannot empty node: {verdict.obstacle}", failed=True, level=logging.INFO)
            return
        verb = "Would move" if self._dry_run else "Moving"
        for move in verdict.moves:
            log.info(f"{verb} pod", extra={"pod": str(move.info.pod), "node": node.name, "to": move.node})
        moves = [f"{move.info.pod} to {move.node}" for move in verdict.moves]
        self._say(node, f"{verb} {count(len(moves), 'pod')}: {some(moves)}")

    async def shun(self, faulty: Sequence[Node]) -> str:
        """Taints the faulty nodes, since the scheduler chooses where pods go. Returns why one cannot be."""
        for node in faulty:
            try:
                await set_taint(self._drainer.api, node, self.taint, present=True)
            except ApiError as error:
                return f"the faulty spot node {node.name} cannot be tainted: {error}"
        return ""

    async def empty(
        self, verdict: Verdict, faulty: Sequence[Node], objection: Callable[[], str], changed: Wakeup
    ) -> bool | None:
        """Whether it succeeded, or None if the node is gone. It stops when `objection` gives a reason."""
        node = verdict.node
        try:
            exists = await set_taint(self._drainer.api, node, self.taint, present=True)
            succeeded, summary = await self._move(verdict, objection, changed) if exists else (False, "")
        except ApiError as error:
            succeeded, summary = False, f"it could not be tainted: {error}"
        except asyncio.CancelledError:
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.gather(*map(self.untaint, [node, *faulty])), SHUTDOWN_SECONDS)
            raise
        exists, *_ = await asyncio.gather(*map(self.untaint, [node, *faulty]))
        if exists:
            self._say(
                node, f"{'Emptied node' if succeeded else 'Emptying failed'}: {summary}", failed=not succeeded
            )
        return succeeded if exists else None

    async def untaint(self, node: Node) -> bool:
        """False if the node is gone. After a refusal, the next round tries again."""
        try:
            return await set_taint(self._drainer.api, node, self.taint, present=False)
        except ApiError as error:
            self._say(node, f"Cannot remove the taint: {error}", failed=True)
            return True

    async def _move(
        self, verdict: Verdict, objection: Callable[[], str], changed: Wakeup
    ) -> tuple[bool, str]:
        async with asyncio.TaskGroup() as tasks:
            moving = tasks.create_task(self._evict_and_see_replaced(verdict))
            moving.add_done_callback(lambda _: changed.wake())
            while not moving.done():
                if reason := objection():
                    moving.cancel()
                    return False, f"stopped, as {reason}"
                await changed.sleep()
        return moving.result()

    async def _evict_and_see_replaced(self, verdict: Verdict) -> tuple[bool, str]:
        node, moved = verdict.node, [move.info for move in verdict.moves]
        replacements = await asyncio.to_thread(
            Replacements, moved, self._inventory.snapshot(), node.name, self._policy.deadline
        )
        chosen = frozenset(each.pod.uid for each in moved)
        drain = Drain(self._policy, DrainOptions(started_at=now(), node=node.name, only=chosen))
        outcome = await self._drainer.drain(drain, self._hooks(node))
        summary, gone_at = report.summary(outcome, self._policy), now()
        # Without the taint, the emptied node would be the scheduler's first choice for them.
        while outcome.succeeded:
            waited = now() - gone_at
            if not (
                missing := await asyncio.to_thread(replacements.missing, self._inventory.snapshot(), waited)
            ):
                break
            if waited >= self._policy.deadline:
                owners = some([f"{each.kind} {each.namespace}/{each.name}" for each in missing])
                late = f"{count(sum(missing.values()), 'pod')} of {owners}"
                return False, f"{summary}, but {late} found no other node within --pod-eviction-timeout"
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS)
        return outcome.succeeded, summary

    def _hooks(self, node: Node) -> DrainHooks:
        def evicted(pod: Pod) -> None:
            message = f"Evicted from the on-demand node {node.name}, to move it to a spot node"
            self._pod_events.emit(pod_event(pod, "Rescheduler", message, "Normal"))

        def blocks(pod: Pod, why: str) -> None:
            message = f"This pod keeps the on-demand node {node.name} from being emptied: {why}"
            self._pod_events.emit(pod_event(pod, "ReschedulerFailed", message, "Warning"))

        return DrainHooks(partial(self._say, node, failed=True), evicted=evicted, blocks=blocks)

    def _say(self, node: Node, message: str, *, failed: bool = False, level: int | None = None) -> None:
        message += " (dry run)" if self._dry_run else ""
        log.log(level or (logging.WARNING if failed else logging.INFO), message, extra={"node": node.name})
        reason, type_ = ("ReschedulerFailed", "Warning") if failed else ("Rescheduler", "Normal")
        self._events.emit(Event(node.name, node.uid, reason, message, type_))
