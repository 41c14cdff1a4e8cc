"""No node returns to service, or vanishes, behind the operator's back."""

import pytest

from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.story import (
    BROKEN,
    add_cron_job,
    annotations,
    await_event,
    await_healed,
    await_phase,
    await_step_started,
    catch_up,
    cordoned,
    heal,
    is_fenced,
    labels,
    let_finish,
    reboot,
    set_reason,
)

READ_ONLY = "ReadonlyFilesystem"
EXCLUDED = "node.kubernetes.io/exclude-from-external-load-balancers"
KEEP = ("cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt")


def reset(cluster, node):
    set_reason(cluster, node, READ_ONLY, "False", "FilesystemIsNotReadOnly")


def keeps(cluster, node):
    return [annotations(cluster, node).get(key) for key in KEEP]


def test_the_detectors_reset_counts_only_after_a_reboot(cluster, draino, policies):
    names = forgotten, measured, trusted = ("forgotten", "measured", "trusted")
    policies(trusted, triggers=[{"condition": READ_ONLY, "clearedBy": "Status"}])
    for node in names:
        reboot(cluster, cluster.add_node(node, labels={"pool": node}, conditions={READ_ONLY: "True"}))
    draino("--policies", READ_ONLY)
    for node in names:
        await_phase(cluster, node, "drained")
    reset(cluster, forgotten)
    reset(cluster, trusted)
    set_reason(cluster, measured, READ_ONLY, "False", "FilesystemRecovered")
    await_healed(cluster, trusted)
    await_healed(cluster, measured)
    await_event(cluster, forgotten, "DrainHeld", "node-problem-detector has restarted")
    assert cordoned(cluster, forgotten)
    reboot(cluster, forgotten)
    await_healed(cluster, forgotten)


def test_a_fault_that_is_reset_while_the_node_waits_for_its_cordon_is_not_forgotten(cluster, draino):
    names = forgotten, rebooted = ("forgotten", "rebooted")
    for node in names:
        held = {"draino/hold": "true"}
        reboot(cluster, cluster.add_node(node, annotations=held, conditions={READ_ONLY: "True"}))
    draino(READ_ONLY)
    await_event(cluster, rebooted, "DrainHeld")
    reboot(cluster, rebooted)
    for node in names:
        reset(cluster, node)
        cluster.annotate(node, "draino/hold", None)
    await_phase(cluster, forgotten, "drained")
    catch_up(cluster)
    assert (cordoned(cluster, forgotten), cordoned(cluster, rebooted)) == (True, False)


def test_autoscalers_leave_a_node_that_is_meant_to_return_and_may_take_any_other(
    cluster, draino, repairs, plugin
):
    add_cron_job(cluster, "mend", "never")
    plain, rolled, replaced = (cluster.add_node(name) for name in ("plain", "rolled", "replaced"))
    cluster.add_node("spare")
    node = cluster.add_node("node", labels={"pool": "metal"}, annotations={KEEP[0]: "false"})
    repairs("metal", repair={"steps": [{"name": "mend", "cronJob": "mend"}]})
    started(cluster, draino, "--policies")
    reboot(cluster, rolled)
    plugin("drain", rolled, "--until=rebooted")
    plugin("drain", "-l", f"kubernetes.io/hostname={replaced}")
    for each in (node, plain):
        cluster.set_condition(each, BROKEN)
    for each in (node, plain, rolled, replaced):
        await_phase(cluster, each, "drained")
    assert [keeps(cluster, each) for each in (node, rolled)] == [["true", "true"]] * 2
    assert [keeps(cluster, each) for each in (plain, replaced)] == [[None, None]] * 2

    await_step_started(cluster, node, "mend")
    heal(cluster, node)
    let_finish(cluster, "mend")
    reboot(cluster, rolled)
    for each in (node, rolled):
        await_healed(cluster, each)
    assert (keeps(cluster, node), keeps(cluster, rolled)) == (["false", None], [None, None])
    assert [key for key in labels(cluster, node) if key.startswith("draino")] == []


def test_a_hold_keeps_a_healed_node_cordoned_even_against_a_cancel(cluster, draino, plugin):
    node, asked = cluster.add_node("node", conditions={BROKEN: "True"}), cluster.add_node("asked")
    started(cluster, draino)
    plugin("drain", asked)
    for each in (node, asked):
        await_phase(cluster, each, "drained")
        cluster.annotate(each, "draino/hold", "true")
    heal(cluster, node)
    assert "stays cordoned" in plugin("cancel", asked).stdout
    for each in (node, asked):
        await_event(cluster, each, "DrainHeld", "draino/hold=true")
        assert cordoned(cluster, each)
        cluster.annotate(each, "draino/hold", None)
        await_healed(cluster, each)


@pytest.mark.parametrize("is_held", [True, False])
def test_an_uncordon_leaves_the_fence_of_a_dead_node_and_no_load_balancer_label(
    cluster, plane, draino, repairs, is_held
):
    add_cron_job(cluster, "off")
    cluster.add_node("spare")
    node = cluster.add_node("node", labels={"pool": "metal"}, conditions={"Ready": "Unknown"})
    repairs("metal", repair={"steps": [{"name": "off", "cronJob": "off", "fences": True}]})
    draino("--policies", "--exclude-from-load-balancers", "Ready=Unknown")
    wait_for(lambda: is_fenced(cluster, node))
    cluster.annotate(node, "draino/hold", str(is_held))
    plane.kubectl("uncordon", node)
    if is_held:
        wait_for(lambda: EXCLUDED not in labels(cluster, node))
    else:
        await_event(cluster, node, "CordonSucceeded", "Cordoned node again")
    catch_up(cluster)
    assert (is_fenced(cluster, node), cordoned(cluster, node)) == (True, not is_held)

    cluster.set_condition(node, "Ready")
    await_healed(cluster, node)
    assert (is_fenced(cluster, node), EXCLUDED in labels(cluster, node)) == (False, False)
