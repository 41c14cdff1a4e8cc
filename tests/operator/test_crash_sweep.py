"""Kills the operator after each write of a whole story, and lets a successor finish it."""

import json
from functools import partial

import pytest

from tests.operator.crash_sweep import Sweep
from tests.story import (
    BROKEN,
    NEVER_STOPS,
    add_lone_replica,
    add_pod,
    condition,
    cordoned,
    evictions,
    heal,
    labels,
    let_stop,
    pod_names,
    terminating,
    unmarked,
    writes,
)

WRITES = [
    "lease",
    "cordon",
    "event",
    "claim",
    "record draining",
    "condition True",
    "eviction",
    "surge",
    "record drained",
    "hand over",
    "condition False",
    "condition removed",
    "uncordon",
]
FLAGS = ("--surge-deployments", "--exclude-from-load-balancers", "--drained-label=reboot=now", BROKEN)

POLICY = {
    "triggers": [{"condition": BROKEN}],
    "surgeDeployments": True,
    "excludeFromLoadBalancers": True,
    "drainedLabels": ["reboot=now"],
    "nodeSelector": {},
}
# As a policy, the story differs in these writes alone.
POLICY_WRITES = ["policy status", "cordon", "claim", "record draining"]


def kind_of(seen):
    if seen.method == "GET" or "selfsubjectaccessreviews" in seen.url:
        return None
    body = json.loads(seen.body)
    notes = body.get("metadata", {}).get("annotations", {})
    if "/leases" in seen.url:
        return (
            "claim"
            if notes.get("draino/last-drain-start") or notes.get("draino/last-drain-starts")
            else "lease"
        )
    if "/drainpolicies" in seen.url:
        return "policy status"
    if "/events" in seen.url:
        return "event"
    if "/eviction" in seen.url:
        return "eviction"
    if "/deployments" in seen.url:
        return "surge"
    if "handedOverAt" in (notes.get("draino/record") or ""):
        return "hand over"
    if "/status" in seen.url:
        return "condition " + body["status"]["conditions"][0].get("status", "removed")
    if "unschedulable" in body.get("spec", {}):
        return "cordon" if body["spec"]["unschedulable"] else "uncordon"
    return "record " + json.loads(notes["draino/record"])["phase"]


@pytest.fixture
def node(cluster, grant):
    grant("surge")
    grant("hand-over")
    node = cluster.add_node("node", conditions={BROKEN: "True"})
    add_lone_replica(cluster, "lone")
    cluster.add_node("spare")
    add_pod(cluster, "web", node, annotations=NEVER_STOPS)
    return node


def play(cluster, node, until):
    until(lambda: terminating(cluster, "web") and condition(cluster, node))
    assert "reboot" not in labels(cluster, node), "it still runs a pod"
    let_stop(cluster, "web")
    until(lambda: "Completed" in condition(cluster, node)["message"])
    assert pod_names(cluster, node) == []
    until(lambda: "reboot" in labels(cluster, node))
    cluster.set_condition(node, "Ready", "False")
    heal(cluster, node)
    until(lambda: cluster.events(node, "DrainHeld"))
    assert cordoned(cluster, node), "it is not ready"
    cluster.set_condition(node, "Ready")
    until(lambda: not cordoned(cluster, node))
    assert unmarked(cluster, node)
    assert list(labels(cluster, node)) == ["kubernetes.io/hostname", "kubernetes.io/os"]


@pytest.fixture
def flags(request):
    if request.param == "flags":
        return FLAGS
    request.getfixturevalue("policies")("all", **POLICY)
    return ("--policies",)


@pytest.fixture
def sweep(cluster, proxy, draino, node, flags):
    return Sweep(proxy, partial(draino, *flags), partial(play, cluster, node), kind_of)


@pytest.mark.parametrize("flags", ["flags", "policy"], indirect=True)
def test_the_sweep_covers_every_write(sweep, flags):
    assert sweep.writes() == set(WRITES + ([] if flags == FLAGS else POLICY_WRITES))


@pytest.mark.parametrize(
    ("flags", "write"),
    [("flags", write) for write in WRITES] + [("policy", write) for write in POLICY_WRITES],
    indirect=["flags"],
)
def test_a_successor_finishes_the_story_and_repeats_nothing(plane, sweep, write):
    offset = plane.audit_offset()
    sweep.crash_after(write)
    landed = [
        e["requestObject"]
        for e in writes(plane, offset, "nodes", subresource="")
        if e["responseStatus"]["code"] == 200
    ]
    records = [json.loads(patch["metadata"]["annotations"]["draino/record"] or "{}") for patch in landed]
    assert [each.get("phase") for each in records] == ["scheduled", "draining", "drained", "drained", None]
    assert [e["responseStatus"]["code"] for e in evictions(plane, offset, "web")] == [201]
    assert [e["responseStatus"]["code"] for e in writes(plane, offset, "deployments")].count(200) == 1
