import gc
import sys
import weakref

import pytest

from draino_py.operator import heap
from draino_py.sandbox.proxy import Rule
from draino_py.sandbox.waiting import wait_for
from tests.story import BROKEN


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.fixture
def cycle_that_died_frozen(monkeypatch):
    monkeypatch.setattr(heap, "LONGEST_COLLECTION_SECONDS", -1)  # Every collection counts as slow.
    monkeypatch.setattr(heap, "FREEZES_A_THAW", 50)
    with heap.short_collections():
        cycle = Cycle()
        gc.collect()
        reference = weakref.ref(cycle)
        del cycle
        gc.collect()
        assert reference() is not None
        yield reference


def test_a_thaw_lets_it_be_collected(cycle_that_died_frozen):
    heap.thaw()
    gc.collect()
    assert cycle_that_died_frozen() is None


def test_a_thaw_comes_by_itself_in_the_end(cycle_that_died_frozen):
    for _ in range(heap.FREEZES_A_THAW):
        gc.collect()
    assert cycle_that_died_frozen() is None


# The operator, with every collection counted as slow and no thaw that comes by itself.
TELLS_OF_FREED_RUNS = """
import gc, threading, time
from draino_py.cli.draino import main
from draino_py.operator import heap, kopf_run

def collect():
    while True:
        time.sleep(0.05)
        gc.collect()

heap.LONGEST_COLLECTION_SECONDS, heap.FREEZES_A_THAW = -1, 10**9
kopf_run.KopfRun.__del__ = lambda _: print("a run was freed", flush=True)
threading.Thread(target=collect, daemon=True).start()
main()
"""


def test_a_run_of_kopf_that_has_failed_is_not_kept_frozen(proxy, draino):
    proxy.add(Rule(r"/nodes\?watch", status=503, times=3))
    operator = draino(BROKEN, via=proxy, command=[sys.executable, "-c", TELLS_OF_FREED_RUNS])
    wait_for(lambda: "a run was freed" in operator.output())
