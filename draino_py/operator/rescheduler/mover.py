"""Empties one on-demand node: taint it, evict the chosen pods, and take the taint off."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from draino_py.cluster.errors import ApiError
from draino_py.cluster.events import Event, EventRecorder
from draino_py.cluster.taints import set_taint
from draino_py.core.drain import Brief, Drain
from draino_py.core.drain_report import count, some
from draino_py.core.node import Node
from draino_py.core.policy import PodPolicy
from draino_py.core.rescheduling import Verdict
from draino_py.core.steps import Outcome
from draino_py.operator.alarm import Alarm, now
from draino_py.operator.drainer import Drainer

log = logging.getLogger(__name__)

LAST_GASP_SECONDS = 3


class Mover:
    def __init__(
        self, drainer: Drainer, events: EventRecorder, policy: PodPolicy, owner: str, *, dry_run: bool
    ) -> None:
        self._drainer, self._events, self._policy, self._dry_run = drainer, events, policy, dry_run
        self.taint_value = owner[:63].rstrip(".-")

    def announce(self, verdict: Verdict) -> None:
        node = verdict.host.node
        if verdict.obstacle:
            self._say(node, f"Cannot empty node: {verdict.obstacle}", failed=True, level=logging.INFO)
            return
        verb = "Would move" if self._dry_run else "Moving"
        for move in verdict.moves:
            log.info(f"{verb} pod", extra={"pod": str(move.tenant.pod), "node": node.name, "to": move.node})
        moves = [f"{move.tenant.pod} to {move.node}" for move in verdict.moves]
        self._say(node, f"{verb} {count(len(moves), 'pod')}: {some(moves)}")

    async def empty(self, verdict: Verdict, objection: Callable[[], str], changed: Alarm) -> Outcome | None:
        """None if the node was deleted. It stops as soon as `objection` gives a reason."""
        node = verdict.host.node
        try:
            if not await set_taint(self._drainer.api, node, self.taint_value, present=True):
                return None
            outcome = await self._evict(verdict, objection, changed)
        except ApiError as error:
            outcome = Outcome(False, f"it could not be tainted: {error}")
        except asyncio.CancelledError:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.untaint(node), LAST_GASP_SECONDS)
            raise
        if not await self.untaint(node):
            return None
        words = "Emptied node" if outcome.succeeded else "Emptying failed"
        self._say(node, f"{words}: {outcome.summary}", failed=not outcome.succeeded)
        return outcome

    async def untaint(self, node: Node) -> bool:
        """False if the node is gone. After a refusal, the next round tries again."""
        try:
            return await set_taint(self._drainer.api, node, self.taint_value, present=False)
        except ApiError as error:
            self._say(node, f"Cannot remove the taint: {error}", failed=True)
            return True

    async def _evict(self, verdict: Verdict, objection: Callable[[], str], changed: Alarm) -> Outcome:
        chosen = frozenset(move.tenant.pod.uid for move in verdict.moves)
        drain = Drain(self._policy, Brief(started_at=now(), only=chosen))
        async with asyncio.TaskGroup() as tasks:
            draining = tasks.create_task(self._drainer.drain(verdict.host.node.name, drain))
            draining.add_done_callback(lambda _: changed.ring())
            while not draining.done():
                if reason := objection():
                    draining.cancel()
                    return Outcome(False, f"stopped, as {reason}")
                await changed.sleep()
        return draining.result()

    def _say(self, node: Node, message: str, *, failed: bool = False, level: int | None = None) -> None:
        message += " (dry run)" if self._dry_run else ""
        log.log(level or (logging.WARNING if failed else logging.INFO), message, extra={"node": node.name})
        reason, type_ = ("ReschedulerFailed", "Warning") if failed else ("Rescheduler", "Normal")
        self._events.emit(Event(node.name, node.uid, reason, message, type_))
