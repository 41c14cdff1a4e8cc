"""A step that reboots its own node has worked only if the reboot can have been its doing."""

import json

import pytest

from draino_py.sandbox import builders
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.story import (
    JOBS,
    REBOOT,
    REPAIR_PODS,
    add_cron_job,
    add_pool,
    annotations,
    await_roll,
    await_state,
    await_step_started,
    catch_up,
    cordoned,
    jobs,
    reboot,
    record,
    roll_pool,
    tried,
)

START = "sandbox.draino/start-seconds"


def pod_path(cluster, phase):
    query = {"labelSelector": "app=reboot", "fieldSelector": f"status.phase={phase},spec.nodeName!="}
    [found] = wait_for(lambda: cluster.api.get(REPAIR_PODS, **query)["items"])
    return f"{REPAIR_PODS}/{found['metadata']['name']}"


@pytest.fixture
def node(cluster, draino, repair_jobs):
    [name] = add_pool(cluster, 1)
    started(cluster, draino)
    return name


@pytest.fixture
def pending(cluster, node):
    """The path of the step's pod, which has not started though its node has rebooted."""
    cluster.api.delete("/apis/batch/v1/namespaces/draino-repair/cronjobs/reboot")
    cluster.create(builders.cron_job("reboot", "draino-repair", annotations={START: "never"}))
    roll_pool(cluster, steps=[REBOOT])
    path = pod_path(cluster, "Pending")
    catch_up(cluster)
    reboot(cluster, node)
    wait_for(lambda: record(cluster, node)["attempts"][-1].get("rebooted"))
    catch_up(cluster)
    assert not record(cluster, node)["attempts"][-1].get("withdrawal")
    return path


def test_a_container_that_fails_by_itself_fails_the_step_at_once(cluster, node):
    add_cron_job(cluster, "reboot", exit_code="100")
    roll_pool(cluster, steps=[REBOOT])
    await_roll(cluster, "Failed", "exited with code 100")


def test_a_container_that_the_reboot_kills_is_no_failure(cluster, node):
    add_cron_job(cluster, "reboot", exit_code="137")
    roll_pool(cluster, steps=[REBOOT])
    pod_path(cluster, "Failed")
    catch_up(cluster)
    reboot(cluster, node)
    await_state(cluster, "Done")


def test_a_pod_that_is_deleted_before_the_reboot_fails_the_step(cluster, node):
    add_cron_job(cluster, "reboot", seconds="never")
    roll_pool(cluster, steps=[REBOOT])
    cluster.api.delete(pod_path(cluster, "Running"))
    await_roll(cluster, "Failed", "it was deleted after it had started")


def test_a_pod_that_starts_after_another_reboot_is_not_cut_short(cluster, node, pending):
    cluster.api.patch(pending, {"metadata": {"annotations": {START: "0"}}})
    pod_path(cluster, "Running")
    catch_up(cluster)
    assert tried(cluster, node) == [("reboot", None)]
    reboot(cluster, node)
    await_state(cluster, "Done")


def test_a_pod_that_the_kubelet_refuses_fails_the_step(cluster, pending):
    cluster.api.patch(f"{pending}/status", {"status": {"phase": "Failed", "reason": "OutOfpods"}})
    await_roll(cluster, "Failed", "the kubelet refused its pod (OutOfpods)")


def test_a_pod_that_the_kubelet_evicts_fails_the_step_though_it_ends_as_at_a_reboot(cluster, pending):
    container = {"name": "main", "containerID": "containerd://1", "state": {"terminated": {"exitCode": 137}}}
    status = {"phase": "Failed", "reason": "Evicted", "containerStatuses": [container]}
    cluster.api.patch(f"{pending}/status", {"status": status})
    await_roll(cluster, "Failed", "the kubelet evicted its pod")


def test_a_pause_withdraws_a_pod_that_waits_for_its_node_to_be_back(cluster, node, pending):
    cluster.set_condition(node, "Ready", "False")
    roll_pool(cluster, steps=[REBOOT], paused=True)
    wait_for(lambda: not jobs(cluster) and not tried(cluster, node))
    assert cordoned(cluster, node)


def test_a_pod_that_never_starts_fails_the_step_at_the_second_reboot(cluster, node, pending):
    reboot(cluster, node)
    await_roll(cluster, "Failed", "rebooted twice")


def test_a_pod_that_the_reboot_left_pending_with_a_container_has_run(cluster, pending):
    """As a real kubelet reports it, when the runtime had no time to note the container's start."""
    container = {"name": "main", "containerID": "containerd://1", "state": {"waiting": {}}}
    cluster.api.patch(f"{pending}/status", {"status": {"containerStatuses": [container]}})
    await_state(cluster, "Done")


def test_a_reboot_does_not_make_up_for_a_pod_that_is_gone(cluster, draino, repair_jobs):
    [node] = add_pool(cluster, 1)
    add_cron_job(cluster, "reboot", seconds="never")
    operator = started(cluster, draino)
    roll_pool(cluster, steps=[REBOOT])
    await_step_started(cluster, node, "reboot")
    operator.stop()
    cluster.api.delete(JOBS)
    reboot(cluster, node)
    started(cluster, draino)
    await_roll(cluster, "Failed", "it was deleted after it had started")


def test_a_node_whose_pod_ran_only_after_the_reboot_proves_nothing(cluster, node, pending):
    cluster.api.patch(pending, {"metadata": {"annotations": {START: "0", "sandbox.draino/run-seconds": "0"}}})
    await_state(cluster, "Done")
    assert json.loads(annotations(cluster, node)["draino/rolls"])["rolls"]["patching"]["digest"] == "none"
