"""Writes each DrainPolicy's status, when it changes, and says when one cannot be used."""

import asyncio
import logging

from draino_py.cluster.client.api import Api
from draino_py.cluster.client.backoff import Backoff
from draino_py.cluster.client.errors import ApiError, NotFound
from draino_py.cluster.client.responses import Json
from draino_py.cluster.events import Event, EventRecorder
from draino_py.cluster.policies import write_policy_status
from draino_py.core.lifecycle.plan import Plan, PoolCounts
from draino_py.core.policy.drain_policy import API_VERSION, READY, REPAIR_READY, DrainPolicy
from draino_py.core.policy.settings import Config, Policy
from draino_py.core.values.times import format_time
from draino_py.operator.policies.policy_watch import PolicyWatch
from draino_py.operator.runtime.wakeup import Wakeup, now

log = logging.getLogger(__name__)

# In a storm the counts change with every plan.
REST_SECONDS = 0.4
# The write that has changed them goes first.
DELAY_SECONDS = 0.1
# By the condition, and whether it has a problem.
EVENTS = {
    (READY, True): ("PolicyNotReady", "The policy cannot be used, so its nodes wait: "),
    (READY, False): ("PolicyReady", "The policy is in force"),
    (REPAIR_READY, True): ("RepairNotReady", "The policy's repair steps and checks wait: "),
    (REPAIR_READY, False): ("RepairReady", "The policy can repair and check its nodes"),
}


class StatusWriter:
    def __init__(
        self, api: Api, watch: PolicyWatch, events: EventRecorder, lease: str, *, dry_run: bool
    ) -> None:
        self._api, self._watch, self._events, self._lease, self._dry_run = api, watch, events, lease, dry_run
        self._wanted: dict[str, tuple[DrainPolicy, Policy, PoolCounts]] = {}
        self._written: dict[str, Json] = {}
        self._changed = Wakeup()

    def planned(self, config: Config, plan: Plan) -> None:
        pools = {pool.name: pool for pool in config.pools}
        self._wanted = {
            each.uid: (each, pools[each.name], plan.pools[each.name]) for each in self._watch.in_force or ()
        }
        self._changed.wake()

    async def run(self) -> None:
        backoff = Backoff()
        self._wanted, self._written = {}, {}
        while True:
            await self._changed.sleep()
            await asyncio.sleep(DELAY_SECONDS)
            self._written = {uid: each for uid, each in self._written.items() if uid in self._wanted}
            for wanted in list(self._wanted.values()):
                try:
                    await self._write(*wanted)
                    backoff.reset()
                except NotFound:
                    pass
                except ApiError as error:
                    log.warning("Cannot write a policy's status", extra={"error": str(error)})
                    await backoff.wait(error)
                    self._changed.wake()
            await asyncio.sleep(REST_SECONDS)

    async def _write(self, resource: DrainPolicy, policy: Policy, counts: PoolCounts) -> None:
        if (stored := self._watch.stored(resource.uid)) is None:
            return
        last = self._written.get(resource.uid) or stored.status
        was = {each["type"]: each for each in last.get("conditions", ())}
        problems = {READY: policy.problem}
        problems |= (
            {REPAIR_READY: policy.repair_problem or counts.obstacle}
            if policy.repair_steps or policy.verify
            else {}
        )
        status = {
            "instance": self._lease,
            "observedGeneration": resource.generation,
            "selected": counts.selected,
            "unhealthy": counts.unhealthy,
            "outOfService": counts.out_of_service,
            "paused": policy.pause is not None,
            "pause": policy.pause or "",
            "conditions": [
                _condition(type_, problem, resource, was.get(type_, {}))
                for type_, problem in problems.items()
            ],
        }
        # Two instances never take turns to overwrite it, and a dry run leaves a live instance's alone.
        if status == last or (self._dry_run and stored.status.get("instance", self._lease) != self._lease):
            return
        await write_policy_status(self._api, resource, status)
        self._written[resource.uid] = status
        for type_, problem in problems.items():
            if problem != was.get(type_, {}).get("message", ""):
                self._announce(resource, *EVENTS[type_, bool(problem)], problem)

    def _announce(self, resource: DrainPolicy, reason: str, words: str, problem: str) -> None:
        log.log(
            logging.WARNING if problem else logging.INFO, words + problem, extra={"policy": resource.name}
        )
        type_ = "Warning" if problem else "Normal"
        self._events.emit(
            Event(resource.name, resource.uid, reason, words + problem, type_, API_VERSION, "DrainPolicy")
        )


def _condition(type_: str, problem: str, resource: DrainPolicy, was: Json) -> Json:
    status = "False" if problem else "True"
    return {
        "type": type_,
        "status": status,
        "reason": "Unusable" if problem else "InForce",
        "message": problem,
        "observedGeneration": resource.generation,
        "lastTransitionTime": was["lastTransitionTime"]
        if was.get("status") == status
        else format_time(now()),
    }
