"""docs/example/, by Helm and by Kustomize: into an empty cluster, through a fault and a roll, and out."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from draino_py.cli.draino_flags import parse_settings
from draino_py.core.policy.permissions import optional_roles
from draino_py.sandbox.binaries import fetch
from draino_py.sandbox.cluster import Cluster
from draino_py.sandbox.control_plane import ControlPlane
from draino_py.sandbox.waiting import wait_for
from tests.helm.chart import CHART, Helm
from tests.story import (
    DEFAULTS,
    MANIFESTS,
    REPAIR_PODS,
    ROLLS,
    ROOT,
    await_healed,
    await_roll,
    cordoned,
    in_hand,
    jobs,
    lease,
    reboot,
    reports,
)

EXAMPLE = ROOT / "docs/example"
FAULT = "CperHardwareErrorFatal"


@pytest.fixture
def plane():
    """Each test installs into a control plane of its own."""
    with ControlPlane() as plane:
        yield plane


@pytest.fixture
def cluster(plane):
    return Cluster(plane)


@pytest.fixture
def token():
    """There is no account until the test installs one."""


def with_helm(plane, folder):
    """As a subchart, which needs all that a plain install does. Returns the command that removes it."""
    shutil.copytree(CHART, folder / "platform/charts/draino")
    chart = {"apiVersion": "v2", "name": "platform", "version": "1.0.0"}
    (folder / "platform/Chart.yaml").write_text(json.dumps(chart))
    helm, values = Helm(folder, plane.kubeconfig), yaml.safe_load((EXAMPLE / "values.yaml").read_text())
    helm("install", "draino", folder / "platform", "-n", "kube-system", draino=values)
    return lambda: helm("uninstall", "draino", "-n", "kube-system")


def with_kustomize(plane, folder):
    plane.kubectl("apply", "-k", EXAMPLE / "operator")
    plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
    plane.kubectl("apply", "-k", EXAMPLE / "fleet")
    kinds = (
        "deployments,poddisruptionbudgets,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings"
    )
    return lambda: plane.kubectl("delete", kinds, "--all-namespaces", "-l", "component=draino")


def as_users_see_it(cluster):
    def seen(node):
        metadata, types = node["metadata"], [each["type"] for each in node["status"]["conditions"]]
        return metadata["labels"], metadata.get("annotations", {}), node["spec"], sorted(types)

    return {each["metadata"]["name"]: seen(each) for each in cluster.api.get("/api/v1/nodes")["items"]}


def play_the_machine(cluster, node, condition):
    """No container runs here, so the test ends the reboot's pod and the check's."""

    def end(step):
        path = REPAIR_PODS
        [running] = wait_for(
            lambda: cluster.api.get(
                path, labelSelector=f"draino.dev/step={step}", fieldSelector="status.phase=Running"
            )["items"]
        )
        cluster.api.patch(
            f"{path}/{running['metadata']['name']}",
            {"metadata": {"annotations": {"sandbox.draino/run-seconds": "0"}}},
        )

    end("reboot")
    cluster.set_condition(node, condition, "False")
    reboot(cluster, node)
    end("verify")
    wait_for(lambda: not cordoned(cluster, node))


@pytest.mark.parametrize("install", [with_helm, with_kustomize])
def test_the_example_mends_a_node_rolls_another_and_leaves_nothing(
    plane, cluster, draino, plugin, tmp_path, install
):
    well = dict.fromkeys((FAULT, "ReadonlyFilesystem", "XfsShutdown", "RebootRequired"), "False")
    web = cluster.add_nodes(9, "web", labels={"pool": "web"}, conditions=well)
    database, other = (
        cluster.add_node("db", labels={"pool": "database"}, conditions=well),
        cluster.add_node("other", conditions=well),
    )
    before = as_users_see_it(cluster)
    remove = install(plane, tmp_path)
    spec = cluster.api.get("/apis/apps/v1/namespaces/kube-system/deployments/draino")["spec"]["template"][
        "spec"
    ]
    account = plane.service_account_token("kube-system", spec["serviceAccountName"])
    operator = draino(*spec["containers"][0]["command"][1:], token=account, env=dict.fromkeys(DEFAULTS, ""))
    await_roll(cluster, "Complete", name="reboots")
    assert plugin.json("doctor")["ok"]

    cluster.set_condition(database, FAULT)
    play_the_machine(cluster, database, FAULT)
    await_healed(cluster, database)
    for node in web[:2]:
        cluster.set_condition(node, "RebootRequired")
    [canary] = wait_for(lambda: [each for each in web if cordoned(cluster, each)])
    play_the_machine(cluster, canary, "RebootRequired")
    await_roll(cluster, "Progressing", "the stage canary soaks", "reboots")

    cluster.set_condition(other, FAULT)
    cluster.annotate(web[2], "draino/drain-request", "by the test")
    wait_for(lambda: len(in_hand(cluster)) == 3)  # With the canary, which soaks.
    assert plugin.json("uninstall")["uncordoned"] == [web[2]]
    assert cordoned(cluster, web[2])
    assert plugin.json("uninstall", "--yes")["stayCordoned"] == {other: f"it has {FAULT}=True"}
    before[other][2]["unschedulable"] = True
    wait_for(lambda: operator.metric("draino_nodes", state="held") == 1)
    assert (as_users_see_it(cluster), jobs(cluster), cluster.api.get(ROLLS)["items"]) == (before, [], [])

    operator.stop()
    remove()
    wait_for(
        lambda: (
            not (lease(cluster) or cluster.api.find("/api/v1/namespaces/kube-system/configmaps/draino-pause"))
        )
    )
    assert (
        f"Nothing else of draino's is left. Still cordoned: {other}." in plugin("uninstall", "--yes").stdout
    )
    assert {each["state"] for each in reports(cluster)} == {"returned", "released"}


def test_an_upgrade_brings_the_crds_up_to_date_by_a_job_that_may_touch_only_those(plane, cluster, tmp_path):
    cluster.add_node("host")
    helm, where = Helm(tmp_path, plane.kubeconfig, "4"), ("draino", CHART, "-n", "kube-system")
    helm("install", *where, conditions=[FAULT])
    plane.kubectl("delete", "crd/noderolls.draino.dev")
    plane.kubectl("annotate", "crd/drainpolicies.draino.dev", "draino.dev/schema=old", "--overwrite")
    with ThreadPoolExecutor() as threads:
        upgrade = threads.submit(helm, "upgrade", *where, "--timeout=60s", conditions=[FAULT])
        pods = "/api/v1/namespaces/kube-system/pods"
        [job] = wait_for(lambda: cluster.api.get(pods, labelSelector="job-name=draino-crds")["items"])
        # No container runs here, so its command runs beside the test, under its account.
        for name, text in cluster.api.get("/api/v1/namespaces/kube-system/configmaps/draino-crds")[
            "data"
        ].items():
            (tmp_path / name).write_text(text)
        login = plane.write_kubeconfig(
            tmp_path / "login", plane.service_account_token("kube-system", "draino-crds")
        )
        command = [sys.executable, *job["spec"]["containers"][0]["command"][1:-1], tmp_path]
        applied = subprocess.check_output(command, env={"KUBECONFIG": str(login)}, text=True)
        cluster.api.patch(
            f"{pods}/{job['metadata']['name']}",
            {"metadata": {"annotations": {"sandbox.draino/run-seconds": "0"}}},
        )
        upgrade.result()
    assert sorted(applied.split()[1::2]) == ["drainpolicies.draino.dev", "noderolls.draino.dev"]
    assert "draino-crds" not in plane.kubectl("get", "clusterroles").stdout
    assert "kind: Job" not in helm("upgrade", *where, "--dry-run=server", conditions=[FAULT]).stdout


@pytest.mark.sandbox
def test_both_forms_of_the_example_say_the_same(tmp_path):
    def specs(objects):
        kinds = ("DrainPolicy", "NodeRoll", "CronJob")
        return {
            (each["kind"], each["metadata"]["name"]): each["spec"]
            for each in objects
            if each["kind"] in kinds
        }

    kubectl = fetch("kubernetes-client", "1.34.3", "kubectl")["kubectl"]
    built = (
        subprocess.check_output([kubectl, "kustomize", EXAMPLE / each]) for each in ("operator", "fleet")
    )
    rendered = Helm(tmp_path).render("--include-crds", f"--values={EXAMPLE / 'values.yaml'}")
    assert specs(each for text in built for each in yaml.safe_load_all(text)) == specs(rendered)
    assert sum(each["kind"] == "CustomResourceDefinition" for each in rendered) == 4


@pytest.mark.sandbox
@pytest.mark.parametrize("tool", ["kustomize", "kubectl"])
def test_each_component_adds_its_flag_and_its_role_from_a_git_url(tmp_path, tool):
    features = ["policies", "history", "surge", "hand-over", "reserve", "pod-events"]
    shutil.copytree(MANIFESTS, tmp_path / "repository/manifests")
    for words in (
        "init -q -b main",
        "add .",
        "-c user.name=test -c user.email=test@example.com commit -qm test",
    ):
        subprocess.run(["git", "-C", tmp_path / "repository", *words.split()], check=True)
    url = f"file://{tmp_path}/repository//manifests"
    components = [
        f"{url}/{each}?ref=main"
        for each in ("live", *features, "capacity", "repair", "notice", "rescheduler")
    ]
    (tmp_path / "kustomization.yaml").write_text(
        json.dumps({"resources": [f"{url}?ref=main"], "components": components})
    )
    if tool == "kustomize":
        command = [fetch("kustomize", "5", "kustomize")["kustomize"], "build"]
    else:
        command = [fetch("kubernetes-client", "1.34.3", "kubectl")["kubectl"], "kustomize"]

    objects = list(yaml.safe_load_all(subprocess.check_output([*command, tmp_path])))
    [pod_spec] = (
        each["spec"]["template"]["spec"]
        for each in objects
        if (each["kind"], each["metadata"]["name"]) == ("Deployment", "draino")
    )
    settings = parse_settings(pod_spec["containers"][0]["command"][1:], {})
    assert (settings.dry_run, sorted(optional_roles(settings.config))) == (False, sorted(features))
    roles = {each["metadata"]["name"] for each in objects if each["kind"] == "ClusterRole"}
    assert roles >= {f"draino-{each}" for each in (*features, "capacity", "repair", "notice")}
