"""A pool that opens few connections at a time: 16 TLS handshakes at once stall the event loop for 60 ms."""

import asyncio
from ssl import SSLContext
from typing import Any

import aiohttp

MOST_OPENING = 4


class PacedConnector(aiohttp.TCPConnector):
    def __init__(self, ssl: SSLContext) -> None:
        super().__init__(limit=0, ssl=ssl)
        self._opening = asyncio.Semaphore(MOST_OPENING)

    async def connect(self, *arguments: Any, **options: Any) -> aiohttp.connector.Connection:
        async with self._opening:
            return await super().connect(*arguments, **options)
