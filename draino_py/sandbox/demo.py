"""The demo: the real operator, under the shipped roles, meets four broken nodes. It checks its own story."""

import subprocess
import sys
import textwrap
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from draino_py.sandbox import builders
from draino_py.sandbox.children import isolated_environment
from draino_py.sandbox.cluster import Cluster
from draino_py.sandbox.command import run_command
from draino_py.sandbox.control_plane import ControlPlane
from draino_py.sandbox.errors import SandboxError
from draino_py.sandbox.kubelet import RUN_SECONDS, START_SECONDS, STOP_SECONDS
from draino_py.sandbox.narrator import Narrator, pod_state
from draino_py.sandbox.operator_process import OperatorProcess
from draino_py.sandbox.waiting import wait_for

_MANIFESTS = Path(__file__).parents[2] / "manifests"
_ROLES = _MANIFESTS / "rbac.yaml"
_CONDITION = "KernelDeadlock"
_ARGS = ["--drain-buffer=10m", "--policies", "--history", _CONDITION]
_NODES = 15
_REPLICAS = 45
_POLICY = {
    "nodeSelector": {"matchLabels": {"pool": "metal"}},
    "repair": {"steps": [{"name": "reboot", "cronJob": "reboot", "runOn": "Node", "reboots": True}]},
    "verify": {"cronJob": "verify"},
}


@dataclass(frozen=True, slots=True)
class _Story:
    cluster: Cluster
    operator: OperatorProcess
    narrator: Narrator

    def tell(self, broken: str, healed: str, deleted: str, repaired: str) -> None:
        cluster, heading = self.cluster, self.narrator.heading

        heading(f"{broken} breaks. It is cordoned, and drained as fast as the budget allows.")
        cluster.set_condition(broken, _CONDITION)
        self._await(broken, "DrainSucceeded")
        wait_for(lambda: _ready(cluster, "web") == _REPLICAS, "web to be whole again")
        left = [pod["metadata"]["labels"]["app"] for pod in cluster.pods(node=broken)]
        self._expect(left == ["log-agent"], f"only the DaemonSet's pod on {broken}, not {left}")

        heading(f"{healed} and {deleted} break. Both are cordoned at once; their drains wait in the queue.")
        for node in (healed, deleted):
            cluster.set_condition(node, _CONDITION)
            self._await(node, "DrainScheduled")
        spared = _uids(cluster, healed)
        lines_before = len(self.operator.logs())

        self._kubectl_draino("status", expect=healed)
        self._kubectl_draino("explain", healed, expect="log-agent")

        heading(f"{deleted} is deleted while queued. Its drain is dropped, and nothing fails.")
        cluster.delete_node(deleted)

        heading(f"{healed} heals while queued. It is uncordoned, and keeps its pods.")
        cluster.set_condition(healed, _CONDITION, "False")
        self._await(healed, "UncordonSucceeded")
        self._expect(not cluster.node(healed)["spec"].get("unschedulable"), f"{healed} to be schedulable")
        self._expect(spared <= _uids(cluster, healed), f"{healed} to keep its pods")
        levels = {line["level"] for line in self.operator.logs()[lines_before:]}
        self._expect(levels <= {"debug", "info"}, "no warning or error in the log")

        self._repair(repaired)

        heading("The cluster now, and the operator's metrics:")
        self.narrator.nodes("web")
        print()
        for action, expected in (("cordoned", 4), ("drained", 2), ("uncordoned", 2)):
            self._show_counter(f"draino_{action}_nodes_total", expected)

    def _repair(self, node: str) -> None:
        cluster = self.cluster
        self.narrator.heading(f"{node} breaks, and its policy says: reboot it, check it, and put it back.")
        cluster.label(node, "pool", "metal")
        cluster.set_condition(node, _CONDITION)
        self._await(node, "RepairStarting")
        wait_for(lambda: cluster.api.get("/apis/batch/v1/namespaces/draino-repair/jobs")["items"], "its Job")
        # No container runs here, so the demo plays the machine.
        cluster.api.patch(f"/api/v1/nodes/{node}/status", {"status": {"nodeInfo": {"bootID": "second"}}})
        cluster.set_condition(node, _CONDITION, "False")
        self._await(node, "VerifySucceeded")
        self._await(node, "UncordonSucceeded")
        reports = "/apis/draino.dev/v1alpha1/drainreports"
        wait_for(
            lambda: (
                [each["spec"]["state"] for each in cluster.api.get(reports)["items"]].count("returned") == 2
            )
        )
        self._kubectl_draino("history", expect="reboot succeeded, verify succeeded")

    def _kubectl_draino(self, *arguments: str, expect: str) -> None:
        self.narrator.heading(f"$ kubectl draino {' '.join(arguments)}")
        plane = self.cluster.plane
        command = [
            sys.executable,
            "-m",
            "draino_py.cli.plugin",
            f"--kubeconfig={plane.kubeconfig}",
            *arguments,
        ]
        done = subprocess.run(
            command, capture_output=True, text=True, env=isolated_environment(plane.directory)
        )
        print(textwrap.indent(done.stdout + done.stderr, "  "), end="", flush=True)
        self._expect(done.returncode == 0 and expect in done.stdout, f"the plugin to show {expect}")

    def _await(self, node: str, reason: str) -> None:
        try:
            wait_for(lambda: (node, reason) in self.narrator.shown)
        except TimeoutError:
            self._expect(False, f"a {reason} event for {node}")

    def _show_counter(self, name: str, expected: int) -> None:
        wait_for(lambda: self.operator.metric(name, result="succeeded") == expected, f"{name} = {expected}")
        self._expect(self.operator.metric(name, result="failed") == 0, f"no failure in {name}")
        print(f"  {name:<31}{expected} succeeded, 0 failed")

    def _expect(self, holds: bool, what: str) -> None:
        if not holds:
            raise SandboxError(f"expected {what}. The operator's log:\n{self.operator.output()}")


def _ready(cluster: Cluster, app: str) -> int:
    return sum(pod_state(pod) == "ready" for pod in cluster.pods(app=app))


def _uids(cluster: Cluster, node: str) -> set[str]:
    return {pod["metadata"]["uid"] for pod in cluster.pods(node=node) if pod_state(pod) == "ready"}


def _populate(cluster: Cluster) -> list[str]:
    """Returns the four nodes that have the most pods to lose."""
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
    return [node for node, _ in load.most_common(4)]


def _install(cluster: Cluster) -> None:
    for path in ("rbac.yaml", "policies", "history", "repair"):
        cluster.plane.kubectl("apply", "-f", _MANIFESTS / path)
    cluster.plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
    for name in ("reboot", "verify"):
        cluster.create(builders.cron_job(name, "draino-repair", annotations={RUN_SECONDS: "1"}))
    kind = {"apiVersion": "draino.dev/v1alpha1", "kind": "DrainPolicy"}
    cluster.create({**kind, "metadata": {"name": "metal"}, "spec": _POLICY})


def _run() -> None:
    if not _ROLES.exists():
        raise SandboxError("the demo needs manifests/rbac.yaml; run `make demo` in a checkout")
    print("Starting a real Kubernetes control plane on loopback...", flush=True)
    with ControlPlane() as plane:
        cluster = Cluster(plane)
        _install(cluster)
        cast = _populate(cluster)
        token = plane.service_account_token("kube-system", "draino")
        kubeconfig = plane.write_kubeconfig(plane.directory / "draino.kubeconfig", token)
        with OperatorProcess(_ARGS, kubeconfig) as operator, Narrator(cluster).live() as narrator:
            narrator.heading(f"Kubernetes {plane.version}, with {_NODES} simulated nodes.")
            print("  Each o is a pod of the Deployment web, whose budget lets one be down at a time.")
            print("  The DaemonSet log-agent runs on every node.\n")
            narrator.nodes("web")
            narrator.heading(f"$ draino {' '.join(_ARGS)}")
            operator.wait_ready()
            _Story(cluster, operator, narrator).tell(*cast)
    print("\nAll went as told. For a cluster of your own to try things on, run `make sandbox`.")


if __name__ == "__main__":
    sys.exit(run_command("demo", _run, interrupted_status=130))
