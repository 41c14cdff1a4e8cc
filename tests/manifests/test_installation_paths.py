"""Both ways in: a fresh installation, and one over planetlabs/draino's."""

import json
import re

import pytest
import yaml

from draino_py.cli.draino_flags import parse_settings
from draino_py.sandbox import builders
from draino_py.sandbox.cluster import Cluster
from draino_py.sandbox.control_plane import ControlPlane
from draino_py.sandbox.waiting import wait_for
from tests.story import (
    MANIFESTS,
    ROOT,
    add_pod,
    await_event,
    await_phase,
    cordoned,
    is_ready,
    pod,
    terminating,
)

SHIPPED = [each for path in sorted(MANIFESTS.glob("*.yaml")) for each in yaml.safe_load_all(path.read_text())]
[DEPLOYMENT] = (each for each in SHIPPED if each["kind"] == "Deployment")
PROBES = {"startupProbe": "/healthz", "livenessProbe": "/healthz", "readinessProbe": "/readyz"}

OLD_INSTALLATION = """
apiVersion: v1
kind: ServiceAccount
metadata: {name: draino, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: draino}
rules:
  - {apiGroups: [""], resources: [events], verbs: [create, patch, update]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, update]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [endpoints], verbs: [get, create, update]}
  - {apiGroups: [apps], resources: [daemonsets, statefulsets], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: draino}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: draino}
subjects: [{kind: ServiceAccount, name: draino, namespace: kube-system}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: draino, namespace: kube-system}
spec:
  selector: {matchLabels: {component: draino}}
  template:
    metadata: {labels: {component: draino}}
    spec:
      serviceAccountName: draino
      containers:
        - name: draino
          image: planetlabs/draino
          command:
            - /draino
            - --evict-emptydir-pods=true
            - --node-label-expr=metadata.labels['pool'] == 'workers'
            - --drain-buffer
            - 5m
            - --max-grace-period=1m30s
            - --protected-pod-annotation=example.com/keep
            - KernelDeadlock
            - ec2-host-retirement=True,0s
          livenessProbe: {httpGet: {path: /healthz, port: 10002}}
"""


@pytest.fixture
def plane():
    """Each test installs into a control plane of its own, so the shared one is never touched."""
    with ControlPlane() as plane:
        yield plane


@pytest.fixture
def cluster(plane):
    return Cluster(plane)


@pytest.fixture
def token():
    """There is no account until the test installs one."""


def container_of(pod_spec):
    [container] = pod_spec["containers"]
    return container


def arguments_of(pod_spec):
    container = container_of(pod_spec)
    program, *arguments = *container["command"], *container.get("args", ())
    assert program == "/draino"
    return arguments


def await_replicas(plane, count):
    def settled():
        pods = plane.api.get("/api/v1/namespaces/kube-system/pods", labelSelector="component=draino")["items"]
        return len(pods) == count and all(map(is_ready, pods)) and [pods]

    return wait_for(settled, f"{count} pods of the Deployment", 60)[0]


def run_as(pod, plane, draino):
    """The kubelet is simulated, so the pod's command runs here, under the pod's account."""
    token = plane.service_account_token("kube-system", pod["spec"]["serviceAccountName"])
    return draino(*arguments_of(pod["spec"]), token=token)


def enforce_restricted(plane):
    plane.kubectl("label", "namespace", "kube-system", "pod-security.kubernetes.io/enforce=restricted")
    careless = json.dumps(builders.pod("careless"))

    def refused():
        create = ("create", "--namespace=kube-system", "--dry-run=server", "--filename=-")
        return (
            'violates PodSecurity "restricted' in plane.kubectl(*create, input=careless, check=False).stderr
        )

    wait_for(refused, "a careless pod to be refused")


def test_the_deployment_has_three_probes_no_cpu_limit_and_starts_as_a_dry_run():
    pod_spec = DEPLOYMENT["spec"]["template"]["spec"]
    container, settings = container_of(pod_spec), parse_settings(arguments_of(pod_spec), {})
    assert {probe: container[probe]["httpGet"] for probe in PROBES} == {
        probe: {"path": path, "port": settings.listen.port} for probe, path in PROBES.items()
    }
    assert "cpu" not in container["resources"]["limits"]
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert settings.dry_run


def test_the_memory_limit_fits_every_target_that_the_benchmark_holds_us_to():
    targets = re.findall(r"at most (\d+) MiB \|", (ROOT / "docs/reference/performance.md").read_text())
    limit = container_of(DEPLOYMENT["spec"]["template"]["spec"])["resources"]["limits"]["memory"]
    assert int(limit.removesuffix("Mi")) >= max(map(int, targets))


@pytest.mark.parametrize("how", ["--filename", "--kustomize"])
def test_a_fresh_installation_is_admitted_as_restricted_and_runs(cluster, plane, draino, how):
    cluster.add_nodes(DEPLOYMENT["spec"]["replicas"], "host")
    enforce_restricted(plane)

    applied = plane.kubectl("apply", how, MANIFESTS, "--output=json")

    def identities(objects):
        return sorted((o["kind"], o["metadata"].get("namespace", ""), o["metadata"]["name"]) for o in objects)

    assert identities(json.loads(applied.stdout)["items"]) == identities(SHIPPED)
    assert applied.stderr == ""
    replica = await_replicas(plane, DEPLOYMENT["spec"]["replicas"])[0]
    operator = run_as(replica, plane, draino)
    assert {operator.get(path)[0] for path in PROBES.values()} == {200}

    node = cluster.add_node("node")
    add_pod(cluster, "work", node)
    rule = parse_settings(arguments_of(replica["spec"]), {}).config.policy.triggers[0]
    cluster.set_condition(node, rule.type, rule.status)
    await_event(cluster, node, "DrainSucceeded", "(dry run)")
    assert not cordoned(cluster, node)
    assert not terminating(cluster, "work")


def test_an_old_installation_keeps_its_deployment_and_flags(cluster, plane, draino):
    cluster.add_node("host")
    plane.kubectl("apply", "--filename=-", input=OLD_INSTALLATION)
    [old] = await_replicas(plane, 1)
    image = container_of(DEPLOYMENT["spec"]["template"]["spec"])["image"]

    # The commands of docs/tasks/migrating.md.
    plane.kubectl("-n", "kube-system", "scale", "deployment/draino", "--replicas=0")
    await_replicas(plane, 0)
    plane.kubectl("apply", "-f", MANIFESTS / "rbac.yaml")
    plane.kubectl("-n", "kube-system", "set", "image", "deployment/draino", f"draino={image}")
    plane.kubectl("-n", "kube-system", "scale", "deployment/draino", "--replicas=1")

    [new] = await_replicas(plane, 1)
    assert container_of(new["spec"])["image"] == image
    assert arguments_of(new["spec"]) == arguments_of(old["spec"])
    account = "--as=system:serviceaccount:kube-system:draino"
    assert plane.kubectl("auth", "can-i", "update", "nodes", account, check=False).stdout.strip() == "no"

    unselected = cluster.add_node("unselected", conditions={"ec2-host-retirement": "True"})
    node = cluster.add_node("node", labels={"pool": "workers"})
    add_pod(cluster, "scratch", node, volumes=[{"name": "tmp", "emptyDir": {}}])
    add_pod(cluster, "kept", node, annotations={"example.com/keep": ""})
    run_as(new, plane, draino)
    cluster.set_condition(node, "ec2-host-retirement")
    await_phase(cluster, node, "drained")
    assert pod(cluster, "scratch") is None
    assert not terminating(cluster, "kept")
    assert not cordoned(cluster, unselected)
