import time

from draino_py.sandbox import builders
from draino_py.sandbox.kubelet import START_SECONDS, STOP_SECONDS
from draino_py.sandbox.waiting import wait_for
from tests.kubelet_contract import WAYS_TO_STOP, assert_stops_in


def path(cluster, name):
    return f"/api/v1/namespaces/{cluster.namespace}/pods/{name}"


def running(cluster, name):
    return cluster.api.get(path(cluster, name))["status"]["phase"] == "Running"


def let_the_kubelet_catch_up(cluster, node):
    """It sees pods in order, so once this one runs it has had its chance with all earlier ones."""
    cluster.create(builders.pod("marker", node, annotations={START_SECONDS: "0.2"}))
    wait_for(lambda: running(cluster, "marker"))


def test_a_pod_takes_its_time_to_start_and_to_stop(cluster):
    node = cluster.add_node("node")

    began = time.monotonic()
    cluster.create(builders.pod("slow", node, annotations={START_SECONDS: "0.5", STOP_SECONDS: "1"}))
    wait_for(lambda: running(cluster, "slow"))
    started = time.monotonic()
    cluster.api.delete(path(cluster, "slow"))
    wait_for(lambda: not cluster.pods())

    assert started - began >= 0.5
    assert time.monotonic() - started >= 1


def test_a_pod_that_never_stops_goes_once_its_annotation_changes(cluster):
    node = cluster.add_node("node")
    cluster.create(builders.pod("stuck", node, annotations={STOP_SECONDS: "never"}))
    cluster.api.delete(path(cluster, "stuck"))
    let_the_kubelet_catch_up(cluster, node)
    assert cluster.pods(app="stuck")

    cluster.api.patch(path(cluster, "stuck"), {"metadata": {"annotations": {STOP_SECONDS: "0"}}})

    wait_for(lambda: not cluster.pods(app="stuck"))


def test_pods_wait_while_their_node_is_unreachable(cluster):
    lost = cluster.add_node("lost", conditions={"Ready": "Unknown"})
    cluster.create(builders.pod("waiting", lost, annotations={START_SECONDS: "0.2"}))
    let_the_kubelet_catch_up(cluster, cluster.add_node("fine"))
    assert not running(cluster, "waiting")

    cluster.set_condition(lost, "Ready", "True")

    wait_for(lambda: running(cluster, "waiting"))


@WAYS_TO_STOP
def test_a_deleted_pod_ends_before_it_goes_as_under_a_real_kubelet(cluster, script, stop_seconds, phase):
    annotations = {"sandbox.draino/stop-seconds": stop_seconds}
    assert_stops_in(phase, cluster, cluster.add_node("node"), annotations=annotations)
