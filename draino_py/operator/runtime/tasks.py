"""Tasks that run for as long as they are wanted."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable, Mapping
from typing import Any

TaskFactory = Callable[[], Coroutine[Any, Any, None]]


class TaskSet:
    def __init__(self, tasks: asyncio.TaskGroup) -> None:
        self._tasks = tasks
        self._running: dict[Hashable, asyncio.Task[None]] = {}

    def keep(self, wanted: Mapping[Any, TaskFactory]) -> None:
        """Start the tasks that are new and cancel those that are no longer named. None runs twice."""
        for key in self._running.keys() - wanted.keys():
            self._running.pop(key).cancel()
        for key, factory in wanted.items():
            if key not in self._running:
                self._running[key] = self._tasks.create_task(factory())
