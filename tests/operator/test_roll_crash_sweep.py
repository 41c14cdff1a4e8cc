"""Kills the operator after each write of a roll that has to make room, and lets a successor finish it."""

import json
from functools import partial

import pytest

from draino_py.core.objects.run import unpack
from draino_py.sandbox import builders
from tests.operator.crash_sweep import Sweep
from tests.story import (
    BROKEN,
    PLACEHOLDERS,
    ROLLS,
    RUNS,
    apply_roll,
    asking,
    await_running,
    cordoned,
    evictions,
    reboot,
    record,
    turn,
    unmarked,
    watching,
    writes,
)

WRITES = [
    "current",
    "reserving",
    "placeholder",
    "draining",
    "make way",
    "eviction",
    "drained",
    "settling",
    "done",
    "run created",
    "turn stored",
    "result stored",
    "run completed",
]


def kind_of(seen):
    """None for the writes that the other sweeps cover."""
    if seen.method == "GET" or "dryRun" in f"{seen.url}{seen.body}":
        return None
    if seen.url.startswith(PLACEHOLDERS):
        return "placeholder" if seen.method == "POST" else "make way"
    if seen.url.startswith(RUNS):
        return "run created" if seen.method == "POST" else stored_in(json.loads(seen.body)["spec"])
    if "/eviction" in seen.url:
        return "eviction"
    return noted(json.loads(seen.body)) if seen.url.startswith("/api/v1/nodes/") else None


def stored_in(run):
    """One write may hold several changes, so it is named for the latest."""
    rows = unpack(run["nodes"])
    if run.get("completedAt"):
        return "run completed"
    if any(row.result == "done" for row in rows):
        return "result stored"
    return "turn stored" if any(row.begun for row in rows) else None


def noted(patch):
    notes = patch["metadata"].get("annotations", {})
    if "draino/rolls" in notes:
        return "done"
    if patch.get("spec", {}).get("unschedulable"):
        return "current"
    stored = json.loads(notes.get("draino/record") or "{}")
    return (
        "reserving" if stored.get("phase") == "scheduled" and "reservedAt" in stored else stored.get("phase")
    )


@pytest.fixture
def nodes(cluster, reserve):
    """In the order of their turns. The second has a pod that is too large for the first."""
    second = cluster.add_node("second", cpu="4", labels={"pool": "a"})
    cluster.create(builders.deployment("web", 1, **asking(cpu=3)))
    await_running(cluster, "web", 1)
    return [cluster.add_node("first", cpu="1", labels={"pool": "a"}), second]


def play(cluster, nodes, until):
    def see(_, pod):
        assert all(each.get("reason") != "Unschedulable" for each in pod["status"].get("conditions", ()))

    with watching(cluster.api, f"/api/v1/namespaces/{cluster.namespace}/pods", see):
        apply_roll(cluster.plane, nodeSelector={"matchLabels": {"pool": "a"}})
        for node in nodes:
            if node == nodes[-1]:
                until(lambda: cluster.api.get(PLACEHOLDERS)["items"])
                cluster.add_node("new", cpu="4")
            until(lambda node=node: record(cluster, node).get("phase") == "drained")
            assert [each for each in nodes if cordoned(cluster, each)] == [node]
            reboot(cluster, node)
        until(lambda: all(turn(cluster, node) == "done" for node in nodes))
        await_running(cluster, "web", 1, "new")
    until(lambda: not cluster.api.get(PLACEHOLDERS)["items"])
    until(lambda: all(run["spec"].get("completedAt") for run in cluster.api.get(RUNS)["items"]))
    # Someone must answer an edit, so even the last write has a successor.
    cluster.api.patch(f"{ROLLS}/patching", {"spec": {"maxUnavailable": 2}}, "merge")
    until(lambda: cluster.api.get(f"{ROLLS}/patching")["status"]["observedGeneration"] == 2)
    [run] = cluster.api.get(RUNS)["items"]
    assert {row.name: row.result for row in unpack(run["spec"]["nodes"])} == dict.fromkeys(nodes, "done")
    assert all(unmarked(cluster, node) and not cordoned(cluster, node) for node in nodes)


@pytest.fixture
def sweep(cluster, proxy, draino, nodes):
    return Sweep(proxy, partial(draino, BROKEN, "--reserve-capacity"), partial(play, cluster, nodes), kind_of)


def test_the_sweep_covers_every_write(sweep):
    assert sweep.writes() == set(WRITES)


@pytest.mark.parametrize("write", WRITES)
def test_a_successor_finishes_the_roll_and_gives_no_turn_twice(plane, sweep, nodes, write):
    offset = plane.audit_offset()
    assert sweep.crash_after(write)
    for node in nodes:
        landed = [
            noted(each["requestObject"])
            for each in writes(plane, offset, "nodes", node, "")
            if each["responseStatus"]["code"] == 200
        ]
        assert [each for each in landed if each in ("current", "done")] == ["current", "done"]
    real = [each for each in evictions(plane, offset) if "dryRun" not in json.dumps(each)]
    assert [each["responseStatus"]["code"] for each in real] == [201]
