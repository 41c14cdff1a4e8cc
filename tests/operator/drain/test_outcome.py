"""What a drain left behind shows everywhere, for as long as it is there."""

import re

from draino_py.sandbox import builders
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.story import (
    BROKEN,
    NEVER_STOPS,
    SHORT_LEASE,
    add_pod,
    await_event,
    await_phase,
    await_running,
    lease,
    let_stop,
    pod_path,
    record,
)

SCRATCH = [{"name": "tmp", "emptyDir": {}}]


def test_pods_that_are_left_show_in_status_the_gauge_and_the_limit_until_they_go(cluster, draino, plugin):
    node = cluster.add_node("node")
    cluster.create(builders.statefulset("db"))
    cluster.create(builders.daemonset("agent"))
    await_running(cluster, "db", 1)
    await_running(cluster, "agent", 1)
    add_pod(cluster, "cache", node, volumes=SCRATCH)
    add_pod(cluster, "web", node)
    waiting = cluster.add_node("waiting")
    operator = started(cluster, draino, "--max-cordoned=1")
    cluster.set_condition(node, BROKEN)

    assert re.match(
        r"Drained node: evicted 1 pod in [0-9.]+m?s\. Left: ", await_event(cluster, node, "DrainSucceeded")
    )
    outcome = plugin.row(node)["outcome"]
    assert (outcome["evicted"], outcome["podsLeft"], outcome["seconds"] > 0) == (1, 2, True)
    assert [each["pod"] for each in outcome["left"]] == [
        f"{cluster.namespace}/{name}" for name in ("cache", "db-0")
    ]
    assert f"2 pods left: {cluster.namespace}/cache: has an emptyDir" in plugin("status").stdout
    assert operator.metric("draino_pods_left") == 2
    cluster.set_condition(waiting, BROKEN)
    await_event(cluster, waiting, "DrainHeld", "node (drained, 2 pods left)")

    cluster.api.delete(pod_path(cluster, "cache"))
    wait_for(lambda: operator.metric("draino_pods_left") == 1)
    assert "cache" not in str(plugin.row(node))


def test_a_statefulset_pod_on_an_unreachable_node_is_said_to_need_fencing(cluster, draino, plugin):
    node = cluster.add_node("node")
    cluster.create(builders.statefulset("db", terminationGracePeriodSeconds=1))
    await_running(cluster, "db", 1)
    started(cluster, draino, "--evict-statefulset-pods", "Ready=Unknown")

    cluster.set_condition(node, "Ready", "Unknown")

    for text in (await_event(cluster, node, "DrainSucceeded"), plugin("status").stdout):
        assert "will not replace this StatefulSet pod" in " ".join(text.split())
        assert "kubectl taint node node node.kubernetes.io/out-of-service" in text


def test_a_successor_reports_the_whole_drain(cluster, draino):
    node = cluster.add_node("node")
    add_pod(cluster, "quick", node)
    add_pod(cluster, "slow", node, annotations=NEVER_STOPS)
    first = draino(BROKEN, env=SHORT_LEASE)
    cluster.set_condition(node, BROKEN)
    wait_for(
        lambda: '"evicted":2' in lease(cluster)["metadata"].get("annotations", {}).get("draino/drains", "")
    )
    first.kill()
    let_stop(cluster, "slow")

    draino(BROKEN, env=SHORT_LEASE)

    await_event(cluster, node, "DrainSucceeded", "evicted 2 pods")
    assert record(cluster, node)["outcome"]["seconds"] > 3


def test_a_pod_that_lands_after_the_drain_shows_too(cluster, draino, plugin):
    node = cluster.add_node("node", conditions={BROKEN: "True"})
    operator = started(cluster, draino)
    await_phase(cluster, node, "drained")

    add_pod(cluster, "late", node)

    wait_for(lambda: operator.metric("draino_pods_left") == 1)
    assert "/late: it came after the drain" in plugin("explain", node).stdout
