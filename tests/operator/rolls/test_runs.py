"""A run's record: what `report` reads from it, how long it is kept, and what happens without it."""

import pytest

from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.story import (
    BROKEN,
    PATCH,
    REBOOT,
    RUNS,
    add_cron_job,
    add_pod,
    add_pool,
    ago,
    await_finished_jobs,
    await_healed,
    await_phase,
    await_roll,
    await_state,
    await_step_started,
    catch_up,
    delete_roll,
    given,
    heal,
    in_hand,
    install_base,
    jobs,
    jobs_run,
    join_pool,
    let_roll_act,
    pod_names,
    reasons,
    reboot,
    reboot_when_drained,
    report_rows,
    results,
    roll_pool,
    set_kernel,
)


def run_names(cluster):
    return sorted(each["metadata"]["name"] for each in cluster.api.get(RUNS)["items"])


def test_rolls_with_similar_names_share_no_results(cluster, draino, plugin, repair_jobs):
    [node] = add_pool(cluster, 1)
    add_cron_job(cluster, "patch")
    started(cluster, draino)
    roll_pool(cluster, "drain-and-patch", steps=[PATCH], paused=True)
    await_state(cluster, "Paused", "drain-and-patch")
    roll_pool(cluster, "drain-and-reboot")
    reboot_when_drained(cluster, node)
    await_state(cluster, "Done", "drain-and-reboot")
    assert results(plugin, name="drain-and-patch") == {node: "waiting"}

    roll_pool(cluster, "drain-and-patch", steps=[PATCH])
    await_state(cluster, "Done", "drain-and-patch")
    assert given(cluster, "patch") == [node]


def test_januarys_rows_stay_whole_after_february_and_january_is_not_rolled_again(cluster, draino, plugin):
    def roll_to(revision, kernel):
        roll_pool(cluster, revision=revision)
        for node in nodes:
            await_phase(cluster, node, "drained")
            set_kernel(cluster, node, kernel)
            reboot_when_drained(cluster, node)
        await_state(cluster, "Done")

    nodes = add_pool(cluster, 2)
    for node in nodes:
        set_kernel(cluster, node, "6.0")
    started(cluster, draino)
    roll_to("jan", "6.1")
    january = report_rows(plugin)
    assert [(row["kernelBefore"], row["kernelAfter"]) for row in january.values()] == [("6.0", "6.1")] * 2
    assert january[nodes[1]]["waited"]

    roll_to("feb", "6.2")
    assert report_rows(plugin, "--revision=jan") == january

    roll_pool(cluster, revision="jan")
    await_state(cluster, "Superseded")
    assert in_hand(cluster) == []


def test_the_report_outlives_the_nodes_and_the_roll(cluster, draino, plugin, repair_jobs):
    retried, cancelled = add_pool(cluster, 2)
    set_kernel(cluster, retried, "6.1")
    add_cron_job(cluster, "patch", exit_code="1")
    started(cluster, draino)
    roll_pool(cluster, revision="jan", steps=[PATCH])
    await_state(cluster, "NodeFailed")
    joined = join_pool(cluster, "joined")
    plugin("cancel", cancelled)
    add_cron_job(cluster, "patch")
    set_kernel(cluster, retried, "6.2")
    plugin("retry", retried)
    await_state(cluster, "NodesWithdrawn")

    delete_roll(cluster)
    for node in (retried, cancelled, joined):
        cluster.delete_node(node)
    catch_up(cluster)
    rows = report_rows(plugin, "--revision=jan")
    assert {node: row["result"] for node, row in rows.items()} == {
        retried: "done",
        cancelled: "withdrawn",
        joined: "joined",
    }
    assert (rows[retried]["kernelBefore"], rows[retried]["kernelAfter"]) == ("6.1", "6.2")
    failure, retry = rows[retried]["log"]
    [cancel] = rows[cancelled]["log"]
    assert [each["what"] for each in (failure, cancel, retry)] == ["failed", "cancelled", "retried"]
    assert failure["at"] <= cancel["at"] <= retry["at"]
    assert retry["by"] == cancel["by"] == "admin"


def test_old_runs_are_pruned_but_never_the_latest_of_a_live_roll(cluster, draino):
    [node] = add_pool(cluster, 1)
    started(cluster, draino, "--history-for=1s")
    for revision in ("jan", "feb"):
        roll_pool(cluster, revision=revision)
        reboot_when_drained(cluster, node)
        await_state(cluster, "Done")
    ended = ago()
    wait_for(lambda: ago(seconds=2) > ended, "both runs to be old")
    wait_for(lambda: "patching-1" not in run_names(cluster))
    catch_up(cluster)
    assert run_names(cluster) == ["patching-2"]

    delete_roll(cluster)
    wait_for(lambda: not run_names(cluster))


def test_a_roll_whose_run_is_deleted_stops_until_a_retry_and_repeats_no_node(cluster, draino, plugin):
    first, second = add_pool(cluster, 2)
    cluster.annotate(second, "draino/hold", "true")
    started(cluster, draino)
    roll_pool(cluster)
    reboot_when_drained(cluster, first)
    wait_for(lambda: await_state(cluster, "Rolling")["done"] == 1)
    cluster.api.delete(f"{RUNS}/patching-1", missing_ok=False)
    await_roll(cluster, "Failed")
    cluster.annotate(second, "draino/hold", None)
    let_roll_act(cluster)
    assert in_hand(cluster) == []

    plugin("retry", "noderoll/patching")
    reboot_when_drained(cluster, second)
    assert await_state(cluster, "Done")["done"] == 2


@pytest.fixture(params=["CRD", "role"])
def without_runs(request, plane, cluster, running):
    if request.param == "CRD":
        plane.kubectl("delete", "crd/noderollruns.draino.dev")
    else:
        path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/draino"
        rules = [each for each in cluster.api.get(path)["rules"] if each["resources"] != ["noderollruns"]]
        cluster.api.patch(path, {"rules": rules}, "merge")
    yield
    running.close()
    install_base(plane)


def test_without_the_resource_the_operator_repairs_but_starts_no_turn_and_says_what_to_apply(
    cluster, draino, repairs, without_runs
):
    healthy, broken = add_pool(cluster, 2)
    add_cron_job(cluster, "reboot")
    repairs("web", repair={"steps": [REBOOT]})
    started(cluster, draino, "--policies")
    roll_pool(cluster)
    await_state(cluster, "RunNotReady")
    await_roll(cluster, "Failed", "kubectl apply -f manifests/")

    add_pod(cluster, "web", broken)
    cluster.set_condition(broken, BROKEN)
    await_finished_jobs(cluster, 1)
    heal(cluster, broken)
    reboot(cluster, broken)
    await_healed(cluster, broken)
    assert (jobs_run(cluster), pod_names(cluster)) == ([("reboot", broken)], [])
    assert "CordonSucceeded" not in reasons(cluster, healthy)


def test_a_leader_that_cannot_read_the_runs_leaves_the_job_of_a_deleted_node(plane, cluster, draino, repairs):
    [node] = add_pool(cluster, 1)
    add_cron_job(cluster, "reboot")
    add_cron_job(cluster, "replace", "never")
    repairs("web", repair={"steps": [REBOOT]})
    operator = started(cluster, draino, "--policies")
    roll_pool(cluster, until="Replaced", steps=[{"name": "replace", "cronJob": "replace"}])
    await_step_started(cluster, node, "replace")
    # Only now, as its drain would wait for the step's pod if that had landed on it.
    broken = cluster.add_node("broken", labels={"pool": "web"})
    operator.stop()
    cluster.delete_node(node)
    path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/draino"
    rules = cluster.api.get(path)["rules"]
    cluster.api.patch(path, {"rules": [e for e in rules if e["resources"] != ["noderollruns"]]}, "merge")
    try:
        started(cluster, draino, "--policies")
        cluster.set_condition(broken, BROKEN)
        await_step_started(cluster, broken, "reboot")
        assert len(jobs(cluster, "replace")) == 1
    finally:
        cluster.api.patch(path, {"rules": rules}, "merge")
