"""`helm install` and `helm upgrade`, on a control plane where no other role could grant anything."""

import sys

import pytest

from draino_py.sandbox.cluster import Cluster
from draino_py.sandbox.control_plane import ControlPlane
from draino_py.sandbox.waiting import wait_for
from tests.helm.chart import CHART, OLD_CHART, OLD_VALUES, Helm, Refused
from tests.story import BROKEN, add_pod, await_phase, is_ready, labels, pod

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
