"""Memory, time and event-loop stalls, with every node full of pods."""

import time

from tests.bench import observe
from tests.bench.figures import Figure, repeat
from tests.story import LEASES, MANIFESTS

LEGEND = "seconds, stall, CPU in the stall, MiB"


def memory(rig):
    def once():
        with rig.full_node(rig.size.drained_pods) as node, rig.operator() as operator:
            # A new leader lists again.
            taken = {"spec": {"holderIdentity": "another", "leaseDurationSeconds": 1}}
            rig.api.patch(f"{LEASES}/draino", taken, "merge")
            observe.await_output(operator, "Listed the nodes", times=2)
            seconds = rig.time_drain(node)
            observe.await_output(operator, "DrainSucceeded")
            return seconds, observe.mebibytes(operator)

    seconds, peak = repeat(rig.size.repeats, once, "drain, MiB")
    yield Figure("full-drain", f"Draining {rig.size.drained_pods} pods just after a listing", "s", seconds)
    yield Figure("memory", "Peak memory: start-up, a second listing and a drain", "MiB", peak, 128)


def rescheduler(rig):
    pods = rig.size.drained_pods

    def once():
        began = time.monotonic()
        with rig.rescheduler() as process:
            observe.await_output(process, f"Would move {pods} pods")
            return time.monotonic() - began, *_signs(process)

    with rig.full_node(pods):
        yield from _figures("rescheduler", "A rescheduler round", *repeat(rig.size.repeats, once, LEGEND))


def capacity(rig):
    pods = rig.size.drained_pods

    def once():
        with rig.full_node(pods) as node, rig.operator("--require-capacity", ticker=True) as process:
            return rig.time_drain(node), *_signs(process)

    role = MANIFESTS / "capacity" / "rbac.yaml"
    rig.plane.kubectl("apply", "-f", role)
    try:
        yield from _figures(
            "capacity", f"Placing {pods} pods for --require-capacity", *repeat(rig.size.repeats, once, LEGEND)
        )
    finally:
        rig.plane.kubectl("delete", "-f", role)


def _signs(process):
    vitals = observe.vitals(process)
    return 1000 * vitals["stall"], 1000 * vitals["busy"], observe.mebibytes(process)


def _figures(key, title, seconds, stall, busy, peak):
    yield Figure(f"{key}-time", f"{title}: time, with its listing", "s", seconds)
    yield Figure(f"{key}-stall", f"{title}: worst stall", "ms", stall, 1000)
    yield Figure(f"{key}-busy", f"{title}: CPU that it got in that stall", "ms", busy, grows=False)
    yield Figure(f"{key}-memory", f"{title}: peak memory", "MiB", peak, 512)
