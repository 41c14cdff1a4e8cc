"""`prepare`, `expect`, `every`, a stage's `steps`, `drain: false` and `until: Deleted`."""

import json

import pytest

from draino_py.core.policy.node_roll import read_roll
from draino_py.sandbox import builders
from draino_py.sandbox.kubelet import EXIT_CODE, MESSAGE, RUN_SECONDS
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.story import (
    PATCH,
    REBOOT,
    REPAIR_PODS,
    RUNS,
    SHORT_LEASE,
    add_cron_job,
    add_pod,
    add_pool,
    ago,
    annotate_pod,
    await_phase,
    await_roll,
    await_running,
    await_step_started,
    cordoned_among,
    ever_cordoned,
    given,
    jobs,
    jobs_run,
    lease,
    let_roll_act,
    node_roll,
    pod_names,
    report_rows,
    results,
    roll_pool,
)

PREPARE = {"cronJob": "fetch"}
CANARY = {"name": "canary", "count": 1}


def end_prepare(cluster, node, message="", exit_code="0"):
    def running():
        pods = cluster.api.get(REPAIR_PODS, labelSelector="app=fetch", fieldSelector="status.phase=Running")
        return [each for each in pods["items"] if each["spec"]["nodeName"] == node]

    [pod] = wait_for(running, f"prepare to run on {node}")
    notes = {RUN_SECONDS: "0", MESSAGE: message, EXIT_CODE: exit_code}
    cluster.api.patch(f"{REPAIR_PODS}/{pod['metadata']['name']}", {"metadata": {"annotations": notes}})


def set_kubelet(cluster, node, version):
    cluster.api.patch(f"/api/v1/nodes/{node}/status", {"status": {"nodeInfo": {"kubeletVersion": version}}})


@pytest.mark.main_scenario
def test_prepare_spares_a_node_that_says_done_and_outlives_a_kill(cluster, draino, repair_jobs, plugin):
    current, old = nodes = add_pool(cluster, 2)
    add_cron_job(cluster, "fetch", seconds="never")
    add_cron_job(cluster, "patch")
    operator = started(cluster, draino, env=SHORT_LEASE)
    roll_pool(cluster, revision="$(NODE_NAME) 1", prepare=PREPARE, steps=[PATCH], stages=[CANARY])
    await_step_started(cluster, current, "prepare")
    await_roll(cluster, "Progressing", f"its prepare Job is under way on {current}")
    operator.kill()
    end_prepare(cluster, current, "done\n")
    draino("KernelDeadlock", env=SHORT_LEASE)
    end_prepare(cluster, old, "3 updates")
    await_roll(cluster, "Complete", "2 nodes done")
    assert jobs_run(cluster) == [("prepare", current), ("prepare", old), ("patch", old)]
    assert ever_cordoned(cluster, nodes) == [old]
    for job in jobs(cluster):
        [container] = job["spec"]["template"]["spec"]["containers"]
        assert {"name": "ROLL_REVISION", "value": "$$(NODE_NAME) 1"} in container["env"]


def test_what_a_failed_job_wrote_is_text_in_the_report_and_is_in_no_event(
    cluster, draino, repair_jobs, plugin
):
    first, _ = add_pool(cluster, 2)
    notes = {RUN_SECONDS: "0", EXIT_CODE: "100", MESSAGE: "noise\n" * 50 + "E: \x1b[31mbroken package\r\n"}
    cluster.create(builders.cron_job("patch", "draino-repair", annotations=notes))
    started(cluster, draino)
    roll_pool(cluster, steps=[PATCH])
    await_roll(cluster, "Failed", "the step patch")
    assert report_rows(plugin)[first]["output"] == "noise\n" * 9 + "E: \\x1b[31mbroken package"
    assert "\n  E: \\x1b[31mbroken package\n" in plugin("report", "patching").stdout
    assert "broken package" not in json.dumps(cluster.events(first))


def test_expect_skips_a_newer_node_fails_an_upgrade_that_did_nothing_and_minds_the_api_server(
    plane, cluster, draino, repair_jobs, plugin, tmp_path
):
    newer, old = add_pool(cluster, 2)
    set_kubelet(cluster, newer, "v1.99.1+k3s1")
    set_kubelet(cluster, old, "v1.20.0")
    add_cron_job(cluster, "patch")
    started(cluster, draino)
    too_new = {"steps": [PATCH], "expect": {"kubeletVersion": "v1.99.0"}}
    (file := tmp_path / "roll.json").write_text(json.dumps(node_roll(**too_new)))
    assert "upgrade the control plane first" in plugin("plan", "-f", file).stdout
    roll_pool(cluster, **too_new)
    await_roll(cluster, "Progressing", f"newer than the API server, which is v{plane.version}")
    assert (results(plugin), jobs(cluster)) == ({newer: "done", old: "waiting"}, [])

    roll_pool(cluster, steps=[PATCH | {"timeout": "8s"}], expect={"kubeletVersion": "v1.21.0"})
    await_roll(cluster, "Failed", 'has the kubeletVersion "v1.20.0", and its roll expects "v1.21.0"')
    assert given(cluster, "patch") == [old]


def test_a_stage_has_its_own_steps_and_keeps_its_pods(cluster, draino, repair_jobs, plugin, tmp_path):
    agent, server = add_pool(cluster, 2)
    cluster.label(server, "role", "server")
    for node in (agent, server):
        add_pod(cluster, f"on-{node}", node)
    for name in ("patch", "own"):
        add_cron_job(cluster, name)
    started(cluster, draino)
    stage = {"name": "servers", "nodeSelector": {"matchLabels": {"role": "server"}}, "drain": False}
    spec = {"steps": [PATCH], "stages": [stage | {"steps": [{"name": "own", "cronJob": "own"}]}]}
    (file := tmp_path / "roll.json").write_text(json.dumps(node_roll(nodeNames=[agent, server], **spec)))
    order = plugin.json("plan", f"--filename={file}")["rolls"][0]["order"]
    assert [(each["drain"], each["steps"]) for each in order] == [(False, ["own"]), (True, ["patch"])]
    roll_pool(cluster, **spec)
    await_roll(cluster, "Complete")
    assert jobs_run(cluster) == [("own", server), ("patch", agent)]
    assert (pod_names(cluster), ever_cordoned(cluster, [server])) == ([f"on-{server}"], [server])


def test_every_begins_the_next_run_when_it_is_due(cluster, draino, repair_jobs):
    [node] = add_pool(cluster, 1)
    add_cron_job(cluster, "patch")
    started(cluster, draino)
    roll_pool(cluster, steps=[PATCH], every="168h")
    await_roll(cluster, "Complete", "the next run is due at")
    let_roll_act(cluster)
    assert given(cluster, "patch") == [node]
    week_ago = builders.timestamp(ago(hours=168, seconds=-2))
    cluster.api.patch(f"{RUNS}/patching-1", {"spec": {"startedAt": week_ago, "term": "earlier"}}, "merge")
    wait_for(lambda: given(cluster, "patch") == [node, node], "the second run")
    assert await_roll(cluster, "Complete")["run"] == "patching-2"


def test_a_retired_node_is_done_once_what_it_evicted_is_ready(cluster, draino, plugin):
    node = cluster.add_node("old", labels={"pool": "web"})
    slow = "sandbox.draino/start-seconds"
    cluster.create(builders.deployment("web", 1, annotations={slow: "never"}))
    annotate_pod(cluster, wait_for(lambda: pod_names(cluster, node))[0], {slow: "0"})
    await_running(cluster, "web", 1, node)
    cluster.add_node("spare")
    started(cluster, draino)
    roll_pool(cluster, until="Deleted")
    await_phase(cluster, node, "drained")
    cluster.delete_node(node)
    await_roll(cluster, "Progressing", "old is deleted, and the roll waits for")
    annotate_pod(cluster, wait_for(lambda: pod_names(cluster, "spare"))[0], {slow: "0"})
    await_roll(cluster, "Complete", "1 node done")
    assert (results(plugin), cordoned_among(cluster, ["spare"])) == ({node: "done"}, [])


WRONG = [
    ({"every": "1m"}, "1h or more"),
    ({"every": "168h", "onlyIf": [{"condition": "X"}]}, "onlyIf already says"),
    ({"expect": {"osImage": "Debian"}, "onlyIf": [{"condition": "X"}]}, "onlyIf already says"),
    ({"expect": {}}, "spec.expect"),
    ({"expect": {"kubeletVersion": "1.35.2"}}, "such as v1.35.2"),
    ({"expect": {"osImage": "Debian"}, "until": "Deleted"}, "expect"),
    ({"prepare": PREPARE, "until": "Replaced"}, "prepare"),
    ({"until": "Deleted", "stages": [CANARY]}, "no canary is left to soak"),
    ({"drain": False}, "drain: false needs"),
    ({"drain": False, "steps": [REBOOT]}, "drain: false needs"),
    ({"steps": [REBOOT], "stages": [{"name": "a", "drain": False}]}, "drain: false needs"),
    ({"drain": False, "steps": [PATCH], "stages": [{"name": "a", "steps": [REBOOT]}]}, "drain: false needs"),
    ({"stages": [{"name": "a", "steps": [PATCH]}]}, "until: Repaired"),
    ({"steps": [PATCH], "stages": [{"name": "a", "steps": [PATCH | {"fences": True}]}]}, "can fence"),
]


@pytest.mark.main_scenario
def test_the_server_and_our_reader_both_refuse_a_wrong_combination_with_its_cause(plane, cluster, draino):
    for spec, cause in WRONG:
        roll = node_roll(**spec)
        refusal = plane.kubectl("create", "--dry-run=server", "-f-", input=json.dumps(roll), check=False)
        assert cause in refusal.stderr, spec
        assert cause in read_roll("wrong", roll["spec"]).problem, spec


def test_doctor_accepts_an_operator_that_only_rolls(cluster, draino, policies, plugin):
    add_pool(cluster, 1)
    draino("--policies")
    wait_for(lambda: "draino/policy" in lease(cluster)["metadata"].get("annotations", {}))
    assert "no DrainPolicy and no condition" in plugin.problems("policies")
    roll_pool(cluster, paused=True)
    assert plugin.problems("policies", code=0) == ""
