"""What the operator must still know after it was killed, even if its Lease has gone too."""

from draino_py.sandbox.proxy import Rule
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.story import (
    BROKEN,
    LEASES,
    PATCH,
    SHORT_LEASE,
    add_cron_job,
    add_pod,
    annotations,
    await_event,
    await_healed,
    await_phase,
    await_step_started,
    break_in_order,
    catch_up,
    heal,
    let_roll_act,
    reboot,
    record,
    repaired_nodes,
    reports,
    set_reason,
    writes,
)


def test_the_repair_breaker_stays_open_when_the_leader_and_its_lease_are_lost(
    cluster, draino, plugin, repairs
):
    first, second = cluster.add_nodes(2, labels={"pool": "web"})
    add_cron_job(cluster, "patch")
    repairs("web", repair={"steps": [PATCH]})
    flags = ("--policies", "--max-repaired=1")
    operator = started(cluster, draino, *flags)
    cluster.set_condition(first, BROKEN)
    await_step_started(cluster, first, "patch")
    heal(cluster, first)
    await_healed(cluster, first)
    operator.kill()
    cluster.api.delete(f"{LEASES}/draino")

    operator = started(cluster, draino, *flags)
    cluster.set_condition(second, BROKEN)
    await_event(cluster, second, "DrainHeld", "the repair breaker is open")
    wait_for(lambda: record(cluster, second).get("openBreakers"))
    operator.kill()
    cluster.api.delete(f"{LEASES}/draino")
    cluster.delete_node(first)  # Now only the node that waits knows.

    started(cluster, draino, *flags)
    plugin.await_wait(second, "the repair breaker is open")
    catch_up(cluster)
    assert second not in repaired_nodes(cluster)
    plugin("resume", "--repairs")
    wait_for(lambda: second in repaired_nodes(cluster))


def test_a_fault_that_waits_for_a_slot_outlives_the_detectors_reset_and_a_restart(cluster, draino):
    holder, waiting, rebooted = cluster.add_nodes(3)
    for node in (waiting, rebooted):
        reboot(cluster, node)
    operator = started(cluster, draino, "--max-cordoned=1")
    break_in_order(cluster, holder)
    for node in (waiting, rebooted):
        cluster.set_condition(node, BROKEN)
        await_event(cluster, node, "DrainHeld")
    catch_up(cluster)
    operator.stop()
    reboot(cluster, rebooted)
    for node in (waiting, rebooted):
        set_reason(cluster, node, BROKEN, "False", "KernelHasNoDeadlock")
    started(cluster, draino)
    await_phase(cluster, waiting, "drained")
    wait_for(lambda: not annotations(cluster, rebooted))
    assert "draino/faults" not in annotations(cluster, waiting)


def test_a_fault_that_matched_by_its_reason_outlives_another_reason_and_a_restart(cluster, draino, policies):
    node = cluster.add_node("node", labels={"pool": "gpu"}, annotations={"draino/hold": "true"})
    policies("gpu", triggers=[{"condition": "Sick", "reason": "Fatal"}])
    operator = started(cluster, draino, "--policies")
    set_reason(cluster, node, "Sick", "True", "Fatal")
    await_event(cluster, node, "DrainHeld")
    catch_up(cluster)
    operator.stop()
    change = {"conditions": [{"type": "Sick", "reason": "Harmless"}]}
    cluster.api.patch(f"/api/v1/nodes/{node}/status", {"status": change})
    cluster.annotate(node, "draino/hold", None)
    started(cluster, draino, "--policies")
    await_phase(cluster, node, "drained")


def test_the_report_names_a_pod_that_was_evicted_just_before_the_operator_was_killed(
    cluster, draino, proxy, history
):
    node = cluster.add_node("node")
    add_pod(cluster, "web", node)
    operator = started(cluster, draino, "--history", via=proxy, env=SHORT_LEASE)
    proxy.add(Rule("POST .*/eviction", after=operator.kill, times=1))
    cluster.set_condition(node, BROKEN)
    wait_for(lambda: operator.returncode is not None and not cluster.pods(node))
    started(cluster, draino, "--history", env=SHORT_LEASE)
    [report] = wait_for(lambda: [each for each in reports(cluster) if each["state"] == "drained"])
    assert (report["podsEvicted"], report["evicted"]) == (1, [f"{cluster.namespace}/web"])


def test_two_instances_do_not_undo_each_others_note_of_a_fault(plane, cluster, draino):
    node = cluster.add_node("node")
    reboot(cluster, node)
    draino(f"{BROKEN}=True,10m")
    draino("Other", "--leader-election-token-name=second")
    offset = plane.audit_offset()
    cluster.set_condition(node, BROKEN)
    wait_for(lambda: "draino/faults" in annotations(cluster, node))
    let_roll_act(cluster)
    assert len(writes(plane, offset, "nodes", node)) == 1
