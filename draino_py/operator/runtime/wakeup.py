"""The wall clock, and sleeping until something changes or a moment comes."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime

# Sleeps run on the monotonic clock, so a long one would miss a jump of the wall clock.
LONGEST_SLEEP = 60.0


def now() -> datetime:
    return datetime.now(UTC)


class Wakeup:
    def __init__(self) -> None:
        self._woken = asyncio.Event()

    def wake(self) -> None:
        self._woken.set()

    async def sleep(self, until: datetime | None = None) -> None:
        await self.sleep_for(min((until - now()).total_seconds(), LONGEST_SLEEP) if until else None)

    async def sleep_for(self, seconds: float | None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._woken.wait()
        self._woken.clear()
