"""A turn, a fault and a person's request meet on one node."""

import pytest

from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.story import (
    REBOOT,
    add_cron_job,
    add_pool,
    await_finished_jobs,
    await_healed,
    await_phase,
    await_state,
    await_uncordoned,
    cordoned,
    jobs_run,
    let_roll_act,
    reboot,
    reboot_when_drained,
    record,
    results,
    roll_pool,
    steps_on,
)

HANGS = {"steps": [REBOOT | {"timeout": "3s"}], "verify": {"cronJob": "verify"}}


@pytest.mark.parametrize("result", ["done", "waiting"])
def test_cancelling_a_technicians_drain_ends_only_that_request(cluster, draino, plugin, result):
    patched, current, unpatched = add_pool(cluster, 3)
    started(cluster, draino)
    roll_pool(cluster)
    reboot_when_drained(cluster, patched)
    await_phase(cluster, current, "drained")

    node = patched if result == "done" else unpatched
    plugin("drain", node, "--wait")
    plugin("cancel", node)
    await_healed(cluster, node)
    assert results(plugin) == {patched: "done", current: "current", unpatched: "waiting"}
    reboot_when_drained(cluster, current, unpatched)
    await_state(cluster, "Done")


def test_retry_undoes_a_cancel(cluster, draino, plugin):
    first, second = add_pool(cluster, 2)
    started(cluster, draino)
    roll_pool(cluster)
    await_phase(cluster, first, "drained")
    plugin("cancel", second)
    assert results(plugin)[second] == "withdrawn"
    plugin("retry", second)
    reboot_when_drained(cluster, first, second)
    await_state(cluster, "Done")


def test_cancel_asks_which_roll_when_a_node_is_due_in_several(cluster, draino, plugin):
    [node] = add_pool(cluster, 1)
    started(cluster, draino)
    for name in ("firmware", "kernel"):
        roll_pool(cluster, name, paused=True)
        await_state(cluster, "Paused", name)

    refusal = plugin.error("cancel", node)
    assert all(word in refusal for word in ("firmware", "kernel", "--roll"))
    plugin("cancel", node, "--roll=kernel")
    assert results(plugin, name="kernel") == {node: "withdrawn"}
    assert results(plugin, name="firmware") == {node: "waiting"}


@pytest.fixture
def dead(cluster, draino, repairs):
    """Returns a function that lets the first of two nodes die in its roll's reboot."""

    def let_die(power_cycle_exits):
        first, _ = add_pool(cluster, 2)
        add_cron_job(cluster, "reboot")
        add_cron_job(cluster, "verify")
        add_cron_job(cluster, "power-cycle", exit_code=power_cycle_exits)
        step = {"name": "power-cycle", "cronJob": "power-cycle", "reboots": True}
        repairs("web", triggers=[{"condition": "Ready", "status": "Unknown"}], repair={"steps": [step]})
        started(cluster, draino, "--policies")
        roll_pool(cluster, revision="jan", **HANGS)
        await_finished_jobs(cluster, 1)
        cluster.set_condition(first, "Ready", "Unknown")
        await_state(cluster, "NodeFailed")
        return first

    return let_die


def test_when_a_rolls_reboot_hangs_the_roll_stops_and_the_policy_repairs_the_node(cluster, plugin, dead):
    node = dead(power_cycle_exits="0")
    await_finished_jobs(cluster, 2)
    reboot(cluster, node)
    cluster.set_condition(node, "Ready")
    await_uncordoned(cluster, node)
    let_roll_act(cluster)
    assert jobs_run(cluster) == [("reboot", node), ("power-cycle", node), ("verify", node)]
    await_state(cluster, "NodeFailed")
    assert results(plugin) == {node: "failed", "node-2": "waiting"}


def test_cancel_starts_no_step_on_a_dead_node_and_retry_names_the_step_that_it_starts(cluster, plugin, dead):
    node = dead(power_cycle_exits="1")
    wait_for(lambda: record(cluster, node).get("quarantine"))
    roll_pool(cluster, revision="feb", **HANGS)
    await_state(cluster, "Rolling")
    let_roll_act(cluster)
    before = steps_on(cluster, node)

    assert "stays cordoned" in plugin("cancel", node).stdout
    let_roll_act(cluster)
    assert (steps_on(cluster, node), cordoned(cluster, node)) == (before, True)

    assert "power-cycle" in plugin("retry", node).stdout
    wait_for(lambda: steps_on(cluster, node) == [*before, "power-cycle"])
