"""Answers the planner's questions about room, off the event loop."""

import asyncio
import time
from dataclasses import replace

from draino_py.cluster.api import Api
from draino_py.cluster.inventory import Inventory
from draino_py.core.capacity import find_room
from draino_py.core.policy import PodPolicy
from draino_py.core.room import Room, RoomQuestion
from draino_py.operator.alarm import Alarm, now

# A busy cluster changes all the time, so looks are spaced: at least this, and by a multiple of their cost.
LEAST_REST_SECONDS = 0.25
REST_PER_SECOND_SPENT = 3


class Surveyor:
    def __init__(self, api: Api, policy: PodPolicy, answered: Alarm) -> None:
        self._policy, self._answered = policy, answered
        self._inventory = Inventory(api, policy.protected_keys)
        self._changed = Alarm()
        self._inventory.listeners.add(self._changed.ring)
        self._question: RoomQuestion | None = None
        self.rooms: dict[str, Room] = {}
        self.failure = ""

    def ask(self, question: RoomQuestion | None) -> None:
        unanswered = question is not None and any(
            node not in self.rooms or not self.rooms[node].shortage for node in question.nodes
        )
        if question != self._question or unanswered:
            self._question = question
            self._changed.ring()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._inventory.run())
                while True:
                    await self._changed.sleep()
                    await self._look()
        finally:
            self.rooms, self.failure = {}, ""

    async def _look(self) -> None:
        if self.failure != self._inventory.failure:
            self.failure = self._inventory.failure
            self._answered.ring()
        if not (self._question and self._inventory.synced):
            self.rooms = {}
            return
        began = time.monotonic()
        # The snapshot is not kept through the rest below, or a cancel would free every pod in one go.
        rooms = await asyncio.to_thread(
            find_room, self._inventory.snapshot(), self._question, self._policy, now()
        )
        # Dated by its end, or an answer that took long would be too old to ever use.
        self.rooms = {node: replace(room, at=now()) for node, room in rooms.items()}
        self._answered.ring()
        await asyncio.sleep(max(LEAST_REST_SECONDS, REST_PER_SECOND_SPENT * (time.monotonic() - began)))
