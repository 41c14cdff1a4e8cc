import signal
import time

import pytest

from draino_py.sandbox import builders
from draino_py.sandbox.proxy import Rule
from draino_py.sandbox.waiting import wait_for
from tests.story import (
    BROKEN,
    LEASES,
    NEVER_STOPS,
    SHORT_LEASE,
    add_budget,
    add_pod,
    ago,
    await_event,
    await_healed,
    await_log,
    await_phase,
    await_running,
    evictions,
    heal,
    holder,
    lease,
    let_stop,
    logged,
    moment,
    record,
    terminating,
)


@pytest.mark.main_scenario
def test_sigterm_releases_the_lease_and_the_standby_lists_afresh_before_it_acts(cluster, proxy, draino):
    node = cluster.add_node("node")
    add_pod(cluster, "web", node, annotations=NEVER_STOPS)
    # Only a release can hand over a Lease this long.
    flags = ("--leader-election-lease-duration=1h", "--leader-election-retry-period=500ms", BROKEN)
    leader = draino(*flags)
    standby = draino(*flags, via=proxy)
    cluster.set_condition(node, BROKEN)
    wait_for(lambda: terminating(cluster, "web"))
    assert proxy.requests("^(PATCH|PUT|POST /api/)") == []
    assert leader.stop() == 0
    let_stop(cluster, "web")
    await_phase(cluster, node, "drained")
    assert holder(cluster) == await_log(standby, "Leading")["identity"]
    assert lease(cluster)["spec"]["leaseTransitions"] == 1
    took_over, first_write = proxy.requests("^PUT .*/leases")[0], proxy.requests("^PATCH /api/v1/nodes")[0]
    assert any(took_over.at < seen.at < first_write.at for seen in proxy.requests(r"/nodes\?limit"))


def test_a_leader_that_cannot_renew_stops_writing_and_stands_by(cluster, proxy, draino):
    first, second = cluster.add_nodes(2)
    add_pod(cluster, "web", first)
    budget = add_budget(cluster, "web", "web", minAvailable=1)
    operator = draino(BROKEN, via=proxy, env=SHORT_LEASE)
    cluster.set_condition(first, BROKEN)
    wait_for(lambda: proxy.requests("/eviction"))
    cut = proxy.add(Rule("/leases", hang=True))
    await_log(operator, "Lost the leader Lease")
    lost = time.monotonic()
    cluster.api.delete(budget)
    cluster.set_condition(second, BROKEN)
    tries = cut.hits
    wait_for(lambda: cut.hits > tries + 1)
    assert [str(seen) for seen in proxy.requests("^(PATCH|POST)") if seen.at > lost] == []
    assert (operator.get("/healthz")[0], operator.get("/readyz")[0]) == (200, 200)
    proxy.remove(cut)
    await_phase(cluster, first, "drained")
    await_phase(cluster, second, "drained")


def test_a_leader_that_wakes_from_sigstop_writes_nothing(cluster, proxy, draino):
    node = cluster.add_node("node")
    frozen = draino(BROKEN, via=proxy, env=SHORT_LEASE)
    standby = draino(BROKEN, env=SHORT_LEASE)
    frozen.signal(signal.SIGSTOP)
    cluster.set_condition(node, BROKEN)
    await_phase(cluster, node, "drained")
    woke = time.monotonic()
    frozen.signal(signal.SIGCONT)
    await_log(frozen, "Standing by")
    assert [str(seen) for seen in proxy.requests("^(PATCH|POST|PUT)") if seen.at > woke] == []
    assert holder(cluster) == await_log(standby, "Leading")["identity"]
    standby.stop()
    heal(cluster, node)
    await_healed(cluster, node)


@pytest.mark.parametrize("skew", [-1, 1])
def test_only_change_counts_in_a_lease_whatever_the_holders_clock_says(cluster, proxy, draino, skew):
    def renew():
        spec = {
            "holderIdentity": "other",
            "leaseDurationSeconds": 2,
            "renewTime": f"{ago(days=skew):%Y-%m-%dT%H:%M:%S.%fZ}",
        }
        cluster.api.replace(
            f"{LEASES}/draino",
            {"metadata": (lease(cluster) or {"metadata": {"name": "draino"}})["metadata"], "spec": spec},
        )

    renewing = proxy.add(Rule("GET .*/leases", before=renew))
    draino(BROKEN, via=proxy, env=SHORT_LEASE)
    wait_for(lambda: renewing.hits > 15)
    assert proxy.requests("^(PUT|POST) .*/leases") == []
    proxy.remove(renewing)
    wait_for(lambda: holder(cluster) != "other")


def test_renewals_do_not_queue_behind_other_requests(cluster, proxy, draino):
    cluster.add_nodes(70, conditions={BROKEN: "True"})
    stuck = proxy.add(Rule("PATCH /api/v1/nodes", hang=True))
    operator = draino(BROKEN, via=proxy, env=SHORT_LEASE)
    wait_for(lambda: stuck.hits >= 16)
    renewals = len(proxy.requests("PUT .*/leases"))
    wait_for(lambda: len(proxy.requests("PUT .*/leases")) > renewals + 10)
    assert logged(operator, "Lost") == []


def test_a_deleted_lease_is_written_again_with_the_last_start(cluster, draino):
    node = cluster.add_node("node", conditions={BROKEN: "True"})
    leader = draino(BROKEN, env=SHORT_LEASE)
    standby = draino(BROKEN, env=SHORT_LEASE)
    await_phase(cluster, node, "drained")
    cluster.delete_node(node)
    cluster.api.delete(f"{LEASES}/draino")
    assert wait_for(lambda: holder(cluster)) == await_log(leader, "Leading")["identity"]
    assert lease(cluster)["metadata"]["annotations"]["draino/last-drain-start"]
    assert logged(standby, "Leading") == []


@pytest.mark.main_scenario
def test_on_its_own_node_it_evicts_itself_last_and_the_standby_finishes(cluster, plane, draino):
    node = cluster.add_node("node")
    add_pod(cluster, "draino-a", node, annotations=NEVER_STOPS)
    add_pod(cluster, "web", node, annotations=NEVER_STOPS)
    cluster.create(builders.daemonset("agent"))
    await_running(cluster, "agent", 1)
    flags = ("--evict-daemonset-pods", "--leader-election-retry-period=500ms", BROKEN)
    leader = draino(*flags, env={"POD_NAME": "draino-a", "POD_NAMESPACE": cluster.namespace})
    standby = draino(*flags)
    offset = plane.audit_offset()
    cluster.set_condition(node, BROKEN)
    wait_for(lambda: terminating(cluster, "web"))
    # Past the start's second, so that the successor can tell the DaemonSet's new pod from the old.
    wait_for(lambda: moment(cluster, node, "startedAt") < ago(seconds=1))
    assert not terminating(cluster, "draino-a")
    let_stop(cluster, "web")
    wait_for(lambda: terminating(cluster, "draino-a"))
    leader.stop()
    let_stop(cluster, "draino-a")
    await_log(standby, "Drained node")
    assert [e["objectRef"]["name"][:5] for e in evictions(plane, offset)] == ["web", "agent", "drain"]


def test_instances_with_other_token_names_leave_each_others_nodes_alone(cluster, draino):
    node, other = cluster.add_nodes(2)
    first = draino(BROKEN)
    second = draino("--leader-election-token-name=draino-disk", "OutOfDisk")
    cluster.set_condition(node, BROKEN)
    await_phase(cluster, node, "drained")
    first.stop()
    cluster.set_condition(node, "OutOfDisk")
    heal(cluster, node)
    cluster.set_condition(other, "OutOfDisk")
    await_phase(cluster, other, "drained")
    assert record(cluster, node)["owner"] == "draino"
    assert [line for line in second.logs() if line.get("node") == node] == []


def test_a_dry_run_leads_beside_a_live_instance(cluster, draino):
    node = cluster.add_node("node", conditions={BROKEN: "True"})
    draino(BROKEN)
    await_phase(cluster, node, "drained")
    dry = draino("--dry-run", BROKEN)
    await_event(cluster, node, "DrainSucceeded", "(dry run)")
    assert holder(cluster, "draino-dry-run") == await_log(dry, "Leading")["identity"] != holder(cluster)
