"""Real pods, and a client that reaches them as kube-proxy would."""

import threading
import time
from collections import deque
from contextlib import closing
from http.client import HTTPConnection, HTTPException

from draino_py.sandbox import builders
from draino_py.sandbox.waiting import wait_for
from tests.real_nodes.images import BUSYBOX
from tests.story import BROKEN, add_budget, await_running, heal, is_ready, unmarked

PORT = 8080
# How far the client's view is behind the EndpointSlices. The preStop pause must outlast it.
LAG_SECONDS = 1
MOST_REQUESTS = 20_000


def shell(script, **container):
    """The part of a pod's spec that runs this script."""
    return {"containers": [{"name": "main", "image": BUSYBOX, "command": ["sh", "-c", script], **container}]}


def add_service(cluster, replicas, start_seconds=5, **budget):
    """`web`: slow to start, as real servers are, and quick to stop once its preStop pause is over."""
    server = shell(
        f"trap exit TERM; sleep {start_seconds}; httpd -f -p {PORT} -h /www & wait",
        readinessProbe={"httpGet": {"port": PORT}, "periodSeconds": 1, "timeoutSeconds": 5},
        lifecycle={"preStop": {"exec": {"command": ["sleep", "4"]}}},
    )
    spread = {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }
    cluster.create(builders.deployment("web", replicas, topologySpreadConstraints=[spread], **server))
    spec = {"selector": {"app": "web"}, "ports": [{"port": PORT}]}
    cluster.create({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec})
    if budget:
        add_budget(cluster, "web", "web", **budget)
    await_running(cluster, "web", replicas)
    wait_for(lambda: len(ready_addresses(cluster)) == replicas, "the endpoints")


def ready_addresses(cluster):
    path = f"/apis/discovery.k8s.io/v1/namespaces/{cluster.namespace}/endpointslices"
    endpoints = [each for found in cluster.api.get(path)["items"] for each in found["endpoints"] or ()]
    return [each["addresses"][0] for each in endpoints if each["conditions"]["ready"]]


class Client:
    """Calls the service's ready endpoints in turn, with no retry, for the length of a `with` block."""

    def __init__(self, cluster):
        self._cluster, self._stop = cluster, threading.Event()
        self._thread = threading.Thread(target=self._run)
        self.answered_by, self.failures = [], []

    def __enter__(self):
        self._thread.start()
        wait_for(lambda: self.answered_by, "a first answer")
        return self

    def __exit__(self, *_):
        was_calling = self._thread.is_alive()
        self._stop.set()
        self._thread.join()
        assert was_calling

    def _run(self):
        views = deque()
        for number in range(MOST_REQUESTS):
            if number % 5 == 0:
                views.append((time.monotonic(), ready_addresses(self._cluster)))
            while len(views) > 1 and views[1][0] < time.monotonic() - LAG_SECONDS:
                views.popleft()
            if addresses := views[0][1]:
                self._call(addresses[number % len(addresses)])
            else:
                self.failures.append("no ready endpoint")
            if self._stop.wait(0.04):
                return

    def _call(self, address):
        try:
            with closing(HTTPConnection(address, PORT, timeout=5)) as connection:
                connection.request("GET", "/")
                body = connection.getresponse().read()
        except (OSError, HTTPException) as error:
            body = error
        if body == b"ok\n":
            self.answered_by.append(address)
        else:
            self.failures.append(f"{address}: {body!r}")


def in_service(cluster, name):
    node = cluster.node(name)
    return is_ready(node) and not node["spec"].get("taints") and unmarked(cluster, name)


def await_in_service(cluster, *names):
    """All nodes, if none is named."""
    names = names or [node["metadata"]["name"] for node in cluster.api.get("/api/v1/nodes")["items"]]
    wait_for(lambda: all(in_service(cluster, name) for name in names), f"{names} to be in service", 90)


def remove_workloads(cluster):
    kinds = "deployments,statefulsets,pods,services,poddisruptionbudgets"
    cluster.plane.kubectl("delete", kinds, "--all", "-n", cluster.namespace, "--now", "--wait=false")
    for node in cluster.api.get("/api/v1/nodes")["items"]:
        heal(cluster, node["metadata"]["name"])
        cluster.uncordon(node["metadata"]["name"])
    await_in_service(cluster)
    cluster.api.delete("/api/v1/namespaces/default/events")
    cluster.namespace = cluster._new_namespace()


def break_node(cluster, name):
    cluster.set_condition(name, BROKEN)
