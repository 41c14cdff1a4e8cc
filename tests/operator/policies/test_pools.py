"""One operator, and a policy for each pool."""

import pytest

from draino_py.sandbox.proxy import Rule
from draino_py.sandbox.waiting import wait_for
from tests.story import (
    BROKEN,
    NEVER_STOPS,
    POLICIES,
    SHORT_LEASE,
    add_pod,
    ago,
    await_event,
    await_healed,
    await_phase,
    await_policy,
    catch_up,
    cordoned,
    evictions,
    heal,
    in_hand,
    labels,
    let_stop,
    pod,
    pod_names,
    reasons,
    reboot,
    record,
    set_reason,
    terminating,
    writes,
)

ZONE, GPU = "topology.kubernetes.io/zone", "AcceleratedHardwareReady"
ON_BROKEN = {"triggers": [{"name": "deadlock", "condition": BROKEN}]}


def phases(cluster, nodes):
    return sorted(record(cluster, node).get("phase", "-") for node in nodes)


@pytest.mark.main_scenario
def test_three_pools_through_a_storm_an_edit_a_failover_a_relabel_and_a_deletion(cluster, draino, policies):
    web = cluster.add_nodes(7, "web", labels={"pool": "web"})
    db = [
        node
        for zone in "ab"
        for node in cluster.add_nodes(2, f"db-{zone}", labels={"pool": "db", ZONE: zone})
    ]
    lost, worn = cluster.add_nodes(2, "gpu", labels={"pool": "gpu"})
    for node in (lost, worn):
        add_pod(cluster, f"train-{node}", node, labels={"kind": "training"})
    later = f"{ago(hours=-3):%H}:00-{ago(hours=-3):%H}:30"
    xid = {"name": "xid", "condition": GPU, "status": "False", "reason": "NvidiaXID79Error", "urgent": True}
    xid |= {"maxBlockingTime": "0s", "clearedBy": "Reboot"}
    policies("web", maxCordoned=5, **ON_BROKEN)
    policies("db", maxCordonedPer=[f"{ZONE}=1"], drainWindows=[later], drainBuffer="1h", **ON_BROKEN)
    policies(
        "gpu",
        triggers=[xid, {"name": "worn", "condition": GPU, "status": "False"}],
        blockingPodSelector="kind=training",
    )
    flags = ("--policies", "--max-cordoned=9")
    first = draino(*flags, env=SHORT_LEASE)
    await_policy(cluster, "web", selected=7)
    second = draino(*flags, env=SHORT_LEASE)

    for node in web + db:
        cluster.set_condition(node, BROKEN)
    set_reason(cluster, lost, GPU, "False", "NvidiaXID79Error")
    set_reason(cluster, worn, GPU, "False", "NvidiaXID79ErrorNot")
    await_phase(cluster, lost, "drained")
    await_event(cluster, worn, "DrainHeld", "policy gpu's blockingPodSelector waits for")
    wait_for(lambda: phases(cluster, web) == ["-"] * 2 + ["drained"] * 5)
    await_event(cluster, "db-b-1", "DrainHeld", "outside policy db's drainWindows")
    await_policy(cluster, "db", selected=4, unhealthy=4, outOfService=2)
    assert phases(cluster, db) == ["-", "-", "scheduled", "scheduled"]
    assert pod(cluster, f"train-{worn}")
    assert first.metric("draino_policy_nodes", policy="web", state="held") == 2
    assert first.metric("draino_policy_drains_total", policy="gpu", result="succeeded") == 1

    # An edit opens the window, and lifts a limit that the fleet's then replaces.
    queued = record(cluster, "db-b-1")["queuedAt"]
    policies("db", maxCordonedPer=[f"{ZONE}=1"], drainBuffer="1h", **ON_BROKEN)
    policies("web", **ON_BROKEN)
    await_phase(cluster, "db-a-1", "drained")
    await_event(cluster, "web-7", "DrainHeld", "Holding node")
    await_policy(cluster, "web", outOfService=5)
    assert len(in_hand(cluster)) == 9

    # The pool's buffer outlives its leader, and the node whose drain began it.
    first.kill()
    cluster.delete_node("db-a-1")
    cluster.label("db-a-2", "pool", None)
    wait_for(lambda: second.metric("draino_policy_nodes", policy="db", state="scheduled"))
    catch_up(cluster)
    assert (record(cluster, "db-b-1")["phase"], record(cluster, "db-b-1")["queuedAt"]) == (
        "scheduled",
        queued,
    )

    cluster.label("db-b-1", "pool", "web")
    await_phase(cluster, "db-b-1", "drained")
    assert record(cluster, "db-b-1")["policy"] == "web"

    cluster.api.delete(f"{POLICIES}/gpu")
    await_phase(cluster, worn, "skipped")
    for node in (lost, worn):
        cluster.set_condition(node, GPU, "True")
    await_healed(cluster, worn)
    await_event(cluster, lost, "DrainHeld", "only after a reboot")
    reboot(cluster, lost)
    await_healed(cluster, lost)
    assert pod(cluster, f"train-{worn}")
    assert 'policy="gpu"' not in second.get("/metrics")[1]


def test_an_edit_reaches_a_running_drain_and_loses_none_of_it(cluster, draino, policies):
    node = cluster.add_node("node", labels={"pool": "web"}, conditions={BROKEN: "True"})
    add_pod(cluster, "slow", node, annotations=NEVER_STOPS)
    add_pod(cluster, "bare", node, owner=None)
    policies("web", **ON_BROKEN)
    draino("--policies")
    wait_for(lambda: terminating(cluster, "slow"))
    started = record(cluster, node)["startedAt"]
    policies("web", evictUnreplicatedPods=True, **ON_BROKEN)
    wait_for(lambda: not pod(cluster, "bare"))
    let_stop(cluster, "slow")
    await_event(cluster, node, "DrainSucceeded", "evicted 2 pods")
    assert record(cluster, node)["startedAt"] == started


def test_a_taint_or_a_label_takes_a_node_out_until_it_is_removed(plane, cluster, draino, policies):
    tainted, labelled, other = cluster.add_nodes(3, labels={"pool": "web"})
    policies("web", triggers=[{"taint": "example.com/work"}, {"label": "example.com/retire=true"}])
    draino("--policies")
    cluster.label(other, "example.com/retire", "false")
    cluster.label(labelled, "example.com/retire", "true")
    plane.kubectl("taint", "node", tainted, "example.com/work=soon:PreferNoSchedule")
    await_event(cluster, tainted, "CordonSucceeded", "for the taint example.com/work, by policy web")
    for node in (tainted, labelled):
        await_phase(cluster, node, "drained")
    assert in_hand(cluster) == [tainted, labelled]
    cluster.label(labelled, "example.com/retire", None)
    plane.kubectl("taint", "node", tainted, "example.com/work-")
    for node in (tainted, labelled):
        await_healed(cluster, node)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ({"triggers": [{"condition": BROKEN, "reason": "("}]}, "spec.triggers[0].reason"),
        ({"nodeSelector": {"matchLabels": {"pool": "web", "no key": "x"}}}, "spec.nodeSelector"),
        ({"drainWindows": ["00:00-24:00 Mars/Base"]}, "spec.drainWindows"),
    ],
)
def test_an_unusable_policy_holds_its_nodes_and_no_others(plane, cluster, draino, policies, mistake, cause):
    ours = cluster.add_node("ours", labels={"pool": "web"}, conditions={BROKEN: "True"})
    other = cluster.add_node("other", conditions={BROKEN: "True"})
    policies("web", **mistake)
    draino("--policies", BROKEN)
    assert cause in await_policy(cluster, "web", "False")
    await_event(cluster, ours, "DrainHeld", f"policy web cannot be used: {cause}")
    await_phase(cluster, other, "drained")
    wait_for(lambda: "PolicyNotReady" in plane.kubectl("describe", "drainpolicy", "web").stdout)
    assert not cordoned(cluster, ours)
    policies("web")
    await_phase(cluster, ours, "drained")
    await_policy(cluster, "web", outOfService=1)
    assert plane.kubectl("get", "drainpolicies", "--no-headers").stdout.split()[:5] == [
        "web",
        "1",
        "1",
        "1",
        "True",
    ]


def test_a_policy_waits_for_the_role_that_it_needs(cluster, draino, policies, grant):
    node = cluster.add_node("node", labels={"pool": "web"}, conditions={BROKEN: "True"})
    policies("web", drainedLabels=["reboot=now"], requireCapacity=True, **ON_BROKEN)
    grant("capacity")
    draino("--policies")
    assert "apply manifests/hand-over/" in await_policy(cluster, "web", "False")
    grant("hand-over")
    wait_for(lambda: "reboot" in labels(cluster, node))


def test_nothing_is_planned_before_the_policies_are_listed(cluster, proxy, draino, policies):
    node = cluster.add_node("node", labels={"pool": "web"}, conditions={BROKEN: "True"})
    policies("web", skipDrain=True)
    down = proxy.add(Rule("GET /apis/draino.dev", status=503, times=3))
    draino("--policies", BROKEN, via=proxy)
    await_phase(cluster, node, "skipped")
    assert down.hits == 3
    assert "DrainScheduled" not in reasons(cluster, node)


def test_the_status_is_written_only_when_it_changes(plane, cluster, draino, policies):
    cluster.add_nodes(2, labels={"pool": "web"})
    policies("web", **ON_BROKEN)
    offset = plane.audit_offset()
    first = draino("--policies", env=SHORT_LEASE)
    await_policy(cluster, "web", selected=2)
    first.kill()
    draino("--policies", env=SHORT_LEASE)
    catch_up(cluster)
    cluster.add_node("third", labels={"pool": "web"})
    await_policy(cluster, "web", selected=3)
    wait_for(lambda: len(writes(plane, offset, "drainpolicies")) == 2)


def test_a_dry_policy_changes_no_node_and_takes_no_place(plane, cluster, draino, policies, plugin):
    trial = cluster.add_node("trial", labels={"pool": "trial"}, conditions={BROKEN: "True"})
    add_pod(cluster, "work", trial)
    policies("trial", dryRun=True)
    offset = plane.audit_offset()
    operator = draino("--policies", "--max-cordoned=1", "--max-unhealthy=1", BROKEN)
    await_event(cluster, trial, "DrainSucceeded", "(dry run)")
    real = cluster.add_node("real", conditions={BROKEN: "True"})
    await_phase(cluster, real, "drained")
    assert writes(plane, offset, "nodes", trial) == evictions(plane, offset) == []
    assert operator.metric("draino_cordoned_nodes_total", result="succeeded") == 1
    assert plugin.row(trial)["simulated"]

    cluster.delete_node(real)
    policies("trial")
    await_phase(cluster, trial, "drained")
    assert pod_names(cluster) == []
    policies("trial", dryRun=True)
    await_policy(cluster, "trial", outOfService=1)
    heal(cluster, trial)
    await_healed(cluster, trial)


def test_no_policy_switches_off_the_dry_run_flag(cluster, draino, policies):
    node = cluster.add_node("node", labels={"pool": "web"}, conditions={BROKEN: "True"})
    policies("web", dryRun=False, **ON_BROKEN)
    draino("--policies", "--dry-run")
    await_event(cluster, node, "DrainSucceeded", "(dry run)")
    await_policy(cluster, "web", instance="draino-dry-run")
    assert in_hand(cluster) == []
