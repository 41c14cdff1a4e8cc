"""From 0.2.0, which had no NodeRollRun. Each sample is what it had stored when it was killed."""

import json
import re
from datetime import datetime, timedelta

import pytest

from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.operator.rolls.released_jobs import add_running_job, job_name
from tests.story import (
    LEASES,
    PATCH,
    REBOOT,
    ROLLS,
    ROOT,
    RUNS,
    add_cron_job,
    ago,
    await_roll,
    await_state,
    cordoned,
    cordoned_among,
    ever_cordoned,
    given,
    heal,
    jobs,
    let_finish,
    let_roll_act,
    reboot,
    report_rows,
    results,
    roll_pool,
    steps_on,
)

TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z")
NODES = FIRST, SECOND, THIRD = "node-1", "node-2", "node-3"


def as_of_now(text):
    """Moves a sample's times. Its past is squeezed into a moment, because its nodes are new."""
    captured, now = datetime.fromisoformat(json.loads(text)["capturedAt"]), ago()

    def moved(match):
        span = datetime.fromisoformat(match[0]) - captured
        span = span if span > timedelta() else span / 1000
        return f"{now + timedelta(milliseconds=20) + span:%Y-%m-%dT%H:%M:%S.%fZ}"

    return TIME.sub(moved, text)


def load(cluster, name):
    """Only its UIDs and times are new, and the names of Jobs, which follow from those."""
    text = (ROOT / f"tests/data/0.2.0/{name}.json").read_text()
    sample = json.loads(text)
    old = {node["metadata"]["name"]: node for node in sample["nodes"]}
    running = [job for job in sample["jobs"] if job["running"]]
    assert all(job_name(old[job["node"]]) == job["name"] for job in running)
    for node, stored in old.items():
        cluster.add_node(node, labels=stored["metadata"]["labels"])
        text = text.replace(stored["metadata"]["uid"], cluster.node(node)["metadata"]["uid"])

    sample = json.loads(as_of_now(text))
    for stored in sample["nodes"]:
        path = f"/api/v1/nodes/{stored['metadata']['name']}"
        patch = {"metadata": {"annotations": stored["metadata"].get("annotations")}, "spec": stored["spec"]}
        cluster.api.patch(f"{path}?fieldManager=draino", patch, "merge")
        cluster.api.patch(f"{path}/status", {"status": stored["status"]})
    roll = sample["roll"]
    cluster.api.create(ROLLS, roll | {"metadata": {"name": "patching"}})
    # A new object is at generation 1.
    status = re.sub(r'"observedGeneration": \d+', '"observedGeneration": 1', json.dumps(roll["status"]))
    cluster.api.patch(f"{ROLLS}/patching/status", {"status": json.loads(status)}, "merge")
    cluster.api.create(LEASES, {"metadata": {"name": "draino", "annotations": sample["leaseAnnotations"]}})
    for job in running:
        add_running_job(cluster, job["step"], job["node"])


@pytest.fixture
def upgrade(cluster, draino, repairs):
    def start_on(sample):
        load(cluster, sample)
        for name in ("patch", "reboot", "verify"):
            add_cron_job(cluster, name)
        repairs("web", repair={"steps": [REBOOT | {"timeout": "15m"}]})
        started(cluster, draino, "--policies")
        wait_for(lambda: cluster.api.get(RUNS)["items"], "a run")
        let_roll_act(cluster)

    return start_on


def reboot_after_its_job(cluster, *nodes):
    def has_finished(node):
        own = (
            job for job in jobs(cluster, "reboot") if job["metadata"]["annotations"]["draino/node"] == node
        )
        return any("completionTime" in job["status"] for job in own)

    for node in nodes:
        wait_for(lambda node=node: has_finished(node), f"the reboot Job of {node}")
        reboot(cluster, node)


def test_a_step_under_way_goes_on_with_its_job(cluster, plugin, upgrade):
    upgrade("mid-step")
    assert results(plugin) == {FIRST: "done", SECOND: "current", THIRD: "waiting"}
    let_finish(cluster, "reboot")
    reboot_after_its_job(cluster, SECOND, THIRD)
    await_state(cluster, "Done")
    assert [steps_on(cluster, node) for node in NODES] == [
        [],
        ["reboot", "verify"],
        ["patch", "reboot", "verify"],
    ]
    row = report_rows(plugin)[FIRST]
    assert (row["kernelBefore"], row["kernelAfter"]) == ("6.1", "6.2")


def test_a_soak_goes_on_with_the_same_canary(cluster, plugin, upgrade):
    upgrade("mid-soak")
    assert ever_cordoned(cluster, NODES) == []
    assert [node for node, row in report_rows(plugin).items() if row["canary"]] == [FIRST]
    roll_pool(cluster, revision="jan", steps=[PATCH], stages=[{"name": "canary", "count": 1, "soak": "1s"}])
    await_state(cluster, "Done")
    assert given(cluster, "patch") == [SECOND, THIRD]


def test_a_canary_that_goes_down_in_the_rest_of_its_soak_stops_the_roll(cluster, upgrade):
    upgrade("mid-soak")
    cluster.set_condition(FIRST, "Ready", "False")
    await_state(cluster, "NodeFailed")
    assert ever_cordoned(cluster, NODES) == []


def test_a_roll_that_had_stopped_at_a_check_stays_stopped_until_a_retry(cluster, plugin, upgrade):
    upgrade("stopped-at-a-check")
    await_state(cluster, "NodeFailed")
    assert (cordoned_among(cluster, NODES), jobs(cluster)) == ([FIRST], [])
    plugin("retry", FIRST)
    await_state(cluster, "Done")
    assert (given(cluster, "patch"), given(cluster, "verify")) == ([SECOND, THIRD], list(NODES))


def test_a_roll_that_had_stopped_at_a_deleted_node_stays_stopped_until_a_retry(cluster, plugin, upgrade):
    upgrade("stopped-at-a-deleted-node")
    await_state(cluster, "NodeFailed")
    assert results(plugin) == {FIRST: "done", SECOND: "deleted", THIRD: "waiting"}
    assert ever_cordoned(cluster, NODES) == []
    plugin("retry", "noderoll/patching")
    await_roll(cluster, "Complete")
    assert given(cluster, "patch") == [THIRD]


def test_an_earlier_revision_is_still_reported_and_is_not_rolled_again(cluster, plugin, upgrade):
    upgrade("earlier-revision")
    plugin("release", THIRD)
    await_state(cluster, "Done")
    assert results(plugin, "--revision=jan") == results(plugin) == dict.fromkeys(NODES, "done")
    roll_pool(cluster, revision="jan", steps=[PATCH])
    await_state(cluster, "Superseded")
    assert given(cluster, "patch") == [THIRD]


@pytest.mark.parametrize("whose", ["roll", "policy"])
@pytest.mark.parametrize("state", ["running", "finished"])
def test_a_step_that_served_both_a_fault_and_the_roll_is_not_repeated(cluster, upgrade, whose, state):
    upgrade(f"shared-step-of-the-{whose}-{state}")
    if state == "running":
        let_finish(cluster, "reboot")
        reboot_after_its_job(cluster, FIRST)
        heal(cluster, FIRST)
    else:
        let_finish(cluster, "verify")
    wait_for(lambda: cordoned(cluster, SECOND))
    assert steps_on(cluster, FIRST) == (["reboot", "verify"] if state == "running" else ["verify"])
    reboot_after_its_job(cluster, SECOND, THIRD)
    assert await_state(cluster, "Done")["done"] == 3
