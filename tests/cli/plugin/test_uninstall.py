from draino_py.sandbox.proxy import Rule
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import COMMAND, started
from tests.story import (
    BROKEN,
    REPORTS,
    add_cron_job,
    add_pod,
    annotations,
    apply_roll,
    await_finished_jobs,
    await_phase,
    catch_up,
    condition,
    heal,
    in_hand,
    jobs,
    labels,
    lease,
    reboot,
    reports,
    taints,
)

REBOOT = {"name": "reboot", "cronJob": "reboot", "runOn": "Node", "reboots": True}


def test_with_the_operator_gone_it_waits_for_a_step_and_a_new_install_resumes_nothing(
    cluster, plane, draino, plugin, repairs
):
    held, rolled, waiting = cluster.add_nodes(3, labels={"pool": "web"})
    unchecked = cluster.add_node("unchecked", labels={"pool": "metal"}, conditions={BROKEN: "True"})
    theirs = cluster.add_node("theirs", labels={"ours": "no"}, annotations={"draino/hold": "true"})
    add_pod(cluster, "training", held, annotations={"draino/hold": "true"})
    for node in (rolled, waiting):  # An empty node would go before the held one is asked.
        add_pod(cluster, f"on-{node}", node)
    for name in ("reboot", "verify"):
        add_cron_job(cluster, name)
    repairs("metal", verify={"cronJob": "verify"})
    flags = ("--policies", "--exclude-from-load-balancers", "--node-label-expr=metadata.labels.ours != 'no'")
    operator = started(cluster, draino, *flags)
    apply_roll(plane, nodeSelector={"matchLabels": {"pool": "web"}}, steps=[REBOOT])
    await_finished_jobs(cluster, 1)
    wait_for(lambda: taints(cluster, held))
    operator.stop()
    heal(cluster, unchecked)

    running = plugin.start([*COMMAND, "uninstall", "--yes"])
    assert f"waiting for the step on {rolled}" in running.stderr.readline()
    reboot(cluster, rolled)
    said = running.communicate(timeout=30)[0]
    assert f"Uncordoned {rolled}.\nunchecked stays cordoned: it has not passed its check." in said
    for node in (held, rolled, waiting, unchecked):
        assert (annotations(cluster, node), taints(cluster, node), condition(cluster, node)) == ({}, {}, None)
        assert labels(cluster, node).keys() == {"kubernetes.io/hostname", "kubernetes.io/os", "pool"}
    assert (annotations(cluster, theirs), jobs(cluster), lease(cluster)) == (
        {"draino/hold": "true"},
        [],
        None,
    )

    started(cluster, draino, *flags)
    catch_up(cluster)
    assert in_hand(cluster) == []


def test_it_ends_a_report_that_the_operator_makes_at_the_same_moment(
    cluster, plane, proxy, draino, plugin, history, tmp_path
):
    node = cluster.add_node("node", conditions={BROKEN: "True"})
    operator = started(cluster, draino, "--history")
    await_phase(cluster, node, "drained")
    wait_for(lambda: reports(cluster))
    operator.stop()
    [report] = cluster.api.get(REPORTS)["items"]
    cluster.api.delete(REPORTS)
    report["metadata"] = {"name": report["metadata"]["name"]}
    race = proxy.add(Rule("POST .*/drainreports", before=lambda: cluster.create(report), times=1))

    kubeconfig = plane.write_kubeconfig(tmp_path / "config", plane.admin_token, proxy.url)
    plugin("--kubeconfig", kubeconfig, "uninstall", "--yes")
    assert (race.hits, [each["state"] for each in reports(cluster)]) == (1, ["released"])


def test_a_node_in_a_rolls_reboot_stays_cordoned_without_its_check_though_the_leader_was_just_killed(
    cluster, plane, draino, plugin, repair_jobs
):
    rolled, _ = cluster.add_nodes(2)
    for name in ("reboot", "verify"):
        add_cron_job(cluster, name)
    lease_flags = ("--leader-election-lease-duration=5s", "--leader-election-renew-deadline=4s")
    operator = started(cluster, draino, *lease_flags)
    apply_roll(plane, steps=[REBOOT], verify={"cronJob": "verify"})
    await_finished_jobs(cluster, 1)
    operator.kill()
    reboot(cluster, rolled)
    assert plugin.json("uninstall", "--yes")["stayCordoned"] == {rolled: "it has not passed its check"}
