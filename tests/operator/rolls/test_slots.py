"""What counts against a roll's limits, and when a roll gives its slot back."""

import threading

import pytest

from draino_py.sandbox import builders
from draino_py.sandbox.proxy import Rule
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.story import (
    BROKEN,
    NEVER_STOPS,
    PATCH,
    add_budget,
    add_cron_job,
    add_pod,
    add_pool,
    annotate_pod,
    await_event,
    await_phase,
    await_roll,
    await_running,
    await_state,
    await_uncordoned,
    break_in_order,
    catch_up,
    closed_window,
    cordoned,
    cordoned_among,
    given,
    heal,
    in_hand,
    jobs,
    join_pool,
    let_roll_act,
    pod_names,
    reasons,
    reboot_when_drained,
    results,
    roll_pool,
    terminating,
)

BY_ZONE = {"maxUnavailable": "100%", "stages": [{"name": "all", "oneAtATime": "zone"}]}


def add_zones(cluster):
    nodes = add_pool(cluster, 3)
    for node, zone in zip(nodes, "aab", strict=True):
        cluster.label(node, "zone", zone)
    return nodes


def test_no_turn_starts_while_a_node_of_another_zone_is_out_for_a_fault(cluster, draino):
    *zone_a, broken = add_zones(cluster)
    started(cluster, draino)
    break_in_order(cluster, broken)
    roll_pool(cluster, **BY_ZONE)
    await_state(cluster, "Rolling")
    let_roll_act(cluster)
    assert cordoned_among(cluster, zone_a) == []

    heal(cluster, broken)
    wait_for(lambda: cordoned_among(cluster, zone_a) == zone_a)


@pytest.mark.parametrize(
    "limit", [{"maxUnavailable": 1}, {"maxUnavailable": 2}, BY_ZONE], ids=["one", "two", "zone"]
)
def test_a_persons_cordon_counts_as_out_but_lets_one_turn_start(cluster, draino, limit):
    *zone_a, by_hand = add_zones(cluster)
    cluster.cordon(by_hand)
    started(cluster, draino)
    roll_pool(cluster, **limit)
    first = wait_for(lambda: cordoned_among(cluster, zone_a))[0]
    let_roll_act(cluster)
    assert in_hand(cluster) == [first]
    reboot_when_drained(cluster, first)
    [second] = set(zone_a) - {first}
    await_phase(cluster, second, "drained")


@pytest.mark.parametrize("obstacle", ["hold", "window"])
def test_a_turn_that_cannot_go_on_gives_the_only_slot_to_a_broken_node(
    cluster, draino, repair_jobs, obstacle
):
    first, *_, broken = add_pool(cluster, 4)
    add_pod(cluster, "web", first)
    budget = add_budget(cluster, "web", "web", minAvailable=1)
    add_cron_job(cluster, "patch")
    started(cluster, draino, "--max-cordoned=20%")
    roll_pool(cluster, steps=[PATCH], nodeNames=[first])
    await_phase(cluster, first, "draining")

    if obstacle == "hold":
        annotate_pod(cluster, "web", {"draino/hold": "true"})
    else:
        roll_pool(cluster, steps=[PATCH], nodeNames=[first], windows=[closed_window()])
    await_state(cluster, "Rolling")
    cluster.set_condition(broken, BROKEN)
    await_phase(cluster, broken, "drained")
    cluster.api.delete(budget)
    let_roll_act(cluster)
    assert (cordoned(cluster, first), pod_names(cluster), jobs(cluster)) == (False, ["web"], [])
    await_state(cluster, "Rolling")


def test_a_node_whose_pod_is_never_safe_to_evict_stays_in_service_and_the_pod_is_named(cluster, draino):
    node = cluster.add_node("node", labels={"pool": "web"})
    never = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
    cluster.create(builders.deployment("autoscaler", 1, annotations=never))
    [holder] = await_running(cluster, "autoscaler", 1)
    name = f"{cluster.namespace}/{holder['metadata']['name']}"
    cluster.add_node("spare")
    operator = started(cluster, draino)
    roll_pool(cluster)
    await_roll(cluster, "Progressing", name)
    let_roll_act(cluster)
    assert "CordonSucceeded" not in reasons(cluster, node)
    wait_for(lambda: operator.metric("draino_holding_pods", node=node, pod=name) == 1)


def test_a_roll_goes_on_by_itself_when_a_budget_opens_after_the_drains_deadline(cluster, draino, repair_jobs):
    [node] = add_pool(cluster, 1)
    add_pod(cluster, "web", node)
    budget = add_budget(cluster, "web", "web", minAvailable=1)
    add_cron_job(cluster, "patch")
    started(cluster, draino, "--max-grace-period=1s", "--eviction-headroom=1s")
    roll_pool(cluster, steps=[PATCH])
    await_event(cluster, node, "DrainStarting")
    await_uncordoned(cluster, node)
    await_state(cluster, "Rolling")
    assert pod_names(cluster) == ["web"]

    cluster.api.patch(budget, {"spec": {"minAvailable": 0}}, "merge")
    await_state(cluster, "Done")
    assert given(cluster, "patch") == [node]


def test_a_roll_goes_on_when_a_node_is_reclaimed_before_its_first_step(cluster, draino, plugin, repair_jobs):
    spot, second = add_pool(cluster, 2)
    add_pod(cluster, "slow", spot, annotations=NEVER_STOPS)
    add_cron_job(cluster, "patch")
    started(cluster, draino)
    roll_pool(cluster, steps=[PATCH])
    wait_for(lambda: terminating(cluster, "slow"))
    cluster.delete_node(spot)
    await_state(cluster, "Done")
    assert results(plugin) == {spot: "deleted", second: "done"}


def test_a_paused_roll_that_has_finished_no_node_does_not_throttle_a_live_one(cluster, draino):
    nodes = add_pool(cluster, 3)
    started(cluster, draino)
    roll_pool(cluster, "paused", paused=True, maxUnavailable=1)
    await_state(cluster, "Paused", "paused")
    roll_pool(cluster, "live", maxUnavailable=3)
    wait_for(lambda: cordoned_among(cluster, nodes) == nodes)


def test_two_new_nodes_replace_one_node_each_though_a_write_is_slow(cluster, draino, proxy):
    old = add_pool(cluster, 2)
    started(cluster, draino, via=proxy)
    roll_pool(cluster, until="Replaced", maxUnavailable=2)
    for node in old:
        await_phase(cluster, node, "drained")
    for node in old:
        cluster.delete_node(node)
    await_roll(cluster, "Progressing", ", ".join(old))

    may_land = threading.Event()
    pattern = "^(PATCH|PUT) .*/(nodes/new-|noderollruns/)"
    slow = proxy.add(Rule(pattern, times=1, before=lambda: may_land.wait(30)))
    join_pool(cluster, "new-2")
    wait_for(lambda: slow.hits)
    join_pool(cluster, "new-1")
    catch_up(cluster)
    may_land.set()
    assert await_state(cluster, "Done")["done"] == 2
