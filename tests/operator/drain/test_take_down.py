"""The gate before a machine goes down: the quorum, the windows and the repair breaker."""

import pytest

from draino_py.sandbox.proxy import Rule
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.story import (
    BROKEN,
    SHORT_LEASE,
    add_cron_job,
    add_pod,
    ago,
    await_event,
    await_healed,
    await_phase,
    await_step_started,
    catch_up,
    heal,
    jobs,
    labels,
    lease,
    pod_path,
    reboot,
    repaired_nodes,
    tried,
)

REBOOT = {"repair": {"steps": [{"name": "reboot", "cronJob": "reboot", "runOn": "Node", "reboots": True}]}}
CYCLE = {"repair": {"steps": [{"name": "cycle", "cronJob": "cycle"}]}}
METAL = {"pool": "metal"}


@pytest.fixture(autouse=True)
def _cron_jobs(cluster, repairs):
    for name in ("reboot", "cycle"):
        add_cron_job(cluster, name)


def member(cluster, name, role, *, selected=True, **conditions):
    pool = METAL if selected else {}
    return cluster.add_node(
        name, labels={f"node-role.kubernetes.io/{role}": "", **pool}, conditions=conditions
    )


def come_back(cluster, node):
    await_step_started(cluster, node, "reboot")
    heal(cluster, node)
    reboot(cluster, node)
    await_healed(cluster, node)


def closed_window():
    return f"{ago(hours=-6):%H}:00-{ago(hours=-7):%H}:00"


def test_members_of_the_quorum_go_one_at_a_time_and_none_while_another_is_down(
    cluster, draino, repairs, plugin
):
    one, two = (member(cluster, role, role, **{BROKEN: "True"}) for role in ("control-plane", "master"))
    outsider = member(cluster, "outsider", "etcd", selected=False, Ready="False")
    repairs("metal", **REBOOT)
    operator = started(cluster, draino, "--policies", "--node-label=pool=metal")
    for node in (one, two):
        await_event(cluster, node, "DrainHeld", "the quorum needs it while outsider is not ready")
    assert jobs(cluster) == []
    assert operator.metric("draino_held_nodes", reason="quorum") == 2

    cluster.set_condition(outsider, "Ready")
    [first] = wait_for(lambda: repaired_nodes(cluster))
    [second] = {one, two} - {first}
    assert plugin.await_wait(second, f"{first} is not back yet")["waitsFor"]["reason"] == "quorum"
    assert repaired_nodes(cluster) == [first]
    come_back(cluster, first)
    come_back(cluster, second)


def test_a_member_that_is_down_is_repaired_though_another_is_down_too(cluster, draino, repairs):
    cluster.add_node("spare")
    member(cluster, "other", "etcd", selected=False, Ready="False")
    down = member(cluster, "down", "etcd", Ready="Unknown", **{BROKEN: "True"})
    repairs("metal", **CYCLE)
    draino("--policies", BROKEN)
    assert wait_for(lambda: repaired_nodes(cluster)) == [down]


def test_a_hand_over_keeps_the_quorum_too(cluster, draino, grant):
    grant("hand-over")
    nodes = [member(cluster, name, "control-plane", **{BROKEN: "True"}) for name in "ab"]
    draino("--drained-label=reboot=now", BROKEN)
    [first] = wait_for(lambda: [node for node in nodes if "reboot" in labels(cluster, node)])
    [second] = set(nodes) - {first}
    await_event(cluster, second, "DrainHeld", f"{first} is not back yet")
    assert "reboot" not in labels(cluster, second)
    heal(cluster, first)
    await_event(cluster, second, "DrainHandedOver")


def test_a_step_that_was_delayed_past_its_window_waits_for_the_next_unless_it_is_urgent(
    cluster, draino, repairs
):
    node = cluster.add_node("node", labels=METAL, conditions={BROKEN: "True"})
    add_pod(cluster, "bare", node, owner=None)
    repairs("metal", **REBOOT)
    draino("--policies", BROKEN)
    await_phase(cluster, node, "drained")
    repairs("metal", **REBOOT, drainWindows=[closed_window()])
    await_event(cluster, node, "DrainHeld", "outside policy metal's drainWindows")
    cluster.api.delete(pod_path(cluster, "bare"), gracePeriodSeconds=0)
    catch_up(cluster)
    assert tried(cluster, node) == []
    repairs("metal", **REBOOT, drainWindows=[closed_window()], urgentConditions=[BROKEN])
    wait_for(lambda: jobs(cluster))


def test_a_step_whose_job_was_refused_does_not_start_once_its_window_has_closed(
    cluster, proxy, draino, repairs
):
    node = cluster.add_node("node", labels=METAL, conditions={BROKEN: "True"})
    proxy.add(refusing := Rule("POST .*/jobs", status=503))
    repairs("metal", **REBOOT)
    draino("--policies", BROKEN, via=proxy)
    wait_for(lambda: refusing.hits)
    repairs("metal", **REBOOT, drainWindows=[closed_window()])
    await_event(cluster, node, "DrainHeld", "outside policy metal's drainWindows")
    refusing.times = 0
    await_event(cluster, node, "RepairNotStarted", "the step reboot, which was not tried: outside")
    assert (tried(cluster, node), jobs(cluster)) == ([], [])


def test_a_false_fault_trips_a_breaker_that_outlives_restarts_and_nodes_and_spares_planned_work(
    cluster, draino, repairs, plugin
):
    *broken, planned = cluster.add_nodes(6, labels=METAL)
    cluster.add_node("spare")
    repairs("metal", **REBOOT)
    first = started(cluster, draino, "--policies", env=SHORT_LEASE)
    for node in broken:
        cluster.set_condition(node, BROKEN)
    wait_for(lambda: first.metric("draino_held_nodes", reason="max-repaired") == 2)
    wait_for(lambda: len(jobs(cluster)) == 3)
    rebooted = repaired_nodes(cluster)
    waiting = sorted(set(broken) - set(rebooted))
    come_back(cluster, rebooted[0])
    wait_for(lambda: "opened" in lease(cluster)["metadata"]["annotations"]["draino/repairs"])
    first.kill()
    for node in rebooted:
        cluster.delete_node(node)

    # Neither a higher limit nor the passing of time closes it.
    second = started(
        cluster, draino, "--policies", "--max-repaired=9", "--max-repaired-within=1s", env=SHORT_LEASE
    )
    wait_for(lambda: second.metric("draino_repair_breakers_open") == 1)
    plugin.await_wait(waiting[0], "kubectl draino resume --repairs")
    assert plugin.json("status")["openBreakers"] == ["*"]
    plugin("drain", planned, "--until=repaired")
    wait_for(lambda: tried(cluster, planned))
    assert [tried(cluster, node) for node in waiting] == [[], []]

    assert "add --repairs" in plugin("resume").stdout
    assert "The leader has seen it" in plugin("resume", "--repairs").stdout
    wait_for(lambda: all(tried(cluster, node) for node in waiting))
    assert second.metric("draino_repair_breakers_open") == 0


def test_a_policy_has_a_breaker_of_its_own(cluster, draino, repairs):
    first, second = cluster.add_nodes(2, labels=METAL)
    other = cluster.add_node("other", labels={"pool": "other"})
    repairs("metal", **REBOOT, maxRepaired=1)
    repairs("other", **REBOOT)
    draino("--policies", BROKEN)
    cluster.set_condition(first, BROKEN)
    come_back(cluster, first)
    for node in (second, other):
        cluster.set_condition(node, BROKEN)
    await_event(cluster, second, "DrainHeld", "policy metal's maxRepaired=1 allows 1")
    wait_for(lambda: tried(cluster, other))
    assert tried(cluster, second) == []
