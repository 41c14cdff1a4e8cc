"""Hands calls from another thread to an event loop, in order."""

import asyncio
from collections import deque
from collections.abc import Callable


class Relay:
    """Wakes the loop once for a burst. A wake-up for each call keeps it reading its wake-up pipe."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._calls: deque[tuple[Callable[..., None], tuple[object, ...]]] = deque()
        self._is_woken = False

    def post(self, function: Callable[..., None], *arguments: object) -> None:
        """Raises RuntimeError if it has to wake a loop that has closed."""
        self._calls.append((function, arguments))
        if not self._is_woken:
            self._is_woken = True
            self._loop.call_soon_threadsafe(self._unload)

    def _unload(self) -> None:
        self._is_woken = False  # First, or a call posted meanwhile would wake nobody.
        while self._calls:
            function, arguments = self._calls.popleft()
            self._loop.call_soon(function, *arguments)
