"""A NodeRoll from `kubectl apply` to its report."""

import csv
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from draino_py.sandbox import builders
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.story import (
    BROKEN,
    PATCH,
    REBOOT,
    ROLLS,
    SHORT_LEASE,
    add_cron_job,
    add_lone_replica,
    add_pod,
    ago,
    annotations,
    apply_roll,
    await_event,
    await_finished_jobs,
    await_healed,
    await_phase,
    await_roll,
    await_running,
    await_step_started,
    catch_up,
    cordoned,
    in_hand,
    jobs,
    jobs_run,
    join_pool,
    let_finish,
    node_roll,
    pod_path,
    reasons,
    reboot,
    report_rows,
    results,
    set_kernel,
    unmarked,
)

WEB = {"matchLabels": {"pool": "web"}}


def test_a_staged_roll_goes_in_order_once_and_accounts_for_every_node(
    cluster, plane, draino, plugin, repair_jobs, history
):
    cluster.add_node("a-master", labels={"node-role.kubernetes.io/control-plane": ""})
    for name, zone in {"web-1": "b", "web-2": "b", "web-3": "a"}.items():
        cluster.add_node(name, labels={"pool": "web", "zone": zone})
    cluster.add_node("storage", labels={"pool": "storage"})
    cluster.add_node("held", annotations={"draino/hold": "true"})
    set_kernel(cluster, "web-1", "6.1")
    for name in ("patch", "ok-to-stop", "healthy"):
        add_cron_job(cluster, name)
    add_cron_job(cluster, "verify", "never")
    storage = {"name": "storage", "nodeSelector": {"matchLabels": {"pool": "storage"}}}
    stages = [
        {"name": "canary", "nodeSelector": WEB, "count": 1, "soak": "2s"},
        {"name": "web", "nodeSelector": WEB, "maxUnavailable": "100%", "oneAtATime": "zone"},
        storage | {"beforeDrain": {"cronJob": "ok-to-stop"}, "afterReturn": {"cronJob": "healthy"}},
    ]
    spec = {"revision": "jan", "steps": [PATCH], "verify": {"cronJob": "verify"}, "stages": stages}
    operator = started(cluster, draino, "--history")
    apply_roll(plane, **spec)

    wait_for(lambda: jobs(cluster, "verify"))
    newcomer = join_pool(cluster, "web-0")
    add_cron_job(cluster, "verify")
    set_kernel(cluster, "web-1", "6.2")
    let_finish(cluster, "verify")
    await_roll(cluster, "Progressing", "the stage canary soaks until")
    assert "canary   1/" in plane.kubectl("get", "noderolls").stdout
    cluster.delete_node(newcomer)
    await_event(cluster, "held", "DrainHeld", "draino/hold")
    wait_for(lambda: operator.metric("draino_noderoll_nodes", roll="patching", state="done") == 4, timeout=60)
    # Stages go in order, so the control plane waits too.
    assert list(results(plugin).items())[:4] == [
        ("a-master", "waiting"),
        ("held", "waiting"),
        (newcomer, "joined"),
        ("storage", "done"),
    ]
    plugin("release", "held")
    plane.kubectl("wait", "--for=condition=Complete", "noderoll/patching", "--timeout=60s")

    ran = jobs_run(cluster)
    assert [node for step, node in ran if step == "patch"] == [
        "web-1",
        "web-3",
        "web-2",
        "storage",
        "held",
        "a-master",
    ]
    assert [step for step, node in ran if node == "storage"] == [
        "before-drain",
        "patch",
        "verify",
        "after-return",
    ]
    rows = {
        row["node"]: row
        for row in csv.DictReader(plugin("report", "patching", "-o", "csv").stdout.splitlines())
    }
    assert [rows["web-1"][key] for key in ("stage", "kernelBefore", "kernelAfter")] == [
        "canary",
        "6.1",
        "6.2",
    ]
    assert ("soak=" in rows["web-3"]["waited"], "hold=" in rows["held"]["waited"]) == (True, True)
    assert {
        event["type"] for event in cluster.events("storage") if event["source"]["component"] == "draino"
    } == {"Normal"}
    assert plugin.json("history")["recurring"]["faults"] == []

    plane.kubectl("delete", "noderoll/patching")
    assert "6.1 -> 6.2" in plugin("report", "patching").stdout
    apply_roll(plane, **spec)
    assert await_roll(cluster, "Complete")["done"] == 6
    assert jobs_run(cluster) == ran
    assert all(unmarked(cluster, node) and not cordoned(cluster, node) for node in rows.keys() - {newcomer})


def test_the_report_still_says_who_missed_a_revision_once_the_next_has_been_rolled(
    cluster, plane, draino, plugin
):
    first, held = cluster.add_nodes(2)
    started(cluster, draino)
    plugin("hold", held, "--reason=a migration")
    apply_roll(plane, revision="jan")
    await_phase(cluster, first, "drained")
    assert "a migration" in plugin.json("report", "patching")["nodes"][0]["note"]
    assert f"To end it:   `kubectl draino release {held}`" in plugin("explain", held).stdout
    reboot(cluster, first)
    await_healed(cluster, first)
    assert "is out of the roll patching" in plugin("cancel", held).stdout
    assert "a migration" in plugin.json("report", "patching")["nodes"][0]["note"]

    plugin("release", held)
    apply_roll(plane, revision="feb")
    for node in (first, held):
        await_phase(cluster, node, "drained")
        reboot(cluster, node)
    await_roll(cluster, "Complete", "2 nodes done")
    assert results(plugin, "--revision=jan") == {held: "withdrawn", first: "done"}
    assert "a migration" in report_rows(plugin, "--revision=jan")[held]["note"]
    assert '"feb", "jan"' in plugin.error("report", "patching", "--revision=dec")


def test_doctor_names_a_condition_of_onlyif_that_no_node_reports(cluster, plane, plugin):
    cluster.add_node("node", conditions={"RebootRequired": "False"})
    apply_roll(plane, onlyIf=[{"condition": "RebootRequierd"}])
    assert 'no node reports the condition "RebootRequierd"' in plugin.problems("rolls")


def test_a_bad_canary_stops_the_roll_and_neither_a_retry_nor_a_fix_repeats_a_reboot_needlessly(
    cluster, plane, draino, plugin, repair_jobs, receiver
):
    first, second, third = cluster.add_nodes(3)
    add_cron_job(cluster, "reboot")
    add_cron_job(cluster, "verify", exit_code="1")
    operator = started(cluster, draino, receiver.flag, "Ready=False")
    spec = {"verify": {"cronJob": "verify"}, "maxUnavailable": 2, "stages": [{"name": "canary", "count": 1}]}
    apply_roll(plane, revision="1", steps=[REBOOT | {"timeout": "10s"}], **spec)

    # It goes down, and comes back too late. Its own downtime is no fault.
    await_finished_jobs(cluster, 1)
    cluster.set_condition(first, "Ready", "False")
    catch_up(cluster)
    # Had the downtime counted as a fault, that would be the first failure, and not the timeout.
    await_roll(cluster, "Failed", "did not come back")
    assert "did not come back" in plugin.json("report", "patching")["nodes"][0]["log"][0]["note"]
    reboot(cluster, first)
    cluster.set_condition(first, "Ready")
    [post] = wait_for(lambda: receiver.about("RollStopped"))
    assert post["nodes"] == [first]
    assert "It has stopped at node-1" in plane.kubectl("describe", "noderoll/patching").stdout
    assert operator.metric("draino_noderoll_failed", roll="patching") == 1

    plugin("retry", first)
    await_roll(cluster, "Stalled", "the check of its roll has failed")
    assert jobs_run(cluster) == [("reboot", first), ("verify", first)]
    assert plugin.json("report", "patching")["counts"].items() >= {"failed": 1, "waiting": 2}.items()

    # The fix comes from git, and the failed node gets it first.
    add_cron_job(cluster, "verify")
    add_cron_job(cluster, "patch")
    apply_roll(plane, revision="2", steps=[PATCH], **spec)
    await_roll(cluster, "Complete", "3 nodes done")
    patched = [node for step, node in jobs_run(cluster) if step == "patch"]
    assert (patched[0], sorted(patched)) == (first, [first, second, third])


def test_the_report_of_a_deleted_roll_lists_the_node_that_still_has_its_turn(cluster, plane, draino, plugin):
    first, second = cluster.add_nodes(2)
    started(cluster, draino)
    apply_roll(plane, until="Rebooted")
    await_phase(cluster, first, "drained")
    plane.kubectl("delete", "noderoll/patching")
    assert results(plugin) == {first: "current", second: "missed"}


def test_a_node_that_vanishes_stops_the_roll_even_if_no_leader_saw_it(cluster, plane, draino, plugin):
    first, second, third = cluster.add_nodes(3)
    operator = started(cluster, draino, env=SHORT_LEASE)
    apply_roll(plane)
    await_phase(cluster, first, "drained")
    operator.kill()
    cluster.delete_node(first)
    started(cluster, draino, env=SHORT_LEASE)
    await_roll(cluster, "Failed", "node-1: it was deleted during its turn")
    assert not cordoned(cluster, second)
    assert plugin.json("report", "patching")["nodes"][0]["result"] == "deleted"

    plugin("retry", "noderoll/patching")
    await_phase(cluster, second, "drained")
    plane.kubectl("delete", "noderoll/patching")
    catch_up(cluster)
    assert cordoned(cluster, second)
    reboot(cluster, second)
    await_healed(cluster, second)
    catch_up(cluster)
    assert reasons(cluster, third) == []


def test_a_replaced_node_keeps_its_slot_until_a_new_one_is_ready(cluster, plane, draino):
    first, second = cluster.add_nodes(2, labels={"pool": "web"})
    cluster.add_node("other")
    started(cluster, draino)
    apply_roll(plane, nodeSelector=WEB, until="Replaced")
    await_phase(cluster, first, "drained")
    assert "karpenter.sh/do-not-disrupt" not in annotations(cluster, first)
    cluster.delete_node(first)
    await_roll(cluster, "Progressing", "no new node is ready in place of node-1")
    join_pool(cluster, "new-1", conditions={"Ready": "False"})
    catch_up(cluster)
    assert not cordoned(cluster, second)
    cluster.set_condition("new-1", "Ready")
    await_phase(cluster, second, "drained")
    cluster.add_node("new-2", labels={"pool": "web"})
    cluster.delete_node(second)
    await_roll(cluster, "Complete", "2 nodes done")
    assert reasons(cluster, "new-1") == []


@pytest.mark.parametrize("exit_code", ["0", "1"])
def test_a_step_that_deletes_its_node_is_still_judged_by_the_next_leader(
    cluster, plane, draino, repair_jobs, exit_code
):
    first, second = cluster.add_nodes(2, labels={"pool": "web"})
    cluster.add_node("other")
    add_cron_job(cluster, "replace", "never", exit_code)
    operator = started(cluster, draino)
    apply_roll(plane, nodeSelector=WEB, until="Replaced", steps=[{"name": "replace", "cronJob": "replace"}])
    await_step_started(cluster, first, "replace")
    cluster.delete_node(first)
    join_pool(cluster, "new-1")
    await_roll(cluster, "Progressing", "node-1 is deleted, and the roll waits for the step replace")
    operator.stop()
    started(cluster, draino)
    let_finish(cluster, "replace")
    if exit_code == "0":
        await_phase(cluster, second, "drained")
    else:
        await_roll(cluster, "Failed", "exited with code 1")
        assert not cordoned(cluster, second)


def test_a_standing_roll_takes_the_nodes_that_ask_in_their_window_and_again_when_they_ask_again(
    cluster, plane, draino, repair_jobs
):
    first, second, quiet = cluster.add_nodes(3)
    add_cron_job(cluster, "reboot")
    started(cluster, draino, "--max-repaired=1", "--quarantine-after=2", "--max-unhealthy=1")
    spec = {"onlyIf": [{"condition": "RebootRequired"}], "steps": [REBOOT | {"timeout": "4s"}]}
    apply_roll(plane, **spec, windows=[f"{ago(days=3):%a} 10pm-11pm"])
    await_roll(cluster, "Complete", "No node shows")
    for node in (first, second):
        cluster.set_condition(node, "RebootRequired")
    await_roll(cluster, "Progressing", "outside roll patching's window")
    assert in_hand(cluster) == []

    apply_roll(plane, **spec)
    for number, node in enumerate((first, second, first), 1):
        cluster.set_condition(node, "RebootRequired")
        await_finished_jobs(cluster, number)
        cluster.set_condition(node, "RebootRequired", "False")
        reboot(cluster, node)
        wait_for(lambda node=node: not cordoned(cluster, node))
    await_roll(cluster, "Complete")
    assert jobs_run(cluster) == [("reboot", first), ("reboot", second), ("reboot", first)]

    cluster.set_condition(quiet, "RebootRequired")
    await_finished_jobs(cluster, 4)
    reboot(cluster, quiet)
    await_roll(cluster, "Failed", "it ran, but it still has RebootRequired=True")


def test_the_next_node_waits_until_what_was_evicted_is_ready_and_for_its_gate(
    cluster, plane, draino, repair_jobs
):
    first = cluster.add_node("node-1")
    slow = {"sandbox.draino/start-seconds": "never"}
    cluster.create(builders.deployment("web", 1, annotations=slow))

    def let_start():
        [waiting] = wait_for(
            lambda: [each for each in cluster.pods() if each["status"]["phase"] == "Pending"]
        )
        cluster.api.patch(
            pod_path(cluster, waiting["metadata"]["name"]),
            {"metadata": {"annotations": dict.fromkeys(slow, "0")}},
        )

    let_start()
    await_running(cluster, "web", 1)
    add_cron_job(cluster, "patch")
    add_cron_job(cluster, "ok-to-stop", exit_code="1")
    started(cluster, draino)
    spec = {
        "steps": [PATCH],
        "beforeDrain": {"cronJob": "ok-to-stop", "timeout": "3s"},
        "nodeNames": [first, "node-2"],
    }
    apply_roll(plane, **spec, revision="alone")
    await_roll(cluster, "Progressing", "no other node is ready, schedulable")

    second = cluster.add_node("node-2")
    apply_roll(plane, **spec, revision="together")
    wait_for(lambda: {node for _, node in jobs_run(cluster)} == {first, second}, "both to be asked")
    # The condition says so only while neither is being asked, which slow Jobs may never allow.
    wait_for(lambda: "beforeDrain says not yet" in str(await_roll(cluster, "Progressing")["nodes"]))
    assert "CordonSucceeded" not in reasons(cluster, first)
    cluster.annotate(second, "draino/hold", "true")
    add_cron_job(cluster, "ok-to-stop")
    await_phase(cluster, first, "settling")
    cluster.annotate(second, "draino/hold", None)
    wait_for(
        lambda: f"the ReplicaSet {cluster.namespace}/web-" in str(await_roll(cluster, "Progressing")["nodes"])
    )
    assert in_hand(cluster) == [first]
    let_start()
    await_event(cluster, second, "CordonSucceeded")


def test_a_node_that_is_held_before_its_gate_has_run_gives_its_turn_to_the_next(
    cluster, plane, draino, repairs
):
    first, second = cluster.add_nodes(2)
    never_starts = {"sandbox.draino/start-seconds": "never"}
    cluster.create(builders.cron_job("ok-to-stop", "draino-repair", annotations=never_starts))
    started(cluster, draino)
    apply_roll(plane, until="Rebooted", beforeDrain={"cronJob": "ok-to-stop"}, nodeNames=[first, second])
    wait_for(lambda: jobs(cluster))
    cluster.annotate(first, "draino/hold", "true")
    await_event(cluster, first, "StepNotStarted", "draino/hold")
    await_phase(cluster, second, "preparing")
    assert in_hand(cluster) == [second]


def test_commands_at_once_make_one_roll_and_overlapping_rolls_keep_each_others_limit(
    cluster, plane, draino, plugin
):
    nodes = cluster.add_nodes(4, labels={"pool": "web"})
    started(cluster, draino)
    with ThreadPoolExecutor() as threads:
        asked = threads.map(
            lambda each: plugin.json("drain", "-l", each, "--until=rebooted"), ["pool=web", "pool in (web)"]
        )
        [name] = {each["name"] for each in asked}
    apply_roll(plane, "wider", maxUnavailable=3)
    await_roll(cluster, "Progressing", f"roll {name}'s maxUnavailable=1", name="wider")
    assert in_hand(cluster) == nodes[:1]


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        ({"until": "Patched"}, "spec.until"),
        ({"nodeSelector": None}, "spec.nodeSelector: Required"),
        ({"maxUnavailable": 0}, "spec.maxUnavailable"),
        ({"maxUnavailable": "0%"}, "spec.maxUnavailable"),
        ({"nodeNames": []}, "at least 1 items"),
        ({"revision": 2027}, "spec.revision"),
        ({"until": "Rebooted", "steps": [PATCH]}, "steps run only with until: Repaired"),
        ({"stages": [{"name": "a", "soak": "2d"}]}, "the largest unit is h"),
        ({"stages": [{"name": "a"}, {"name": "a"}]}, "a name of its own"),
        ({"onlyIf": [{"condition": "A", "urgent": True}]}, "unknown field"),
    ],
)
def test_the_schema_refuses_what_it_can(plane, spec, advice):
    refused = plane.kubectl(
        "apply", "--dry-run=server", "-f-", input=json.dumps(node_roll(**spec)), check=False
    )
    assert advice in refused.stderr


def test_anything_else_that_is_wrong_names_its_field_and_takes_no_node(cluster, plane, draino, plugin):
    cluster.add_nodes(2)
    started(cluster, draino)
    wrong = {
        'spec.windows: "Caturday" is not a day': {"windows": ["Caturday 02:00-06:00"]},
        "spec.nodeSelector selects no node": {"nodeSelector": WEB},
        "spec.waitForAlerts: the operator has no Prometheus": {"waitForAlerts": [{"severity": "critical"}]},
        "spec.steps: the operator may not": {"steps": [PATCH]},
    }
    for number, (words, spec) in enumerate(wrong.items()):
        apply_roll(plane, f"wrong-{number}", **spec)
        await_roll(cluster, "Failed", words, f"wrong-{number}")
    assert "roll wrong-3: spec.steps" in plugin.problems("rolls")
    assert in_hand(cluster) == []


def test_a_dry_run_says_that_it_takes_no_node(cluster, plane, draino):
    cluster.add_nodes(2)
    draino("--dry-run", BROKEN)
    apply_roll(plane)
    await_roll(cluster, "Failed", "drop --dry-run")
    draino(BROKEN)
    await_phase(cluster, "node-1", "drained")


def test_a_dry_run_keeps_a_pause_in_the_status(cluster, plane, draino, plugin):
    cluster.add_nodes(2)
    draino("--dry-run", BROKEN)
    apply_roll(plane)
    await_roll(cluster, "Failed", "drop --dry-run")
    plugin("pause", "noderoll/patching")
    assert await_roll(cluster, "Failed")["pause"].startswith("since ")


def test_plan_shows_the_order_the_windows_and_all_that_would_block_and_writes_nothing(
    cluster, plane, draino, plugin, repair_jobs, tmp_path
):
    cluster.add_node("web-2", labels={"pool": "web"})
    add_lone_replica(cluster, "lone")
    cluster.add_node("a-master", labels={"node-role.kubernetes.io/control-plane": ""})
    add_pod(cluster, "bare", cluster.add_node("web-1", labels={"pool": "web"}), owner=None)
    add_pod(cluster, "training", cluster.add_node("gpu"), annotations={"draino/hold": "true"})
    started(cluster, draino)
    stages = [
        {"name": "canary", "nodeSelector": WEB, "count": 1, "soak": "2h", "oneAtATime": "zome"},
        {"name": "typo", "nodeSelector": {"matchLabels": {"a": "b"}}},
    ]
    roll = node_roll(steps=[PATCH | {"timeout": "50m"}], windows=["Sat 02:00-03:00"], stages=stages)
    roll["spec"]["waitForAlerts"] = [{"severity": "critical"}]
    (tmp_path / "roll.yaml").write_text(json.dumps(roll))

    [planned] = plugin.json("plan", "-f", tmp_path / "roll.yaml")["rolls"]
    assert [each["node"] for each in planned["order"]] == ["web-1", "gpu", "web-2", "a-master"]
    assert planned["estimate"]["windows"] == 3
    shown = plugin("plan", "-f", tmp_path / "roll.yaml").stdout
    for words in (
        "spec.steps: there is no CronJob",
        "(typo) selects no node",
        "has the label zome",
        "no Prometheus to ask",
        "/bare: unreplicated",
        "/training has draino/hold",
        "/lone can never allow",
    ):
        assert words in shown
    assert (cluster.api.get(ROLLS)["items"], in_hand(cluster)) == ([], [])
