"""Kills the operator after each write of a repair, and lets a successor finish it."""

import json
from functools import partial

import pytest

from tests.operator.crash_sweep import Sweep
from tests.story import BROKEN, add_cron_job, cordoned, heal, is_fenced, jobs, record, unmarked, writes

WRITES = [
    "step",
    "job",
    "job seen",
    "fence",
    "unfence",
    "step ended",
    "check",
    "check ended",
    "quarantine",
    "let out",
    "report",
    "uncordon",
]
FLAGS = ("--policies", "--history", BROKEN)


def kind_of(seen):
    """None for the writes that the other sweep covers."""
    if seen.method == "GET":
        return None
    if "/jobs" in seen.url or "/drainreports" in seen.url:
        return "job" if "/jobs" in seen.url else "report"
    body = json.loads(seen.body)
    spec, notes = body.get("spec", {}), body.get("metadata", {}).get("annotations", {})
    if "draino/incidents" in notes:
        return "uncordon"
    noted = json.loads(notes.get("draino/record") or "{}")
    if "taints" in spec:
        return "fence" if noted.get("fenced") else "unfence"
    if "attempts" not in noted:
        return None
    last = noted["attempts"][-1]
    if "quarantine" in noted or last["kind"] == "retry":
        return "quarantine" if "quarantine" in noted else "let out"
    return (
        f"{last['kind']} ended" if "result" in last else "job seen" if last.get("created") else last["kind"]
    )


@pytest.fixture
def node(cluster, repairs, history):
    add_cron_job(cluster, "cycle")
    add_cron_job(cluster, "verify", exit_code="1")
    repairs(
        "metal",
        repair={"steps": [{"name": "cycle", "cronJob": "cycle", "fences": True}]},
        verify={"cronJob": "verify"},
    )
    cluster.add_node("spare")
    return cluster.add_node("node", labels={"pool": "metal"}, conditions={BROKEN: "True", "Ready": "Unknown"})


def play(cluster, node, until):
    until(lambda: is_fenced(cluster, node))
    heal(cluster, node)
    cluster.set_condition(node, "Ready")
    until(lambda: "quarantine" in record(cluster, node))
    assert not is_fenced(cluster, node)
    add_cron_job(cluster, "verify")
    cluster.annotate(node, "draino/retry-once", record(cluster, node)["queuedAt"])
    until(lambda: not cordoned(cluster, node))
    assert unmarked(cluster, node)


@pytest.fixture
def sweep(cluster, proxy, draino, node):
    return Sweep(proxy, partial(draino, *FLAGS), partial(play, cluster, node), kind_of)


def test_the_sweep_covers_every_write(sweep):
    assert sweep.writes() == set(WRITES)


@pytest.mark.parametrize("write", WRITES)
def test_a_successor_finishes_the_repair_and_runs_no_step_twice(plane, cluster, sweep, write):
    offset = plane.audit_offset()
    sweep.crash_after(write)
    created = [
        each["objectRef"]["name"]
        for each in writes(plane, offset, "jobs")
        if each["responseStatus"]["code"] == 201
    ]
    # The operator may drop its request once the watch shows the Job, and the audit log then has no 201.
    made = created + [name for job in jobs(cluster) if (name := job["metadata"]["name"]) not in created]
    assert sorted(name.split("-")[0] for name in made) == ["cycle", "verify", "verify"]
