"""What an engineer on call learns from one command."""

import json
import subprocess
from datetime import UTC, datetime, timedelta

from draino_py.core.values.times import format_time
from draino_py.sandbox import builders
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import COMMAND, started
from tests.helm.chart import Helm
from tests.story import (
    BROKEN,
    JOBS,
    MANIFESTS,
    PATCH,
    REBOOT,
    add_cron_job,
    add_pod,
    add_pool,
    await_event,
    await_roll,
    await_state,
    await_step_started,
    jobs,
    let_finish,
    reasons,
    reboot,
    reports,
    roll_pool,
)

SAYS = "disk sda: 3 bad blocks\n\x1b[31mgiving up"


def add_failing_job(cluster, name, **job):
    notes = {"run-seconds": "0", "exit-code": "3", "termination-message": SAYS}
    made = builders.cron_job(
        name, "draino-repair", annotations={f"sandbox.draino/{k}": v for k, v in notes.items()}
    )
    made["spec"]["jobTemplate"]["spec"] |= job
    made["spec"]["jobTemplate"]["spec"]["template"]["spec"]["restartPolicy"] = "OnFailure"
    cluster.api.delete(f"{JOBS.replace('jobs', 'cronjobs')}/{name}")
    cluster.create(made)


def test_a_failed_check_says_why_in_explain_and_the_reports_and_nowhere_else(
    cluster, draino, plugin, repair_jobs, history, receiver
):
    canary, *_ = add_pool(cluster, 4)
    add_cron_job(cluster, "patch")
    add_failing_job(cluster, "smoke", backoffLimit=0)
    operator = started(cluster, draino, "--history", receiver.flag)
    steps, stages = [PATCH | {"runOn": "Node"}], [{"name": "canary", "count": 1}]
    roll_pool(cluster, steps=steps, verify={"cronJob": "smoke"}, stages=stages)
    await_state(cluster, "NodeFailed")
    wait_for(lambda: [each for each in reports(cluster) if each["state"] == "quarantined"])

    for command in (("explain", canary), ("report", "patching"), ("history", canary)):
        said = plugin(*command).stdout
        assert "exited with code 3" in " ".join(said.split())
        assert "  disk sda: 3 bad blocks\n  \\x1b[31mgiving up" in said
    explained, report = plugin("explain", canary).stdout, plugin("report", "patching").stdout
    assert jobs(cluster, "verify")[0]["metadata"]["name"] in explained
    assert jobs(cluster, "patch")[0]["metadata"]["name"] not in explained, "a finished step's pod"
    assert report.count("It has stopped") == 1
    tables = report + plugin("status").stdout + cluster.plane.kubectl("get", "noderolls").stdout
    assert max(map(len, tables.splitlines())) <= 120

    assert "bad blocks" not in json.dumps(cluster.events(canary)) + operator.output() + repr(receiver.posts)
    assert [each for each in reasons(cluster, canary) if each.startswith(("Step", "Repair"))] == [
        "StepStarting",
        "StepSucceeded",
    ]
    labels = {"node": canary, "state": "quarantined", "reason": "quarantined", "cause": "canary"}
    assert operator.metric("draino_node_wait_seconds", **labels) is not None


def test_a_check_that_is_retried_until_its_timeout_says_why_too(cluster, draino, plugin, repair_jobs):
    [node] = add_pool(cluster, 1)
    add_cron_job(cluster, "patch")
    add_failing_job(cluster, "smoke", backoffLimit=6)
    started(cluster, draino)
    roll_pool(cluster, steps=[PATCH], verify={"cronJob": "smoke", "timeout": "8s"})
    await_state(cluster, "NodeFailed")
    last = plugin.row(node)["attempts"][-1]
    assert "exited with code 3" in last["note"]
    assert last["output"].startswith("disk sda")


def test_a_wait_says_what_a_step_still_lacks(cluster, draino, plugin, repairs):
    rebooted = cluster.add_node("rebooted", labels={"pool": "metal"})
    restarted = cluster.add_node("restarted", labels={"pool": "cloud"})
    add_cron_job(cluster, "reboot", seconds="never")
    add_cron_job(cluster, "restart", seconds="never")
    cluster.add_node("spare")
    started(cluster, draino, "--policies")
    repairs("metal", repair={"steps": [REBOOT]})
    repairs("cloud", repair={"steps": [{"name": "restart", "cronJob": "restart"}]})
    cluster.set_condition(rebooted, BROKEN)
    await_step_started(cluster, rebooted, "reboot")
    plugin.await_wait(rebooted, "needs the node to reboot")
    reboot(cluster, rebooted)
    assert "needs" not in plugin.await_wait(rebooted, f"but it has {BROKEN}=True")["waitsFor"]["detail"]

    cluster.set_condition(restarted, BROKEN)
    let_finish(cluster, "restart")
    plugin.await_wait(restarted, f"has run, but it has {BROKEN}=True")


def test_a_tenant_learns_whether_and_when_its_pod_moves(cluster, draino, plugin, repair_jobs):
    first, second = add_pool(cluster, 2)
    for name, node in (("a", first), ("b", second), ("idle", "spare")):
        add_pod(cluster, name, node)
    add_pod(cluster, "bare", "spare", owner=None)
    add_cron_job(cluster, "patch")
    started(cluster, draino)

    def explain(name):
        return plugin.json("explain", f"pod/{name}", "-n", cluster.namespace)

    assert (explain("idle")["moves"], explain("idle")["at"]) == (False, None)
    assert "check -n" in plugin.error("explain", "pod/idle")
    at = format_time(datetime.now(UTC) + timedelta(days=9))
    plugin("drain", "spare", f"--at={at}", "--reason=new disk")
    assert (explain("idle")["moves"], explain("idle")["at"]) == (True, at)
    assert "draino/notice" in plugin("explain", "pod/idle", "-n", cluster.namespace).stdout
    assert not explain("bare")["moves"]

    roll_pool(cluster, steps=[PATCH], stages=[{"name": "canary", "count": 1, "soak": "48h"}])
    await_roll(cluster, "Progressing", "soak")
    waiting = explain("b")
    assert (waiting["moves"], waiting["cause"]) == (True, "the roll patching")
    assert abs(datetime.fromisoformat(waiting["at"]) - datetime.now(UTC) - timedelta(hours=48)) < timedelta(
        hours=1
    )
    plugin("pause", "noderoll/patching")
    assert (explain("b")["at"], "paused" in explain("b")["detail"]) == (None, True)


def test_a_dry_run_and_plan_say_which_steps_would_run(cluster, draino, plugin, repairs):
    first, second = add_pool(cluster, 2)
    for name in ("reboot", "patch", "smoke"):
        add_cron_job(cluster, name)
    started(cluster, draino, "--policies", "--dry-run", "--max-cordoned=1", name="draino-dry-run")
    cluster.set_condition(second, BROKEN, "False")
    repairs("web", repair={"steps": [REBOOT, PATCH]}, verify={"cronJob": "smoke"})
    roll_pool(cluster, steps=[PATCH, REBOOT], stages=[{"name": "canary", "count": 1}])
    status = await_roll(cluster, "Failed", f"{first} in the stage canary (drain, patch, reboot, verify)")
    assert [each["name"] for each in status["nodes"]] == [first, second]
    assert plugin.problems("rolls", code=0) == ""

    planned = plugin.json("plan", f"--assume=pool=web:{BROKEN}")
    assert {row["name"]: (row["state"], row["steps"]) for row in planned["nodes"]} == {
        first: ("draining", ["reboot", "patch"]),
        second: ("held", ["reboot", "patch"]),
    }
    planned = plugin.json("plan", f"--assume=pool=web:{BROKEN}", "--max-cordoned=2")
    assert "held" not in [row["state"] for row in planned["nodes"]]

    cluster.set_condition(first, BROKEN)
    await_event(
        cluster,
        first,
        "DrainSucceeded",
        "would run the step reboot; if that fails, patch; and the check smoke",
    )
    assert jobs(cluster) == []


def test_plan_takes_the_flags_and_the_cron_jobs_of_a_rendered_chart(cluster, plugin, tmp_path):
    cluster.add_nodes(3, labels={"kubernetes.io/os": "linux"})
    values = ("--set=updates.enabled=true", "--set=extraArgs.max-cordoned=2")
    rendered = Helm(tmp_path)(
        "template", "draino", MANIFESTS / "helm/draino", "-n", "kube-system", *values
    ).stdout
    done = subprocess.run(
        [*COMMAND, "plan", "-f", "-", "-o", "json"],
        input=rendered,
        env=plugin.environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    planned = json.loads(done.stdout)
    [roll] = planned["rolls"]
    assert (roll["blockers"], len(roll["order"])) == ([], 3)
    assert "--max-cordoned=2" in [each["flag"] for each in planned["limits"]]
