"""Nodes join, break, drain and leave under one operator, whose memory, tasks and series must not grow."""

import argparse
import itertools
import sys
import time
from collections import deque
from statistics import median

from draino_py.core.errors import UsageError
from draino_py.core.values.durations import parse_duration
from draino_py.sandbox.control_plane import ControlPlane
from tests.bench import observe, specimens
from tests.bench.rig import PLANE, Rig, say
from tests.story import BROKEN, await_healed, await_phase, heal

# The first only update their status; the second are replaced, one at a time.
BYSTANDERS, NODES = 4900, 100
PODS = 3
SECONDS_A_NODE = 1
# Every so many broken nodes, one heals before it leaves.
HEALS = 4
PROGRESS_NODES = 30
# How far a median may rise and still be flat: allocators settle, and tasks come and go.
SLACK = {"RSS in MiB": 2, "tasks": 2, "series": 0}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.soak", description=__doc__)
    parser.add_argument("--duration", default="20m")
    try:
        seconds = parse_duration(parser.parse_args().duration).total_seconds()
    except UsageError as error:
        parser.error(f"--duration: {error}")
    with ControlPlane(**PLANE) as plane:
        rig = Rig(plane)
        plane.stop_controllers()
        rig.grow(BYSTANDERS)
        with rig.heartbeats(), rig.operator(ticker=True) as operator:
            samples = churn(rig, operator, seconds)
    if not (quarter := len(samples) // 4):
        return "The run was too short to have quarters"
    print(f"\n{len(samples)} nodes drained and left.\n")
    print("| Median | First quarter | Last quarter | May rise by | Result |\n|---|--:|--:|--:|---|")
    grown = False
    for (name, slack), values in zip(SLACK.items(), zip(*samples, strict=True), strict=True):
        first, last = median(values[:quarter]), median(values[-quarter:])
        grown |= (grew := last > first + slack)
        print(f"| {name} | {first:.1f} | {last:.1f} | {slack} | {'**grew**' if grew else 'flat'} |")
    return int(grown)


def churn(rig, operator, seconds):
    """Replaces the oldest node again and again, and samples after each."""
    cluster, names = rig.cluster, (f"passing-{number}" for number in itertools.count())

    def join():
        name = cluster.create(specimens.node(next(names)))["metadata"]["name"]
        for number in range(PODS):
            cluster.create(specimens.pod(f"{name}-{number}", name, name, name))
        return name

    fleet, samples = deque(join() for _ in range(NODES)), []
    end = time.monotonic() + seconds
    while (began := time.monotonic()) < end:
        fleet.append(join())
        cluster.set_condition(name := fleet.popleft(), BROKEN)
        await_phase(cluster, name, "drained")
        if len(samples) % HEALS == 0:
            heal(cluster, name)
            await_healed(cluster, name)
        cluster.delete_node(name)
        time.sleep(max(0, began + SECONDS_A_NODE - time.monotonic()))
        series = sum(not line.startswith("#") for line in operator.get("/metrics")[1].splitlines())
        samples.append((observe.mebibytes(operator, "VmRSS"), observe.vitals(operator)["tasks"], series))
        if len(samples) % PROGRESS_NODES == 0:
            say("{} nodes replaced: {:.1f} MiB, {} tasks, {} series".format(len(samples), *samples[-1]))
    return samples


if __name__ == "__main__":
    sys.exit(main())
