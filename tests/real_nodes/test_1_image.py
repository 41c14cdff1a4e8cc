"""The image runs as it is shipped. This file comes first, while the operator is still in dry run."""

import json
import re
import subprocess
import time
from pathlib import Path

import pytest

from draino_py.sandbox.waiting import wait_for
from tests.real_nodes.installs import FOLDER, OPERATOR, RELEASE, await_operator
from tests.story import MANIFESTS, await_event, cordoned, holder

LEASE = "draino-dry-run"


def inside(cluster, pod, *command):
    return cluster.plane.kubectl(
        "-nkube-system", "exec", pod["metadata"]["name"], "--", *command, check=False
    )


def test_it_runs_unprivileged_on_its_own_token_and_stops_at_once(cluster, install):
    install.apply_as_shipped()
    leader = await_operator(cluster, LEASE)
    assert leader["status"]["containerStatuses"][0]["restartCount"] == 0
    assert leader["spec"]["containers"][0]["image"] == OPERATOR
    assert "@sha256:" in OPERATOR
    assert inside(cluster, leader, "sh", "-c", "id -u; id -g").stdout.split() == ["100", "101"]
    assert "Read-only file system" in inside(cluster, leader, "touch", "/tmp/file").stderr
    cluster.set_condition("real-1", "ReadonlyFilesystem")
    await_event(cluster, "real-1", "CordonStarting")
    assert not cordoned(cluster, "real-1")

    status = inside(cluster, leader, "kubectl-draino", "plan", "ReadonlyFilesystem", "-o", "json")
    assert status.returncode == 0, status.stderr
    assert [row["name"] for row in json.loads(status.stdout)["nodes"]] == ["real-1"]

    # The kubelet restarts it in place, so the exit code stays to be read.
    path, identity = (
        f"/api/v1/namespaces/kube-system/pods/{leader['metadata']['name']}",
        holder(cluster, LEASE),
    )
    watch = (
        "import os, signal, time; print(time.time(), flush=True); os.kill(1, signal.SIGTERM); time.sleep(60)"
    )
    signalled = float(inside(cluster, leader, "python", "-c", watch).stdout)
    ended = time.time()  # The container's other processes end with its first.
    last = wait_for(lambda: cluster.api.get(path)["status"]["containerStatuses"][0]["lastState"])
    assert last["terminated"]["exitCode"] == 0
    assert ended - signalled < 2
    wait_for(lambda: holder(cluster, LEASE) not in (identity, "", None), "a new leader")


def test_the_rescheduler_starts_from_it(cluster):
    kubectl, name = cluster.plane.kubectl, "deployment/k8s-spot-rescheduler"
    kubectl("apply", "-f", MANIFESTS / "rescheduler")
    kubectl("-nkube-system", "set", "image", name, f"*={OPERATOR}")
    kubectl("-nkube-system", "rollout", "status", name, "--timeout=90s")
    wait_for(lambda: holder(cluster, "k8s-spot-rescheduler-dry-run"), "its Lease")
    kubectl("delete", "-f", MANIFESTS / "rescheduler" / "deployment.yaml")


@pytest.mark.xdist_group("manifests")
def test_our_layers_add_at_most_100_mb():
    sizes = json.loads((FOLDER / "images/sizes.json").read_text())
    assert 0 < sizes["whole"] - sizes["base"] <= 100e6


@pytest.mark.xdist_group("manifests")
def test_the_release_has_checksums_and_its_bill_of_materials_lists_every_requirement():
    checked = subprocess.check_output(["sha256sum", "--check", "SHA256SUMS"], cwd=RELEASE, text=True)
    others = sorted(each.name for each in RELEASE.iterdir() if each.name != "SHA256SUMS")
    assert checked.splitlines() == [f"{name}: OK" for name in others]
    assert [Path(name).suffix for name in others if name.startswith("draino")] == [".tgz", ".whl"]

    [bill] = RELEASE.glob("sbom-*.spdx.json")
    listed = {(each["name"], each.get("versionInfo")) for each in json.loads(bill.read_text())["packages"]}
    pins = re.findall(r"(?m)^(\S+)==(\S+) \\$", (RELEASE / "requirements.txt").read_text())
    assert "kopf" in dict(pins)
    assert set(pins) - listed == set()
