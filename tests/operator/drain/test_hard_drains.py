import threading
from datetime import timedelta

import pytest

from draino_py.sandbox import builders
from draino_py.sandbox.proxy import Rule
from draino_py.sandbox.waiting import wait_for
from tests.story import (
    BROKEN,
    NEVER_STARTS,
    NEVER_STOPS,
    add_budget,
    add_claim,
    add_lone_replica,
    add_pod,
    admission_webhook,
    ago,
    await_event,
    await_phase,
    await_running,
    break_in_order,
    catch_up,
    evictions,
    is_ready,
    let_stop,
    logged,
    moment,
    pod,
    pod_names,
    pod_path,
    record,
    writes,
)

IMPATIENT = ("--max-grace-period=1s", "--eviction-headroom=2s")


def asked(plane, offset):
    return [event["objectRef"]["name"] for event in evictions(plane, offset)]


def test_pods_go_in_waves_and_each_has_the_whole_deadline(cluster, plane, draino):
    node = cluster.add_node("node")
    slow = {"sandbox.draino/stop-seconds": "2"}
    cluster.create(builders.daemonset("agent", annotations=slow, priorityClassName="system-node-critical"))
    [agent] = await_running(cluster, "agent", 1)
    add_pod(cluster, "critical", node, annotations=slow, priorityClassName="system-cluster-critical")
    add_pod(cluster, "ordinary", node, annotations=slow)
    offset = plane.audit_offset()
    draino("--evict-daemonset-pods", "--max-grace-period=2s", "--eviction-headroom=3s", BROKEN)
    cluster.set_condition(node, BROKEN)
    await_event(cluster, node, "DrainSucceeded", "evicted 3 pods")
    assert asked(plane, offset) == ["ordinary", "critical", agent["metadata"]["name"]]
    assert moment(cluster, node, "endedAt") - moment(cluster, node, "startedAt") >= timedelta(seconds=6)


def test_a_pod_that_lands_meanwhile_is_evicted_and_one_that_comes_back_is_named(
    cluster, plane, proxy, draino
):
    node = cluster.add_node("node")
    cluster.create(builders.deployment("sticky", 1, tolerations=[{"operator": "Exists"}]))
    [old] = await_running(cluster, "sticky", 1)
    add_pod(cluster, "slow", node, annotations=NEVER_STOPS)
    offset = plane.audit_offset()
    draino(BROKEN, via=proxy)
    cluster.set_condition(node, BROKEN)
    wait_for(lambda: pod(cluster, old["metadata"]["name"]) is None)
    [new] = await_running(cluster, "sticky", 1, node)
    # It lands in the last moment, when only the final listing can show it.
    proxy.add(Rule(r"GET /api/v1/pods\?(?!.*watch)", times=1, before=lambda: add_pod(cluster, "late", node)))
    let_stop(cluster, "slow")
    message = await_event(cluster, node, "DrainSucceeded")
    assert sorted(asked(plane, offset)) == ["late", "slow", old["metadata"]["name"]]
    assert f"{new['metadata']['name']}: came back in place of an evicted pod" in message


def test_only_selected_pods_outside_protected_namespaces_are_evicted(cluster, draino):
    node = cluster.add_node("node", conditions={BROKEN: "True"})
    add_pod(cluster, "web", node)
    add_pod(cluster, "db", node)
    system = builders.pod("web", node)
    system["metadata"]["namespace"] = "kube-system"
    cluster.create(system)
    draino("--pod-selector=app in (web, api),!canary", "--protected-namespace=kube-system", BROKEN)
    message = await_event(cluster, node, "DrainSucceeded", "evicted 1 pod")
    assert "kube-system/web: protected by --protected-namespace=kube-system" in message
    assert "db: does not match --pod-selector" in message
    assert pod_names(cluster) == ["db"]


def test_a_drain_waits_for_blocking_pods_while_other_nodes_pass_it(cluster, draino):
    busy, other = cluster.add_nodes(2)
    add_pod(cluster, "batch", busy)
    add_pod(cluster, "web", busy)
    draino("--blocking-pod-selector=app=batch", "--max-concurrent-drains=1", BROKEN)
    break_in_order(cluster, busy, other)
    await_event(cluster, busy, "DrainHeld", f"waits for {cluster.namespace}/batch to finish")
    await_phase(cluster, other, "drained")
    assert pod_names(cluster) == ["batch", "web"]
    cluster.api.patch(pod_path(cluster, "batch") + "/status", {"status": {"phase": "Succeeded"}})
    await_phase(cluster, busy, "drained")


def test_blocking_pods_are_evicted_once_their_time_is_up(cluster, draino):
    node = cluster.add_node("node", conditions={BROKEN: "True"})
    add_pod(cluster, "batch", node)
    draino("--blocking-pod-selector=app=batch", "--max-blocking-time=2s", BROKEN)
    await_event(cluster, node, "DrainSucceeded", "evicted 1 pod")
    assert moment(cluster, node, "startedAt") >= moment(cluster, node, "cordonedAt") + timedelta(seconds=2)


def test_a_failure_names_a_finalizer_and_the_policy_for_an_unready_pod(cluster, draino):
    node = cluster.add_node("node", conditions={BROKEN: "True"})
    add_pod(cluster, "clinging", node)
    cluster.api.patch(pod_path(cluster, "clinging"), {"metadata": {"finalizers": ["example.com/never"]}})
    add_pod(cluster, "sick", node, annotations=NEVER_STARTS)
    cluster.api.patch(pod_path(cluster, "sick") + "/status", {"status": {"phase": "Running"}})
    add_budget(cluster, "sick", "sick", minAvailable=1)
    draino(*IMPATIENT, BROKEN)
    message = await_event(cluster, node, "DrainFailed", "after 3s")
    assert "clinging: terminating, and held by the finalizer example.com/never" in message
    assert "though the pod is not ready; `unhealthyPodEvictionPolicy: AlwaysAllow`" in message


def test_a_pod_that_its_webhook_moves_itself_is_waited_for(cluster, plane, draino):
    node = cluster.add_node("node")
    add_pod(cluster, "vm", node)
    offset = plane.audit_offset()
    draino(BROKEN)
    with admission_webhook(cluster, "pods/eviction", "CREATE", lambda _: "migrating it"):
        cluster.set_condition(node, BROKEN)
        wait_for(lambda: len(evictions(plane, offset)) > 1)
        cluster.api.delete(pod_path(cluster, "vm"))
        await_phase(cluster, node, "drained")
    assert writes(plane, offset, "pods", subresource="") == []


def test_a_failed_drain_is_retried_so_often_and_no_more(cluster, draino):
    node = cluster.add_node("node", conditions={BROKEN: "True"})
    add_pod(cluster, "web", node)
    add_budget(cluster, "web", "web", minAvailable=1)
    operator = draino("--drain-retries=1", "--max-grace-period=0", "--eviction-headroom=300ms", BROKEN)
    wait_for(lambda: record(cluster, node).get("failures") == 2)
    wait_for(lambda: moment(cluster, node, "endedAt") < ago(seconds=10))
    catch_up(cluster)
    assert len(logged(operator, "Draining node")) == 2


@pytest.mark.main_scenario
def test_a_lone_replica_is_surged_and_never_without_a_ready_pod(cluster, plane, draino, grant):
    grant("surge")
    node = cluster.add_node("node")
    add_lone_replica(cluster, "web", annotations={"sandbox.draino/start-seconds": "1"})
    spare = cluster.add_node("spare")
    ready, counts = set(), []

    def count(watch):
        for event in watch:
            seen = event["object"]
            serving = (
                event["type"] != "DELETED" and is_ready(seen) and "deletionTimestamp" not in seen["metadata"]
            )
            (ready.add if serving else ready.discard)(seen["metadata"]["name"])
            counts.append(len(ready))

    offset = plane.audit_offset()
    with cluster.api.watch(f"/api/v1/namespaces/{cluster.namespace}/pods") as watch:
        threading.Thread(target=count, args=(watch,), daemon=True).start()
        draino("--surge-deployments", BROKEN)
        cluster.set_condition(node, BROKEN)
        await_event(cluster, node, "DrainSucceeded", f"Surged: {cluster.namespace}/web")
        [new] = await_running(cluster, "web", 1, spare)
        wait_for(lambda: ready == {new["metadata"]["name"]})
    assert (min(counts), max(counts)) == (1, 2)
    assert [e["responseStatus"]["code"] for e in writes(plane, offset, "deployments")].count(200) == 1


def test_any_other_deployment_is_named_and_left_alone_and_a_failed_surge_keeps_the_old_pod(
    cluster, plane, draino, grant
):
    grant("surge")
    node = cluster.add_node("node")
    add_lone_replica(cluster, "homeless")
    add_lone_replica(cluster, "recreate", strategy={"type": "Recreate"})
    add_lone_replica(cluster, "hasty", strategy={"rollingUpdate": {"maxUnavailable": 1}})
    add_lone_replica(cluster, "disk", volumes=[add_claim(cluster, "data")])
    cluster.api.patch(add_lone_replica(cluster, "paused"), {"spec": {"paused": True}})
    cluster.api.patch(
        add_lone_replica(cluster, "rolling"),
        {"spec": {"template": {"spec": {"nodeSelector": {"no": "where"}}}}},
    )
    cluster.api.patch(
        f"/apis/policy/v1/namespaces/{cluster.namespace}/poddisruptionbudgets/rolling",
        {"spec": {"minAvailable": 2}},
    )
    cluster.create(builders.deployment("pair", 2))
    await_running(cluster, "pair", 2)
    add_budget(cluster, "pair", "pair", minAvailable=2)
    before = pod_names(cluster, node)
    offset = plane.audit_offset()
    draino("--surge-deployments", *IMPATIENT, BROKEN)
    cluster.set_condition(node, BROKEN)
    message = await_event(cluster, node, "DrainFailed")
    for part in (
        "homeless was surged, and the replacement is not available yet",
        "recreate was not surged, as its strategy is Recreate",
        "hasty was not surged, as its maxUnavailable is 1",
        "disk was not surged, as its volume data is ReadWriteOnce",
        "paused was not surged, as it is paused",
        "rolling was not surged, as a rollout is under way",
        "pair was not surged, as it has 2 replicas",
    ):
        assert part in message
    assert {event["objectRef"]["name"] for event in writes(plane, offset, "deployments")} == {"homeless"}
    assert pod_names(cluster, node) == before


def test_optional_permissions_are_asked_for_only_with_their_flags(draino):
    operator = draino("--surge-deployments", "--drained-label=a=b", BROKEN, ready=False)
    assert operator.wait() == 1
    for part in (
        "patch deployments.apps",
        "watch volumeattachments",
        "manifests/surge/ and manifests/hand-over/",
    ):
        assert part in operator.logs()[-1]["msg"]
