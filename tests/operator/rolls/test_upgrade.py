"""From 0.1.0, which had no NodeRoll."""

import json
from functools import partial

import pytest

from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.operator.rolls.released_jobs import add_running_job
from tests.story import (
    BROKEN,
    MANIFESTS,
    ROLLS,
    ROOT,
    add_cron_job,
    ago,
    annotations,
    await_finished_jobs,
    await_phase,
    await_roll,
    complaints,
    install_base,
    jobs_run,
    reboot,
)


@pytest.fixture(params=["CRD", "role"])
def lacking(request, plane, cluster, running):
    """Returns a function that applies what was taken away."""
    restore = partial(install_base, plane)
    if request.param == "CRD":
        plane.kubectl("delete", "-f", MANIFESTS / "noderoll-crd.yaml")
    else:
        path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/draino"
        rules = [each for each in cluster.api.get(path)["rules"] if each["apiGroups"] != ["draino.dev"]]
        cluster.api.patch(path, {"rules": rules}, "merge")
    yield request.param, restore
    running.close()
    restore()


def add_released_nodes(cluster):
    """One is done, one is in its step, and one waits. Only their UIDs and times are new."""
    for line in (ROOT / "tests/data/0.1.0/nodes.jsonl").read_text().splitlines():
        metadata = (node := json.loads(line))["metadata"]
        if (name := metadata["name"]).startswith("roll-"):
            cluster.add_node(name, labels=metadata["labels"])
            yield name, node


def test_a_roll_that_it_left_goes_on_once_the_manifests_are_applied_and_repeats_no_node(
    cluster, plane, draino, plugin, repairs, lacking
):
    what, restore = lacking
    released = dict(add_released_nodes(cluster))
    began = f"{ago(seconds=-1):%Y-%m-%dT%H:%M:%S}"
    for name, node in released.items():
        notes = json.dumps(node["metadata"]["annotations"]).replace(
            node["metadata"]["uid"], cluster.node(name)["metadata"]["uid"]
        )
        notes = notes.replace("2026-12-29T17:48:38", began).replace("2026-12-29T17:58", "2099-12-29T17:58")
        patch = {"metadata": {"annotations": json.loads(notes)}, "spec": node["spec"]}
        cluster.api.patch(f"/api/v1/nodes/{name}?fieldManager=draino", patch, "merge")
        cluster.api.patch(
            f"/api/v1/nodes/{name}/status", {"status": {"nodeInfo": node["status"]["nodeInfo"]}}
        )
    add_cron_job(cluster, "reboot")
    add_running_job(cluster, "reboot", "roll-b")
    repairs(
        "roll", repair={"steps": [{"name": "reboot", "cronJob": "reboot", "runOn": "Node", "reboots": True}]}
    )
    operator = started(cluster, draino, "--policies")

    cluster.add_node("broken", conditions={BROKEN: "True"})
    await_phase(cluster, "broken", "drained")
    assert complaints(operator) == []
    if what == "CRD":
        assert "kubectl apply -f manifests/" in plugin.problems("rolls")
        assert "kubectl apply -f manifests/" in plugin.error("drain", "-l", "pool=roll")

    restore()
    [roll] = wait_for(lambda: cluster.api.get(ROLLS)["items"], timeout=70)
    await_roll(cluster, "Progressing", "roll-b", roll["metadata"]["name"])
    reboot(cluster, "roll-b")
    await_finished_jobs(cluster, 1)
    reboot(cluster, "roll-c")
    await_roll(cluster, "Complete", "3 nodes done", roll["metadata"]["name"])
    assert jobs_run(cluster) == [("reboot", "roll-c")]
    assert "draino/roll" not in annotations(cluster, "roll-c")
