"""Repair steps by Job, checks, fences and quarantine."""

import pytest

from draino_py.sandbox import builders
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.story import (
    BROKEN,
    NEVER_STOPS,
    REPAIR_PODS,
    add_cron_job,
    add_pod,
    annotations,
    await_event,
    await_healed,
    await_phase,
    await_step_started,
    catch_up,
    cordoned,
    heal,
    is_fenced,
    jobs,
    let_finish,
    let_stop,
    pause,
    pod,
    pod_names,
    pod_path,
    reboot,
    resume,
    tried,
)

REBOOT = {"name": "reboot", "cronJob": "reboot", "runOn": "Node", "reboots": True}
CYCLE = {"name": "cycle", "cronJob": "cycle", "fences": True}
VERIFY = {"verify": {"cronJob": "verify"}}


def steps(*each):
    return {"repair": {"steps": list(each)}}


@pytest.fixture
def node(cluster, repairs):
    for name in ("reboot", "cycle", "verify"):
        add_cron_job(cluster, name)
    cluster.add_node("spare")
    node = cluster.add_node("node", labels={"pool": "metal"}, conditions={BROKEN: "True"})
    reboot(cluster, node)
    return node


@pytest.mark.main_scenario
def test_a_node_is_emptied_rebooted_checked_and_returned(cluster, draino, repairs, node, plugin):
    add_cron_job(cluster, "reboot", exit_code="137")  # As under a real kubelet.
    add_cron_job(cluster, "verify", "never")
    add_pod(cluster, "bare", node, owner=None)
    repairs("metal", **steps(REBOOT, CYCLE), **VERIFY)
    operator = started(cluster, draino, "--policies")
    plugin.await_wait(node, "the step reboot waits for")
    assert jobs(cluster) == []

    cluster.api.delete(pod_path(cluster, "bare"))
    [job] = wait_for(lambda: [each for each in jobs(cluster) if each["status"].get("failed")])
    spec = job["spec"]["template"]["spec"]
    env = {each["name"]: each["value"] for each in spec["containers"][0]["env"]}
    assert env == {"NODE_NAME": node, "BOOT_ID": cluster.node(node)["status"]["nodeInfo"]["bootID"]}
    assert [each["spec"]["nodeName"] for each in cluster.api.get(REPAIR_PODS)["items"]] == [node]
    assert job["spec"]["ttlSecondsAfterFinished"] > 24 * 3600
    heal(cluster, node)  # The detector forgets, as the machine goes down.
    catch_up(cluster)
    assert plugin.row(node)["state"] == "repairing"

    reboot(cluster, node)
    wait_for(lambda: jobs(cluster, "verify"))
    assert cordoned(cluster, node)
    assert plugin.row(node)["state"] == "verifying"
    assert "reboot, " in plugin("explain", node).stdout
    let_finish(cluster, "verify")
    await_healed(cluster, node)
    assert len(jobs(cluster)) == 2
    wait_for(lambda: operator.metric("draino_recovery_duration_seconds_count") == 1)


def test_a_timeout_a_failed_check_a_relapse_and_a_quarantine(cluster, draino, repairs, node, plugin):
    add_cron_job(cluster, "verify", exit_code="1")
    repairs("metal", **steps(CYCLE | {"name": "quick", "timeout": "3s"}, REBOOT, CYCLE), **VERIFY)
    started(cluster, draino, "--policies")
    await_step_started(cluster, node, "reboot")
    heal(cluster, node)
    reboot(cluster, node)
    await_event(cluster, node, "VerifyFailed", "(failed): its container main exited with code 1")
    await_event(cluster, node, "NodeQuarantined", "it failed its check")
    assert tried(cluster, node) == [
        ("quick", "timed-out"),
        ("reboot", "succeeded"),
        ("verify", "failed"),
        ("cycle", "succeeded"),
        ("verify", "failed"),
    ]
    assert plugin.row(node)["state"] == "quarantined"

    add_cron_job(cluster, "verify")
    plugin("retry", node)
    await_healed(cluster, node)


def test_a_relapse_goes_on_from_the_next_step_until_none_is_left(cluster, draino, repairs, node):
    repairs("metal", **steps(REBOOT, CYCLE))
    draino("--policies", BROKEN)
    for step in ("reboot", "cycle"):
        cluster.set_condition(node, BROKEN)
        wait_for(lambda step=step: jobs(cluster, step))
        assert tried(cluster, node) == [(step, None)]
        await_step_started(cluster, node, step)
        heal(cluster, node)
        reboot(cluster, node)
        await_healed(cluster, node)
    cluster.set_condition(node, BROKEN)
    await_event(cluster, node, "NodeQuarantined", "it relapsed after the last repair step, cycle")
    assert tried(cluster, node) == []


def test_the_nth_fault_quarantines_with_no_policy_until_an_uncordon(cluster, draino):
    node = cluster.add_node("node", conditions={BROKEN: "True"})
    draino("--quarantine-after=2", BROKEN)
    await_phase(cluster, node, "drained")
    heal(cluster, node)
    await_healed(cluster, node)
    cluster.set_condition(node, BROKEN)
    await_event(cluster, node, "NodeQuarantined", "2 times within 24h0m0s (--quarantine-after=2)")
    heal(cluster, node)
    catch_up(cluster)
    assert cordoned(cluster, node)
    cluster.uncordon(node)
    await_healed(cluster, node)
    assert "draino/incidents" not in annotations(cluster, node)


def test_a_node_that_fails_its_check_before_its_drain_is_drained_and_quarantined(
    cluster, draino, repairs, node
):
    add_cron_job(cluster, "verify", exit_code="1")
    add_pod(cluster, "work", node)
    repairs("metal", drainDelay="1h", **VERIFY)
    draino("--policies", BROKEN)
    await_phase(cluster, node, "scheduled")
    heal(cluster, node)
    await_event(cluster, node, "VerifyFailed")
    repairs("metal", **VERIFY)
    await_event(cluster, node, "NodeQuarantined")
    assert pod_names(cluster, node) == []


def test_a_dead_node_is_fenced_only_after_proof_and_unfenced_when_it_is_back(cluster, draino, repairs, node):
    add_cron_job(cluster, "cycle", "never")
    add_pod(cluster, "db", node, terminationGracePeriodSeconds=1, annotations=NEVER_STOPS)
    cluster.set_condition(node, "Ready", "Unknown")
    repairs("metal", **steps(REBOOT, CYCLE | {"name": "wrong", "cronJob": "failing"}, CYCLE))
    add_cron_job(cluster, "failing", exit_code="1")
    draino("--policies", BROKEN)
    wait_for(lambda: jobs(cluster, "cycle"))
    catch_up(cluster)
    assert tried(cluster, node) == [("wrong", "failed"), ("cycle", None)]
    assert not is_fenced(cluster, node)

    let_finish(cluster, "cycle")
    wait_for(lambda: is_fenced(cluster, node))
    wait_for(lambda: not pod(cluster, "db"), "Kubernetes to remove the pod", 60)
    heal(cluster, node)
    cluster.set_condition(node, "Ready")
    await_healed(cluster, node)
    assert not is_fenced(cluster, node)


def test_nothing_starts_without_its_cronjob_or_under_a_pause_a_hold_or_the_breaker(
    cluster, draino, repairs, node, plugin
):
    repairs("metal", **steps(CYCLE | {"cronJob": "late"}))
    started(cluster, draino, "--policies", "--max-unhealthy=1")
    await_event(cluster, node, "DrainHeld", "there is no CronJob draino-repair/late")
    assert "there is no CronJob draino-repair/late" in plugin.problems("policies")
    pause(cluster)
    cluster.annotate(node, "draino/hold", "true")
    other = cluster.add_node("other", conditions={BROKEN: "True"})
    cluster.label(node, "remediation.medik8s.io/exclude-from-remediation", "true")
    await_event(cluster, node, "DrainHeld", "paused")
    add_cron_job(cluster, "late")
    wait_for(lambda: not plugin.json("status")["policies"][0]["problem"])
    for lift, then in [
        (lambda: resume(cluster), "draino/hold"),
        (lambda: cluster.annotate(node, "draino/hold", None), "--max-unhealthy=1"),
        (lambda: cluster.delete_node(other), "exclude-from-remediation"),
    ]:
        lift()
        await_event(cluster, node, "DrainHeld", then)
        assert jobs(cluster) == []
    cluster.label(node, "remediation.medik8s.io/exclude-from-remediation", None)
    wait_for(lambda: jobs(cluster))


@pytest.mark.parametrize(("flags", "spec"), [(["--dry-run"], {}), ([], {"dryRun": True})])
def test_a_dry_run_makes_no_job(cluster, draino, repairs, node, flags, spec):
    cluster.set_condition(node, "Ready", "Unknown")
    repairs("metal", **steps(CYCLE), **VERIFY, **spec)
    draino("--policies", *flags, BROKEN)
    await_event(cluster, node, "DrainSucceeded", "(dry run)")
    heal(cluster, node)
    cluster.set_condition(node, "Ready")
    await_event(cluster, node, "UncordonSucceeded", "(dry run)")
    assert jobs(cluster) == []


def test_an_uncordon_by_hand_deletes_the_running_job(cluster, draino, repairs, node):
    add_cron_job(cluster, "reboot", "never")
    repairs("metal", **steps(REBOOT))
    draino("--policies", BROKEN)
    await_step_started(cluster, node, "reboot")
    heal(cluster, node)
    cluster.uncordon(node)
    await_healed(cluster, node)
    assert jobs(cluster) == []


def test_a_reboot_job_that_still_runs_is_deleted_once_the_node_has_rebooted(cluster, draino, repairs, node):
    # A Job whose pod has ended stays, for its log.
    survives = {"sandbox.draino/survives-reboots": "true"}
    cluster.create(builders.cron_job("lingering", "draino-repair", annotations=survives))
    repairs("metal", **steps(REBOOT | {"cronJob": "lingering"}))
    draino("--policies", BROKEN)
    await_step_started(cluster, node, "reboot")
    heal(cluster, node)
    reboot(cluster, node)
    await_healed(cluster, node)
    assert jobs(cluster) == []


def test_a_dead_node_whose_steps_all_run_on_it_is_quarantined(cluster, draino, repairs, node):
    cluster.set_condition(node, "Ready", "Unknown")
    repairs("metal", **steps(REBOOT | {"timeout": "1s"}))
    draino("--policies", BROKEN)
    await_event(cluster, node, "NodeQuarantined", "it stays unreachable")
    assert jobs(cluster) == []


def test_a_retry_drains_a_quarantined_node_whose_drain_had_failed(cluster, draino, plugin):
    node = cluster.add_node("node", conditions={BROKEN: "True"})
    add_pod(cluster, "stuck", node, annotations=NEVER_STOPS)
    started(cluster, draino, "--quarantine-after=1", "--max-grace-period=1s", "--eviction-headroom=1s")
    await_event(cluster, node, "NodeQuarantined")
    let_stop(cluster, "stuck")
    plugin("retry", node)
    await_phase(cluster, node, "drained")
