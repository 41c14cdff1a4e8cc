"""Ready is not working: a node is back only when its static pods and DaemonSets are."""

from datetime import UTC, datetime, timedelta

import pytest

from draino_py.core.values.times import format_time, parse_time
from draino_py.sandbox import builders
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.story import (
    BROKEN,
    NEVER_STARTS,
    PATCH,
    REBOOT,
    add_cron_job,
    add_pod,
    add_pool,
    annotate_pod,
    annotations,
    await_event,
    await_finished_jobs,
    await_healed,
    await_phase,
    await_roll,
    await_running,
    await_state,
    await_step_started,
    cordoned,
    given,
    heal,
    let_finish,
    let_roll_act,
    pod_events,
    pod_path,
    reboot,
    roll_pool,
    steps_on,
)

STARTS = dict.fromkeys(NEVER_STARTS, "0")
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
DAEMON_SET = "/apis/apps/v1/namespaces/{}/daemonsets/agent"


def add_static_pod(cluster, name, node):
    add_pod(cluster, name, node, annotations={"kubernetes.io/config.mirror": "1"}, owner=cluster.node(node))


def set_ready(cluster, pod, status):
    conditions = [{"type": "Ready", "status": status}]
    cluster.api.patch(f"{pod_path(cluster, pod)}/status", {"status": {"conditions": conditions}})


def add_members(cluster, roles=(CONTROL_PLANE,) * 3):
    """Each has the static pod etcd-NODE."""
    cluster.add_node("spare")
    names = [
        cluster.add_node(f"cp-{at}", labels={"pool": "web", role: ""}) for at, role in enumerate(roles, 1)
    ]
    for name in names:
        add_static_pod(cluster, f"etcd-{name}", name)
    add_cron_job(cluster, "reboot")
    return names


def reboot_without(cluster, node, pod, jobs_so_far=1):
    await_finished_jobs(cluster, jobs_so_far)
    annotate_pod(cluster, pod, NEVER_STARTS)
    reboot(cluster, node)


def test_the_next_member_waits_until_the_last_ones_etcd_is_ready(cluster, draino, plugin, repair_jobs):
    first, second, _ = add_members(cluster)
    started(cluster, draino)
    roll_pool(cluster, steps=[REBOOT])
    reboot_without(cluster, first, f"etcd-{first}")
    plugin.await_wait(first, f"the static pod {cluster.namespace}/etcd-{first} to be ready again")
    let_roll_act(cluster)
    assert (cordoned(cluster, first), given(cluster, "reboot")) == (True, [first])
    annotate_pod(cluster, f"etcd-{first}", STARTS)
    wait_for(lambda: given(cluster, "reboot") == [first, second])


def test_a_pod_that_breaks_during_the_check_keeps_its_node_out(cluster, draino, plugin, repair_jobs):
    [node] = add_pool(cluster, 1)
    add_static_pod(cluster, "proxy", node)
    add_cron_job(cluster, "patch")
    add_cron_job(cluster, "verify", "never")
    started(cluster, draino)
    roll_pool(cluster, steps=[PATCH], verify={"cronJob": "verify"})
    await_step_started(cluster, node, "verify")
    set_ready(cluster, "proxy", "False")
    let_finish(cluster, "verify")
    await_finished_jobs(cluster, 2)
    await_roll(cluster, "Progressing", f"the static pod {cluster.namespace}/proxy to be ready again")
    assert cordoned(cluster, node)


def test_a_pod_that_does_not_come_back_in_time_stops_the_roll_until_it_is_mended(
    cluster, draino, plugin, repair_jobs
):
    [node] = add_members(cluster, [CONTROL_PLANE])
    started(cluster, draino)
    roll_pool(cluster, steps=[REBOOT], waitForSystemPods="2s")
    reboot_without(cluster, node, f"etcd-{node}")
    await_roll(cluster, "Failed", f"the static pod {cluster.namespace}/etcd-{node}")
    cluster.api.patch(f"/api/v1/nodes/{node}", {"spec": {"unschedulable": False}})
    wait_for(lambda: cordoned(cluster, node))
    annotate_pod(cluster, f"etcd-{node}", STARTS)
    await_running(cluster, f"etcd-{node}", 1)
    plugin("retry", node)
    await_state(cluster, "Done")
    assert given(cluster, "reboot") == [node]


def test_after_a_repair_it_starts_no_further_step_on_this_or_another_member(cluster, draino, plugin, repairs):
    first, second, _ = add_members(cluster)
    add_cron_job(cluster, "patch")
    repairs("web", repair={"steps": [REBOOT, PATCH]})
    started(cluster, draino, "--policies")
    cluster.set_condition(first, BROKEN)
    reboot_without(cluster, first, f"etcd-{first}")
    heal(cluster, first)
    assert plugin.await_wait(first, "static pod")["waitsFor"]["reason"] == "system-pods"
    cluster.set_condition(second, BROKEN)
    await_event(cluster, second, "DrainHeld", f"{first} is not back yet")
    assert (steps_on(cluster, first), steps_on(cluster, second)) == (["reboot"], [])


@pytest.mark.parametrize("ending", ["ready", "deleted", "unwanted"])
def test_a_daemon_set_is_awaited_while_it_wants_the_node_whoever_uncordons(
    cluster, draino, repair_jobs, ending
):
    [node] = add_pool(cluster, 1)
    cluster.label(node, "gpu", "yes")
    cluster.create(builders.daemonset("agent", nodeSelector={"gpu": "yes"}))
    [pod] = (each["metadata"]["name"] for each in await_running(cluster, "agent", 1))
    add_cron_job(cluster, "reboot")
    started(cluster, draino)
    roll_pool(cluster, steps=[REBOOT])
    reboot_without(cluster, node, pod)
    await_roll(cluster, "Progressing", f"the DaemonSet {cluster.namespace}/agent")
    cluster.uncordon(node)
    wait_for(lambda: cordoned(cluster, node))
    if ending == "ready":
        annotate_pod(cluster, pod, STARTS)
    elif ending == "deleted":
        cluster.api.delete(DAEMON_SET.format(cluster.namespace))
    else:
        cluster.label(node, "gpu", None)
    await_state(cluster, "Done")


def test_the_check_decides_though_a_driver_uncordons_the_node_during_it(cluster, draino, repair_jobs):
    [node] = add_pool(cluster, 1)
    add_cron_job(cluster, "patch")
    add_cron_job(cluster, "verify", seconds="never", exit_code="1")
    started(cluster, draino)
    roll_pool(cluster, steps=[PATCH], verify={"cronJob": "verify"})
    await_step_started(cluster, node, "verify")
    cluster.uncordon(node)
    wait_for(lambda: cordoned(cluster, node))
    let_finish(cluster, "verify")
    await_roll(cluster, "Failed", "the check of its roll has failed")


@pytest.mark.parametrize("ending", ["replaced", "accepted"])
def test_a_member_that_a_roll_has_deleted_counts_as_down(plane, cluster, draino, repairs, ending):
    first, second, third = add_members(cluster)
    repairs("web", repair={"steps": [REBOOT]})
    operator = started(cluster, draino, "--policies")
    roll_pool(cluster, until="Replaced", nodeNames=[first])
    await_phase(cluster, first, "drained")
    operator.stop()
    cluster.delete_node(first)
    cluster.set_condition(second, BROKEN)
    started(cluster, draino, "--policies")
    await_event(
        cluster, second, "DrainHeld", "there were 3 control-plane and etcd nodes, and there are 2 now"
    )
    assert given(cluster, "reboot") == []
    if ending == "replaced":
        cluster.add_node("cp-4", labels={CONTROL_PLANE: ""})
    else:
        plane.kubectl("annotate", "nodes", "--all", "draino/quorum-size-")
    await_finished_jobs(cluster, 1)
    heal(cluster, second)
    reboot(cluster, second)
    await_healed(cluster, second)
    wait_for(lambda: not any("draino/quorum-size" in annotations(cluster, each) for each in (second, third)))


def test_an_arbiter_is_in_the_quorum(cluster, draino, repair_jobs):
    member, arbiter = add_members(cluster, [CONTROL_PLANE, "node-role.kubernetes.io/arbiter"])
    cluster.set_condition(arbiter, "Ready", "False")
    started(cluster, draino)
    roll_pool(cluster, steps=[REBOOT], nodeNames=[member])
    await_roll(cluster, "Progressing", f"the quorum needs it while {arbiter} is not ready")


def test_a_hold_on_a_daemon_sets_pod_is_told_that_it_has_no_effect(cluster, draino):
    node = cluster.add_node("node")
    cluster.create(builders.daemonset("agent", annotations={"draino/hold": "true"}))
    [pod] = await_running(cluster, "agent", 1)
    started(cluster, draino)
    cluster.set_condition(node, BROKEN)
    await_phase(cluster, node, "drained")
    [event] = wait_for(lambda: pod_events(cluster, pod["metadata"]["name"], "DrainDelayIgnored"))
    assert event["message"].startswith("draino/hold has no effect")


@pytest.mark.parametrize("etcd", ["not ready", "missing"])
def test_no_member_goes_while_another_is_ready_without_its_etcd(cluster, draino, repair_jobs, etcd):
    first, second = add_members(cluster, [CONTROL_PLANE] * 2)

    def add_etcd(node, notes):
        body = builders.pod(f"etcd-{node}", node, annotations={"kubernetes.io/config.mirror": "1"} | notes)
        body["metadata"]["namespace"] = "kube-system"
        cluster.create(body)

    add_etcd(first, {})
    add_etcd(second, NEVER_STARTS) if etcd == "not ready" else None
    started(cluster, draino)
    roll_pool(cluster, steps=[REBOOT], nodeNames=[first])
    await_roll(cluster, "Progressing", f"{second} has no ready etcd")
    assert not cordoned(cluster, first)
    wait_for(lambda: "draino/quorum-size" in annotations(cluster, first))  # In case it is deleted.
    cluster.api.delete(f"/api/v1/namespaces/kube-system/pods/etcd-{second}", gracePeriodSeconds=0)
    add_etcd(second, {})
    await_finished_jobs(cluster, 1)


def test_a_dead_member_that_the_cloud_deletes_still_counts_as_down(cluster, draino, repair_jobs):
    first, _, dead = add_members(cluster)
    cluster.set_condition(dead, "Ready", "Unknown")
    started(cluster, draino)
    roll_pool(cluster, steps=[REBOOT], nodeNames=[first])
    wait_for(lambda: "draino/quorum-size" in annotations(cluster, first))
    cluster.delete_node(dead)
    await_roll(cluster, "Progressing", "there were 3 control-plane and etcd nodes")


def test_a_repairs_check_decides_too_unless_a_person_holds_the_node(cluster, draino, repairs):
    [node] = add_pool(cluster, 1)
    add_cron_job(cluster, "reboot")
    add_cron_job(cluster, "verify", seconds="never")
    repairs("web", repair={"steps": [REBOOT]}, verify={"cronJob": "verify"})
    started(cluster, draino, "--policies")
    cluster.set_condition(node, BROKEN)
    await_finished_jobs(cluster, 1)
    reboot(cluster, node)
    heal(cluster, node)
    await_step_started(cluster, node, "verify")
    cluster.uncordon(node)
    wait_for(lambda: cordoned(cluster, node))
    cluster.annotate(node, "draino/hold", "true")
    cluster.uncordon(node)
    await_healed(cluster, node)
    assert given(cluster, "reboot") == [node]


@pytest.mark.parametrize("then", ["it is mended", "it is cancelled"])
def test_a_pod_that_breaks_in_its_canarys_soak_holds_the_roll(cluster, draino, plugin, repair_jobs, then):
    first, second = add_pool(cluster, 2)
    add_static_pod(cluster, "proxy", first)
    add_cron_job(cluster, "patch")
    add_cron_job(cluster, "after", "never")
    started(cluster, draino)
    stages = [{"name": "canary", "count": 1, "soak": "1s"}]
    roll_pool(cluster, steps=[PATCH], afterReturn={"cronJob": "after"}, stages=stages)
    await_step_started(cluster, first, "after-return")
    set_ready(cluster, "proxy", "False")
    let_finish(cluster, "after")
    await_roll(cluster, "Progressing", f"the static pod {cluster.namespace}/proxy is ready")
    plugin.await_wait(first, "/proxy is ready")
    let_roll_act(cluster)
    assert given(cluster, "patch") == [first]
    set_ready(cluster, "proxy", "True") if then == "it is mended" else plugin("cancel", first)
    wait_for(lambda: given(cluster, "patch") == [first, second])


def test_a_canary_needs_a_pod_that_was_starting_and_needs_it_after_its_soak(cluster, draino, repair_jobs):
    first, second = add_pool(cluster, 2)
    notes = {"kubernetes.io/config.mirror": "1"} | NEVER_STARTS
    cluster.create(builders.pod("proxy", first, annotations=notes))
    add_cron_job(cluster, "patch")
    started(cluster, draino)
    spec = {"steps": [PATCH], "stages": [{"name": "canary", "count": 1, "soak": "1s"}]}
    roll_pool(cluster, **spec)
    await_roll(cluster, "Progressing", f"the static pod {cluster.namespace}/proxy to be ready again")
    cluster.annotate(second, "draino/hold", "true")
    annotate_pod(cluster, "proxy", STARTS)
    await_roll(cluster, "Progressing", "draino/hold")
    set_ready(cluster, "proxy", "False")
    await_roll(cluster, "Progressing", f"the static pod {cluster.namespace}/proxy is not ready")
    cluster.annotate(second, "draino/hold", None)
    let_roll_act(cluster)
    assert given(cluster, "patch") == [first]


def test_a_prepare_that_breaks_a_canarys_pod_reaches_no_other_node(cluster, draino, repair_jobs):
    first, _ = add_pool(cluster, 2)
    add_static_pod(cluster, "proxy", first)
    add_cron_job(cluster, "patch")
    add_cron_job(cluster, "prepare", "never")
    started(cluster, draino)
    stages = [{"name": "canary", "count": 1}]
    roll_pool(cluster, steps=[PATCH], prepare={"cronJob": "prepare"}, stages=stages, waitForSystemPods="1s")
    await_step_started(cluster, first, "prepare")
    set_ready(cluster, "proxy", "False")
    let_finish(cluster, "prepare")
    await_roll(cluster, "Failed", f"the static pod {cluster.namespace}/proxy is not ready")
    assert (given(cluster, "prepare"), given(cluster, "patch")) == ([first], [])


@pytest.mark.parametrize("why", ["no longer selects the node", "is deleted"])
def test_a_canary_without_its_daemon_set_does_not_soak_and_fails_if_deleted(
    cluster, draino, repair_jobs, why
):
    first, second = add_pool(cluster, 2)
    cluster.label(first, "gpu", "yes")
    cluster.create(builders.daemonset("agent", nodeSelector={"gpu": "yes"}))
    await_running(cluster, "agent", 1)
    add_cron_job(cluster, "patch", "never")
    started(cluster, draino)
    roll_pool(cluster, steps=[PATCH], stages=[{"name": "canary", "count": 1, "soak": "1h"}])
    await_step_started(cluster, first, "patch")
    if why == "is deleted":
        cluster.api.delete(DAEMON_SET.format(cluster.namespace))
    else:
        cluster.label(first, "gpu", None)
    let_finish(cluster, "patch")
    await_roll(cluster, "Progressing", f"/agent (which {why}")
    cluster.delete_node(first)
    await_roll(cluster, "Failed", "in its soak it was deleted")
    assert second not in given(cluster, "patch")


def test_a_pod_that_a_step_adds_counts_and_one_that_was_crashing_does_not(cluster, draino, repair_jobs):
    first, second = add_pool(cluster, 2)
    notes = {"kubernetes.io/config.mirror": "1"} | NEVER_STARTS
    cluster.create(builders.pod("old", first, annotations=notes))
    crashing = {"name": "main", "image": "x", "imageID": "", "ready": False, "restartCount": 5}
    crashing["state"] = {"waiting": {"reason": "CrashLoopBackOff"}}
    cluster.api.patch(f"{pod_path(cluster, 'old')}/status", {"status": {"containerStatuses": [crashing]}})
    add_cron_job(cluster, "patch", "never")
    started(cluster, draino)
    roll_pool(cluster, steps=[PATCH], stages=[{"name": "canary", "count": 1, "soak": "1s"}])
    await_step_started(cluster, first, "patch")
    cluster.create(builders.pod("new", first, annotations=notes))
    let_finish(cluster, "patch")
    await_roll(cluster, "Progressing", f"when the static pod {cluster.namespace}/new is ready")
    annotate_pod(cluster, "new", STARTS)
    await_step_started(cluster, second, "patch")


def test_a_pod_that_was_down_while_no_operator_ran_starts_the_soak_again(cluster, draino, repair_jobs):
    first, _ = add_pool(cluster, 2)
    add_static_pod(cluster, "proxy", first)
    add_cron_job(cluster, "patch")
    operator = started(cluster, draino)
    roll_pool(cluster, steps=[PATCH], stages=[{"name": "canary", "count": 1, "soak": "1h"}])
    await_roll(cluster, "Progressing", "soaks until")
    operator.stop()
    back = datetime.now(UTC) + timedelta(seconds=2)
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": format_time(back)}
    cluster.api.patch(f"{pod_path(cluster, 'proxy')}/status", {"status": {"conditions": [ready]}})
    started(cluster, draino)
    await_roll(cluster, "Progressing", f"soaks until {format_time(back + timedelta(hours=1))}")

    back += timedelta(seconds=5)
    restarted = {"name": "main", "image": "x", "imageID": "", "ready": True, "restartCount": 1}
    restarted["state"] = {"running": {"startedAt": format_time(back)}}
    cluster.api.patch(f"{pod_path(cluster, 'proxy')}/status", {"status": {"containerStatuses": [restarted]}})
    await_roll(cluster, "Progressing", f"soaks until {format_time(back + timedelta(hours=1))}")


def test_a_daemon_set_that_a_step_brings_counts_though_its_pod_does_not_fit(cluster, draino, repair_jobs):
    first, second = add_pool(cluster, 2)

    def add_daemon_set(name, node):
        body = builders.daemonset(name, nodeSelector={"kubernetes.io/hostname": node})
        body["spec"]["template"]["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "10000"}}
        cluster.create(body)

    add_daemon_set("always-too-large", first)
    [old] = wait_for(lambda: [each for each in cluster.pods() if "too-large" in each["metadata"]["name"]])
    made = parse_time(old["metadata"]["creationTimestamp"])
    wait_for(lambda: datetime.now(UTC) > made + timedelta(seconds=1))
    add_cron_job(cluster, "patch", "never")
    started(cluster, draino)
    roll_pool(cluster, steps=[PATCH], stages=[{"name": "canary", "count": 1, "soak": "1s"}])
    await_step_started(cluster, first, "patch")
    add_daemon_set("elsewhere", second)
    add_daemon_set("agent", first)
    let_finish(cluster, "patch")
    await_roll(cluster, "Progressing", f"when the DaemonSet {cluster.namespace}/agent is ready")
    cluster.api.delete(DAEMON_SET.format(cluster.namespace))
    await_step_started(cluster, second, "patch")
