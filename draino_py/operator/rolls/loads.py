"""Counts the pods of the nodes that a roll chooses among, node by node, and keeps only the counts."""

import asyncio
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from draino_py.cluster.client.api import Api, together
from draino_py.cluster.client.errors import ApiError
from draino_py.cluster.client.informer import Informer
from draino_py.cluster.pods import pods_on
from draino_py.core.drain.loads import EMPTY, Load, load_of
from draino_py.core.objects.pod import Budget, BudgetIndex, Pod
from draino_py.core.policy.settings import PodPolicy
from draino_py.core.rolls.planner import RollPlan
from draino_py.operator.runtime.tasks import TaskFactory
from draino_py.operator.runtime.wakeup import Wakeup

# Pods move, so after this long they are counted again.
TRUSTED_SECONDS = 600
# Fewer than the client allows, so that no cordon waits behind them.
MOST_AT_ONCE = 4


class Loads:
    def __init__(self, api: Api, budgets: Informer[Budget], replan: Wakeup) -> None:
        self._api, self._budgets, self._replan = api, budgets, replan
        self.by_node: dict[str, Load] = {}
        self._wanted: set[str] = set()
        self._asked, self._expires = Wakeup(), 0.0

    @property
    def budgets(self) -> Mapping[str, Budget] | None:
        """Only while a roll needs them, as every change of one then brings a new plan."""
        is_followed = self._budgets.synced and self._changed in self._budgets.listeners
        return self._budgets.items if is_followed else None

    @property
    def failure(self) -> str:
        return self._budgets.failure

    def _changed(self) -> None:
        self._replan.wake()
        self._asked.wake()

    def tasks(self, plan: RollPlan) -> dict[object, TaskFactory]:
        if plan.to_count:
            self._wanted.update(plan.to_count)
            self._asked.wake()
        if self.by_node and time.monotonic() > self._expires:
            self.by_node.clear()
        return {"budgets": self._budgets.run, "loads": self._run} if plan.needs_budgets else {}

    def see(self, node: str, pods: Iterable[Pod]) -> None:
        """Takes a newer look at a node. Its count stays, or every look could change the order."""
        if self.budgets is None:
            return
        old, new = self.by_node.get(node), load_of(pods, BudgetIndex(self._budgets.items.values()))
        if (new := replace(new, pods=(old or new).pods)) != old:
            self._keep({node: new})

    def _keep(self, loads: Mapping[str, Load]) -> None:
        if not self.by_node:
            self._expires = time.monotonic() + TRUSTED_SECONDS
        self.by_node.update(loads)
        self._replan.wake()

    async def _run(self) -> None:
        self._budgets.listeners.add(self._changed)
        self._changed()
        try:
            while True:
                await self._asked.sleep()
                names = sorted(self._wanted - self.by_node.keys())
                if names and (self._budgets.synced or self._budgets.failure):
                    self._wanted.clear()
                    await self._count(names)
        finally:
            self._budgets.listeners.discard(self._changed)
            self.by_node.clear()
            self._wanted.clear()

    async def _count(self, names: list[str]) -> None:
        budgets, slots = BudgetIndex(self._budgets.items.values()), asyncio.Semaphore(MOST_AT_ONCE)

        async def count(node: str) -> Load:
            async with slots:
                with suppress(ApiError):  # It only makes the order better.
                    return load_of(
                        await pods_on(self._api, node, PodPolicy(), cached_since=0).fetch(), budgets
                    )
                return EMPTY

        self._keep(dict(zip(names, await together(map(count, names)), strict=True)))
