"""Measures the operator beside its baselines."""

import argparse
import sys
import time
import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from draino_py.sandbox.control_plane import ControlPlane
from tests.bench import (
    cordons,
    drains,
    estate_roll,
    everything,
    figures,
    fleet_roll,
    footprint,
    heavy,
    recovery,
    report,
    rolls,
    watching,
)
from tests.bench.programs.heartbeats import LONGEST_SECONDS
from tests.bench.rig import PLANE, Rig, say
from tests.bench.sizes import SIZES
from tests.story import ROOT

# At the first size, and then at each of the two that are compared.
SMALL_WITH_CONTROLLERS = (
    drains.drain,
    drains.budget,
    watching.requests,
    estate_roll.estate,
    estate_roll.prepared_estate,
    estate_roll.large_estate,
)
SMALL = (heavy.heavy, footprint.small_drain, watching.plugin_start, fleet_roll.waiting_plan)
WITH_NODES = (watching.startup, watching.status, cordons.latency, cordons.storm, everything.everything)
WITH_CONTROLLERS = (recovery.recovery, rolls.roll)
WITH_PODS = (
    footprint.memory,
    footprint.rescheduler,
    footprint.capacity,
    fleet_roll.fleet_roll,
    fleet_roll.fleet_roll_with_reserve,
)
NAMES = [
    each.__name__ for each in (*SMALL_WITH_CONTROLLERS, *SMALL, *WITH_NODES, *WITH_CONTROLLERS, *WITH_PODS)
]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="full")
    parser.add_argument("--only", default="", help=f"some of {','.join(NAMES)}")
    parser.add_argument("--repeats", type=int, help="in place of the size's own number")
    parser.add_argument("--largest", action="store_true", help="leave out the smaller fleet")
    parser.add_argument("--results", type=Path, help="default: build/bench/SIZE.json")
    parser.add_argument("--publish", action="store_true", help="write the table in docs/")
    parser.add_argument("--report-only", action="store_true", help="measure nothing; read the results")
    parser.add_argument("--hold", action="store_true", help="measure nothing; keep the largest cluster up")
    options = parser.parse_args()
    chosen = options.only.replace(",", " ").split() or NAMES
    if unknown := set(chosen) - set(NAMES):
        parser.error(f"no measure is called {', '.join(sorted(unknown))}; choose from {', '.join(NAMES)}")
    if "memory" in chosen:
        chosen = [*chosen, "small_drain"]
    is_full = options.size == "full"
    if options.publish and not is_full:
        parser.error("only the full size is published")
    size, source = SIZES[options.size], figures.source_digest()
    size = replace(size, fleets=size.fleets[options.largest :])
    if options.repeats:
        size = replace(size, repeats=options.repeats, noisy_repeats=options.repeats)
    path = options.results or ROOT / "build" / "bench" / f"{options.size}.json"

    if options.hold:
        with ControlPlane(**PLANE) as plane:
            return hold(Rig(plane, size))
    failed = [] if options.report_only else run(size, chosen, path, source)
    if not (results := figures.load(path, source)):
        return f"There are no figures for this source in {path}"
    largest, growth = report.split(results)
    print(f"\n{report.table(largest + growth, with_targets=is_full)}")
    if failed:
        return f"Failed, so any figures for them are older: {', '.join(failed)}"
    if options.publish:
        if missing := unmeasured(results):
            return f"Not published: measure {','.join(missing)} on this source too"
        report.publish(results, ROOT / "docs/reference")
    return 0


def stages(size):
    fleets = [
        (nodes, measures) for nodes in size.fleets for measures in (WITH_NODES, WITH_CONTROLLERS, WITH_PODS)
    ]
    return [(size.first_nodes, SMALL_WITH_CONTROLLERS), (size.first_nodes, SMALL), *fleets]


def unmeasured(results):
    size = SIZES["full"]
    measured = {
        each.key for each in results if each.nodes in (size.first_nodes, size.fleets[-1], *size.estates)
    }
    return [key for key in report.PUBLISHED if key not in measured]


def run(size, chosen, path, source):
    """Returns the measures that failed."""
    failed, small_drains = [], []
    for nodes, measures in stages(size):
        for measure in (each for each in measures if each.__name__ in chosen):
            name = f"{measure.__name__} at {nodes} nodes"
            try:
                # One each: a shared API server would cache the writes of all, and fill the memory.
                with ControlPlane(**PLANE) as plane:
                    rig = Rig(plane, size, small_drains)
                    prepare(rig, nodes, measures)
                    origin = {"hardware": figures.hardware(plane.version), "source": source}
                    say(name)
                    with rig.heartbeats():
                        for figure in measure(rig):
                            figures.merge(
                                path,
                                replace(
                                    figure, measure=measure.__name__, nodes=figure.nodes or nodes, **origin
                                ),
                            )
                    small_drains = rig.small_drains
            except Exception:
                say(f"{name} failed:\n{traceback.format_exc()}")
                failed.append(name)
    return failed


def prepare(rig, nodes, measures):
    rig.plane.stop_controllers()
    rig.fill(nodes, with_pods=measures is WITH_PODS)
    if measures in (SMALL_WITH_CONTROLLERS, WITH_CONTROLLERS):
        rig.plane.start_controllers()


def hold(rig):
    prepare(rig, rig.size.fleets[-1], WITH_PODS)
    with rig.full_node(rig.size.drained_pods) as node, rig.heartbeats(), suppress(KeyboardInterrupt):
        say(f"The operator's kubeconfig: {rig.kubeconfig}")
        say(f"The rescheduler's: {rig.rescheduler_kubeconfig}")
        say(f"The administrator's: {rig.plane.kubeconfig}, for {rig.plane.kubectl_path}")
        say(f"The node to drain is {node!r}. This lasts {LONGEST_SECONDS // 60} minutes, or until Ctrl-C")
        time.sleep(LONGEST_SECONDS)
    return 0


if __name__ == "__main__":
    sys.exit(main())
