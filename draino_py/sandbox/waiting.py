"""Waiting for something to become true, so that nothing has to guess how long to sleep."""

import inspect
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_for(check: Callable[[], T | None], what: str = "", timeout: float = 30) -> T:
    """Return the first truthy result of `check`, or raise TimeoutError."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (result := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g}s for {what or _describe(check)}; last saw {result!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return result


def _describe(check: Callable[[], object]) -> str:
    try:
        return f"`{' '.join(inspect.getsource(check).split())}`"
    except (OSError, TypeError):
        return repr(check)
