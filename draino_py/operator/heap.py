"""Keeps garbage collection short. A full one stops every thread, for 80 ms at 5,000 nodes alone.

What survives a slow collection is frozen: later ones skip it, though reference counting still frees it.
Only a cycle that dies while frozen stays, until the next thaw.
"""

import gc
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

LONGEST_COLLECTION_SECONDS = 0.008
# A freeze catches some 30 KB of cycles, mostly in the event that Kopf is handling.
FREEZES_A_THAW = 100
# The default, with 10 at the end, lets 100,000 new objects gather for a full collection: 50 ms.
THRESHOLDS = (700, 10, 2)
_OLDEST_GENERATION = 2


@contextmanager
def short_collections() -> Iterator[None]:
    started, freezes, thresholds = time.thread_time(), 0, gc.get_threshold()

    def observe(phase: str, details: Mapping[str, int]) -> None:
        nonlocal started, freezes
        if details["generation"] != _OLDEST_GENERATION:
            return
        if phase == "start":
            started = time.thread_time()
        elif time.thread_time() - started > LONGEST_COLLECTION_SECONDS:
            gc.freeze()
            freezes += 1
            if freezes % FREEZES_A_THAW == 0:
                thaw()

    gc.freeze()  # The imported modules.
    gc.set_threshold(*THRESHOLDS)
    gc.callbacks.append(observe)
    try:
        yield
    finally:
        gc.callbacks.remove(observe)
        gc.set_threshold(*thresholds)
        thaw()


def thaw() -> None:
    """The next full collection looks at everything."""
    gc.unfreeze()
