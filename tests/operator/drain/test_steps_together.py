"""Steps and checks where they meet other things: a reused name, a dead node, a drain, an edit."""

from datetime import datetime

import pytest

from draino_py.sandbox import builders
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.story import (
    BROKEN,
    MANIFESTS,
    NEVER_STOPS,
    POLICIES,
    REPAIR_PODS,
    add_budget,
    add_cron_job,
    add_pod,
    await_event,
    await_healed,
    await_phase,
    await_policy,
    await_step_started,
    catch_up,
    cordoned,
    heal,
    install_crd,
    jobs,
    let_finish,
    reasons,
    reboot,
    record,
    set_reason,
    tried,
)

REBOOT = {"name": "reboot", "cronJob": "reboot", "runOn": "Node", "reboots": True}
CYCLE = {"name": "cycle", "cronJob": "cycle", "fences": True}
VERIFY = {"verify": {"cronJob": "verify"}}
METAL = {"pool": "metal"}


def steps(*each):
    return {"repair": {"steps": list(each)}}


def repair_pods(cluster, **query):
    return cluster.api.get(REPAIR_PODS, **query)["items"]


@pytest.fixture
def node(cluster, repairs):
    for name in ("reboot", "cycle", "verify"):
        add_cron_job(cluster, name, "never")
    cluster.add_node("spare")
    return cluster.add_node("node", labels=METAL, conditions={BROKEN: "True"})


def test_the_jobs_of_a_deleted_node_go_and_never_act_on_a_new_one_of_its_name(cluster, draino, repairs, node):
    repairs("metal", **steps(REBOOT))
    repairs("far", **steps(CYCLE))
    cluster.add_node("far", labels={"pool": "far"}, conditions={BROKEN: "True"})
    draino("--policies", BROKEN)
    wait_for(lambda: len(repair_pods(cluster)) == 2)
    for name in (node, "far"):
        cluster.delete_node(name)
        cluster.add_node(name, labels=METAL)
    wait_for(lambda: not jobs(cluster) and not repair_pods(cluster))


def test_a_pod_that_cannot_be_killed_holds_up_no_step_that_runs_elsewhere(cluster, draino, repairs, node):
    notes = {"sandbox.draino/run-seconds": "never", **NEVER_STOPS}
    cluster.create(builders.cron_job("hung", "draino-repair", annotations=notes))
    repairs("metal", **steps(REBOOT | {"cronJob": "hung", "timeout": "3s"}, CYCLE))
    draino("--policies", BROKEN)
    wait_for(lambda: jobs(cluster, "cycle"))
    assert repair_pods(cluster, labelSelector="app=hung")


def test_a_dead_runtime_or_a_silent_node_is_fenced_without_waiting_for_its_pods(
    cluster, draino, repairs, node
):
    silent = cluster.add_node("silent", labels=METAL, conditions={BROKEN: "True"})
    for name in (node, silent):
        add_pod(cluster, f"slow-{name}", name, terminationGracePeriodSeconds=400, annotations=NEVER_STOPS)
    add_pod(cluster, "kept", silent, labels={"app": "kept"})
    add_budget(cluster, "kept", "kept", minAvailable=1)
    set_reason(cluster, node, "Ready", "False", "KubeletNotReady", "container runtime is down")
    cluster.set_condition(silent, "Ready", "Unknown")
    repairs("metal", **steps(REBOOT, CYCLE))
    draino("--policies", BROKEN)
    wait_for(lambda: len(jobs(cluster, "cycle")) == 2)
    assert jobs(cluster, "reboot") == []


def test_a_drain_waits_for_another_nodes_repair_pod_and_leaves_it_when_it_has_finished(
    cluster, draino, repairs, node
):
    repairs("metal", **steps(CYCLE))
    draino("--policies", "--evict-unreplicated-pods", BROKEN)
    [running] = wait_for(lambda: repair_pods(cluster, fieldSelector="status.phase=Running"))
    cluster.set_condition("spare", BROKEN)
    await_phase(cluster, "spare", "draining")
    catch_up(cluster)
    assert record(cluster, "spare")["phase"] == "draining"

    let_finish(cluster, "cycle")
    await_event(cluster, "spare", "DrainSucceeded", "evicted 0 pods")
    [finished] = repair_pods(cluster)
    assert (finished["metadata"]["uid"], finished["status"]["phase"]) == (
        running["metadata"]["uid"],
        "Succeeded",
    )
    assert "deletionTimestamp" not in finished["metadata"]


def test_a_step_runs_once_and_is_owed_its_check_whatever_is_edited_or_deleted(cluster, draino, repairs, node):
    repairs("metal", **steps(REBOOT, CYCLE), **VERIFY)
    draino("--policies", BROKEN)
    wait_for(lambda: repair_pods(cluster, fieldSelector="status.phase=Running"))
    repairs("metal", **steps(REBOOT | {"name": "renamed", "timeout": "1s"}, CYCLE), **VERIFY)
    await_policy(cluster, "metal")
    reboot(cluster, node)
    cluster.api.delete("/apis/batch/v1/namespaces/draino-repair/jobs", propagationPolicy="Background")
    catch_up(cluster)
    assert (tried(cluster, node), jobs(cluster)) == ([("reboot", None)], [])

    cluster.api.delete(f"{POLICIES}/metal")
    heal(cluster, node)
    await_event(cluster, node, "DrainHeld", "the check would run verify, which no policy lists")
    repairs("another", nodeSelector={"matchLabels": {"pool": "none"}}, **VERIFY)
    wait_for(lambda: jobs(cluster, "verify"))
    assert cordoned(cluster, node)
    let_finish(cluster, "verify")
    await_healed(cluster, node)


def test_the_heal_delay_counts_from_the_end_of_the_step(cluster, draino, repairs, node, plugin):
    repairs("metal", **steps(CYCLE), healDelay="2s")
    started(cluster, draino, "--policies")
    await_step_started(cluster, node, "cycle")
    cluster.set_condition(node, BROKEN, "False", since=datetime.fromisoformat("2020-01-01T00:00:00Z"))
    plugin.await_wait(node, "the step cycle is under way, until")
    ended = datetime.now().astimezone()
    let_finish(cluster, "cycle")
    await_healed(cluster, node)
    assert (datetime.now().astimezone() - ended).total_seconds() >= 2


def test_a_deleted_repair_namespace_is_not_the_nodes_fault(plane, cluster, draino, repairs, node):
    repairs("metal", **VERIFY)
    draino("--policies", BROKEN, may_be_forbidden=True)
    await_phase(cluster, node, "drained")
    heal(cluster, node)
    wait_for(lambda: repair_pods(cluster, fieldSelector="status.phase=Running"))
    plane.kubectl("delete", "namespace", "draino-repair")
    await_event(cluster, node, "DrainHeld")

    plane.kubectl("apply", "-f", MANIFESTS / "repair")
    add_cron_job(cluster, "verify")
    await_healed(cluster, node, timeout=90)
    assert not {"VerifyFailed", "NodeQuarantined"} & set(reasons(cluster, node))


def test_the_plugin_asks_the_planners_own_rules_and_names_a_missing_crd(
    plane, cluster, draino, policies, plugin
):
    policies("metal")
    policies("strict", quarantineAfter=1, skipDrain=True)
    node = cluster.add_node("node", labels=METAL)
    cluster.add_node("strict", labels={"pool": "strict"}, conditions={BROKEN: "True"})
    started(cluster, draino, "--policies")
    plugin("drain", node, "--wait")
    policies("metal", drainWindows=["never"])
    assert "stays cordoned: policy metal cannot be used" in plugin("cancel", node).stdout
    assert cordoned(cluster, node)
    assert "is quarantined" in plugin("drain", "strict", "--wait", code=1).stderr

    plane.kubectl("delete", "-f", MANIFESTS / "policies/crd.yaml")
    try:
        assert "drainpolicies.draino.dev" in plugin.error("status")
    finally:
        install_crd(plane, "policies")
