"""Answers the planner's questions about capacity, off the event loop."""

import asyncio
import time
from dataclasses import replace

from draino_py.cluster.client.api import Api
from draino_py.cluster.inventory import Inventory
from draino_py.core.lifecycle.cache import NodeCache
from draino_py.core.placement.capacity import check_capacity
from draino_py.core.placement.capacity_query import Capacity, CapacityQuery
from draino_py.operator.runtime.wakeup import Wakeup, now

# A busy cluster changes all the time, so looks are spaced: at least this, and by a multiple of their cost.
LEAST_REST_SECONDS = 0.25
REST_PER_SECOND_SPENT = 3


class CapacityChecker:
    def __init__(self, api: Api, cache: NodeCache, answered: Wakeup) -> None:
        self._cache, self._node_changes, self._answered = cache, cache.changes, answered
        self._policy, self.protected_keys = cache.config.policy.pods, cache.config.protected_keys
        self._inventory = Inventory(
            api, self.protected_keys, may_lag=True, nodes=lambda: cache.index.nodes.values()
        )
        self._changed, self._another_node = Wakeup(), Wakeup()
        self._inventory.listeners.add(self._changed.wake)
        self._questions: list[CapacityQuery] = []
        self.capacity: dict[str, Capacity] = {}
        self.failure = ""

    def ask(self, questions: list[CapacityQuery]) -> None:
        """The operator's and the dry run's, which are about different nodes."""
        nodes, before = (
            {node for each in asked for node in each.nodes} for asked in (questions, self._questions)
        )
        if nodes - before:
            self._another_node.wake()
        if (questions, self._cache.changes) != (self._questions, self._node_changes) or any(
            not (each := self.capacity.get(node)) or not each.shortage for node in nodes
        ):
            self._questions, self._node_changes = questions, self._cache.changes
            self._changed.wake()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._inventory.run())
                while True:
                    await self._changed.sleep()
                    await self._look()
        finally:
            self.capacity, self.failure = {}, ""

    async def _look(self) -> None:
        if self.failure != self._inventory.failure:
            self.failure = self._inventory.failure
            self._answered.wake()
        if not (self._questions and self._inventory.synced):
            self.capacity = {}
            return
        began, self._another_node = time.monotonic(), Wakeup()
        capacity, snapshot = dict[str, Capacity](), self._inventory.snapshot()
        for question in self._questions:
            capacity |= await asyncio.to_thread(check_capacity, snapshot, question, self._policy, now())
        # Dated by its end, or an answer that took long would be too old to ever use.
        self.capacity = {node: replace(capacity, at=now()) for node, capacity in capacity.items()}
        self._answered.wake()
        # A node whose turn has just come does not wait out the rest.
        await self._another_node.sleep_for(
            max(LEAST_REST_SECONDS, REST_PER_SECOND_SPENT * (time.monotonic() - began))
        )
