"""Nothing starts without a yes: from the roll, from its gates, and from the pods."""

import json
import re
from datetime import datetime
from urllib.request import urlopen

import pytest

from draino_py.sandbox import builders
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.story import (
    BROKEN,
    JOBS,
    NEVER_STOPS,
    PATCH,
    REBOOT,
    REPAIR_PODS,
    ROLLS,
    RUNS,
    add_cron_job,
    add_pod,
    add_pool,
    ago,
    annotate_pod,
    await_event,
    await_finished_jobs,
    await_roll,
    await_state,
    await_step_started,
    await_uncordoned,
    catch_up,
    cordoned,
    cordoned_among,
    delete_roll,
    given,
    heal,
    is_ready,
    jobs,
    jobs_run,
    let_finish,
    let_roll_act,
    let_stop,
    node_roll,
    pod,
    reboot,
    reboot_when_drained,
    roll_pool,
    steps_on,
    terminating,
    tried,
)

ON_COMPLETION = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "on-completion"}


@pytest.mark.parametrize("mishap", ["typo", "replaced"])
def test_a_paused_roll_starts_no_step_after_a_typo_or_while_it_is_replaced(
    cluster, draino, repair_jobs, mishap
):
    [node] = add_pool(cluster, 1)
    add_cron_job(cluster, "patch", "never")
    add_cron_job(cluster, "reboot")
    started(cluster, draino)
    roll_pool(cluster, steps=[PATCH, REBOOT])
    await_step_started(cluster, node, "patch")
    roll_pool(cluster, steps=[PATCH, REBOOT], paused=True)
    await_state(cluster, "Paused")
    let_finish(cluster, "patch")
    wait_for(lambda: tried(cluster, node) == [("patch", "succeeded")])

    if mishap == "typo":
        roll_pool(cluster, steps=[PATCH, REBOOT], paused=True, windows=["Caturday 02:00-06:00"])
        await_state(cluster, "InvalidSpec")
    else:
        delete_roll(cluster)
        roll_pool(cluster, steps=[PATCH, REBOOT], paused=True)
        await_state(cluster, "Paused")
    let_roll_act(cluster)
    assert jobs_run(cluster) == [("patch", node)]
    assert cordoned(cluster, node)

    roll_pool(cluster, steps=[PATCH, REBOOT])
    await_finished_jobs(cluster, 2)
    reboot(cluster, node)
    await_state(cluster, "Done")
    assert jobs_run(cluster) == [("patch", node), ("reboot", node)]


def test_a_stopped_roll_that_is_deleted_and_created_again_patches_no_second_node(
    cluster, draino, repair_jobs
):
    first, second = add_pool(cluster, 2)
    add_pod(cluster, "slow", second, annotations=NEVER_STOPS)
    add_cron_job(cluster, "patch", "never")
    add_cron_job(cluster, "verify", exit_code="1")
    started(cluster, draino)
    spec = {"steps": [PATCH], "verify": {"cronJob": "verify"}, "maxUnavailable": 2}
    roll_pool(cluster, **spec)
    wait_for(lambda: terminating(cluster, "slow"))
    let_finish(cluster, "patch")
    await_state(cluster, "NodeFailed")
    let_stop(cluster, "slow")
    wait_for(lambda: not pod(cluster, "slow"))

    delete_roll(cluster)
    assert given(cluster, "patch") == [first]
    await_uncordoned(cluster, second)

    roll_pool(cluster, **spec)
    await_state(cluster, "NodeFailed")
    let_roll_act(cluster)
    assert given(cluster, "patch") == cordoned_among(cluster, [first, second]) == [first]


def test_neither_a_finalizer_nor_a_backoff_limit_lets_a_deleted_roll_go_on(cluster, draino, repair_jobs):
    first, _ = add_pool(cluster, 2)
    add_cron_job(cluster, "patch", "never")
    add_cron_job(cluster, "second")
    retries = {"spec": {"jobTemplate": {"spec": {"backoffLimit": 6}}}}
    cluster.api.patch("/apis/batch/v1/namespaces/draino-repair/cronjobs/patch", retries)
    started(cluster, draino)
    roll_pool(cluster, steps=[PATCH, {"name": "second", "cronJob": "second"}])
    await_step_started(cluster, first, "patch")
    assert [job["spec"]["backoffLimit"] for job in jobs(cluster)] == [0]

    cluster.api.patch(f"{ROLLS}/patching", {"metadata": {"finalizers": ["example.com/git"]}}, "merge")
    try:
        cluster.api.delete(f"{ROLLS}/patching")
        let_finish(cluster, "patch")
        await_event(cluster, first, "DrainHeld", "roll patching is deleted")
        assert not jobs(cluster, "second")
    finally:
        cluster.api.patch(f"{ROLLS}/patching", {"metadata": {"finalizers": None}}, "merge")


def add_batch_pod(cluster, node):
    """It holds its node until `finish_batch_pod`."""
    add_pod(cluster, "batch", node, annotations=ON_COMPLETION, restartPolicy="Never")


def finish_batch_pod(cluster):
    annotate_pod(cluster, "batch", {"sandbox.draino/run-seconds": "0"})
    wait_for(lambda: not ((found := pod(cluster, "batch")) and is_ready(found)), "the pod to finish")


def test_before_drain_is_asked_again_once_a_cordoned_node_has_run_empty(cluster, draino, repair_jobs):
    [node] = add_pool(cluster, 1)
    add_batch_pod(cluster, node)
    add_cron_job(cluster, "patch")
    add_cron_job(cluster, "ok-to-stop")
    started(cluster, draino)
    roll_pool(cluster, steps=[PATCH], beforeDrain={"cronJob": "ok-to-stop"})
    wait_for(lambda: cordoned(cluster, node))
    asked = len(jobs(cluster))

    add_cron_job(cluster, "ok-to-stop", exit_code="1")
    finish_batch_pod(cluster)
    wait_for(lambda: len(jobs(cluster)) > asked)
    assert jobs_run(cluster)[-1] == ("before-drain", node)
    await_uncordoned(cluster, node)
    assert given(cluster, "patch") == []


def queries_answered(server):
    with urlopen(f"http://127.0.0.1:{server.port}/metrics") as answer:
        counter = re.search(
            r'http_requests_total{code="200",handler="/api/v1/query"} (\d+)', answer.read().decode()
        )
    return int(counter[1])


def test_alerts_are_asked_again_once_a_cordoned_node_has_run_empty(cluster, draino, repair_jobs, prometheus):
    [node] = add_pool(cluster, 1)
    add_batch_pod(cluster, node)
    add_cron_job(cluster, "patch")
    # Prometheus scrapes a second operator, so that the test can raise the alert with a held node.
    scraped = draino("--dry-run", "--node-label=pool=other", BROKEN)
    rule = {"alert": "NodeOnHold", "expr": 'draino_held_nodes{reason="hold"} > 0'}
    server = prometheus([{"name": "test", "rules": [rule]}], draino=[scraped])
    started(cluster, draino, f"--prometheus-url=http://127.0.0.1:{server.port}")
    roll_pool(cluster, steps=[PATCH], waitForAlerts=[{"alertname": "NodeOnHold"}])
    wait_for(lambda: cordoned(cluster, node))

    cluster.add_node("broken", labels={"pool": "other"}, annotations={"draino/hold": "true"})
    cluster.set_condition("broken", BROKEN)
    wait_for(lambda: server.alerts("firing"))
    asked = queries_answered(server)
    wait_for(lambda: queries_answered(server) > asked, "the operator to ask")
    catch_up(cluster)
    finish_batch_pod(cluster)
    wait_for(lambda: jobs(cluster) or "NodeOnHold" in str(cluster.api.get(f"{ROLLS}/patching")["status"]))
    assert given(cluster, "patch") == []

    heal(cluster, "broken")
    await_state(cluster, "Done")


def test_a_pod_whose_notice_was_withdrawn_gets_a_whole_new_one(cluster, draino, grant):
    def evict_after():
        return pod(cluster, "training")["metadata"]["annotations"].get("draino/evict-after")

    first, second = add_pool(cluster, 2)
    add_pod(cluster, "training", first, annotations={"draino/notice": "1h"})
    cluster.annotate(second, "draino/hold", "true")
    grant("notice")
    started(cluster, draino)
    roll_pool(cluster)
    old = datetime.fromisoformat(wait_for(evict_after))

    cluster.annotate(second, "draino/hold", None)
    wait_for(lambda: not evict_after(), "the notice to be withdrawn")
    wait_for(lambda: ago(hours=-1, seconds=2) > old, "a new notice to differ from the old")
    due = ago(hours=-1, seconds=1)
    reboot_when_drained(cluster, second)
    assert datetime.fromisoformat(wait_for(evict_after)) >= due


def test_the_plugins_pause_outlasts_a_gitops_tools_apply(plane, cluster, draino, plugin, repair_jobs):
    [node] = add_pool(cluster, 1)
    for name in ("patch", "reboot"):
        add_cron_job(cluster, name, seconds="never")
    started(cluster, draino)
    roll = json.dumps(node_roll(steps=[PATCH, REBOOT], nodeNames=[node]))
    apply = ("apply", "--server-side", "--force-conflicts", "--field-manager=kustomize-controller", "-f-")
    plane.kubectl(*apply, input=roll)
    await_step_started(cluster, node, "patch")
    assert "The leader has seen it" in plugin("pause", "noderoll/patching", "--reason=incident 42").stdout
    # Flux takes back the fields of every manager whose name begins with kubectl.
    managers = [each["manager"] for each in cluster.api.get(f"{ROLLS}/patching")["metadata"]["managedFields"]]
    assert not any(each.startswith("kubectl") for each in managers)
    plane.kubectl(*apply, input=roll)
    plane.kubectl("replace", "-f-", input=roll)
    let_finish(cluster, "patch")
    await_roll(cluster, "Progressing", "incident 42")
    let_roll_act(cluster)
    assert steps_on(cluster, node) == ["patch"]
    assert "is resumed" in plugin("resume", "noderoll/patching").stdout
    wait_for(lambda: steps_on(cluster, node) == ["patch", "reboot"])
    assert "was not paused" in plugin("resume", "noderoll/patching").stdout
    assert "there is no NodeRoll" in plugin.error("pause", "noderoll/other")
    assert "use hold and release" in plugin.error("pause", node, code=2)


@pytest.mark.parametrize("cause", ["finalizer", "orphan"])
def test_a_pod_that_outlives_its_job_cannot_start_after_a_pause(plane, cluster, draino, repair_jobs, cause):
    add_pool(cluster, 2)
    never_starts = {"sandbox.draino/start-seconds": "never"}
    cluster.create(builders.cron_job("patch", "draino-repair", annotations=never_starts))
    started(cluster, draino)
    roll_pool(cluster, steps=[PATCH])
    [waiting] = wait_for(lambda: cluster.api.get(REPAIR_PODS)["items"])
    [name] = [job["metadata"]["name"] for job in jobs(cluster)]
    if cause == "finalizer":
        cluster.api.patch(f"{JOBS}/{name}", {"metadata": {"finalizers": ["example.com/archive"]}}, "merge")
    try:
        if cause == "orphan":
            plane.kubectl("delete", "job", name, "--namespace=draino-repair", "--cascade=orphan")
        cluster.api.patch(f"{ROLLS}/patching", {"spec": {"paused": True}}, "merge")
        uid = waiting["metadata"]["uid"]
        wait_for(
            lambda: uid not in [each["metadata"]["uid"] for each in cluster.api.get(REPAIR_PODS)["items"]]
        )
    finally:
        if cause == "finalizer":
            cluster.api.patch(f"{JOBS}/{name}", {"metadata": {"finalizers": None}}, "merge")


def test_a_step_that_starts_as_it_is_withdrawn_counts_as_started(cluster, draino, repair_jobs):
    first, _ = add_pool(cluster, 2)
    slow = {"sandbox.draino/start-seconds": "never", "sandbox.draino/stop-seconds": "never"}
    cluster.create(builders.cron_job("patch", "draino-repair", annotations=slow))
    started(cluster, draino)
    roll_pool(cluster, steps=[PATCH], stages=[{"name": "canary", "count": 1}])
    [pod] = wait_for(lambda: [p for p in cluster.api.get(REPAIR_PODS)["items"] if p["spec"].get("nodeName")])
    path = f"{REPAIR_PODS}/{pod['metadata']['name']}"
    try:
        cluster.api.patch(f"{ROLLS}/patching", {"spec": {"paused": True}}, "merge")
        wait_for(lambda: cluster.api.get(path)["metadata"].get("deletionTimestamp"))
        let_roll_act(cluster)
        assert cordoned(cluster, first)
        cluster.api.patch(f"{path}/status", {"status": {"phase": "Running"}}, "merge")
        await_roll(cluster, "Failed", "after it had started")
    finally:
        cluster.api.delete(f"{path}?gracePeriodSeconds=0")


def test_the_pause_of_an_invalid_roll_outlasts_its_correction(plane, cluster, draino, plugin, repair_jobs):
    [node] = add_pool(cluster, 1)
    add_cron_job(cluster, "patch")
    started(cluster, draino)
    good, bad = (
        json.dumps(node_roll(steps=[PATCH], nodeNames=[node], **each)) for each in ({}, {"windows": ["x"]})
    )
    plane.kubectl("create", "-f-", input=bad)
    await_state(cluster, "InvalidSpec")
    assert "deleting it ends the pause" in plugin("pause", "noderoll/patching").stdout
    plane.kubectl("replace", "-f-", input=good)
    await_state(cluster, "Paused")
    plugin("resume", "noderoll/patching")
    await_state(cluster, "Done")

    plane.kubectl("replace", "-f-", input=bad)
    await_state(cluster, "InvalidSpec")
    plugin("pause", "noderoll/patching")
    wait_for(lambda: cluster.api.get(RUNS)["items"][0]["spec"].get("pause"))
    delete_roll(cluster)
    roll_pool(cluster, steps=[PATCH], revision="next")
    await_state(cluster, "Paused")
    assert steps_on(cluster, node) == ["patch"]


def test_a_step_whose_job_is_suspended_gets_no_second_pod(cluster, draino, repair_jobs):
    [node] = add_pool(cluster, 1)
    add_cron_job(cluster, "patch", "never")
    started(cluster, draino)
    roll_pool(cluster, steps=[PATCH])
    await_step_started(cluster, node, "patch")
    [job] = jobs(cluster)
    cluster.api.patch(f"{JOBS}/{job['metadata']['name']}", {"spec": {"suspend": True}}, "merge")
    await_roll(cluster, "Failed", "it was deleted after it had started")
    wait_for(lambda: not jobs(cluster))


def test_a_pending_step_is_withdrawn_from_a_node_whose_record_is_damaged(cluster, draino, repair_jobs):
    [node] = add_pool(cluster, 1)
    never_starts = {"sandbox.draino/start-seconds": "never"}
    cluster.create(builders.cron_job("patch", "draino-repair", annotations=never_starts))
    started(cluster, draino)
    roll_pool(cluster, steps=[PATCH])
    wait_for(lambda: cluster.api.get(REPAIR_PODS)["items"])
    cluster.annotate(node, "draino/record", "x")
    wait_for(lambda: not jobs(cluster))


@pytest.mark.long
def test_a_pause_that_no_leader_has_seen_outlasts_a_replacement(plane, cluster, draino, plugin, repair_jobs):
    [node] = add_pool(cluster, 1)
    add_cron_job(cluster, "patch")
    roll = json.dumps(node_roll(steps=[PATCH], nodeNames=[node]))
    plane.kubectl("create", "-f-", input=roll)
    assert "no leader has confirmed it" in plugin.error("pause", "noderoll/patching")
    plane.kubectl("replace", "-f-", input=roll)
    started(cluster, draino)
    await_state(cluster, "Paused")
    let_roll_act(cluster)
    assert not cordoned(cluster, node)


def test_a_step_whose_job_may_have_expired_unseen_is_not_run_again(cluster, draino, repair_jobs):
    [node] = add_pool(cluster, 1)
    add_cron_job(cluster, "patch", "never")
    process = started(cluster, draino)
    roll_pool(cluster, steps=[PATCH])
    await_step_started(cluster, node, "patch")
    process.stop()
    stored = json.loads(cluster.api.get(f"/api/v1/nodes/{node}")["metadata"]["annotations"]["draino/record"])
    long_ago = f"{ago(days=2):%Y-%m-%dT%H:%M}"
    stored["attempts"][-1] |= {
        "created": False,
        "startedAt": f"{long_ago}:00Z",
        "deadline": f"{long_ago}:59Z",
    }
    cluster.annotate(node, "draino/record", json.dumps(stored))
    started(cluster, draino)
    await_roll(cluster, "Failed", "it was deleted after it had started")
    wait_for(lambda: not jobs(cluster))
