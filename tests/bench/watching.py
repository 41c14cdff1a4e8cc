"""What it costs to know the nodes: at start-up, while nothing happens, and from the plugin."""

import time
from contextlib import suppress

from draino_py.operator.kopf_run import kopf_settings
from draino_py.sandbox.proxy import FaultProxy
from tests.bench import observe
from tests.bench.figures import Figure, repeat

# For the updates that queued up during the listing.
SETTLE_SECONDS = 2
BASELINE = "empty Kopf handler"


def startup(rig):
    """Also the CPU for an update, so that one start serves both."""
    settings = kopf_settings()
    words = (rig.nodes, settings.watching.chunk_size, settings.queueing.idle_timeout)

    def timed(running):
        with running as process:
            time.sleep(SETTLE_SECONDS)
            cpu, updates = observe.cpu_seconds(process), rig.updates()
            time.sleep(rig.size.idle_seconds)
            cpu, updates = observe.cpu_seconds(process) - cpu, rig.updates() - updates
            return process.start_seconds, 1000 * cpu / updates, updates / rig.size.idle_seconds

    start, cpu, rate, empty_start, empty_cpu, _ = repeat(
        rig.size.repeats, lambda: (*timed(rig.operator()), *timed(rig.program("empty_kopf", *words)))
    )
    yield Figure("startup", "Start to ready", "s", start, 1.25, BASELINE, empty_start)
    yield Figure("idle-cpu", "CPU for an idle status update", "ms", cpu, 1.15, BASELINE, empty_cpu)
    yield Figure("idle-rate", "Status updates a second, as achieved", "", rate)


def requests(rig):
    token = rig.plane.service_account_token("kube-system", "draino")
    with FaultProxy(rig.plane) as proxy:
        kubeconfig = rig.plane.write_kubeconfig(rig.plane.directory / "proxied.kubeconfig", token, proxy.url)
        with rig.operator(kubeconfig=kubeconfig):
            time.sleep(SETTLE_SECONDS)
            proxy.seen.clear()
            time.sleep(rig.size.idle_seconds)
            others = [seen for seen in proxy.seen if "watch=" not in seen.url and "/leases" not in seen.url]
    yield Figure("idle-requests", "Idle requests, besides watches and the Lease", "", [len(others)], 0)


def status(rig):
    def timed(*args):
        began = time.monotonic()
        with rig.kubectl(*args) as child:
            if child.wait(observe.PATIENCE):
                raise RuntimeError(f"kubectl {' '.join(args)} exited with status {child.returncode}")
        return time.monotonic() - began

    def peak():
        """In a run of its own, since looking takes time. kubectl becomes the plugin, under the same ID."""
        highest = 0
        with rig.kubectl("draino", "status") as child:
            while child.poll() is None:
                with suppress(IndexError):  # It has just exited.
                    highest = observe.mebibytes(child)
                time.sleep(0.01)
        return highest

    with rig.operator():
        time.sleep(SETTLE_SECONDS)
        timed("api-resources")  # Fills kubectl's discovery cache.
        ours, kubectl, peaks = repeat(
            rig.size.repeats, lambda: (timed("draino", "status"), timed("get", "nodes"), peak())
        )
    yield Figure("status", "kubectl draino status", "s", ours, 1.5, "kubectl get nodes", kubectl)
    yield Figure("status-memory", "kubectl draino status: peak memory", "MiB", peaks)
