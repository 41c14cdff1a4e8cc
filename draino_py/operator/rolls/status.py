"""Writes each NodeRoll's status when it changes, at most once a second, and announces its news."""

import asyncio
import logging
from contextlib import suppress
from functools import partial

from draino_py.cluster.client.api import Api
from draino_py.cluster.client.backoff import Backoff
from draino_py.cluster.client.errors import ApiError, Conflict, NotFound
from draino_py.cluster.events import Event, EventRecorder
from draino_py.cluster.rolls import command_roll, create_roll, write_roll_status
from draino_py.core.lifecycle.cache import NodeCache
from draino_py.core.objects.node_roll import NodeRoll, RollStatus
from draino_py.core.objects.old_roll import OldRoll
from draino_py.core.policy.drain_policy import API_VERSION
from draino_py.core.rolls.planner import RollPlan
from draino_py.core.rolls.preview import preview
from draino_py.core.rolls.resources import Resources, pause_of
from draino_py.core.rolls.status import DRY_RUN
from draino_py.operator.reporting.webhook import Webhook
from draino_py.operator.runtime.tasks import TaskFactory
from draino_py.operator.runtime.wakeup import Wakeup, now

log = logging.getLogger(__name__)

REST_SECONDS = 1


class RollStatusWriter:
    def __init__(self, api: Api, events: EventRecorder, webhook: Webhook, *, dry_run: bool) -> None:
        self._api, self._events, self._webhook, self._dry_run = api, events, webhook, dry_run
        # By UID, the rolls whose status should change, and what wakes each roll's task.
        self._due: dict[str, tuple[NodeRoll, RollStatus]] = {}
        self._changed: dict[str, Wakeup] = {}
        self._previewed: dict[tuple[str, object], RollStatus] = {}

    def _previews(self, known: Resources, nodes: NodeCache) -> dict[str, RollStatus]:
        """A dry run speaks only until a live instance has. Each costs a look at every node, so it is kept."""
        kept, self._previewed = self._previewed, {}
        for roll in (each for each in known.rolls if each.name not in known.unchecked):
            resource = known.objects[roll.name]
            failed = resource.status.condition("Failed")
            is_new = resource.status.observed_generation != resource.generation
            if not resource.status.instance and (is_new or (failed and failed.reason == DRY_RUN)):
                minute = int(now().timestamp()) // 60
                key = (
                    roll.name,
                    (resource.uid, resource.generation, roll.repair_problem, pause_of(resource), minute),
                )
                self._previewed[key] = kept.get(key) or preview(roll, known, nodes, now())
        return {name: status for (name, _), status in self._previewed.items()}

    def tasks(self, plan: RollPlan, known: Resources, nodes: NodeCache) -> dict[object, TaskFactory]:
        wanted, resources = self._previews(known, nodes) if self._dry_run else plan.statuses, known.objects
        own = [each for each in resources.values() if each.name in wanted]
        self._due = {each.uid: (each, wanted[each.name]) for each in own if wanted[each.name] != each.status}
        self._changed = {each.uid: self._changed.get(each.uid) or Wakeup() for each in own}
        for uid in self._due:
            self._changed[uid].wake()
        tasks: dict[object, TaskFactory] = {(self, uid): partial(self._keep, uid) for uid in self._changed}
        return tasks | {(self, name): partial(self._adopt, each) for name, each in plan.old_rolls.items()}

    async def _keep(self, uid: str) -> None:
        backoff, changed = Backoff(), self._changed.get(uid) or Wakeup()
        while True:
            await changed.sleep()
            if due := self._due.get(uid):
                try:
                    with suppress(Conflict, NotFound):  # The watch brings the newer roll.
                        await write_roll_status(self._api, *due)
                        self._announce(*due)
                    backoff.reset()
                except ApiError as error:
                    log.warning("Cannot write a roll's status", extra={"error": str(error)})
                    await backoff.wait(error)
                    changed.wake()
                # A claim is followed at once by the run's name, for which the first turn waits.
                await asyncio.sleep(REST_SECONDS if due[0].status.instance or not due[1].instance else 0)

    async def _adopt(self, old: OldRoll) -> None:
        limit = int(old.max_unavailable) if old.max_unavailable.isdecimal() else old.max_unavailable
        spec = {"revision": old.revision, "until": old.until.title(), "maxUnavailable": limit}
        backoff = Backoff()
        while True:
            try:
                with suppress(Conflict):
                    await create_roll(
                        self._api, command_roll(old.name, old.owner, old.by, old.selector, spec)
                    )
                return
            except ApiError as error:
                log.warning(
                    "Cannot take over a roll of 0.1.0", extra={"roll": old.selector, "error": str(error)}
                )
                await backoff.wait(error)

    def _announce(self, roll: NodeRoll, new: RollStatus) -> None:
        old, failed, complete = roll.status, new.condition("Failed"), new.condition("Complete")
        was_failed = old.condition("Failed")
        if failed and not (was_failed and was_failed.reason == failed.reason):
            if failed.reason == DRY_RUN:
                self._say(roll, "RollPreviewed", failed.message)
                return
            stopped = failed.reason == "NodeFailed"
            names = [each.name for each in new.nodes if each.state == "failed"]
            self._say(roll, "RollStopped" if stopped else "RollNotReady", failed.message, logging.WARNING)
            self._webhook.tell_of_roll(
                "RollStopped" if stopped else "RollNotReady", roll.name, names, failed.message
            )
        elif complete and new.done and not old.completed_at:
            self._say(roll, "RollComplete", complete.message)
            self._webhook.tell_of_roll("RollComplete", roll.name, [], complete.message)
        elif new.stage and (new.stage, new.started_at) != (old.stage, old.started_at):
            self._say(roll, "RollStageStarted", f"Began the stage {new.stage}")

    def _say(self, roll: NodeRoll, reason: str, message: str, level: int = logging.INFO) -> None:
        log.log(level, message, extra={"roll": roll.name, "reason": reason})
        type_ = "Normal" if level < logging.WARNING else "Warning"
        self._events.emit(Event(roll.name, roll.uid, reason, message, type_, API_VERSION, "NodeRoll"))
