"""What a kubelet shows of a pod that is deleted. The real one and the simulated one must both pass."""

from itertools import groupby

import pytest

from tests.story import add_pod, is_ready, pod_path

RUNNING, TERMINATING = ("Running", True, False), ("Running", True, True)
# The script for a real kubelet, the same as seconds for the simulated one, and the phase in which it ends.
WAYS_TO_STOP = pytest.mark.parametrize(
    ("script", "stop_seconds", "phase"),
    [
        pytest.param("trap 'exit 0' TERM; sleep 1000 & wait", "0", "Succeeded", id="at-once"),
        pytest.param("trap '' TERM; sleep 1000", "1000", "Failed", id="killed-after-its-grace-period"),
    ],
)


def assert_stops_in(phase, cluster, node, **details):
    add_pod(cluster, "app", node, terminationGracePeriodSeconds=2, **details)
    states = []
    with cluster.api.watch(
        f"/api/v1/namespaces/{cluster.namespace}/pods", fieldSelector="metadata.name=app"
    ) as watch:
        for event in watch:
            if not states:
                cluster.api.delete(pod_path(cluster, "app"))
            pod = event["object"]
            states.append((pod["status"]["phase"], is_ready(pod), "deletionTimestamp" in pod["metadata"]))
            if event["type"] == "DELETED":
                break
    # A real kubelet may report the readiness a moment before the phase.
    seen = [state for state, _ in groupby(states) if state != ("Running", False, True)]
    assert seen == [RUNNING, TERMINATING, (phase, False, True)], seen
