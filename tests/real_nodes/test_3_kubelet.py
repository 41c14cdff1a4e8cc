"""The real kubelet does what the simulated one is held to."""

from tests.kubelet_contract import WAYS_TO_STOP, assert_stops_in
from tests.real_nodes.workloads import shell


@WAYS_TO_STOP
def test_a_deleted_pod_ends_before_it_goes(cluster, script, stop_seconds, phase):
    assert_stops_in(phase, cluster, "real-1", **shell(script))
