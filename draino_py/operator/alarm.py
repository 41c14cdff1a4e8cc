"""The wall clock, and sleeping until something changes or a moment comes."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime

# Sleeps run on the monotonic clock, so a long one would miss a jump of the wall clock.
LONGEST_SLEEP = 60.0


def now() -> datetime:
    return datetime.now(UTC)


class Alarm:
    def __init__(self) -> None:
        self._rung = asyncio.Event()

    def ring(self) -> None:
        self._rung.set()

    async def sleep(self, until: datetime | None = None) -> None:
        await self.nap(min((until - now()).total_seconds(), LONGEST_SLEEP) if until else None)

    async def nap(self, seconds: float | None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._rung.wait()
        self._rung.clear()
