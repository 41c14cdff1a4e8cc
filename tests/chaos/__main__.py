"""Runs the chaos, lets the cluster settle, and checks the safety rules from the audit log.

The seed fixes the dice, not the timing, so two runs with one seed are alike but not the same.
"""

import argparse
import compileall
import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

from draino_py.core.values.durations import format_duration, parse_duration
from draino_py.sandbox import builders
from draino_py.sandbox.cluster import Cluster
from draino_py.sandbox.control_plane import ControlPlane
from draino_py.sandbox.proxy import FaultProxy
from draino_py.sandbox.waiting import wait_for
from tests.bench.observe import mebibytes
from tests.chaos.audit_rules import Terms, figures, needs_a_person, violations
from tests.chaos.history import AUDIT_POLICY, MEMBER
from tests.chaos.mischief import CRAMPED, Mischief, lasting_labels
from tests.chaos.planned_work import (
    ALERT,
    ALERT_PERIOD,
    ALERT_SECONDS,
    LIMITS,
    SOAK,
    PlannedWork,
    windows_over,
)
from tests.chaos.replica import Replica
from tests.monitoring.prometheus import start_prometheus
from tests.remediator import REMEDIATIONS, install_remediator
from tests.story import (
    BROKEN,
    MANIFESTS,
    ROOT,
    add_budget,
    add_cron_job,
    await_running,
    in_hand,
    jobs,
    reports,
)

NODES = 60
TERMS = Terms(
    BROKEN,
    drain_buffer=timedelta(seconds=2),
    renew_deadline=timedelta(seconds=2.5),
    max_cordoned=18,
    max_pod_delay=timedelta(seconds=5),
    rolls=LIMITS,
    revised_rolls=("staged",),
    soaks={"staged": SOAK},
    alerts={"staged": (ALERT_SECONDS, ALERT_PERIOD)},
)
FLAGS = [
    f"--max-pod-delay={format_duration(TERMS.max_pod_delay)}",
    "--max-repaired=10000",
    f"--drain-buffer={format_duration(TERMS.drain_buffer)}",
    "--policies",
    "--history",
    f"--max-cordoned={TERMS.max_cordoned}",
    "--drained-label=example.com/drained=true",
    "--max-grace-period=2s",
    "--eviction-headroom=6s",
    "--leader-election-lease-duration=3s",
    f"--leader-election-renew-deadline={format_duration(TERMS.renew_deadline)}",
    "--leader-election-retry-period=400ms",
    BROKEN,
]
# The share of the run that comes before the upgrade.
BEFORE_UPGRADE = 0.15
# Replicas, and how many of them may be down. The last budget makes drains fail.
WORKLOADS = {"web": (50, 5), "api": (30, 2), "queue": (15, 1), "pinned": (2, 0)}
SECONDS_BETWEEN_FAULTS = (2, 8)
SECONDS_BETWEEN_CHANGES = (0.2, 2)
PROGRESS_SECONDS = 30
SETTLE_SECONDS = 180
MUST_HAPPEN = (
    "repair steps",
    "Jobs whose pod started",
    "remediations",
    "turns in rolls",
    "waits for pods",
    "placeholders",
    "bookings",
)
# A roll needs longer for these.
MUST_HAPPEN_IN_THE_END = ("steps of bad revisions", "steps after a canary", "prepare Jobs")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--duration", type=parse_duration, default="20m")
    parser.add_argument("--upgrade-from", metavar="COMMIT", help="run this release first")
    options = parser.parse_args()
    logs = Path(tempfile.mkdtemp(prefix="draino-chaos-"))
    say(f"Seed {options.seed}, {format_duration(options.duration)}, {NODES} nodes; logs in {logs}")
    with ExitStack() as stack:
        old_source = options.upgrade_from and check_out(options.upgrade_from, logs / "old")
        problems = run(stack, logs, Random(options.seed), options.duration.total_seconds(), old_source)
    say(f"violations: {len(problems)}", *(f"  {problem}" for problem in problems))
    if problems:
        say(f"The logs are kept in {logs}")
        return 1
    shutil.rmtree(logs)
    return 0


def check_out(commit, folder):
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", commit, "draino_py"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    compileall.compile_dir(folder, quiet=1)
    return folder


def run(stack, logs, dice, seconds, old_source):
    plane = stack.enter_context(ControlPlane(audit=AUDIT_POLICY))
    stack.callback(shutil.copy, plane.directory / "audit.log", logs)
    for path in (
        "rbac.yaml",
        "noderoll-crd.yaml",
        "hand-over",
        "policies",
        "repair",
        "history",
        "capacity",
        "reserve",
    ):
        plane.kubectl("apply", "-f", MANIFESTS / path)
    plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
    cluster = Cluster(plane)
    add_cron_job(cluster, "fix", seconds="1")
    add_cron_job(cluster, "harm", seconds="1", exit_code="1")
    names = populate(cluster)
    install_remediator(plane)
    prometheus = start_prometheus(stack, logs, [{"name": "chaos", "rules": [ALERT]}])
    flags = [f"--prometheus-url=http://127.0.0.1:{prometheus.port}", *FLAGS]
    replicas = []
    for name in "ab":
        replica = Replica(
            name,
            plane,
            stack.enter_context(FaultProxy(plane)),
            flags,
            logs,
            old_source,
        )
        replicas.append(stack.enter_context(closing(replica)))
        replica.start()
    for replica in replicas:
        replica.process.wait_ready()
    journal = stack.enter_context((logs / "mischief.log").open("w", buffering=1))
    terms = replace(TERMS, windows={"standing": windows_over(seconds)})
    planned = PlannedWork(cluster, terms.windows["standing"])
    mischief = Mischief(
        cluster, names, replicas, dice, lambda text: print(datetime.now(UTC), text, file=journal), planned
    )

    mischief.restore_policies()
    planned.begin()
    problems = []
    if old_source:
        problems += rage(mischief, planned, replicas, dice, BEFORE_UPGRADE * seconds)
        say(f"Upgrading, with {len(in_hand(cluster))} nodes in hand")
        for replica in replicas:
            replica.upgrade()
    planned.is_upgraded = True
    planned.new_revision()
    problems += rage(mischief, planned, replicas, dice, seconds * (1 - BEFORE_UPGRADE * bool(old_source)))
    planned.end()
    terms = replace(terms, freezes=tuple(each for replica in replicas for each in replica.freezes))
    cluster.api.delete(f"/apis/apps/v1/namespaces/{cluster.namespace}/deployments/cramped")
    mischief.wake_all()
    mischief.restore_policies()
    say("Letting the drains end")
    settle(
        cluster,
        lambda node, record: (
            (is_broken(node) or needs_a_person(record)) and record["phase"] in ("drained", "failed")
        ),
    )
    found = set(violations(plane.audit_events(), terms))
    say("Healing every node")
    mischief.heal_all()
    settle(
        cluster, lambda node, record: needs_a_person(record) and cluster.uncordon(node["metadata"]["name"])
    )
    events = plane.audit_events()
    found |= set(violations(events, terms))
    totals = figures(events, terms)
    problems += leftovers(cluster)

    say(f"Kubernetes {plane.version}")
    for title, tally in (("faults", mischief.faults), ("changes to nodes", mischief.changes)):
        say(f"{title}: {tally.total()}", *(f"  {kind}: {count}" for kind, count in sorted(tally.items())))
    say(*(f"{name}: {value}" for name, value in totals.items()))
    for name in MUST_HAPPEN * (seconds >= 120) + MUST_HAPPEN_IN_THE_END * (seconds >= 1200):
        problems += [] if totals[name] else [f"there were no {name}, so the run shows nothing of them"]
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
    for name in names:
        for key, value in lasting_labels(names, name).items():
            cluster.label(name, key, value)
    cluster.create(builders.deployment("held", 8, annotations={"draino/hold": "true"}))
    ports = [{"name": "main", "image": "simulated", "ports": [{"containerPort": 80, "hostPort": 80}]}]
    cluster.create(builders.deployment("cramped", 3, containers=ports, nodeSelector=CRAMPED))
    for app, (count, _) in WORKLOADS.items():
        details = {"annotations": {"sandbox.draino/stop-seconds": "1"}}
        details |= {"nodeSelector": {MEMBER: ""}} if app == "pinned" else {}
        cluster.create(builders.deployment(app, count, **details))
    for app, (count, may_be_down) in WORKLOADS.items():
        await_running(cluster, app, count)
        add_budget(cluster, app, app, maxUnavailable=may_be_down)
    return names


def leftovers(cluster):
    def found():
        nodes = cluster.api.get("/api/v1/nodes")["items"]
        placeholders = cluster.api.get("/api/v1/namespaces/draino-reserve/pods")["items"]
        return [
            *(
                f"a taint is left on {each['metadata']['name']}"
                for each in nodes
                if "draino/" in str(each["spec"])
            ),
            *(f"a placeholder is left: {each['metadata']['name']}" for each in placeholders),
            *(
                f"a Job still runs: {each['metadata']['name']}"
                for each in jobs(cluster)
                if each["status"].get("active")
            ),
            *(
                f"a remediation is left: {each['metadata']['name']}"
                for each in cluster.api.get(REMEDIATIONS)["items"]
            ),
            *(f"a report has no end: {each['node']}" for each in reports(cluster) if "endedAt" not in each),
        ]

    with suppress(TimeoutError):
        wait_for(lambda: not found())
    return found()


def rage(mischief, planned, replicas, dice, seconds):
    """Returns a line for each time that a replica exited by itself."""
    exits = []
    began = next_fault = next_change = time.monotonic()
    next_progress = began + PROGRESS_SECONDS
    while (now := time.monotonic()) < began + seconds:
        mischief.end_faults()
        if now >= next_change:
            mischief.change_a_node()
            planned.answer_the_steps()
            planned.answer_the_remediations(dice)
            next_change = now + dice.uniform(*SECONDS_BETWEEN_CHANGES)
        if now >= next_fault:
            mischief.cause_fault()
            next_fault = time.monotonic() + dice.uniform(*SECONDS_BETWEEN_FAULTS)
        if now >= next_progress:
            faults, changes = mischief.faults.total(), mischief.changes.total()
            memory = ", ".join(
                f"{mebibytes(each.process, 'VmRSS'):.0f} MiB" for each in replicas if not each.out
            )
            say(f"{now - began:5.0f}s of {seconds:.0f}s: {faults} faults, {changes} changes; {memory}")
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
