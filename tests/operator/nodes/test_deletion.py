import pytest

from draino_py.sandbox.proxy import Rule
from draino_py.sandbox.waiting import wait_for
from tests.story import (
    BROKEN,
    NEVER_STOPS,
    add_pod,
    await_log,
    await_phase,
    break_in_order,
    catch_up,
    complaints,
    moment,
    reasons,
    terminating,
)


def assert_quiet(cluster, operator):
    catch_up(cluster)
    assert [line for line in complaints(operator) if not line["node"].startswith("probe")] == []
    assert 'result="failed"} 1' not in operator.get("/metrics")[1]


def test_deleting_a_node_that_never_had_a_schedule_logs_nothing(cluster, draino):
    node = cluster.add_node("node")
    operator = draino(BROKEN)
    cluster.delete_node(node)
    assert_quiet(cluster, operator)
    assert [line for line in operator.logs() if line.get("node") == node] == []


@pytest.mark.main_scenario
def test_a_queued_node_that_is_deleted_gives_up_its_place(cluster, draino):
    first, second, third = cluster.add_nodes(3)
    operator = draino("--drain-buffer=6s", BROKEN)
    break_in_order(cluster, first, second, third)
    promised = moment(cluster, third, "expectedAt")
    cluster.delete_node(second)
    await_phase(cluster, third, "drained")
    assert moment(cluster, third, "startedAt") < promised
    assert await_log(operator, "schedule is cancelled")["node"] == second
    assert_quiet(cluster, operator)


def test_deleting_a_draining_or_drained_node_is_no_failure(cluster, proxy, draino):
    draining, drained = cluster.add_nodes(2, conditions={BROKEN: "True"})
    add_pod(cluster, "slow", draining, annotations=NEVER_STOPS)
    operator = draino(BROKEN, via=proxy)
    await_phase(cluster, drained, "drained")
    wait_for(lambda: terminating(cluster, "slow"))
    cluster.delete_node(draining)
    cluster.delete_node(drained)
    wait_for(lambda: proxy.silence_watches("/pods") == 0, "the drain to end")
    assert_quiet(cluster, operator)


@pytest.mark.parametrize("write", [r'"unschedulable": true', "DrainScheduled", "draining", "drained"])
def test_a_node_deleted_between_our_read_and_our_write_is_no_failure(cluster, proxy, draino, write):
    doomed, other = cluster.add_nodes(2)

    # The watch is silent, so only the answer to the write can tell.
    def delete():
        proxy.silence_watches("/nodes")
        cluster.delete_node(doomed)

    rule = proxy.add(
        Rule("PATCH /api/v1/nodes/", when=lambda seen: write.encode() in seen.body, times=1, before=delete)
    )
    operator = draino(BROKEN, via=proxy)
    cluster.set_condition(doomed, BROKEN)
    wait_for(lambda: rule.hits and (write.startswith('"') or await_log(operator, "schedule is cancelled")))
    cluster.set_condition(other, BROKEN)
    assert complaints(operator) == []
    proxy.down()
    proxy.up()
    await_phase(cluster, other, "drained")
    assert 'result="failed"} 1' not in operator.get("/metrics")[1]
    assert not [reason for reason in reasons(cluster, doomed) if "Failed" in reason]
