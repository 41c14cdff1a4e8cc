"""Reads the NodeRolls and their runs. Without their CRDs or role there are none, and drains go on."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from draino_py.cluster.access import missing_permissions
from draino_py.cluster.client.api import Api
from draino_py.cluster.client.backoff import Backoff
from draino_py.cluster.client.errors import ApiError, Forbidden, NotFound, Refused
from draino_py.cluster.client.informer import Informer
from draino_py.cluster.repairs import job_selectors_of, missing_for_roll, templates_of
from draino_py.cluster.rolls import all_rolls
from draino_py.cluster.runs import all_runs
from draino_py.cluster.versions import server_version
from draino_py.core.objects.run import JobSelector
from draino_py.core.policy.node_roll import Roll
from draino_py.core.policy.permissions import (
    ROLL_PERMISSIONS,
    RUN_PERMISSIONS,
    Permission,
    repair_permissions,
)
from draino_py.core.policy.settings import Config
from draino_py.core.rolls.resources import NO_PROMETHEUS, Resources, is_complete, own_rolls
from draino_py.core.text import plain, some
from draino_py.operator.policies.policy_watch import RECHECK_REPAIRS_SECONDS, RECHECK_SECONDS
from draino_py.operator.runtime.wakeup import Wakeup

log = logging.getLogger(__name__)

# While the CRD or the role is missing, it is looked for ever less often.
LONGEST_REST_SECONDS = 60
VERSION_SECONDS = 10

T = TypeVar("T")


class OptionalWatch(Generic[T]):
    """An informer on a kind that the cluster, or the operator's role, may lack."""

    def __init__(
        self,
        api: Api,
        kind: str,
        informer: Informer[T],
        needs: Sequence[Permission],
        changed: Callable[[], None],
    ) -> None:
        self._api, self._kind, self._informer, self._needs, self._changed = (
            api,
            kind,
            informer,
            needs,
            changed,
        )
        self._woken = Wakeup()
        informer.listeners |= {self._take, self._woken.wake}
        # As last seen; None if the kind is lacking. With a failure they may be out of date.
        self.items: list[T] | None = None
        self.is_settled, self.failure = False, ""

    def _take(self) -> None:
        if self._informer.synced:
            self._settle(list(self._informer.items.values()), "")
        else:
            self._settle(self.items, self._informer.problem or "they are being listed")

    def _settle(self, items: list[T] | None, failure: str) -> None:
        self.is_settled, self.items, self.failure = True, items, failure
        self._changed()

    async def run(self) -> None:
        try:
            while True:
                version = await self._list_once_possible()
                async with asyncio.TaskGroup() as tasks:
                    watching = tasks.create_task(self._informer.run(version))
                    while not self._informer.is_absent:
                        await self._woken.sleep()
                    watching.cancel()
        finally:
            self.is_settled, self.items, self.failure = False, None, ""

    async def _list_once_possible(self) -> str:
        backoff, rest, told = Backoff(), 1, False
        while True:
            try:
                # Asked first, so that the audit log is not filled with refusals.
                if await missing_permissions(self._api, self._needs):
                    raise Forbidden("the operator's role does not cover them")
                return await self._informer.load()
            except (NotFound, Forbidden) as error:
                if not told:
                    log.info(
                        f"{self._kind}s are off; to use rolls, apply manifests/", extra={"cause": str(error)}
                    )
                self._settle(None, "")
                await asyncio.sleep(rest)
                rest, told = min(2 * rest, LONGEST_REST_SECONDS), True
            except ApiError as error:  # Faults must not wait for this.
                self._settle(self.items, str(error))
                await backoff.wait(error)


@dataclass(frozen=True, slots=True)
class Checked:
    """What a roll's Jobs lack, and the digests of its steps' CronJobs."""

    problem: str = ""
    templates: tuple[str, ...] = ()
    job_selectors: tuple[JobSelector, ...] | None = None
    is_answered: bool = field(default=True, compare=False)
    at: float = field(default_factory=time.monotonic, compare=False)


class RollWatch:
    """Nothing may be planned unless `fresh` is true."""

    def __init__(self, api: Api, flags: Config, wakeup: Wakeup, *, has_prometheus: bool) -> None:
        self._api, self._flags, self._wakeup, self._has_prometheus = api, flags, wakeup, has_prometheus
        self._rolls = OptionalWatch(api, "NodeRoll", all_rolls(api), ROLL_PERMISSIONS, self._read_rolls)
        self._runs = OptionalWatch(api, "NodeRollRun", all_runs(api), RUN_PERMISSIONS, self._publish)
        self._own: tuple[Roll, ...] = ()
        # By a roll's name, and its revision and Jobs.
        self._checked: dict[tuple[str, str], Checked] = {}
        self._in_doubt: Set[str] = frozenset()
        self._to_check: dict[tuple[str, str], Roll] = {}
        self._check_soon = Wakeup()
        self.resources = Resources()

    @property
    def fresh(self) -> bool:
        return self._rolls.is_settled and self._runs.is_settled

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._rolls.run())
                tasks.create_task(self._runs.run())
                await self._keep_checking()
        finally:
            self.resources, self._own, self._checked, self._to_check = Resources(), (), {}, {}

    def _read_rolls(self) -> None:
        objects = {each.name: each for each in self._rolls.items or ()}
        self._own = own_rolls(objects.values(), self._flags.owner)
        self._to_check = {
            _key(roll): roll
            for roll in self._own
            if not roll.problem and (roll.repeats or not is_complete(objects[roll.name])) and roll.jobs()
        }
        self._checked = {key: each for key, each in self._checked.items() if key in self._to_check}
        self._check_soon.wake()
        self._publish()

    def _publish(self) -> None:
        """At once, so that no look at a CronJob delays a pause."""
        runs = None if self._rolls.items is None else self._runs.items
        problems = {name: each.problem for (name, _), each in self._checked.items()}
        self.resources = replace(
            self.resources,
            objects={each.name: each for each in self._rolls.items or ()},
            rolls=tuple(self._with_problems(each, problems.get(each.name, "")) for each in self._own),
            runs=None if runs is None else {each.name: each for each in runs},
            failure=self._rolls.failure or self._runs.failure,
            unchecked=frozenset(name for name, _ in self._to_check.keys() - self._checked.keys()),
            templates={name: each.templates for (name, _), each in self._checked.items()},
            job_selectors={
                name: each.job_selectors
                for (name, _), each in self._checked.items()
                if each.job_selectors is not None
            },
        )
        self._wakeup.wake()

    def _with_problems(self, roll: Roll, repair_problem: str) -> Roll:
        if roll.wait_for_alerts and not (self._has_prometheus or roll.problem):
            return replace(roll, problem=NO_PROMETHEUS)
        return replace(roll, repair_problem=repair_problem) if repair_problem else roll

    async def follow_the_server_version(self) -> None:
        while True:
            with suppress(ApiError):
                if (version := await server_version(self._api)) != self.resources.server_version:
                    self.resources = replace(self.resources, server_version=version)
                    self._wakeup.wake()
            await asyncio.sleep(VERSION_SECONDS)

    def doubt(self, rolls: Set[str]) -> None:
        """These have a Job that cannot be made, perhaps because its CronJob has changed."""
        if rolls != self._in_doubt:
            self._in_doubt = rolls
            self._check_soon.wake()

    def _due(self, key: tuple[str, str]) -> float:
        if (last := self._checked.get(key)) is None:
            return 0
        is_sound = last.is_answered and not last.problem and key[0] not in self._in_doubt
        return last.at + (RECHECK_REPAIRS_SECONDS if is_sound else RECHECK_SECONDS)

    async def _keep_checking(self) -> None:
        while True:
            for key, roll in list(self._to_check.items()):
                if time.monotonic() >= self._due(key):
                    old, found = self._checked.get(key), await self._check(roll)
                    self._checked |= {key: found} if key in self._to_check else {}
                    self._publish() if old != found else None
            rests = (max(self._due(key) - time.monotonic(), 0) for key in self._checked)
            await self._check_soon.sleep_for(min(rests, default=None))

    async def _check(self, roll: Roll) -> Checked:
        namespace = self._flags.repair_namespace
        try:
            if missing := await missing_permissions(self._api, repair_permissions(namespace)):
                may_not = some(list(map(str, missing)), 3)
                problem = (
                    f"{next(iter(roll.jobs()))}: the operator may not {may_not}; apply manifests/repair/"
                )
            elif not (problem := "; ".join(await missing_for_roll(self._api, roll, namespace))):
                templates = await templates_of(self._api, roll, namespace)
                return Checked("", templates, await job_selectors_of(self._api, roll, namespace))
        except Refused as error:
            problem = f"{error}; apply manifests/repair/"
        except ApiError:  # It says nothing about the roll, and a Job that cannot be made waits anyway.
            return Checked(is_answered=False)
        return Checked(plain(problem, 1000))


def _key(roll: Roll) -> tuple[str, str]:
    return roll.name, repr((roll.revision, roll.jobs()))
