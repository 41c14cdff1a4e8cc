"""A roll chooses its nodes by their pods, and leaves every workload a ready replica."""

import json
from datetime import datetime

from draino_py.sandbox import builders
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.story import (
    BROKEN,
    NEVER_STARTS,
    add_budget,
    add_pod,
    add_pool,
    annotate_pod,
    await_phase,
    await_roll,
    await_running,
    cordoned_among,
    is_ready,
    let_roll_act,
    node_roll,
    reboot,
    roll_pool,
)

STARTS = dict.fromkeys(NEVER_STARTS, "0")


def start_pending(cluster, app, count):
    """Returns the names of the pods that it has let start."""

    def pending():
        pods = [each for each in cluster.pods(app=app) if each["spec"].get("nodeName") and not is_ready(each)]
        names = [each["metadata"]["name"] for each in pods if "deletionTimestamp" not in each["metadata"]]
        return len(names) == count and names

    for name in (names := wait_for(pending, f"{count} pending pods of {app}")):
        annotate_pod(cluster, name, STARTS)
    return names


def add_pinned_store(cluster, name, nodes):
    """One replica on each node, which only that node can run, under a budget of one."""
    for node in nodes:
        labels = {"store": name}
        body = builders.statefulset(
            f"{name}-{node}", 1, labels, nodeSelector={"kubernetes.io/hostname": node}
        )
        cluster.create(body)
        await_running(cluster, f"{name}-{node}", 1, node)
    budget = cluster.create(builders.budget(name, {"store": name}, maxUnavailable=1))
    path = f"/apis/policy/v1/namespaces/{cluster.namespace}/poddisruptionbudgets/{budget['metadata']['name']}"
    wait_for(lambda: cluster.api.get(path)["status"]["disruptionsAllowed"], f"the budget {name} to open")


def test_under_the_default_buffer_a_roll_fills_its_slots_and_shares_no_budget(plane, cluster, draino, plugin):
    busy, empty, *store = nodes = add_pool(cluster, 4)
    add_pod(cluster, "web", busy)
    for name in ("x", "y"):  # Side by side, each drain could take the budget that the other needs.
        add_pinned_store(cluster, name, store)
    draino(BROKEN, env={"DRAINO_DRAIN_BUFFER": ""})
    roll_pool(cluster, maxUnavailable=2)
    for node in (store[0], empty):
        await_phase(cluster, node, "drained")
    assert cordoned_among(cluster, nodes) == [empty, store[0]]
    reboot(cluster, empty)
    await_phase(cluster, busy, "drained")
    reboot(cluster, busy)
    status = await_roll(cluster, "Progressing", f"{cluster.namespace}/x is in use by {store[0]}")
    assert cordoned_among(cluster, nodes) == [store[0]]
    assert status["expectedEnd"] in plane.kubectl("get", "noderolls").stdout
    assert datetime.fromisoformat(plugin.json("report", "patching")["expectedEnd"]).year > 2000
    reboot(cluster, store[0])
    await_phase(cluster, store[1], "drained")
    reboot(cluster, store[1])
    assert "expectedEnd" not in await_roll(cluster, "Complete")


def test_both_replicas_on_one_node_move_one_after_the_other(cluster, draino, plugin):
    node = cluster.add_node("node", labels={"pool": "web"})
    cluster.create(builders.deployment("web", 2, annotations=NEVER_STARTS))
    start_pending(cluster, "web", 2)
    await_running(cluster, "web", 2, node)
    cluster.add_node("spare")
    started(cluster, draino)
    roll_pool(cluster)
    wait_for(lambda: "last ready replica" in plugin("explain", node).stdout, "the drain to say why it waits")
    assert [is_ready(each) for each in cluster.pods(node)] == [True]
    assert plugin.json("plan", BROKEN)["nodes"] == []
    start_pending(cluster, "web", 1)
    await_phase(cluster, node, "drained")


def test_plan_names_a_budget_that_no_surge_gets_round_and_a_name_that_is_no_node(
    cluster, draino, grant, plugin, tmp_path
):
    grant("surge")
    node = cluster.add_node("node")
    for name, strategy in (("rolling", "RollingUpdate"), ("recreate", "Recreate")):
        body = builders.deployment(name, 1)
        body["spec"]["strategy"] = {"type": strategy}
        cluster.create(body)
        await_running(cluster, name, 1, node)
        add_budget(cluster, name, name, minAvailable=1)
    cluster.add_node("spare")
    started(cluster, draino, "--surge-deployments")
    (file := tmp_path / "roll.json").write_text(json.dumps(node_roll("tried", nodeNames=[node, "ndoe"])))
    [typo, budget] = plugin.json("plan", f"--filename={file}")["rolls"][0]["blockers"]
    assert typo == "spec.nodeNames has ndoe, which is no node"
    assert "/recreate can never allow an eviction" in budget


def test_a_turn_gives_way_to_keep_a_last_replica_whose_fellow_waits_for_a_cordoned_node(cluster, draino):
    nodes = add_pool(cluster, 2)
    apart = {"labelSelector": {"matchLabels": {"app": "store"}}, "topologyKey": "kubernetes.io/hostname"}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    cluster.create(builders.deployment("store", 2, nodeSelector={"pool": "web"}, affinity=affinity))
    await_running(cluster, "store", 2)
    draino("--max-grace-period=8s", "--eviction-headroom=8s", "--max-cordoned=2", BROKEN)
    roll_pool(cluster, maxUnavailable=2)
    wait_for(lambda: "and gives way to" in str(await_roll(cluster, "Progressing")), "a turn to give way")
    wait_for(lambda: len(cordoned_among(cluster, nodes)) == 1, "its node to be uncordoned")
    assert sum(map(is_ready, cluster.pods(app="store"))) == 1


def test_a_lone_replica_without_a_budget_is_surged(cluster, draino, grant, plugin):
    grant("surge")
    node = cluster.add_node("node", labels={"pool": "web"})
    cluster.create(builders.deployment("web", 1, annotations=NEVER_STARTS))
    start_pending(cluster, "web", 1)
    await_running(cluster, "web", 1, node)
    cluster.add_node("spare")
    started(cluster, draino, "--surge-deployments")
    roll_pool(cluster)
    wait_for(lambda: cluster.pods("spare"), "the replacement")
    let_roll_act(cluster)
    assert [is_ready(each) for each in cluster.pods(node)] == [True]
    # A second drain finds the rollout under way, and waits for it too.
    roll_pool(cluster, paused=True)
    wait_for(lambda: not cordoned_among(cluster, [node]), "the turn to end")
    roll_pool(cluster)
    wait_for(lambda: "last ready replica" in plugin("explain", node).stdout, "the second drain to wait")
    assert [is_ready(each) for each in cluster.pods(node)] == [True]
    start_pending(cluster, "web", 1)
    await_phase(cluster, node, "drained")
