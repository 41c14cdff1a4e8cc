"""From fault to verified return on real nodes, with no person."""

import json
import re
from datetime import datetime
from itertools import groupby, pairwise
from operator import itemgetter

import pytest
import yaml

from draino_py.sandbox import builders
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import Plugin
from tests.real_nodes.installs import await_operator, operator_pods
from tests.real_nodes.workloads import Client, add_service, await_in_service, break_node, shell
from tests.story import (
    BROKEN,
    MANIFESTS,
    ROOT,
    add_pod,
    ago,
    apply_policy,
    apply_roll,
    await_event,
    await_phase,
    await_policy,
    await_roll,
    await_running,
    cordoned,
    is_fenced,
    jobs,
    pod,
    reports,
    set_reason,
)

pytestmark = pytest.mark.timeout(400)


@pytest.fixture
def repairs(cluster, install):
    kubectl = cluster.plane.kubectl
    install.apply_with_repairs()
    for example in (MANIFESTS / "repair/examples").glob("*.yaml"):
        kubectl("apply", "-f", example)
    await_operator(cluster)

    def apply(*steps, **spec):
        apply_policy(cluster.plane, "all", nodeSelector={}, repair={"steps": steps}, **spec)
        await_policy(cluster, "all")

    yield apply
    kubectl("delete", "drainpolicies,noderolls", "--all")
    kubectl("annotate", "nodes", "--all", "draino/incidents-")


def boot_of(cluster, node):
    return cluster.node(node)["status"]["nodeInfo"]["bootID"]


def test_the_manuals_policy_takes_a_fault_through_a_reboot_and_a_check_with_no_failed_request(
    cluster, repairs
):
    example = re.search("```yaml\n(.*?)```", (ROOT / "docs/tasks/repair.md").read_text(), re.DOTALL)[1]
    apply_policy(cluster.plane, "metal", **yaml.safe_load(example)["policies"]["all"])
    await_policy(cluster, "metal")
    add_service(cluster, 3, minAvailable=2)
    node = cluster.pods()[0]["spec"]["nodeName"]
    boot = boot_of(cluster, node)
    with Client(cluster) as client:
        break_node(cluster, node)
        wait_for(lambda: boot_of(cluster, node) != boot, "the reboot", 120)
        set_reason(
            cluster, node, BROKEN, "False", "KernelHasNoDeadlock"
        )  # As the detector does when it starts.
        await_event(cluster, node, "VerifySucceeded", timeout=90)
        await_in_service(cluster, node)
    assert client.failures == []
    [report] = wait_for(
        lambda: [each for each in reports(cluster) if each["state"] == "returned" and "steps" in each]
    )
    assert [(each["name"], each["result"]) for each in report["steps"]] == [
        ("reboot", "succeeded"),
        ("verify", "succeeded"),
    ]


@pytest.mark.installed_by("manifests")
def test_a_roll_reboots_every_node_with_no_failed_request_and_a_bad_revision_stops_at_the_canary(
    cluster, machines, repairs
):
    add_service(cluster, 3, minAvailable=2)
    boots = {node: boot_of(cluster, node) for node in machines}
    operators = {each["metadata"]["name"] for each in operator_pods(cluster)}
    canary = {"stages": [{"name": "canary", "count": 1, "soak": "1s"}]}
    reboot = {"name": "reboot", "cronJob": "reboot", "runOn": "Node", "reboots": True}
    with Client(cluster) as client:
        apply_roll(cluster.plane, revision="good", steps=[reboot], verify={"cronJob": "verify"}, **canary)
        await_roll(cluster, "Complete", "3 nodes done", timeout=300)
    assert client.failures == []
    assert not boots.items() & {node: boot_of(cluster, node) for node in machines}.items()
    assert operators.isdisjoint(each["metadata"]["name"] for each in operator_pods(cluster))
    rolled = sorted(Plugin(cluster.plane).json("report", "patching")["nodes"], key=itemgetter("startedAt"))
    assert all(earlier["endedAt"] <= later["startedAt"] for earlier, later in pairwise(rolled))
    assert all(each["kubeletAfter"] for each in rolled)

    cluster.create(builders.cron_job("broken", "draino-repair", **shell("exit 1")))
    patch = {"name": "patch", "cronJob": "verify", "runOn": "Node"}
    apply_roll(cluster.plane, revision="bad", steps=[patch], verify={"cronJob": "broken"}, **canary)
    status = await_roll(cluster, "Failed", "the check of its roll has failed", timeout=120)
    assert (status["stage"], status["waiting"], len(jobs(cluster, "patch"))) == ("canary", 2, 1)


@pytest.mark.installed_by("chart")
def test_a_roll_stops_at_the_first_node_whose_static_pod_does_not_come_back(cluster, machines, repairs):
    probe = {"readinessProbe": {"exec": {"command": ["test", "-e", "/tmp/ready"]}, "periodSeconds": 1}}
    mount = {"volumeMounts": [{"name": "disk", "mountPath": "/disk"}]}
    script = "trap exit TERM; [ -e /disk/.corrupt ] || touch /tmp/ready; sleep 3600 & wait"
    folders = [machine.disk / "static-pods" for machine in machines.values()]
    try:
        for folder in folders:
            volumes = [{"name": "disk", "hostPath": {"path": str(folder)}}]
            etcd = builders.pod("etcd", volumes=volumes, hostNetwork=True, **shell(script, **probe, **mount))
            etcd["metadata"]["namespace"] = cluster.namespace
            (folder / "etcd.json").write_text(json.dumps(etcd))
        await_running(cluster, "etcd", 3)
        for folder in folders:
            (folder / ".corrupt").touch()
        reboot = {"name": "reboot", "cronJob": "reboot", "runOn": "Node", "reboots": True}
        apply_roll(cluster.plane, "static", steps=[reboot], waitForSystemPods="5s")
        late = f"the static pod {cluster.namespace}/etcd-"
        status = await_roll(cluster, "Failed", late, name="static", timeout=120)
        assert (status["failed"], status["waiting"]) == (1, 2)
        # The roll takes the cheapest node first, which depends on where the operator's pods run.
        [node] = [each for each in machines if cordoned(cluster, each)]
        assert late + node in status["waitsFor"]
    finally:
        for folder in folders:
            (folder / "etcd.json").unlink(missing_ok=True)
    wait_for(lambda: not cluster.pods(app="etcd"), "the static pods to go", 60)
    # The manual's way to put a node back without its system pods.
    cluster.annotate(node, "draino/hold", "true")
    cluster.plane.kubectl("uncordon", node)
    wait_for(lambda: "draino/record" not in cluster.node(node)["metadata"].get("annotations", {}))
    cluster.annotate(node, "draino/hold", None)


@pytest.mark.installed_by("chart")
def test_a_pod_reads_its_notice_writes_a_checkpoint_and_its_node_is_drained_at_once(
    cluster, machines, install
):
    cluster.plane.kubectl("apply", "-f", MANIFESTS / "notice")
    install.apply()
    await_operator(cluster)
    node, disk = next(iter(machines)), next(iter(machines.values())).disk.parent / "checkpoints"
    disk.mkdir()
    disk.chmod(0o777)
    field = {"path": "evict-after", "fieldRef": {"fieldPath": "metadata.annotations['draino/evict-after']"}}
    volumes = [
        {"name": "notice", "downwardAPI": {"items": [field]}},
        {"name": "disk", "hostPath": {"path": str(disk)}},
    ]
    mounts = [{"name": each["name"], "mountPath": f"/{each['name']}"} for each in volumes]
    script = "until [ -s /notice/evict-after ]; do sleep 0.2; done; cp /notice/evict-after /disk/checkpoint"
    details = shell(script, volumeMounts=mounts) | {"volumes": volumes, "restartPolicy": "Never"}
    add_pod(cluster, "training", node, annotations={"draino/notice": "8m"}, **details)

    break_node(cluster, node)
    await_phase(cluster, node, "drained", timeout=120)
    assert datetime.fromisoformat((disk / "checkpoint").read_text()) > ago(minutes=-5)


@pytest.mark.installed_by("chart")
def test_a_node_that_loses_power_is_fenced_and_its_statefulset_pod_never_runs_twice(
    cluster, machines, repairs
):
    # A disk that every node shares. Each run of the pod writes its UID there, five times a second.
    disk = next(iter(machines.values())).disk.parent / "shared"
    disk.mkdir()
    disk.chmod(0o777)
    volume = {"volumes": [{"name": "disk", "hostPath": {"path": str(disk)}}]}
    mount = {"volumeMounts": [{"name": "disk", "mountPath": "/disk"}]}
    own = {"env": [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}]}
    script = "trap exit TERM; while :; do echo $POD >>/disk/writers; sleep 0.2; done"
    cluster.create(builders.statefulset("db", **shell(script, **mount, **own), **volume))
    # In place of a call to the machine's controller, it waits for our word that the power is off.
    confirm = shell("until [ -e /disk/$NODE_NAME.off ]; do sleep 0.2; done", **mount)
    cluster.create(builders.cron_job("power-off", "draino-repair", **confirm, **volume))
    repairs({"name": "power-off", "cronJob": "power-off", "fences": True}, evictStatefulsetPods=True)
    [first] = await_running(cluster, "db", 1)
    node = first["spec"]["nodeName"]

    machines[node].power_off()
    wait_for(
        lambda: [each for each in jobs(cluster, "power-off") if each["status"].get("ready")], "the step", 120
    )
    assert not is_fenced(cluster, node)
    assert pod(cluster, "db-0")["metadata"]["uid"] == first["metadata"]["uid"]
    (disk / f"{node}.off").touch()
    [second] = wait_for(
        lambda: [each for each in cluster.pods(app="db") if each["spec"].get("nodeName", node) != node],
        timeout=90,
    )
    await_running(cluster, "db", 1)

    machines[node].power_on()
    await_in_service(cluster, node)
    writers = [uid for uid, _ in groupby((disk / "writers").read_text().split())]
    assert writers == [first["metadata"]["uid"], second["metadata"]["uid"]]
