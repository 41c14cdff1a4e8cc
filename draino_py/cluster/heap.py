"""Keeps garbage collection short. A full one over 150,000 pods would stop every thread for 250 ms."""

import gc
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

LONGEST_COLLECTION_SECONDS = 0.008
_OLDEST_GENERATION = 2


@contextmanager
def short_collections() -> Iterator[None]:
    """What survives a slow collection is exempt from later ones. Reference counting still frees it."""
    started = time.thread_time()

    def observe(phase: str, details: Mapping[str, int]) -> None:
        nonlocal started
        if phase == "start":
            started = time.thread_time()
        elif (
            details["generation"] == _OLDEST_GENERATION
            and time.thread_time() - started > LONGEST_COLLECTION_SECONDS
        ):
            gc.freeze()

    gc.callbacks.append(observe)
    try:
        yield
    finally:
        gc.callbacks.remove(observe)
