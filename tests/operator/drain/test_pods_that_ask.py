"""A workload has a say in when it moves, and the platform has the last word."""

from datetime import datetime

from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.story import (
    BROKEN,
    add_budget,
    add_cron_job,
    add_pod,
    ago,
    apply_roll,
    await_event,
    await_phase,
    await_roll,
    catch_up,
    heal,
    pod,
    pod_events,
    pod_names,
    pod_path,
    record,
    repaired_nodes,
    taints,
    terminating,
)

HOLD = {"draino/hold": "true"}


def await_pod_event(cluster, name, reason):
    return wait_for(lambda: pod_events(cluster, name, reason), f"{reason} on {name}")[-1]["message"]


def annotate_pod(cluster, name, notes):
    cluster.api.patch(pod_path(cluster, name), {"metadata": {"annotations": notes}})


def test_a_fault_waits_for_a_hold_until_a_deadline_that_nothing_winds_back(cluster, draino, plugin):
    node = cluster.add_node("node")
    add_pod(cluster, "web", node)
    add_pod(cluster, "training", node, annotations=HOLD)
    add_pod(cluster, "typo", node, annotations={"draino/drain-window": "Caturday\x1b[2J 02:00-06:00"})
    operator = started(cluster, draino, "--max-pod-delay=1h")
    cluster.set_condition(node, BROKEN)
    told = await_pod_event(cluster, "training", "DrainDelayed")
    assert "The deadline is" in told
    assert f"node {node}, whose drain is for {BROKEN}" in told
    assert '"Caturday\\x1b[2J" is not a day' in await_pod_event(cluster, "typo", "DrainDelayed")
    assert plugin.row(node)["heldBy"] == [f"{cluster.namespace}/{each}" for each in ("training", "typo")]
    assert "it has draino/hold=true" in plugin("explain", node).stdout
    assert operator.metric("draino_pod_delay_seconds", pod_namespace=cluster.namespace) is not None
    since = record(cluster, node)["delay"]["since"]

    operator.stop()
    cluster.api.delete(pod_path(cluster, "training"), gracePeriodSeconds=0)
    add_pod(cluster, "again", node, annotations={"karpenter.sh/do-not-disrupt": "true"})
    assert pod_names(cluster) == ["again", "typo", "web"]
    draino(BROKEN, "--max-pod-delay=1s")
    await_phase(cluster, node, "drained")
    assert (record(cluster, node)["delay"]["since"], pod_names(cluster)) == (since, [])
    assert "--max-pod-delay is up" in await_pod_event(cluster, "again", "DrainDelayOverridden")
    assert pod_events(cluster, "web", "DrainDelayOverridden") == []


def test_an_urgent_fault_does_not_wait_and_a_skipped_pod_leaves_the_node_empty(cluster, draino):
    node = cluster.add_node("node")
    add_pod(cluster, "training", node, annotations=HOLD)
    add_pod(cluster, "agent", node, labels={"cluster.x-k8s.io/drain": "skip"})
    draino(BROKEN, f"--urgent-condition={BROKEN}")
    cluster.set_condition(node, BROKEN)
    await_phase(cluster, node, "drained")
    assert (pod_names(cluster), record(cluster, node)["outcome"].get("podsLeft")) == (["agent"], None)
    assert "urgent" in await_pod_event(cluster, "training", "DrainDelayOverridden")


def test_a_notice_is_an_event_and_with_its_role_an_annotation_that_is_taken_back(
    cluster, plane, draino, grant
):
    first, second = cluster.add_nodes(2)
    for node in (first, second):
        add_pod(cluster, f"on-{node}", node, annotations={"draino/notice": "5m"})
    draino(BROKEN)
    cluster.set_condition(first, BROKEN)
    assert "will be evicted after" in await_pod_event(cluster, "on-node-1", "DrainNotice")
    assert record(cluster, first)["phase"] == "scheduled"
    annotate_pod(cluster, "on-node-1", {"draino/notice": None})
    await_phase(cluster, first, "drained")

    grant("notice")
    cluster.set_condition(second, BROKEN)
    after = wait_for(lambda: pod(cluster, "on-node-2")["metadata"]["annotations"].get("draino/evict-after"))
    assert 280 < (datetime.fromisoformat(after) - ago()).total_seconds() <= 300
    heal(cluster, second)
    wait_for(lambda: "draino/evict-after" not in pod(cluster, "on-node-2")["metadata"]["annotations"])

    # The role cannot change what a pod runs.
    swap = '{"spec": {"containers": [{"name": "main", "image": "other"}]}}'
    account = "--as=system:serviceaccount:kube-system:draino"
    plane.kubectl(
        "patch",
        "pod",
        "on-node-2",
        "-n",
        cluster.namespace,
        "--subresource=status",
        "-p",
        swap,
        account,
        check=False,
    )
    assert pod(cluster, "on-node-2")["spec"]["containers"][0]["image"] == "simulated"


def test_a_hold_that_comes_during_a_drain_halts_it(cluster, draino):
    node = cluster.add_node("node")
    add_pod(cluster, "guarded", node)
    budget = add_budget(cluster, "guarded", "guarded", minAvailable=1)
    draino(BROKEN)
    cluster.set_condition(node, BROKEN)
    await_phase(cluster, node, "draining")
    annotate_pod(cluster, "guarded", HOLD)
    await_event(cluster, node, "DrainHalted", "guarded has draino/hold=true")
    cluster.api.delete(budget)
    catch_up(cluster)
    assert not terminating(cluster, "guarded")
    annotate_pod(cluster, "guarded", {"draino/hold": "false"})
    await_phase(cluster, node, "drained")


def test_a_roll_finishes_every_other_node_names_the_pod_and_overrides_it_once_told_to(
    cluster, plane, draino, plugin, repair_jobs
):
    held, *others = cluster.add_nodes(20)
    add_pod(cluster, "web", held)
    add_pod(
        cluster, "for-ever", held, annotations={"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
    )
    add_cron_job(cluster, "patch")
    started(cluster, draino)
    spec = {"steps": [{"name": "patch", "cronJob": "patch"}], "maxUnavailable": 4}
    apply_roll(plane, **spec)
    wait_for(lambda: taints(cluster, held) == {"draino/waiting": "PreferNoSchedule"})
    assert "There is no deadline" in await_pod_event(cluster, "for-ever", "DrainDelayed")

    await_phase(cluster, held, "scheduled", timeout=90)
    assert await_roll(cluster, "Progressing", f"{cluster.namespace}/for-ever")["done"] >= 15

    def row_of_its_turn():
        """The status that named the pod may be from before the cordon."""
        row = plugin.json("report", "patching")["nodes"][0]
        return row if row["startedAt"] and f"{cluster.namespace}/for-ever" in (row["note"] or "") else None

    row = wait_for(row_of_its_turn)
    assert row["node"] == held
    assert (repaired_nodes(cluster), pod_names(cluster)) == (others, ["for-ever", "web"])
    began = (each["startedAt"] for each in plugin.json("report", "patching")["nodes"][1:])
    assert max(began) <= row["startedAt"]

    apply_roll(plane, **spec, maxPodDelay="1s")
    await_roll(cluster, "Complete", "20 nodes done")
    assert "roll patching's maxPodDelay is up" in await_pod_event(cluster, "for-ever", "DrainDelayOverridden")
    assert plugin.json("report", "patching")["nodes"][0]["waited"]["pod-delay"] > 0
    assert taints(cluster, held) == {}
