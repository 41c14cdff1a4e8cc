"""Runs the chaos, lets the cluster settle, and checks the safety rules from the audit log.

The seed fixes the dice, not the timing, so two runs with one seed are alike but not the same.
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime, timedelta
from itertools import cycle
from pathlib import Path
from random import Random

from draino_py.core.values.durations import format_duration, parse_duration
from draino_py.sandbox import builders
from draino_py.sandbox.cluster import Cluster
from draino_py.sandbox.control_plane import ControlPlane
from draino_py.sandbox.proxy import FaultProxy
from tests.chaos.audit_rules import Terms, figures, needs_a_person, violations
from tests.chaos.history import AUDIT_POLICY
from tests.chaos.mischief import POOLS, Mischief
from tests.chaos.replica import Replica
from tests.story import BROKEN, MANIFESTS, add_budget, add_cron_job, await_running

NODES = 50
TERMS = Terms(BROKEN, drain_buffer=timedelta(seconds=2), renew_deadline=timedelta(seconds=2.5))
OPERATOR_FLAGS = [
    f"--drain-buffer={format_duration(TERMS.drain_buffer)}",
    "--policies",
    "--history",
    "--max-cordoned=100%",
    "--drained-label=example.com/drained=true",
    "--max-grace-period=2s",
    "--eviction-headroom=6s",
    "--leader-election-lease-duration=3s",
    f"--leader-election-renew-deadline={format_duration(TERMS.renew_deadline)}",
    "--leader-election-retry-period=400ms",
    BROKEN,
]
# Replicas, and how many of them may be down. The last budget makes drains fail.
WORKLOADS = {"web": (50, 5), "api": (30, 2), "queue": (15, 1), "pinned": (5, 0)}
SECONDS_BETWEEN_FAULTS = (2, 8)
SECONDS_BETWEEN_CHANGES = (0.2, 2)
PROGRESS_SECONDS = 30
SETTLE_SECONDS = 180


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--duration", type=parse_duration, default="20m")
    options = parser.parse_args()
    logs = Path(tempfile.mkdtemp(prefix="draino-chaos-"))
    say(f"Seed {options.seed}, {format_duration(options.duration)}, {NODES} nodes; logs in {logs}")
    with ExitStack() as stack:
        problems = run(stack, logs, Random(options.seed), options.duration.total_seconds())
    say(f"violations: {len(problems)}", *(f"  {problem}" for problem in problems))
    if problems:
        say(f"The logs are kept in {logs}")
        return 1
    shutil.rmtree(logs)
    return 0


def run(stack, logs, dice, seconds):
    plane = stack.enter_context(ControlPlane(audit=AUDIT_POLICY))
    stack.callback(shutil.copy, plane.directory / "audit.log", logs)
    for path in ("rbac.yaml", "hand-over", "policies", "repair", "history"):
        plane.kubectl("apply", "-f", MANIFESTS / path)
    plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
    cluster = Cluster(plane)
    add_cron_job(cluster, "fix", seconds="1")
    names = populate(cluster)
    replicas = []
    for name in "ab":
        replica = Replica(name, plane, stack.enter_context(FaultProxy(plane)), OPERATOR_FLAGS, logs)
        replicas.append(stack.enter_context(closing(replica)))
        replica.start()
    for replica in replicas:
        replica.process.wait_ready()
    journal = stack.enter_context((logs / "mischief.log").open("w", buffering=1))
    mischief = Mischief(
        cluster, names, replicas, dice, lambda text: print(datetime.now(UTC), text, file=journal)
    )

    mischief.restore_policies()
    problems = rage(mischief, replicas, dice, seconds)
    mischief.wake_all()
    mischief.restore_policies()
    say("Letting the drains end")
    settle(
        cluster,
        lambda node, record: (
            (is_broken(node) or needs_a_person(record)) and record["phase"] in ("drained", "failed")
        ),
    )
    found = set(violations(plane.audit_events(), TERMS))
    say("Healing every node")
    mischief.heal_all()
    settle(
        cluster, lambda node, record: needs_a_person(record) and cluster.uncordon(node["metadata"]["name"])
    )
    events = plane.audit_events()
    found |= set(violations(events, TERMS))
    totals = figures(events, TERMS)

    say(f"Kubernetes {plane.version}")
    for title, tally in (("faults", mischief.faults), ("changes to nodes", mischief.changes)):
        say(f"{title}: {tally.total()}", *(f"  {kind}: {count}" for kind, count in sorted(tally.items())))
    say(*(f"{name}: {value}" for name, value in totals.items()))
    if not totals["repair steps"] and seconds >= 120:
        problems.append("no repair step ran, so the run shows nothing of them")
    if not totals["drains started"]:
        problems.append("no drain started, so the run shows nothing")
    problems += [
        f"a traceback in {process.home.name}"
        for replica in replicas
        for process in replica.processes
        if "Traceback" in process.output()
    ]
    return [*map(str, sorted(found)), *problems]


def populate(cluster):
    names = cluster.add_nodes(NODES)
    for name, pool in zip(names, cycle([*POOLS, None])):
        cluster.label(name, "pool", pool)
    for app, (count, _) in WORKLOADS.items():
        cluster.create(builders.deployment(app, count, annotations={"sandbox.draino/stop-seconds": "1"}))
    for app, (count, may_be_down) in WORKLOADS.items():
        await_running(cluster, app, count)
        add_budget(cluster, app, app, maxUnavailable=may_be_down)
    return names


def rage(mischief, replicas, dice, seconds):
    """Returns a line for each time that a replica exited by itself."""
    exits = []
    began = next_fault = next_change = time.monotonic()
    next_progress = began + PROGRESS_SECONDS
    while (now := time.monotonic()) < began + seconds:
        mischief.end_faults()
        if now >= next_change:
            mischief.change_a_node()
            next_change = now + dice.uniform(*SECONDS_BETWEEN_CHANGES)
        if now >= next_fault:
            mischief.cause_fault()
            next_fault = time.monotonic() + dice.uniform(*SECONDS_BETWEEN_FAULTS)
        if now >= next_progress:
            faults, changes = mischief.faults.total(), mischief.changes.total()
            say(f"{now - began:5.0f}s of {seconds:.0f}s: {faults} faults, {changes} changes to nodes")
            next_progress += PROGRESS_SECONDS
        for replica in replicas:
            replica.proxy.seen.clear()
            if not replica.out and (status := replica.process.returncode) is not None:
                exits.append(f"{replica.process.home.name} exited by itself with status {status}")
                replica.restart()
        time.sleep(0.1)
    mischief.end_faults(all_of_them=True)
    return exits


def settle(cluster, may_stay):
    """Waits until nothing has changed for a while and each record may stay; the rules judge what is left."""
    deadline, last = time.monotonic() + SETTLE_SECONDS, None
    while time.monotonic() < deadline:
        nodes = cluster.api.get("/api/v1/nodes")["items"]
        if nodes == last and all(is_at_rest(node, may_stay) for node in nodes):
            return
        last = nodes
        time.sleep(3)


def is_at_rest(node, may_stay):
    with suppress(KeyError):
        record = json.loads(node["metadata"]["annotations"]["draino/record"])
        return node["spec"].get("unschedulable") and may_stay(node, record)
    return True


def is_broken(node):
    return any((each["type"], each["status"]) == (BROKEN, "True") for each in node["status"]["conditions"])


def say(*lines):
    print(*lines, sep="\n", flush=True)


if __name__ == "__main__":
    sys.exit(main())
