"""The only worker, the only control-plane node, and nodes or pods that a roll cannot handle."""

import json

from draino_py.sandbox import builders
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.story import (
    MANIFESTS,
    REBOOT,
    REPAIR_PODS,
    SHORT_LEASE,
    add_cron_job,
    add_pod,
    add_pool,
    await_roll,
    await_running,
    await_state,
    await_step_started,
    await_uncordoned,
    ever_cordoned,
    given,
    jobs,
    let_finish,
    node_roll,
    pod_names,
    reboot,
    record,
    report_rows,
    roll_pool,
)

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


def test_the_only_worker_is_refused_before_its_cordon_and_plan_says_so(cluster, draino, plugin, tmp_path):
    taint = {"key": CONTROL_PLANE, "effect": "NoSchedule"}
    cluster.add_node("cp", labels={CONTROL_PLANE: ""}, taints=[taint])
    worker = cluster.add_node("worker", labels={"pool": "web"})
    add_pod(cluster, "web", worker)
    started(cluster, draino)
    (file := tmp_path / "roll.json").write_text(json.dumps(node_roll()))
    assert "nowhere to go" in plugin("plan", "-f", file).stdout
    roll_pool(cluster)
    await_roll(cluster, "Progressing", "its pods would have nowhere to go")
    assert (ever_cordoned(cluster, [worker]), pod_names(cluster)) == ([], ["web"])


def test_the_only_control_plane_nodes_turn_ends_though_its_controllers_come_back_late(
    plane, cluster, draino, repair_jobs
):
    [node] = add_pool(cluster, 1)
    cluster.label(node, CONTROL_PLANE, "")
    add_cron_job(cluster, "reboot", seconds="never", exit_code="137")
    operator = started(cluster, draino, env=SHORT_LEASE)
    roll_pool(cluster, steps=[REBOOT])
    wait_for(lambda: any(each.get("created") for each in record(cluster, node).get("attempts", ())))
    wait_for(lambda: cluster.api.get(REPAIR_PODS, fieldSelector="status.phase=Running")["items"])
    operator.kill()
    plane.stop_controllers()
    try:
        let_finish(cluster, "reboot")
        wait_for(lambda: cluster.api.get(REPAIR_PODS, fieldSelector="status.phase=Failed")["items"])
        reboot(cluster, node)
        started(cluster, draino, env=SHORT_LEASE)
        await_state(cluster, "Done")
    finally:
        plane.start_controllers()
    assert ever_cordoned(cluster, [node]) == [node]


def test_a_windows_node_is_left_out_of_a_roll_with_the_shipped_jobs_and_named(
    plane, cluster, draino, plugin, repair_jobs
):
    windows = cluster.add_node("a-windows", labels={"pool": "web", "kubernetes.io/os": "windows"})
    [linux] = add_pool(cluster, 1)
    plane.kubectl("apply", "-f", MANIFESTS / "repair/examples/reboot.yaml")
    try:
        started(cluster, draino)
        roll_pool(cluster, steps=[REBOOT])
        await_step_started(cluster, linux, "reboot")
        reboot(cluster, linux)
        await_roll(cluster, "Complete", f"{windows} left out, as the CronJob reboot runs only on nodes with")
    finally:
        plane.kubectl("delete", "-f", MANIFESTS / "repair/examples/reboot.yaml")
    assert ever_cordoned(cluster, [windows, linux]) == [linux]
    assert report_rows(plugin)[windows]["result"] == "excluded"


def test_a_pod_that_comes_back_to_the_drained_node_is_named_and_the_node_returns(
    cluster, draino, repair_jobs
):
    [node] = add_pool(cluster, 1)
    everywhere = {"tolerations": [{"operator": "Exists"}], "nodeSelector": {"pool": "web"}}
    cluster.create(builders.deployment("clingy", 1, **everywhere))
    await_running(cluster, "clingy", 1)
    add_cron_job(cluster, "reboot")
    started(cluster, draino)
    roll_pool(cluster, steps=[REBOOT])
    await_roll(cluster, "Progressing", f"its drain left {cluster.namespace}/clingy-")
    await_uncordoned(cluster, node)
    assert given(cluster, "reboot") == []


def test_a_step_is_told_the_boot_that_it_is_for(cluster, draino, repair_jobs):
    [node] = add_pool(cluster, 1)
    reboot(cluster, node)
    add_cron_job(cluster, "reboot")
    started(cluster, draino)
    roll_pool(cluster, steps=[REBOOT])
    [job] = wait_for(lambda: jobs(cluster))
    boot = {"name": "BOOT_ID", "value": cluster.node(node)["status"]["nodeInfo"]["bootID"]}
    assert boot in job["spec"]["template"]["spec"]["containers"][0]["env"]
