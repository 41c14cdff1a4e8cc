import pytest

from draino_py.sandbox import builders
from draino_py.sandbox.waiting import wait_for


def test_after_a_compaction_and_a_restart_old_versions_are_gone_and_pods_still_run(plane, cluster):
    old = cluster.node(cluster.add_node("node"))["metadata"]["resourceVersion"]

    plane.stop_api_server()
    try:
        with pytest.raises(ConnectionRefusedError):
            cluster.node("node")
        plane.compact()
    finally:
        plane.start_api_server()

    with plane.api.watch("/api/v1/nodes", resourceVersion=old) as events:
        assert next(events)["object"]["code"] == 410
    cluster.create(builders.deployment("web", 1))
    wait_for(lambda: [pod["status"]["phase"] for pod in cluster.pods()] == ["Running"])


def test_a_reset_removes_even_what_finalizers_hold(cluster):
    held = builders.pod("held", cluster.add_node("node"))
    held["metadata"]["finalizers"] = ["example.com/hold"]
    cluster.create(held)
    cluster.create(builders.deployment("web", 3))

    cluster.reset()

    for path in ("/api/v1/nodes", "/api/v1/pods", "/apis/apps/v1/deployments"):
        assert cluster.api.get(path)["items"] == []
