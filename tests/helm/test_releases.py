"""`helm install` and `helm upgrade`, on a control plane where no other role could grant anything."""

import gzip
import json
import re
import sys
from base64 import b64decode, b64encode

import pytest
import yaml

from draino_py.sandbox.cluster import Cluster
from draino_py.sandbox.control_plane import ControlPlane
from draino_py.sandbox.waiting import wait_for
from tests.helm.chart import CHART, OLD_CHART, OLD_VALUES, Helm, Refused
from tests.story import (
    BROKEN,
    ROOT,
    add_pod,
    await_crd,
    await_phase,
    await_state,
    closed_window,
    is_ready,
    labels,
    pod,
    reboot,
)

RESCHEDULER = [sys.executable, "-c", "from draino_py.cli.rescheduler import main; main()"]


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as plane:
        yield plane


@pytest.fixture(scope="module")
def session_cluster(plane):
    return Cluster(plane)


@pytest.fixture
def token():
    """There is no account until the test installs one."""


@pytest.fixture
def helm(plane, tmp_path):
    return Helm(tmp_path, plane.kubeconfig)


@pytest.fixture(autouse=True)
def no_roles_of_earlier_releases(plane):
    """They lie outside the release's namespace, and Helm would refuse to take them over."""
    kinds = "clusterroles,clusterrolebindings,roles,rolebindings"
    plane.kubectl("delete", kinds, "--all-namespaces", "--field-selector=metadata.name=nodes-draino")
    kinds = "validatingadmissionpolicies,validatingadmissionpolicybindings"
    plane.kubectl("delete", kinds, "--selector=app.kubernetes.io/managed-by=Helm", check=False)


@pytest.fixture(scope="module", autouse=True)
def crds(plane):
    """So that no upgrade here waits for the Job that applies them. test_example.py runs that."""
    plane.kubectl("apply", "-f", CHART / "crds")


def await_pods(plane, namespace, app, count, image="draino-py"):
    def settled():
        path = f"/api/v1/namespaces/{namespace}/pods"
        pods = plane.api.get(path, labelSelector=f"app.kubernetes.io/name={app}")["items"]
        return len(pods) == count and all(is_ready(p) and image_of(p) == image for p in pods) and pods

    return wait_for(settled, f"{count} pods of {app}", 60)


def image_of(pod):
    return pod["spec"]["containers"][0]["image"].partition(":")[0]


def run_as(pod, plane, draino, **options):
    """The kubelet is simulated, so the pod's command runs here, under the pod's account, on loopback."""
    token = plane.service_account_token(pod["metadata"]["namespace"], pod["spec"]["serviceAccountName"])
    arguments = [each for each in pod["spec"]["containers"][0]["command"][1:] if "--listen" not in each]
    return draino(*arguments, token=token, **options)


def test_an_installation_is_admitted_as_restricted_and_drains_a_node(cluster, plane, helm, draino):
    cluster.add_node("host")
    plane.kubectl("create", "namespace", "tools")
    modes = (f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn"))
    plane.kubectl("label", "namespace", "tools", *modes)
    flags = {"namespace": "tools", "require-capacity": None, "drained-label": ["a=b", "c=d"]}
    values = {"conditions": [BROKEN], "extraArgs": flags, "rescheduler": {"enabled": True}}

    installed = helm("install", "draino", CHART, "--namespace=tools", **values)

    assert installed.stderr == ""
    assert "kubectl draino -n tools --instance draino status" in installed.stdout
    run_as(await_pods(plane, "tools", "draino", 2)[0], plane, draino)
    [mover] = await_pods(plane, "tools", "draino-rescheduler", 1)
    run_as(mover, plane, draino, command=RESCHEDULER, listen_flag="--listen-address")
    node = cluster.add_node("node")
    add_pod(cluster, "work", node)
    cluster.set_condition(node, BROKEN)
    await_phase(cluster, node, "drained")
    assert pod(cluster, "work") is None
    wait_for(lambda: {"a", "c"} <= labels(cluster, node).keys(), "the hand-over")
    leases = "/apis/coordination.k8s.io/v1/namespaces/tools/leases"
    wait_for(lambda: len(plane.api.get(leases)["items"]) == 2, "both programs to lead")


def test_an_upgrade_from_the_old_chart_never_runs_both_programs(cluster, plane, helm, draino):
    cluster.add_node("host")
    namespace = cluster.namespace
    where, values = f"--namespace={namespace}", f"--values={OLD_VALUES}"
    helm("install", "nodes", OLD_CHART, where, values)
    await_pods(plane, namespace, "draino", 1, "planetlabs/draino")
    deployment = f"/apis/apps/v1/namespaces/{namespace}/deployments/nodes-draino"
    before = plane.api.get(deployment)

    with pytest.raises(Refused, match="is the Go program"):
        helm("upgrade", "nodes", CHART, where, "--reuse-values")
    helm("upgrade", "nodes", CHART, where, "--reuse-values", "--dry-run", image={"repository": "draino-py"})

    history = []
    pods = f"/api/v1/namespaces/{namespace}/pods"
    with plane.api.watch(pods, resourceVersion=plane.api.get(pods)["metadata"]["resourceVersion"]) as watch:
        assert helm("upgrade", "nodes", CHART, where, values).stderr == ""
        for event in watch:
            history.append((event["type"], image_of(event["object"])))
            if history[-1] == ("ADDED", "draino-py"):
                break
    assert ("DELETED", "planetlabs/draino") in history

    after = plane.api.get(deployment)
    assert after["metadata"]["uid"] == before["metadata"]["uid"]
    assert after["spec"]["selector"] == before["spec"]["selector"]
    [new] = await_pods(plane, namespace, "draino", 1)
    assert "cpu" not in new["spec"]["containers"][0]["resources"]["limits"]
    account = f"--as=system:serviceaccount:{namespace}:nodes-draino"
    assert plane.kubectl("auth", "can-i", "update", "nodes", account, check=False).stdout.strip() == "no"

    run_as(new, plane, draino)
    node = cluster.add_node("node", labels={"pool": "workers"})
    add_pod(cluster, "scratch", node, volumes=[{"name": "tmp", "emptyDir": {}}])
    cluster.set_condition(node, BROKEN)
    await_phase(cluster, node, "drained")
    assert pod(cluster, "scratch") is None


def documented_step(heading):
    section = (ROOT / "docs/tasks/migrating.md").read_text().partition(f"### {heading}\n")[2]
    return re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]


def store_beta_roles(plane, namespace):
    """As in a release from before Kubernetes 1.22. This server would not install one."""
    path = f"/api/v1/namespaces/{namespace}/secrets/sh.helm.release.v1.nodes.v1"
    secret = plane.api.get(path)
    release = json.loads(gzip.decompress(b64decode(b64decode(secret["data"]["release"]))))
    release["manifest"] = release["manifest"].replace(
        "authorization.k8s.io/v1", "authorization.k8s.io/v1beta1"
    )
    secret["data"]["release"] = b64encode(b64encode(gzip.compress(json.dumps(release).encode()))).decode()
    plane.api.replace(path, secret)


@pytest.mark.parametrize(
    ("installer", "upgrader", "options", "obstacles"),
    [
        ("3", "3", [], ["v1beta1"]),
        ("3", "4", [], ["v1beta1"]),
        ("3", "4", ["--server-side=true"], ["v1beta1"]),
        ("4", "4", [], ["rollingUpdate"]),
    ],
)
def test_the_documented_steps_clear_the_way_for_an_upgrade(
    cluster, plane, tmp_path, installer, upgrader, options, obstacles
):
    headings = {
        "v1beta1": "The release has `v1beta1` roles",
        "rollingUpdate": "Helm 4 refuses `rollingUpdate`",
    }
    cluster.add_node("host")
    namespace = cluster.namespace
    where, values = f"--namespace={namespace}", f"--values={OLD_VALUES}"
    Helm(tmp_path, plane.kubeconfig, installer)("install", "nodes", OLD_CHART, where, values)
    if "v1beta1" in obstacles:
        store_beta_roles(plane, namespace)
    helm = Helm(tmp_path, plane.kubeconfig, upgrader)

    for obstacle in obstacles:
        with pytest.raises(Refused, match=obstacle):
            helm("upgrade", "nodes", CHART, where, values, *options)
        helm.shell(
            documented_step(headings[obstacle]), plane.kubectl_path, RELEASE="nodes", NAMESPACE=namespace
        )
    helm("upgrade", "nodes", CHART, where, values, *options)

    [new] = await_pods(plane, namespace, "draino", 1)
    assert "cpu" not in new["spec"]["containers"][0]["resources"]["limits"]
    account = f"--as=system:serviceaccount:{namespace}:nodes-draino"
    assert plane.kubectl("auth", "can-i", "update", "nodes", account, check=False).stdout.strip() == "no"


def notes(helm, **values):
    done = helm("install", "notes", CHART, "--dry-run", conditions=[BROKEN], **values)
    return done.stdout.partition("\nNOTES:\n")[2]


def test_an_unknown_value_at_any_level_is_a_warning(helm):
    schema = json.loads((CHART / "values.schema.json").read_text())["properties"]
    # Beside a shipped roll it is refused, as it may be a window or a selector.
    sections = [name for name, rules in schema.items() if "roll" not in rules.get("properties", ["roll"])]

    said = notes(
        helm, surprise=1, podLabels={"surprise": "1"}, **{name: {"surprise": 1} for name in sections}
    )

    expected = ["surprise", *(f"{name}.surprise" for name in sections)]
    assert sorted(re.findall(r"WARNING: (\S+) is not a value", said)) == sorted(expected)


def test_no_value_of_the_schema_is_warned_of(helm):
    rest = {"nameOverride": "a", "fullnameOverride": "b", "priorityClassName": "c", "global": {"d": 1}}
    defaults = yaml.safe_load((CHART / "values.yaml").read_text()) | rest
    schema = json.loads((CHART / "values.schema.json").read_text())["properties"]
    for name, rules in schema.items():
        assert name in defaults
        assert all(key in defaults[name] for key in rules.get("properties", ()))

    assert "WARNING" not in notes(helm, **rest)


def test_the_notes_follow_a_list_of_flags(helm):
    flags = ["--dry-run", "--namespace", "locks", "--leader-election-token-name=gpu"]
    said = notes(helm, extraArgs=flags)
    assert "draino is a dry run" in said
    assert "kubectl draino -n locks --instance gpu status" in said


@pytest.mark.parametrize(
    ("values", "live"),
    [
        ({}, False),
        ({"dryRun": False}, True),
        ({"dryRun": False, "extraArgs": ["--dry-run"]}, False),
        ({"extraArgs": ["--no-dry-run"]}, True),
        ({"extraArgs": {"dry-run": False}}, True),
    ],
)
def test_the_notes_say_whether_the_rescheduler_is_live(helm, values, live):
    assert ("The rescheduler is live" in notes(helm, rescheduler={"enabled": True, **values})) == live


ROLL = {"nodeSelector": {"matchLabels": {"pool": "web"}}, "until": "Rebooted", "revision": "1"}


@pytest.mark.parametrize(("version", "is_dry_run"), [("4", False), ("4", True), ("3", False)])
def test_an_upgrade_that_waits_succeeds_while_its_roll_waits(
    cluster, plane, draino, tmp_path, version, is_dry_run
):
    helm, where = Helm(tmp_path, plane.kubeconfig, version), f"--namespace={cluster.namespace}"
    cluster.add_nodes(2, labels={"pool": "web"})
    values = {"conditions": [BROKEN], "dryRun": is_dry_run, "replicaCount": 1}
    helm("install", "nodes", CHART, where, **values)
    run_as(await_pods(plane, cluster.namespace, "draino", 1)[0], plane, draino)
    roll = ROLL | {"windows": [closed_window()]}
    helm("upgrade", "nodes", CHART, where, "--wait", "--timeout=30s", rolls={"patching": roll}, **values)
    await_state(cluster, "DryRun" if is_dry_run else "Rolling")


def test_the_manuals_commands_wait_for_the_end_of_a_roll(cluster, plane, helm, draino):
    node, _ = cluster.add_node("node", labels={"pool": "web"}), cluster.add_node("spare")
    values = {"conditions": [BROKEN], "rolls": {"patching": ROLL | {"revision": "2027-01"}}}
    helm("install", "nodes", CHART, f"--namespace={cluster.namespace}", **values)
    run_as(await_pods(plane, cluster.namespace, "draino", 2)[0], plane, draino)
    [commands] = re.findall(
        "```sh\n(kubectl wait.*?)```", (ROOT / "docs/reference/noderoll.md").read_text(), re.DOTALL
    )
    await_phase(cluster, node, "drained")
    with pytest.raises(Refused, match="timed out"):
        helm.shell(commands.replace("72h", "1s"), plane.kubectl_path)
    reboot(cluster, node)
    helm.shell(commands.replace("72h", "30s"), plane.kubectl_path)


@pytest.mark.parametrize("version", ["3", "4"])
def test_an_upgrade_that_brings_the_first_roll_says_what_to_apply_first(cluster, plane, tmp_path, version):
    helm, where = Helm(tmp_path, plane.kubeconfig, version), f"--namespace={cluster.namespace}"
    helm("install", "nodes", CHART, where, conditions=[BROKEN])
    plane.kubectl("delete", "crd", "noderolls.draino.dev")
    try:
        with pytest.raises(Refused, match="no NodeRoll resource yet") as refusal:
            helm("upgrade", "nodes", CHART, where, conditions=[BROKEN], rolls={"patching": ROLL})
        command = re.search("`(.*)`", str(refusal.value))[1].replace("CHART", str(CHART))
        helm.shell(command, plane.kubectl_path)
        await_crd(plane, "noderolls.draino.dev")
        helm("upgrade", "nodes", CHART, where, conditions=[BROKEN], rolls={"patching": ROLL})
    finally:
        plane.kubectl("apply", "-f", CHART / "crds")
