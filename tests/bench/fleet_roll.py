"""A staged roll over every node, with everything else on and every node full of pods."""

import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from timeit import Timer
from uuid import UUID

from draino_py.core.lifecycle.cluster_state import ClusterState
from draino_py.core.objects.run import LogEntry, pack, unpack
from draino_py.core.objects.turn import Result, Versions
from draino_py.sandbox.waiting import wait_for
from tests.bench import bulk, everything, observe
from tests.bench.figures import Figure, repeat
from tests.bench.rig import NODES, PODS
from tests.bench.sizes import POOLS
from tests.core.builders import BROKEN, config
from tests.simulator.world import World
from tests.story import JOBS, ROLLS, RUNS, apply_roll

ASKING, HOLD = 20, {"draino/hold": "true"}
POD_CHANGES_A_SECOND = 10
# How many nodes must have been rebooted before the roll is judged.
REBOOTS = 30
SPEC = {
    "until": "Rebooted",
    "maxUnavailable": "3%",
    "waitForWorkloads": "0s",
    "stages": [
        {"name": "canary", "nodeSelector": {"matchLabels": {"pool": bulk.pool_name(10)}}, "count": 1},
        # Not by zone: every zone has a node in repair, so none could go.
        {"name": "fleet"},
    ],
}
TITLE = "Everything on, with a roll over all nodes"


def fleet_roll(rig):
    rig.install("capacity", "reserve")
    peak, stall, size, rate, run_size, run_rate, report, listed = _run(rig, times=rig.size.repeats)
    yield Figure("fleet-memory", f"{TITLE}: peak memory", "MiB", [peak], 128)
    yield Figure("fleet-stall", f"{TITLE}: worst stall", "ms", [stall], 1000)
    yield Figure("fleet-size", "The NodeRoll's object", "KiB", [size], 256, grows=False)
    yield Figure("fleet-writes", "Writes of the NodeRoll's status, a second", "", [rate], 1)
    yield Figure("run-size", "The NodeRollRun, once every node is done", "KiB", [run_size], 1024)
    yield Figure("run-writes", "Writes of the NodeRollRun, a second", "KiB", [run_rate], 50, grows=False)
    yield Figure("report", "kubectl draino report", "s", report, 1.5, "kubectl get", listed)


def fleet_roll_with_reserve(rig):
    rig.install("capacity", "reserve")
    peak, *_ = _run(rig, "--reserve-capacity", times=0)
    yield Figure("fleet-reserve-memory", f"{TITLE} and --reserve-capacity: peak memory", "MiB", [peak], 144)


def _run(rig, *flags, times):
    broken, rebooted = range(everything.IN_REPAIR, rig.nodes, POOLS), set()
    # Their pods go, or nothing would end their drains: the bulk of the pods has no kubelet.
    rig.empty([*broken, *range(10, rig.nodes, POOLS), *range(min(rig.nodes, 200))])
    everything.add_policies(rig)
    with ExitStack() as stack:
        for number in range(ASKING):
            stack.enter_context(rig.full_node(1, f"asking-{number}", annotations=HOLD))
        stack.enter_context(_changing_pod(rig))
        operator = stack.enter_context(rig.operator(*everything.FLAGS, *flags, ticker=True))
        for number in broken:
            rig.cluster.set_condition(bulk.node_name(number), everything.NEEDS_REPAIR)
        wait_for(lambda: len(rig.api.get(JOBS)["items"]) == len(broken), "the repairs", 2 * observe.PATIENCE)
        seen = stack.enter_context(observe.Observer(rig.api, NODES, "spec.unschedulable=true"))
        began, offset = time.monotonic(), rig.plane.audit_offset()
        apply_roll(rig.plane, **SPEC)
        seen.until(lambda nodes: rig.reboot_drained(nodes, rebooted) or len(rebooted) >= REBOOTS)
        writes = Counter(each["objectRef"]["resource"] for each in rig.plane.audit_events(offset))
        seconds, (run,) = time.monotonic() - began, rig.api.get(RUNS)["items"]
        # A run only grows, so no earlier write was larger.
        rate, run_rate = writes["noderolls"] / seconds, writes["noderollruns"] * _kibibytes(run) / seconds
        size, stall = _kibibytes(rig.api.get(f"{ROLLS}/patching")), 1000 * observe.vitals(operator)["stall"]
        signs = observe.mebibytes(operator), stall, size, rate, _kibibytes(_finished(run)), run_rate
        if not times:
            return signs
        apply_roll(rig.plane, paused=True, **SPEC)
        rig.time_kubectl("api-resources")  # Fills kubectl's discovery cache.

        def once():
            return rig.time_kubectl("draino", "report", "patching"), rig.time_kubectl(
                "get", "nodes,noderolls,noderollruns"
            )

        return *signs, *repeat(times, once, "report, get")


def _kibibytes(resource):
    return len(json.dumps(resource)) / 1024


def _finished(run):
    """Every node gets the row of one that is done, with times and waits of its own, as those don't pack."""
    rows, dice = unpack(run["spec"]["nodes"]), random.Random(0)
    done = max((each for each in rows if each.result is Result.DONE), key=lambda each: len(each.turn.waited))
    versions = [Versions(f"6.8.0-{number}-generic", "v1.34.3") for number in range(40, 50)]

    def like_it(row):
        start, end = sorted(done.turn.ended_at + timedelta(days=7 * dice.random()) for _ in range(2))
        waited = {reason: round(dice.uniform(0, 9999), 1) for reason in done.turn.waited}
        turn = done.turn.replace(started_at=start, ended_at=end, waited=waited, before=dice.choice(versions))
        log = (LogEntry(start, "failed", note="it rebooted"), LogEntry(end, "retried", "admin"))
        log = log if dice.random() < 0.05 else ()
        return done.replace(
            name=row.name, uid=str(UUID(bytes=dice.randbytes(16))), turn=turn, copied=end, log=log
        )

    return run | {"spec": run["spec"] | {"nodes": pack(map(like_it, rows))}}


@contextmanager
def _changing_pod(rig):
    """No real fleet's pods stand still, and the server's cache moves on only when one changes."""

    def change():
        for number in range(3600 * POD_CHANGES_A_SECOND):
            if over.wait(1 / POD_CHANGES_A_SECOND):
                return
            rig.api.patch(f"{PODS}/busy-0", {"metadata": {"annotations": {"count": str(number)}}})

    over = threading.Event()
    with rig.full_node(1, "busy", annotations=HOLD), ThreadPoolExecutor(1) as thread:
        changing = thread.submit(change)
        try:
            yield
        finally:
            over.set()
        changing.result()


def waiting_plan(rig):
    """In memory, with the roll at its limit."""

    def planner(nodes):
        world = World(config(BROKEN))
        for number in range(nodes):
            world.create(bulk.node_name(number))
        world.rolls.apply("roll", {"nodeSelector": {}, "until": "Rebooted"})
        world.settle()
        assert world.roll_plan.statuses["roll"].waiting == nodes - 1
        return Timer(lambda: world.rolls.plan(ClusterState()))

    few, many = (planner(nodes) for nodes in (rig.size.fleets[-1] // 10, rig.size.fleets[-1]))
    theirs, ours = repeat(rig.size.repeats, lambda: (few.timeit(1000), many.timeit(1000)), "few, many")
    title = f"A plan while {rig.size.fleets[-1]:,} nodes wait in a roll"
    yield Figure("waiting-plan", title, "ms", ours, 1.2, "with a tenth as many", theirs)
