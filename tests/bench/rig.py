"""A control plane with its fleet, and the processes that are measured on it."""

import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from draino_py.sandbox.api import UNREACHABLE, ApiFailure
from draino_py.sandbox.audit import DEFAULT_POLICY
from draino_py.sandbox.children import isolated_environment, spawn
from draino_py.sandbox.cluster import Cluster
from draino_py.sandbox.operator_process import OperatorProcess
from draino_py.sandbox.waiting import wait_for
from tests.bench import bulk, observe, specimens
from tests.manifests.roles import allow_instance
from tests.story import (
    BROKEN,
    DEFAULTS,
    LEASES,
    MANIFESTS,
    ROOT,
    install_base,
    install_crd,
    is_ready,
    reboot,
    record_of,
)

PODS = "/api/v1/namespaces/default/pods"
NODES = "/api/v1/nodes"
WRITES = {
    "level": "Metadata",
    "users": ["system:serviceaccount:kube-system:draino"],
    "verbs": ["patch", "create", "update"],
    "resources": [
        {"resources": ["nodes", "nodes/status"]},
        {"group": "draino.dev", "resources": ["noderolls/status", "noderollruns"]},
    ],
}
# The simulated kubelet leaves the bulk of the pods alone.
PLANE = {"audit": DEFAULT_POLICY | {"rules": [WRITES]}, "kubelet_namespace": "default"}
_BEGAN = time.monotonic()


def say(text):
    print(f"{time.monotonic() - _BEGAN:5.0f}s {text}", flush=True)


class Rig:
    def __init__(self, plane, size=None, small_drains=()):
        self.plane, self.api, self.size = plane, plane.api, size
        self.cluster = Cluster(plane)
        self.cluster.namespace = "default"
        self.nodes, self.small_drains = 0, small_drains
        install_base(plane)
        plane.kubectl("apply", "-f", MANIFESTS / "rescheduler" / "rbac.yaml")
        self.kubeconfig, self.rescheduler_kubeconfig = map(self._login, ("draino", "k8s-spot-rescheduler"))
        self.write_nodes = bulk.node_writer(plane)
        # A batch shares one version, so a watcher that resumes in its middle would miss the rest.
        self.rewrite_nodes = bulk.node_writer(plane, batch=1)
        self.write_broken_nodes = bulk.node_writer(plane, {BROKEN: "True"}, batch=1)

    def fill(self, nodes, with_pods=False):
        say(f"Writing {nodes} nodes")
        self.write_nodes(range(nodes))
        self.nodes = nodes
        if with_pods:
            say("Writing their pods")
            bulk.write_pods(self.plane, nodes)
            self._await_cached("/api/v1/pods", f"spec.nodeName={bulk.node_name(0)}")
        self._await_cached("/api/v1/nodes", f"metadata.name={bulk.node_name(nodes - 1)}")

    def empty(self, numbers):
        """Takes the bulk of the pods off these nodes."""
        bulk.erase_pods_on(self.plane, numbers, self.nodes)

    def operator(self, *flags, ticker=False, kubeconfig=None, env=DEFAULTS):
        allow_instance(self.plane, flags)
        command = _program("ticker", "draino_py.cli.draino") if ticker else None
        return self._running([*flags, BROKEN], kubeconfig or self.kubeconfig, command, env)

    @contextmanager
    def kubelet(self, namespace):
        """One more simulated kubelet, for the pods of another namespace."""
        command = [
            sys.executable,
            "-m",
            "draino_py.sandbox.kubelet",
            self.plane.url,
            str(self.plane.ca_file),
            namespace,
        ]
        env = isolated_environment(self.plane.directory) | {"SANDBOX_TOKEN": self.plane.admin_token}
        with spawn(command, self.plane.directory / f"kubelet-{namespace}.log", env) as child:
            try:
                yield
            finally:
                child.kill()

    def install(self, *folders):
        for folder in folders:
            self.plane.kubectl("apply", "-f", MANIFESTS / folder)
            if (MANIFESTS / folder / "crd.yaml").exists():
                install_crd(self.plane, folder)

    def rescheduler(self):
        command = _program("ticker", "draino_py.cli.rescheduler")
        return self._running(
            ["--dry-run", "--housekeeping-interval=100ms"],
            self.rescheduler_kubeconfig,
            command,
            listen_flag="--listen-address",
        )

    def program(self, name, *words):
        return self._running(list(map(str, words)), self.kubeconfig, _program(name))

    def floor(self, step):
        return self.program("floor", BROKEN, step)

    @contextmanager
    def heartbeats(self):
        names = [bulk.node_name(number) for number in range(self.nodes)]
        command, env = _program("heartbeats"), {"PYTHONPATH": str(ROOT)}
        with OperatorProcess(names, self.plane.kubeconfig, env, command) as process:
            observe.await_ready(process)
            self.updates = lambda: len(process.output())
            yield
            if process.returncode:
                raise RuntimeError(f"the status updates stopped:\n{process.output()[-2000:]}")

    @contextmanager
    def kubectl(self, *args):
        env = isolated_environment(self.plane.directory) | {"KUBECONFIG": str(self.plane.kubeconfig)}
        env["PATH"] = f"{sys.prefix}/bin:{env['PATH']}"
        command = [self.plane.kubectl_path, *args]
        with subprocess.Popen(
            command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as child:
            try:
                yield child
            finally:
                child.kill()

    @contextmanager
    def full_node(self, pods, name="full", role="worker", **details):
        """An on-demand node with running pods that stop at once."""
        self.cluster.create(specimens.node(name, role))
        try:
            uid = str(uuid.uuid4())
            bodies = [specimens.pod(f"{name}-{number}", name, name, uid, **details) for number in range(pods)]
            with observe.pods_on(self.api, name) as seen, ThreadPoolExecutor(4) as workers:
                list(workers.map(self.cluster.create, bodies))
                seen.until(lambda items: sum(map(is_ready, items.values())) == pods)
            yield name
        finally:
            self.remove_node(name)

    def remove_node(self, name):
        for pod in self.api.get(PODS, fieldSelector=f"spec.nodeName={name}", resourceVersion="0")["items"]:
            self.api.delete(f"{PODS}/{pod['metadata']['name']}", gracePeriodSeconds=0)
        self.api.delete(f"/api/v1/nodes/{name}")

    def time_drain(self, node):
        """From the condition's write until the last pod is gone."""
        with observe.pods_on(self.api, node) as seen:
            began = time.monotonic()
            self.cluster.set_condition(node, BROKEN)
            return seen.until(lambda pods: not pods) - began

    def time_until(self, node, *phases):
        """From the condition's write until the node's record has one of these phases."""
        with observe.Observer(self.api, NODES, f"metadata.name={node}") as seen:
            began = time.monotonic()
            self.cluster.set_condition(node, BROKEN)
            return seen.until(lambda nodes: record_of(nodes[node]).get("phase") in phases) - began

    def time_kubectl(self, *args):
        began = time.monotonic()
        with self.kubectl(*args) as child:
            if child.wait(observe.PATIENCE):
                raise RuntimeError(f"kubectl {' '.join(args)} exited with status {child.returncode}")
        return time.monotonic() - began

    def reboot_drained(self, nodes, rebooted):
        """Reboots those whose turn in a roll it is, once each."""
        for name, node in nodes.items():
            record = record_of(node)
            if record.get("phase") == "drained" and "turn" in record and name not in rebooted:
                rebooted.add(name)
                reboot(self.cluster, name)

    def time_kubectl_drain(self, node):
        """From its launch until the last pod is gone."""
        with observe.pods_on(self.api, node) as seen:
            began = time.monotonic()
            with self.kubectl("drain", node):
                return seen.until(lambda pods: not pods) - began

    @contextmanager
    def _running(self, args, kubeconfig, command, env=None, **details):
        """Ready, with the time that this took as `start_seconds`."""
        for lease in self.api.get(LEASES)["items"]:
            if (name := lease["metadata"]["name"]).startswith(("draino", "k8s-spot-rescheduler")):
                self.api.delete(f"{LEASES}/{name}")
        env, began = {"PYTHONPATH": str(ROOT), **(env or {})}, time.monotonic()
        with OperatorProcess(args, kubeconfig, env, command, **details) as process:
            observe.await_ready(process)
            process.start_seconds = time.monotonic() - began
            try:
                yield process
            except Exception as error:
                error.add_note(f"The end of the process's log:\n{process.output()[-1500:]}")
                raise

    def _login(self, account):
        token = self.plane.service_account_token("kube-system", account)
        return self.plane.write_kubeconfig(self.plane.directory / f"{account}.kubeconfig", token)

    def _await_cached(self, path, selector):
        def cached():
            with suppress(ApiFailure, *UNREACHABLE):
                return self.api.get(path, fieldSelector=selector, resourceVersion="0")["items"]
            return None

        wait_for(cached, f"the API server to load {path}", observe.PATIENCE)


def _program(name, *words):
    return [sys.executable, "-m", f"tests.bench.programs.{name}", *words]
