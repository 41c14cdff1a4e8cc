"""Nothing that a tenant writes holds up another node."""

from concurrent.futures import ThreadPoolExecutor

from draino_py.sandbox import builders
from tests.bench.tenants import windows_that_never_overlap
from tests.cli.plugin.running import started
from tests.story import BROKEN, SHORT_LEASE, await_event, await_phase, holder, owner


def test_a_hundred_pods_whose_windows_never_overlap_hold_only_their_own_node(cluster, draino):
    crowded, other = cluster.add_nodes(2)
    parent = owner(cluster)
    pods = [
        builders.pod(f"pod-{at}", crowded, annotations={"draino/drain-window": windows}, owner=parent)
        for at, windows in enumerate(windows_that_never_overlap(100))
    ]
    with ThreadPoolExecutor(4) as workers:
        list(workers.map(cluster.create, pods))
    operator = started(cluster, draino, env=SHORT_LEASE)
    leader = holder(cluster)
    cluster.set_condition(crowded, BROKEN)
    await_event(cluster, crowded, "DrainHeld", "never overlap")
    cluster.set_condition(other, BROKEN)
    await_phase(cluster, other, "drained")
    assert (holder(cluster), "Lost the leader Lease" in operator.output()) == (leader, False)
