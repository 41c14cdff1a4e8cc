"""The demo: the real operator mends a node and stops a bad patch, under the shipped roles."""

import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from draino_py.sandbox import builders
from draino_py.sandbox.children import isolated_environment
from draino_py.sandbox.cluster import Cluster
from draino_py.sandbox.command import run_command
from draino_py.sandbox.control_plane import ControlPlane
from draino_py.sandbox.errors import SandboxError
from draino_py.sandbox.kubelet import EXIT_CODE, MESSAGE, RUN_SECONDS, START_SECONDS, STOP_SECONDS
from draino_py.sandbox.narrator import Narrator, pod_state
from draino_py.sandbox.operator_process import OperatorProcess
from draino_py.sandbox.waiting import wait_for

_MANIFESTS = Path(__file__).parents[2] / "manifests"
_ROLES = _MANIFESTS / "rbac.yaml"
_CONDITION = "KernelDeadlock"
_ARGS = ["--drain-buffer=0s", "--policies", "--history", _CONDITION]
_NODES = 10
_REPLICAS = 20
_KIND = {"apiVersion": "draino.dev/v1alpha1"}
_POLICY = {
    "nodeSelector": {},
    "repair": {"steps": [{"name": "reboot", "cronJob": "reboot", "runOn": "Node", "reboots": True}]},
    "verify": {"cronJob": "verify"},
}
_SAYS = {MESSAGE: "curl: (7) Failed to connect to 127.0.0.1 port 10256"}
_PATCH = {"name": "patch", "cronJob": "patch"}
_ROLL = {
    "nodeSelector": {},
    "until": "Repaired",
    "steps": [_PATCH],
    "stages": [{"name": "canary", "count": 1, "soak": "1h"}, {"name": "others", "maxUnavailable": "20%"}],
}


@dataclass(frozen=True, slots=True)
class _Story:
    cluster: Cluster
    operator: OperatorProcess
    narrator: Narrator

    def repair(self, node: str) -> None:
        cluster, heading = self.cluster, self.narrator.heading
        heading(f"{node} breaks. Its policy says: drain it as the budget allows, reboot it, check it.")
        cluster.set_condition(node, _CONDITION)
        self._await(node, "RepairStarting")
        left = {pod["metadata"]["labels"]["app"] for pod in cluster.pods(node=node)}
        self._expect(left == {"log-agent"}, f"only the DaemonSet's pod on {node}, not {left}")
        self._kubectl_draino("status", expect="the step reboot")
        # No container runs here, so the demo plays the machine.
        cluster.api.patch(f"/api/v1/nodes/{node}/status", {"status": {"nodeInfo": {"bootID": "second"}}})
        cluster.set_condition(node, _CONDITION, "False")
        self._await(node, "VerifySucceeded")
        self._await(node, "UncordonSucceeded")
        wait_for(lambda: _ready(cluster, "web") == _REPLICAS, "web to be whole again")

    def roll(self) -> None:
        cluster, heading = self.cluster, self.narrator.heading
        heading("A NodeRoll is applied: one canary, and then 20% at a time. Its patch breaks the check.")
        cluster.create(
            builders.cron_job(
                "smoke", "draino-repair", annotations={RUN_SECONDS: "1", EXIT_CODE: "1"} | _SAYS
            )
        )
        spec = _ROLL | {"revision": "2027-01", "verify": {"cronJob": "smoke"}}
        cluster.create({**_KIND, "kind": "NodeRoll", "metadata": {"name": "patching"}, "spec": spec})
        cluster.plane.kubectl("wait", "--for=condition=Failed", "noderoll/patching", "--timeout=60s")
        heading("$ kubectl get noderolls", cluster.plane.kubectl("get", "noderolls").stdout)
        self._kubectl_draino("report", "patching", expect=f"1 failed, {_NODES - 1} waiting")
        heading("The roll has stopped at its canary. No other node was touched.")
        wait_for(lambda: _ready(cluster, "web") == _REPLICAS, "web to be whole again")
        self.narrator.nodes("web")
        self._expect(
            self.operator.metric("draino_cordoned_nodes_total", result="succeeded") == 2, "two cordons in all"
        )

    def _kubectl_draino(self, *arguments: str, expect: str) -> None:
        plane = self.cluster.plane
        command = [
            sys.executable,
            "-m",
            "draino_py.cli.plugin",
            f"--kubeconfig={plane.kubeconfig}",
            *arguments,
        ]
        done = subprocess.run(
            command,
            capture_output=True,
            text=True,
            env=isolated_environment(plane.directory) | {"COLUMNS": "98"},
        )
        self.narrator.heading(f"$ kubectl draino {' '.join(arguments)}", done.stdout + done.stderr)
        self._expect(done.returncode == 0 and expect in done.stdout, f"the plugin to show {expect}")

    def _await(self, node: str, reason: str) -> None:
        try:
            wait_for(lambda: (node, reason) in self.narrator.shown)
        except TimeoutError:
            self._expect(False, f"a {reason} event for {node}")

    def _expect(self, holds: bool, what: str) -> None:
        if not holds:
            raise SandboxError(f"expected {what}. The operator's log:\n{self.operator.output()}")


def _ready(cluster: Cluster, app: str) -> int:
    return sum(pod_state(pod) == "ready" for pod in cluster.pods(app=app))


def _populate(cluster: Cluster) -> str:
    """Returns the node that has the most pods to lose."""
    cluster.add_nodes(_NODES, conditions={_CONDITION: "False"})
    cluster.create(
        builders.deployment("web", _REPLICAS, annotations={START_SECONDS: "1.5", STOP_SECONDS: "1"})
    )
    cluster.create(builders.budget("web", {"app": "web"}, maxUnavailable=1))
    cluster.create(builders.daemonset("log-agent"))
    wait_for(
        lambda: (_ready(cluster, "web"), _ready(cluster, "log-agent")) == (_REPLICAS, _NODES), "the pods"
    )
    load = Counter(sorted(pod["spec"]["nodeName"] for pod in cluster.pods(app="web")))
    return str(load.most_common(1)[0][0])


def _install(cluster: Cluster) -> None:
    for path in ("rbac.yaml", "noderoll-crd.yaml", "policies", "history", "repair"):
        cluster.plane.kubectl("apply", "-f", _MANIFESTS / path)
    cluster.plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
    for name in ("reboot", "verify", "patch"):
        cluster.create(builders.cron_job(name, "draino-repair", annotations={RUN_SECONDS: "1"}))
    cluster.create({**_KIND, "kind": "DrainPolicy", "metadata": {"name": "metal"}, "spec": _POLICY})


def _run() -> None:
    if not _ROLES.exists():
        raise SandboxError("the demo needs manifests/rbac.yaml; run `make demo` in a checkout")
    print("Starting a real Kubernetes control plane on loopback...", flush=True)
    with ControlPlane() as plane:
        cluster = Cluster(plane)
        _install(cluster)
        broken = _populate(cluster)
        token = plane.service_account_token("kube-system", "draino")
        kubeconfig = plane.write_kubeconfig(plane.directory / "draino.kubeconfig", token)
        with OperatorProcess(_ARGS, kubeconfig) as operator, Narrator(cluster).live() as narrator:
            narrator.heading(f"Kubernetes {plane.version}, with {_NODES} simulated nodes.")
            print("  Each o is a pod of the Deployment web, whose budget lets one be down at a time.")
            print("  The DaemonSet log-agent runs on every node.\n")
            narrator.nodes("web")
            narrator.heading(f"$ draino {' '.join(_ARGS)}")
            operator.wait_ready()
            story = _Story(cluster, operator, narrator)
            story.repair(broken)
            story.roll()
    print("\nAll went as told. For a cluster of your own to try things on, run `make sandbox`.")


if __name__ == "__main__":
    sys.exit(run_command("demo", _run, interrupted_status=130))
