"""Drains under real kubelets, with traffic flowing."""

from datetime import datetime, timedelta

import pytest

from draino_py.sandbox import builders
from draino_py.sandbox.waiting import wait_for
from tests.real_nodes.installs import GRACE_SECONDS, await_operator
from tests.real_nodes.workloads import Client, add_service, await_in_service, break_node, shell
from tests.story import (
    ROLLS,
    add_pod,
    await_event,
    await_phase,
    await_running,
    evictions,
    heal,
    holder,
    moment,
    node_roll,
    pod,
    pod_path,
    record,
)

pytestmark = [pytest.mark.usefixtures("draino"), pytest.mark.timeout(400)]


def node_of(cluster, app):
    return await_running(cluster, app, 1)[0]["spec"]["nodeName"]


def drain_and_heal(cluster, node):
    break_node(cluster, node)
    await_phase(cluster, node, "drained", 90)
    assert cluster.pods(node) == []
    heal(cluster, node)
    await_in_service(cluster, node)


@pytest.mark.installed_by("manifests")
def test_no_request_fails_while_each_node_in_turn_is_drained(cluster, machines):
    add_service(cluster, 3, minAvailable=2)
    first = {each["status"]["podIP"] for each in cluster.pods()}
    with Client(cluster) as client:
        for node in machines:
            drain_and_heal(cluster, node)
        last = {each["status"]["podIP"] for each in await_running(cluster, "web", 3)}
        wait_for(lambda: last <= set(client.answered_by), "every new pod to have answered")
    assert client.failures == []
    assert not first & last


@pytest.mark.installed_by("manifests")
def test_requests_do_fail_when_the_pods_are_force_deleted_instead(cluster, machines):
    add_service(cluster, 3, minAvailable=2)
    with Client(cluster) as client:
        for node in machines:
            cluster.cordon(node)
            for each in cluster.pods(node):
                cluster.api.delete(pod_path(cluster, each["metadata"]["name"]), gracePeriodSeconds=0)
            cluster.uncordon(node)
        await_running(cluster, "web", 3)
    assert client.failures


@pytest.mark.installed_by("manifests")
def test_no_request_fails_in_a_roll_over_a_service_with_both_replicas_on_one_node(cluster, machines):
    node = min(set(machines) - {await_operator(cluster)["spec"]["nodeName"]})
    others = set(machines) - {node}
    for each in others:
        cluster.cordon(each)
    add_service(cluster, 2)
    for each in others:
        cluster.uncordon(each)
    await_in_service(cluster)
    assert len(cluster.pods(node)) == 2
    with Client(cluster) as client:
        cluster.create(node_roll(nodeNames=[node], until="Cancelled"))
        try:
            await_phase(cluster, node, "drained", 90)
        finally:
            cluster.api.delete(ROLLS)
        await_running(cluster, "web", 2)
    assert client.failures == []


@pytest.mark.installed_by("chart")
def test_no_request_to_a_lone_replica_fails_under_surge(cluster):
    add_service(cluster, 1, minAvailable=1)
    with Client(cluster) as client:
        drain_and_heal(cluster, node_of(cluster, "web"))
    assert client.failures == []
    assert len(set(client.answered_by)) == 2


def test_a_standby_finishes_the_drain_of_the_leaders_node_and_counts_all_of_it(cluster):
    leader, identity = await_operator(cluster), holder(cluster)
    node, offset = leader["spec"]["nodeName"], cluster.plane.audit_offset()
    for name in ("a", "b"):
        add_pod(cluster, name, node, **shell("trap 'sleep 3; exit' TERM; sleep 1000 & wait"))
    break_node(cluster, node)
    message = await_event(cluster, node, "DrainSucceeded", timeout=90)

    assert holder(cluster) != identity
    accepted = [each for each in evictions(cluster.plane, offset) if each["responseStatus"]["code"] == 201]
    evicted = {each["objectRef"]["name"] for each in accepted}
    assert evicted >= {"a", "b", leader["metadata"]["name"]}
    assert f"evicted {len(evicted)} pods" in message
    took = moment(cluster, node, "endedAt") - moment(cluster, node, "startedAt")
    assert record(cluster, node)["outcome"]["seconds"] == pytest.approx(took.total_seconds(), abs=1)
    assert took > timedelta(seconds=3)


@pytest.mark.installed_by("chart")
def test_a_pod_that_ignores_sigterm_is_killed_at_the_capped_grace_period(cluster):
    keep = {"metadata": {"finalizers": ["example.com/read-its-exit-code"]}}
    stubborn = shell("trap '' TERM; sleep 1000")
    add_pod(cluster, "stubborn", "real-2", terminationGracePeriodSeconds=600, **stubborn)
    cluster.api.patch(pod_path(cluster, "stubborn"), keep)
    break_node(cluster, "real-2")
    try:
        ended = wait_for(
            lambda: (found := pod(cluster, "stubborn"))["status"]["phase"] == "Failed" and found, timeout=60
        )
    finally:
        cluster.api.patch(pod_path(cluster, "stubborn"), {"metadata": {"finalizers": None}}, "merge")
    await_phase(cluster, "real-2", "drained", 60)

    killed = ended["status"]["containerStatuses"][0]["state"]["terminated"]
    assert killed["exitCode"] == 137
    lived = datetime.fromisoformat(killed["finishedAt"]) - moment(cluster, "real-2", "startedAt")
    # In whole seconds. Ending as `drained` shows that it was within the drain's deadline.
    assert GRACE_SECONDS - 1 <= lived.total_seconds() <= GRACE_SECONDS + 10


@pytest.mark.installed_by("chart")
def test_a_node_that_loses_power_is_drained_and_returns_after_it_boots(cluster, machines):
    cluster.create(builders.deployment("app", 1, **shell("trap exit TERM; sleep 1000 & wait")))
    node = node_of(cluster, "app")
    boot = cluster.node(node)["status"]["nodeInfo"]["bootID"]
    machines[node].power_off()

    await_event(cluster, node, "CordonSucceeded", "Ready=Unknown", timeout=90)
    await_event(cluster, node, "DrainSucceeded", "unconfirmed as the node is unreachable", timeout=90)
    assert "node.kubernetes.io/unreachable" in [
        taint["key"] for taint in cluster.node(node)["spec"]["taints"]
    ]
    assert node_of(cluster, "app") != node

    machines[node].power_on()
    await_in_service(cluster, node)
    await_event(cluster, node, "UncordonSucceeded")
    assert cluster.node(node)["status"]["nodeInfo"]["bootID"] != boot
    wait_for(lambda: cluster.pods(node) == [], "the kubelet to confirm the eviction")
