"""DrainReports, and `kubectl draino history`."""

from datetime import timedelta

from draino_py.core.lifecycle.incident import MOST_REPORTS, expired
from draino_py.sandbox import builders
from draino_py.sandbox.proxy import Rule
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.story import BROKEN, add_pod, ago, await_healed, await_phase, heal, reports


def states(cluster):
    return sorted(each["state"] for each in reports(cluster))


def add_report(cluster, name, days):
    spec = {"node": name, "state": "deleted", "cordonedAt": builders.timestamp(ago(days=days))}
    cluster.create(
        {"apiVersion": "draino.dev/v1alpha1", "kind": "DrainReport", "metadata": {"name": name}, "spec": spec}
    )


def test_each_incident_leaves_a_report_that_outlives_its_node(cluster, draino, history, plugin):
    add_report(cluster, "expired", 31)
    add_report(cluster, "old", 29)
    node, asked = cluster.add_nodes(2)
    add_pod(cluster, "web", node)
    add_pod(cluster, "bare", node, owner=None)
    started(cluster, draino, "--history")
    cluster.set_condition(node, BROKEN, message="task \x1b[31m blocked")
    await_phase(cluster, node, "drained")
    heal(cluster, node)
    await_healed(cluster, node)
    cluster.set_condition(node, BROKEN)
    await_phase(cluster, node, "drained")
    cluster.delete_node(node)
    plugin("drain", asked, "--reason=new disk")
    wait_for(lambda: states(cluster) == ["deleted", "deleted", "drained", "returned"])

    [first] = (each for each in plugin.json("history", node)["reports"] if each["state"] == "returned")
    assert first["cause"] == r"KernelDeadlock=True (task \x1b[31m blocked)"
    assert (first["podsEvicted"], first["evicted"]) == (1, [f"{cluster.namespace}/web"])
    assert [each["pod"] for each in first["left"]] == [f"{cluster.namespace}/bare"]
    assert first["faultAt"] <= first["cordonedAt"] <= first["drainEndedAt"] <= first["endedAt"]
    recent = plugin.json("history", "--since=1h")
    assert [each["requested"] for each in recent["reports"] if each["node"] == asked] == [
        "by admin: new disk"
    ]
    assert (len(recent["reports"]), recent["recurring"]["nodes"]) == (3, [{"name": node, "count": 2}])
    assert "KernelDeadlock=True (2 times)" in plugin("history").stdout


def test_reports_that_hang_delay_no_drain(cluster, proxy, draino, history):
    proxy.add(Rule("/drainreports", hang=True))
    node = cluster.add_node("node", conditions={BROKEN: "True"})
    draino("--history", BROKEN, via=proxy)
    await_phase(cluster, node, "drained")
    assert reports(cluster) == []


def test_the_oldest_go_beyond_the_most():
    now = ago()
    made = [(now - timedelta(minutes=age), str(age)) for age in range(MOST_REPORTS + 2)]
    assert expired(made, now) == [str(MOST_REPORTS), str(MOST_REPORTS + 1)]
