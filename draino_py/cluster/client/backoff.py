"""Waiting out a failing API server, and saying so once."""

import asyncio
import logging
import random
import time

from draino_py.cluster.client.errors import ApiError

log = logging.getLogger(__name__)

FIRST_WAIT = 0.2
LONGEST_WAIT = 8.0
LONGEST_RETRY_AFTER = 120.0
# An outage is over only after this long without a failure, so that a flaky server is one outage.
CALM = 10.0


class Backoff:
    def __init__(self) -> None:
        self._ceiling = FIRST_WAIT

    def reset(self) -> None:
        self._ceiling = FIRST_WAIT

    async def wait(self, error: ApiError) -> None:
        seconds = min(error.retry_after, LONGEST_RETRY_AFTER) + random.uniform(0.5, 1) * self._ceiling
        self._ceiling = min(self._ceiling * 2, LONGEST_WAIT)
        await asyncio.sleep(seconds)


class Outage:
    def __init__(self) -> None:
        self._began: float | None = None
        self._last_failure = 0.0

    def failed(self, error: ApiError) -> None:
        self._last_failure = time.monotonic()
        if self._began is None:
            self._began = self._last_failure
            log.warning("The API server is failing; retrying until it answers", extra={"error": str(error)})

    def succeeded(self) -> None:
        if self._began is not None and time.monotonic() - self._last_failure > CALM:
            log.info(
                "The API server has recovered", extra={"seconds": round(self._last_failure - self._began)}
            )
            self._began = None
