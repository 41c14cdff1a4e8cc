import pytest

from draino_py.sandbox import builders
from draino_py.sandbox.waiting import wait_for
from tests.story import (
    BROKEN,
    add_budget,
    add_pod,
    asking,
    await_event,
    await_phase,
    await_running,
    break_in_order,
    pod_names,
    reasons,
)


@pytest.fixture(autouse=True)
def _role(grant):
    grant("capacity")


def test_a_drain_is_held_until_there_is_room_on_a_sound_node_and_others_pass_it(cluster, draino):
    big, small = cluster.add_nodes(2)
    add_pod(cluster, "big", big, **asking(cpu=8))
    add_pod(cluster, "small", small, **asking(cpu=1))
    cluster.add_node("tiny", cpu="2")
    cluster.add_node("sick", conditions={BROKEN: "True"}, annotations={"draino/hold": "true"})
    draino("--require-capacity", "--max-concurrent-drains=1", BROKEN)
    cluster.cordon(small)
    break_in_order(cluster, big, small)
    message = await_event(
        cluster, big, "DrainHeld", f"no room for {cluster.namespace}/big: 0/4 nodes are available"
    )
    assert "1 Insufficient cpu" in message
    await_phase(cluster, small, "drained")
    assert pod_names(cluster) == ["big"]
    cluster.add_node("roomy")
    await_phase(cluster, big, "drained")


@pytest.mark.parametrize("flags", [(), ("--dry-run",)])
def test_a_drain_in_flight_counts_against_the_room(cluster, draino, flags):
    first, second = cluster.add_nodes(2, conditions={BROKEN: "True"})
    for node in (first, second):
        add_pod(cluster, f"on-{node}", node, **asking(cpu=3))
    add_budget(cluster, "slow", f"on-{first}", minAvailable=1)
    cluster.add_node("spare", cpu="4")
    draino("--require-capacity", *flags, BROKEN)
    await_event(cluster, second, "DrainHeld", "Insufficient cpu")
    assert "DrainStarting" in reasons(cluster, first)
    assert "DrainStarting" not in reasons(cluster, second)


def test_a_pod_with_a_resource_claim_is_reported_drained_and_scheduled_again(cluster, draino):
    def create(kind, name, spec):
        cluster.create(
            {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
        )

    def add_node_with_a_device(name):
        cluster.add_node(name)
        pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
        offer = {"driver": "gpu.example.com", "nodeName": name, "pool": pool, "devices": [{"name": "gpu"}]}
        create("ResourceSlice", f"{cluster.namespace}-{name}", offer)
        return name

    node = add_node_with_a_device("node")
    create("DeviceClass", cluster.namespace, {})
    wish = {"requests": [{"name": "gpu", "exactly": {"deviceClassName": cluster.namespace}}]}
    create("ResourceClaimTemplate", "gpu", {"spec": {"devices": wish}})
    cluster.create(
        builders.deployment("train", 1, resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "gpu"}])
    )
    await_running(cluster, "train", 1, node)
    spare = add_node_with_a_device("spare")
    draino("--require-capacity", BROKEN)
    cluster.set_condition(node, BROKEN)
    assert "ResourceClaim" in await_event(cluster, node, "DrainStarting", "cannot tell whether there is room")
    await_phase(cluster, node, "drained")
    await_running(cluster, "train", 1, spare)
    wait_for(lambda: cluster.pods(node) == [])


def test_a_later_drain_does_not_list_every_pod_again(cluster, draino, proxy):
    nodes = cluster.add_nodes(2)
    draino("--require-capacity", BROKEN, via=proxy)
    for node in nodes:
        cluster.set_condition(node, BROKEN)
        await_phase(cluster, node, "drained")
    assert len(proxy.requests(r"/pods\?fieldSelector=status.phase.*limit=")) == 1


def test_the_check_follows_the_operators_own_watch_of_the_nodes(cluster, draino, proxy):
    node, spare = cluster.add_node("broken"), cluster.add_node("spare", cpu="1")
    add_pod(cluster, "big", node, **asking(cpu=8))
    draino("--require-capacity", BROKEN, via=proxy)
    cluster.set_condition(node, BROKEN)
    await_event(cluster, node, "DrainHeld", "1 Insufficient cpu")
    # A look that was already due would find the change without being told.
    renewals = len(proxy.requests("PUT .*/leases/"))
    wait_for(lambda: len(proxy.requests("PUT .*/leases/")) > renewals + 2)
    cluster.api.patch(f"/api/v1/nodes/{spare}/status", {"status": {"allocatable": {"cpu": "16"}}})
    await_phase(cluster, node, "drained")
    # Kopf never asks for this, and the check's own listings always do.
    assert proxy.requests(r"/pods\?.*NotOlderThan")
    assert not proxy.requests(r"/nodes\?.*NotOlderThan")
