"""A workload that a turn has left short holds the roll, and no decision rests on two machines' clocks."""

import sys

import pytest

from draino_py.sandbox import builders
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.story import (
    NEVER_STARTS,
    PATCH,
    add_cron_job,
    add_pod,
    add_pool,
    annotate_pod,
    await_phase,
    await_roll,
    await_running,
    await_state,
    cordoned,
    given,
    let_roll_act,
    results,
    roll_pool,
)

STARTS = dict.fromkeys(NEVER_STARTS, "0")
SPEC = {"steps": [PATCH], "waitForWorkloads": "1s"}
# The operator, with a wall clock that is off by the first argument, in seconds.
SKEWED = """
import datetime, sys
from draino_py.operator.runtime import wakeup
skew, real = datetime.timedelta(seconds=float(sys.argv.pop(1))), wakeup.now
wakeup.now = lambda: real() + skew
from draino_py.cli.draino import main
main()
"""


def add_fragile(cluster, body, node):
    """Its pod runs on that node, and no replacement ever starts. The next node is no emptier."""
    add_pod(cluster, "weight", "node-2")
    cluster.label(node, "home", "yes")
    home = {"key": "home", "operator": "Exists"}
    preferred = [{"weight": 100, "preference": {"matchExpressions": [home]}}]
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    body["spec"]["template"]["spec"]["affinity"] = affinity
    created = cluster.create(body)
    [pod] = wait_for(lambda: cluster.pods(node))
    annotate_pod(cluster, pod["metadata"]["name"], STARTS)
    await_running(cluster, "web", 1, node)
    return f"/apis/{body['apiVersion']}/namespaces/{cluster.namespace}/{created['kind'].lower()}s/web"


ENDINGS = [
    ("deployment", "recovers"),
    ("deployment", "is retried"),
    ("deployment", "outlasts maxPodDelay"),
    ("deployment", "is deleted"),
    ("deployment", "is scaled down"),
    ("deployment", "is changed"),
    ("statefulset", "is changed"),
]


@pytest.mark.parametrize(("kind", "ending"), ENDINGS)
def test_a_workload_that_is_still_down_holds_the_roll_by_name(
    cluster, draino, plugin, repair_jobs, kind, ending
):
    first, _ = add_pool(cluster, 2)
    path = add_fragile(cluster, getattr(builders, kind)("web", 1, annotations=NEVER_STARTS), first)
    add_cron_job(cluster, "patch")
    started(cluster, draino)
    roll_pool(cluster, **SPEC)
    status = await_roll(cluster, "Progressing", "kubectl draino retry noderoll/patching")
    assert f"{cluster.namespace}/web" in status["waitsFor"]
    roll_pool(cluster, **SPEC, maxUnavailable=2)
    let_roll_act(cluster)
    assert given(cluster, "patch") == [first]
    match ending:
        case "recovers":
            annotate_pod(cluster, cluster.pods(app="web")[0]["metadata"]["name"], STARTS)
        case "is retried":
            assert first in plugin("retry", "noderoll/patching").stdout
        case "outlasts maxPodDelay":
            roll_pool(cluster, **SPEC, maxPodDelay="2s")
        case "is deleted":
            cluster.api.delete(path)
        case "is scaled down":
            cluster.api.patch(path, {"spec": {"replicas": 0}})
        case "is changed":
            cluster.api.patch(path, {"spec": {"template": {"metadata": {"annotations": {"new": "yes"}}}}})
    wait_for(lambda: results(plugin)[first] == "done")


def test_a_workload_whose_pod_cannot_be_created_holds_the_roll(cluster, draino, repair_jobs):
    first, _ = add_pool(cluster, 2)
    add_fragile(cluster, builders.deployment("web", 1), first)
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}}
    cluster.create(quota | {"spec": {"hard": {"pods": "0"}}})
    add_cron_job(cluster, "patch")
    started(cluster, draino)
    roll_pool(cluster, **SPEC)
    await_roll(cluster, "Progressing", "0 of 1 ready; a pod is missing")


def test_a_job_holds_nothing(cluster, draino, repair_jobs):
    first, _ = add_pool(cluster, 2)
    add_fragile(cluster, builders.job("web", annotations=NEVER_STARTS), first)
    add_cron_job(cluster, "patch")
    started(cluster, draino)
    roll_pool(cluster, steps=[PATCH])
    await_state(cluster, "Done")


def test_an_operator_whose_clock_is_ahead_still_waits_for_workloads(cluster, draino, repair_jobs):
    first, _ = add_pool(cluster, 2)
    add_fragile(cluster, builders.deployment("web", 1, annotations=NEVER_STARTS), first)
    add_cron_job(cluster, "patch")
    started(cluster, draino, command=[sys.executable, "-c", SKEWED, "20"])
    roll_pool(cluster, steps=[PATCH])
    await_roll(cluster, "Progressing", f"{cluster.namespace}/web")
    assert given(cluster, "patch") == [first]


@pytest.mark.parametrize("skew", ["20", "-20"])
def test_a_successor_is_told_from_an_old_node_whatever_the_operators_clock(cluster, draino, skew):
    [node] = add_pool(cluster, 1)
    started(cluster, draino, command=[sys.executable, "-c", SKEWED, skew])
    roll_pool(cluster, until="Replaced")
    await_phase(cluster, node, "drained")
    cluster.delete_node(node)
    cluster.add_node("new", labels={"pool": "web"})
    await_roll(cluster, "Complete", "1 node done")


def test_a_roll_that_replaces_nodes_waits_for_their_workloads_too(cluster, draino):
    first, second = add_pool(cluster, 2)
    add_fragile(cluster, builders.deployment("web", 1, annotations=NEVER_STARTS), first)
    started(cluster, draino)
    roll_pool(cluster, until="Replaced")
    await_phase(cluster, first, "drained")
    cluster.delete_node(first)
    cluster.add_node("new", labels={"pool": "web"})
    await_roll(cluster, "Progressing", f"{first} is deleted, and the roll waits for the ReplicaSet")
    let_roll_act(cluster)
    assert not cordoned(cluster, second)
    annotate_pod(cluster, cluster.pods(app="web")[0]["metadata"]["name"], STARTS)
    await_phase(cluster, second, "drained")
