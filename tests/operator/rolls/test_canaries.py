"""A bad patch stops at its canary, stages go in order, and a roll never loops."""

from datetime import timedelta

import pytest

from draino_py.sandbox import builders
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.remediator import REMEDIATIONS, install_remediator, step
from tests.story import (
    BROKEN,
    NEVER_STOPS,
    PATCH,
    REBOOT,
    add_cron_job,
    add_pod,
    add_pool,
    ago,
    annotations,
    await_finished_jobs,
    await_healed,
    await_phase,
    await_roll,
    await_state,
    await_step_started,
    await_uncordoned,
    catch_up,
    cordoned,
    cordoned_among,
    delete_roll,
    ever_cordoned,
    given,
    jobs,
    join_pool,
    let_finish,
    let_roll_act,
    let_stop,
    moment,
    pod_path,
    reboot,
    report_rows,
    results,
    roll_pool,
    terminating,
)

ASKS = "RebootRequired"
STANDING = {"onlyIf": [{"condition": ASKS}], "steps": [REBOOT]}


def canary(soak):
    return [{"name": "canary", "count": 1, "soak": soak}]


def await_patched(cluster, node):
    wait_for(lambda: node in given(cluster, "patch"), f"the patch of {node}")
    await_uncordoned(cluster, node)


def reboot_and_clear(cluster, node, jobs_so_far):
    await_finished_jobs(cluster, jobs_so_far)
    cluster.set_condition(node, ASKS, "False")
    reboot(cluster, node)
    await_uncordoned(cluster, node)


def test_a_canary_that_dies_in_its_soak_stops_the_roll_though_the_cloud_replaces_it(
    cluster, draino, plugin, repair_jobs
):
    first, *others = add_pool(cluster, 3)
    add_cron_job(cluster, "patch")
    started(cluster, draino)
    roll_pool(cluster, steps=[PATCH], stages=canary("2h"))
    await_patched(cluster, first)
    await_roll(cluster, "Progressing", "soak")

    cluster.set_condition(first, "Ready", "Unknown")
    catch_up(cluster)
    cluster.delete_node(first)
    join_pool(cluster, "new")
    await_state(cluster, "NodeFailed")
    let_roll_act(cluster)
    assert ever_cordoned(cluster, [*others, "new"]) == []
    row = report_rows(plugin)[first]
    assert (row["result"], row["canary"]) == ("failed", True)


def test_only_one_canary_that_is_deleted_while_healthy_is_replaced(cluster, draino, repair_jobs):
    first, second, third = add_pool(cluster, 3)
    add_cron_job(cluster, "patch")
    started(cluster, draino)
    roll_pool(cluster, steps=[PATCH], stages=canary("2h"))
    for node in (first, second):
        await_patched(cluster, node)
        await_phase(cluster, node, "soaking")
        assert annotations(cluster, node)["karpenter.sh/do-not-disrupt"] == "true"
        cluster.delete_node(node)
    await_state(cluster, "NodeFailed")
    assert ever_cordoned(cluster, [third]) == []


def test_a_canary_that_is_down_for_its_whole_soak_has_failed_though_it_recovers(
    cluster, draino, plugin, repair_jobs
):
    first, second = add_pool(cluster, 2)
    add_cron_job(cluster, "patch")
    started(cluster, draino)
    roll_pool(cluster, steps=[PATCH], stages=canary("3s"))
    await_patched(cluster, first)
    cluster.set_condition(first, "Ready", "False")
    went_down = ago()
    wait_for(lambda: ago(seconds=3.5) > went_down, "the time of the soak to be over")

    cluster.set_condition(first, "Ready")
    let_roll_act(cluster)
    assert ever_cordoned(cluster, [second]) == []
    await_state(cluster, "NodeFailed")
    assert results(plugin) == {first: "failed", second: "waiting"}

    plugin("retry", first)
    await_phase(cluster, first, "soaking")
    await_state(cluster, "Done")
    assert given(cluster, "patch") == [first, second]


def test_the_next_update_has_a_canary_and_a_soak_though_a_held_node_missed_the_last(
    cluster, draino, repair_jobs
):
    first, second, held = add_pool(cluster, 3)
    add_cron_job(cluster, "reboot")
    cluster.annotate(held, "draino/hold", "true")
    for node in (first, second, held):
        cluster.set_condition(node, ASKS)
    started(cluster, draino)
    roll_pool(cluster, **STANDING, maxUnavailable=2, stages=canary("2s"))
    reboot_and_clear(cluster, first, 1)
    reboot_and_clear(cluster, second, 2)
    await_healed(cluster, second)

    for node in (first, second):
        cluster.set_condition(node, ASKS)
    wait_for(lambda: len(jobs(cluster)) > 2)
    let_roll_act(cluster)
    assert given(cluster, "reboot") == [first, second, first]
    await_finished_jobs(cluster, 3)
    before_the_soak = ago()
    reboot_and_clear(cluster, first, 3)
    wait_for(lambda: cordoned(cluster, second))
    assert moment(cluster, second, "cordonedAt") >= before_the_soak + timedelta(seconds=2)


def test_a_roll_that_is_replaced_in_its_soak_goes_on_soaking(cluster, draino, repair_jobs):
    first, second = add_pool(cluster, 2)
    add_cron_job(cluster, "reboot")
    for node in (first, second):
        cluster.set_condition(node, ASKS)
    started(cluster, draino)
    roll_pool(cluster, **STANDING, stages=canary("2h"))
    reboot_and_clear(cluster, first, 1)
    await_roll(cluster, "Progressing", "soak")

    delete_roll(cluster)
    roll_pool(cluster, **STANDING, stages=canary("2h"))
    await_state(cluster, "Rolling")
    let_roll_act(cluster)
    assert (given(cluster, "reboot"), cordoned(cluster, second)) == ([first], False)
    await_roll(cluster, "Progressing", "soak")


@pytest.mark.parametrize("revision", ["feb", "jan"], ids=["with-a-new-revision", "alone"])
def test_new_steps_go_to_one_canary_though_three_nodes_were_draining(cluster, draino, repair_jobs, revision):
    first, *draining = add_pool(cluster, 4)
    add_pod(cluster, "on-the-canary", first)
    for node in draining:
        add_pod(cluster, f"on-{node}", node, annotations=NEVER_STOPS)
    add_cron_job(cluster, "patch")
    add_cron_job(cluster, "untried", "never")
    started(cluster, draino)
    spec = {"maxUnavailable": 3, "stages": [{"name": "canary", "count": 1}]}
    roll_pool(cluster, **spec, revision="jan", steps=[PATCH])
    wait_for(lambda: all(terminating(cluster, f"on-{node}") for node in draining))

    roll_pool(cluster, **spec, revision=revision, steps=[{"name": "untried", "cronJob": "untried"}])
    await_state(cluster, "Rolling")
    for node in draining:
        let_stop(cluster, f"on-{node}")
    wait_for(lambda: given(cluster, "untried") and not cluster.pods())
    let_roll_act(cluster)
    [tester] = given(cluster, "untried")
    assert (tester == first) == (revision == "feb")
    assert cordoned_among(cluster, [first, *draining]) == [tester]


def test_an_edit_of_a_steps_cron_job_gets_a_canary_of_its_own(cluster, draino, repair_jobs):
    first, *others = add_pool(cluster, 4)
    add_pod(cluster, "on-the-canary", first)
    for node in others:
        add_pod(cluster, f"on-{node}", node, annotations=NEVER_STOPS)
    add_cron_job(cluster, "patch")
    started(cluster, draino)
    roll_pool(cluster, maxUnavailable=3, stages=[{"name": "canary", "count": 1}], steps=[PATCH])
    wait_for(lambda: all(terminating(cluster, f"on-{node}") for node in others))

    notes = {"metadata": {"annotations": {"sandbox.draino/exit-code": "1"}}}
    path = "/apis/batch/v1/namespaces/draino-repair/cronjobs/patch"
    cluster.api.patch(path, {"spec": {"jobTemplate": {"spec": {"template": notes}}}})
    for node in others:
        let_stop(cluster, f"on-{node}")
    await_state(cluster, "NodeFailed")
    let_roll_act(cluster)
    [tester] = set(given(cluster, "patch")) - {first}
    assert cordoned_among(cluster, others) == [tester]


def add_servers_and_an_agent(cluster):
    """Returns their stages."""
    cluster.add_nodes(2, "server", labels={"pool": "web", "role": "server"})
    cluster.add_node("agent", labels={"pool": "web", "role": "agent"})
    add_cron_job(cluster, "patch")
    return [{"name": role, "nodeSelector": {"matchLabels": {"role": role}}} for role in ("server", "agent")]


@pytest.mark.parametrize("obstacle", ["hold", "emptyDir"])
def test_the_agents_wait_for_a_server_that_cannot_go_yet(cluster, draino, repair_jobs, obstacle):
    stages = add_servers_and_an_agent(cluster)
    if obstacle == "hold":
        cluster.annotate("server-2", "draino/hold", "true")
    else:
        add_pod(cluster, "cache", "server-2", volumes=[{"name": "cache", "emptyDir": {}}])
    started(cluster, draino)
    roll_pool(cluster, steps=[PATCH], stages=stages)
    await_patched(cluster, "server-1")
    await_healed(cluster, "server-1")
    let_roll_act(cluster)
    assert (given(cluster, "patch"), cordoned(cluster, "agent")) == (["server-1"], False)

    cluster.annotate("server-2", "draino/hold", None)
    cluster.api.delete(pod_path(cluster, "cache"))
    await_state(cluster, "Done")
    assert given(cluster, "patch") == ["server-1", "server-2", "agent"]


def test_allow_unfinished_lets_the_next_stage_begin_without_a_held_node(cluster, draino, repair_jobs):
    servers, agents = add_servers_and_an_agent(cluster)
    cluster.annotate("server-1", "draino/hold", "true")
    started(cluster, draino)
    roll_pool(cluster, steps=[PATCH], stages=[servers | {"allowUnfinished": 1}, agents])
    await_patched(cluster, "agent")
    cluster.annotate("server-1", "draino/hold", None)
    await_state(cluster, "Done")
    assert given(cluster, "patch") == ["server-2", "agent", "server-1"]


def test_a_node_that_asks_again_after_each_of_two_reboots_has_failed(cluster, draino, plugin, repair_jobs):
    [node] = add_pool(cluster, 1)
    add_cron_job(cluster, "reboot")
    cluster.set_condition(node, ASKS)
    started(cluster, draino)
    roll_pool(cluster, **STANDING)
    for number in (1, 2):
        reboot_and_clear(cluster, node, number)
        await_healed(cluster, node)
        cluster.set_condition(node, ASKS)
    wait_for(lambda: len(jobs(cluster)) > 2 or results(plugin) == {node: "failed"})
    assert given(cluster, "reboot") == [node, node]
    await_state(cluster, "NodeFailed")


def test_a_canary_does_not_soak_while_its_policy_is_invalid(cluster, draino, repair_jobs, policies):
    first, second = add_pool(cluster, 2)
    add_cron_job(cluster, "patch", seconds="never")
    policies("all", nodeSelector={}, triggers=[{"condition": "Sick", "message": "sick"}])
    started(cluster, draino, "--policies")
    # No edit makes a soak shorter than it was when the turn began.
    roll_pool(cluster, steps=[PATCH], stages=canary("1s"))
    await_step_started(cluster, first, "patch")
    roll_pool(cluster, steps=[PATCH], stages=canary("2h"))
    await_roll(cluster, "Progressing")
    let_finish(cluster, "patch")
    await_roll(cluster, "Progressing", "soaks until")
    policies("all", nodeSelector={}, triggers=[{"condition": "Sick", "message": "sick("}])
    roll_pool(cluster, steps=[PATCH], stages=canary("1s"))
    await_roll(cluster, "Progressing", f"{first} is a canary, and its soak begins again when the policy all")
    assert "soak-halted" in cluster.plane.kubectl("get", "noderolls").stdout
    policies("all", nodeSelector={}, triggers=[{"condition": "Sick", "message": "sick"}])
    await_step_started(cluster, second, "patch")


def test_an_edit_of_a_steps_template_gets_a_canary_of_its_own(plane, cluster, draino, repair_jobs):
    install_remediator(plane)
    first, *others = add_pool(cluster, 3)
    add_pod(cluster, "on-the-canary", first)
    for node in others:
        add_pod(cluster, f"on-{node}", node, annotations=NEVER_STOPS)
    started(cluster, draino)
    roll_pool(cluster, maxUnavailable=2, stages=[{"name": "canary", "count": 1}], steps=[step("first")])

    def end(node, succeeded):
        status = {"status": {"conditions": [builders.condition("Succeeded", succeeded)]}}
        cluster.api.patch(f"{REMEDIATIONS}/{node}/status", status, "merge")

    def remediated():
        return {each["metadata"]["name"] for each in cluster.api.get(REMEDIATIONS)["items"]} - {first}

    wait_for(lambda: cluster.api.find(f"{REMEDIATIONS}/{first}"))
    end(first, "True")
    wait_for(lambda: all(terminating(cluster, f"on-{node}") for node in others))
    template = f"{REMEDIATIONS.removesuffix('s')}templates/first"
    was = cluster.api.get(template)["spec"]
    try:
        cluster.api.patch(template, {"spec": {"template": {"spec": {"remediationStrategy": "bad"}}}}, "merge")
        for node in others:
            let_stop(cluster, f"on-{node}")
        [tester] = wait_for(remediated, timeout=60)
        end(tester, "False")
        await_state(cluster, "NodeFailed")
        let_roll_act(cluster)
        assert remediated() == {tester}
    finally:
        cluster.api.patch(template, {"spec": was}, "merge")
        cluster.api.delete(REMEDIATIONS)


def test_a_canary_stage_that_is_added_calls_back_a_node_that_is_draining(cluster, draino, repair_jobs):
    first, canary = add_pool(cluster, 2)
    cluster.label(canary, "canary", "yes")
    for node in (first, canary):
        add_pod(cluster, f"on-{node}", node, annotations=NEVER_STOPS if node == first else {})
    add_cron_job(cluster, "patch")
    draino(BROKEN)
    roll_pool(cluster, steps=[PATCH])
    await_phase(cluster, first, "draining")
    stage = {"name": "canary", "nodeSelector": {"matchLabels": {"canary": "yes"}}, "count": 1, "soak": "1h"}
    roll_pool(cluster, steps=[PATCH], stages=[stage])
    await_uncordoned(cluster, first)
    let_stop(cluster, f"on-{first}")
    await_roll(cluster, "Progressing", "soaks until")
    assert given(cluster, "patch") == [canary]
