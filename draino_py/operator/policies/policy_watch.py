"""Keeps the cache's configuration in step with the DrainPolicy resources."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace

from draino_py.cluster.access import missing_permissions
from draino_py.cluster.client.api import Api
from draino_py.cluster.client.backoff import Backoff
from draino_py.cluster.client.errors import ApiError
from draino_py.cluster.policies import all_policies
from draino_py.core.policy.drain_policy import DrainPolicy, with_policies, with_problems
from draino_py.core.policy.permissions import OPTIONAL_ROLES, roles_of
from draino_py.core.policy.settings import Config
from draino_py.core.text import some
from draino_py.operator.runtime.wakeup import Wakeup

log = logging.getLogger(__name__)

# Nothing announces a new role, so a missing one is asked about again.
RECHECK_SECONDS = 5


class PolicyWatch:
    """`apply` gets each new configuration. Nothing may be planned unless `fresh` is true."""

    def __init__(self, api: Api, flags: Config, apply: Callable[[Config], None], wakeup: Wakeup) -> None:
        self._api, self._flags, self._apply, self._wakeup = api, flags, apply, wakeup
        self._informer, self._changed = all_policies(api), Wakeup()
        self._informer.listeners |= {self._changed.wake, wakeup.wake}
        self._granted: set[str] = set()
        # What the configuration in force was made of.
        self.in_force: list[DrainPolicy] | None = None

    @property
    def fresh(self) -> bool:
        return self._informer.synced and self.in_force is not None

    @property
    def failing(self) -> bool:
        return bool(self._informer.problem)

    def stored(self, uid: str) -> DrainPolicy | None:
        return self._informer.items.get(uid)

    async def run(self) -> None:
        backoff = Backoff()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._informer.run())
                while True:
                    try:
                        is_settled = await self._reload()
                        backoff.reset()
                        await (
                            self._changed.sleep() if is_settled else self._changed.sleep_for(RECHECK_SECONDS)
                        )
                    except ApiError as error:
                        self.in_force = None
                        await backoff.wait(error)
        finally:
            self.in_force, self._granted = None, set()

    async def _reload(self) -> bool:
        """Returns whether only an edit can change the result."""
        if not self._informer.synced:
            self.in_force = None
            if problem := self._informer.failure:
                advice = "if their CRD is missing, apply manifests/policies/"
                log.warning(
                    f"Nothing happens until the policies are listed; {advice}", extra={"error": problem}
                )
            return True
        resources = [replace(each, status={}) for each in self._informer.items.values()]
        config, problems = with_policies(self._flags, resources), dict[str, str]()
        for folder in {folder for pool in config.pools for folder in roles_of(pool)} - self._granted:
            if missing := await missing_permissions(self._api, OPTIONAL_ROLES[folder]):
                problem = f"the operator may not {some(list(map(str, missing)))}; apply manifests/{folder}/"
                problems |= {pool.name: problem for pool in config.pools if folder in roles_of(pool)}
            else:
                self._granted.add(folder)
        self._apply(with_problems(config, problems))
        self.in_force = resources
        self._wakeup.wake()
        return not problems
