from datetime import timedelta

import pytest

from draino_py.sandbox import builders
from draino_py.sandbox.waiting import wait_for
from tests.story import (
    BROKEN,
    LEASES,
    SHORT_LEASE,
    add_budget,
    add_pod,
    ago,
    await_event,
    await_healed,
    await_phase,
    break_in_order,
    catch_up,
    complaints,
    condition,
    cordoned,
    heal,
    moment,
    pod_names,
    record,
    unmarked,
    writes,
)


@pytest.mark.main_scenario
def test_a_restart_keeps_the_order_and_the_buffer_though_the_drained_node_is_gone(cluster, draino):
    third, second, first = cluster.add_nodes(3)
    before = draino("--drain-buffer=1h", BROKEN, env=SHORT_LEASE)
    break_in_order(cluster, first, second, third)
    await_phase(cluster, first, "drained")
    starts = [moment(cluster, first, "startedAt")]
    before.kill()
    cluster.delete_node(first)
    after = draino("--drain-buffer=1h", BROKEN, env=SHORT_LEASE)
    catch_up(cluster)
    assert record(cluster, second)["phase"] == "scheduled"

    after.stop()
    draino("--drain-buffer=2s", BROKEN)
    for node in (second, third):
        await_phase(cluster, node, "drained")
        starts.append(moment(cluster, node, "startedAt"))
        assert starts[-1] - starts[-2] >= timedelta(seconds=2)


def test_with_the_lease_gone_too_the_records_keep_the_buffer(cluster, draino):
    first, second = cluster.add_nodes(2)
    before = draino("--drain-buffer=1h", BROKEN)
    break_in_order(cluster, first, second)
    await_phase(cluster, first, "drained")
    before.kill()
    cluster.api.delete(f"{LEASES}/draino")
    draino("--drain-buffer=1h", BROKEN)
    catch_up(cluster)
    assert record(cluster, second)["phase"] == "scheduled"


def test_what_happened_while_no_operator_ran_is_caught_up_with(cluster, plane, draino):
    healed, deleted, by_hand, rebooted = nodes = cluster.add_nodes(4, conditions={BROKEN: "True"})
    before = draino(BROKEN)
    for node in nodes:
        wait_for(lambda node=node: "Completed" in (condition(cluster, node) or {}).get("message", ""))
    before.stop()
    cluster.delete_node(deleted)
    for node in (healed, by_hand, rebooted):
        heal(cluster, node)
    cluster.uncordon(by_hand)
    plane.kubectl("uncordon", rebooted)
    plane.kubectl("cordon", rebooted)

    after = draino(BROKEN)
    await_healed(cluster, healed)
    await_healed(cluster, by_hand)
    plane.kubectl("cordon", by_hand)
    wait_for(lambda: unmarked(cluster, rebooted))
    assert complaints(after) == []
    catch_up(cluster)
    assert cordoned(cluster, by_hand)
    assert cordoned(cluster, rebooted)


def test_a_node_cordoned_for_a_dropped_condition_is_released_once_it_clears(cluster, draino):
    first, second = cluster.add_nodes(2)
    add_pod(cluster, "web", second)
    before = draino("--drain-buffer=1h", BROKEN, "OutOfDisk")
    break_in_order(cluster, first, second)
    before.stop()
    draino("OutOfDisk")
    await_event(cluster, second, "DrainSkipped", "no longer listed")
    assert cordoned(cluster, second)
    heal(cluster, second)
    await_healed(cluster, second)
    assert pod_names(cluster) == ["web"]


def left_by_go_draino(cluster, name, status="True", ending=None, ours=True, minutes=0, manager="draino"):
    conditions = [builders.condition(BROKEN, status, ago(hours=1))]
    if ending is not None:
        message = f"Drain activity scheduled {builders.timestamp(ago(minutes=minutes))}{ending}"
        conditions.append(
            builders.condition("DrainScheduled", "False" if ending else "True", message=message)
        )
    marks = {"draino.planet.com/conditions": "KernelDeadlock=True,0s"} if ours else {}
    cluster.add_node(name, conditions=conditions, annotations=marks)
    cluster.api.patch(f"/api/v1/nodes/{name}?fieldManager={manager}", {"spec": {"unschedulable": True}})
    add_pod(cluster, f"on-{name}", name)


@pytest.mark.main_scenario
def test_it_takes_over_what_go_draino_left(cluster, draino):
    now = builders.timestamp()
    left_by_go_draino(cluster, "cordoned")
    left_by_go_draino(cluster, "queued-a", ending="", minutes=-20)
    left_by_go_draino(cluster, "queued-b", ending="", minutes=-10)
    left_by_go_draino(cluster, "completed", ending=f" | Completed: {now}", minutes=9)
    left_by_go_draino(cluster, "failed", ending=f" | Failed: {now}", minutes=8)
    left_by_go_draino(cluster, "healed", "False", ending=f" | Completed: {now}", minutes=7)
    left_by_go_draino(cluster, "theirs", ending=f" | Completed: {now}", ours=False, minutes=6)
    left_by_go_draino(cluster, "stale", ending=f" | Completed: {now}", ours=False, minutes=600)
    left_by_go_draino(cluster, "recordoned", "False", manager="kubectl")
    left_by_go_draino(
        cluster, "again", ending=f" | Completed: {builders.timestamp(ago(days=9))}", minutes=20000
    )
    draino("--drain-buffer=500ms", BROKEN)
    wait_for(lambda: unmarked(cluster, "recordoned"))
    assert cordoned(cluster, "recordoned")
    await_healed(cluster, "healed")
    for node in ("cordoned", "queued-a", "queued-b", "stale", "again", "completed", "theirs"):
        await_phase(cluster, node, "drained")
    await_phase(cluster, "failed", "failed")
    assert moment(cluster, "queued-b", "startedAt") < moment(cluster, "queued-a", "startedAt")
    assert pod_names(cluster) == ["on-completed", "on-failed", "on-healed", "on-recordoned", "on-theirs"]
    heal(cluster, "completed")
    heal(cluster, "theirs")
    await_healed(cluster, "completed")
    wait_for(lambda: unmarked(cluster, "theirs"))
    assert cordoned(cluster, "theirs")


def test_an_unreadable_record_gets_a_warning_is_kept_and_stops_no_other_node(cluster, plane, draino):
    records = {"damaged": '{"version":1,"own', "newer": '{"version":3,"owner":"draino"}'}
    for name, text in records.items():
        cluster.add_node(name, conditions={BROKEN: "True"}, annotations={"draino/record": text})
    other = cluster.add_node("other", conditions={BROKEN: "True"})
    offset = plane.audit_offset()
    draino(BROKEN)
    await_phase(cluster, other, "drained")
    await_event(cluster, "damaged", "DrainRecordUnreadable", "it is not a JSON object")
    await_event(cluster, "newer", "DrainRecordUnreadable", "its version is 3")
    assert {event["objectRef"]["name"] for event in writes(plane, offset, "nodes")} == {other}
    cluster.annotate("damaged", "draino/record", None)
    await_phase(cluster, "damaged", "drained")


def test_a_drain_that_fails_for_ever_is_retried_at_intervals_and_others_get_their_turn(cluster, draino):
    stuck = cluster.add_node("stuck", annotations={"draino/drain-retry": "true"})
    other = cluster.add_node("other")
    add_pod(cluster, "web", stuck)
    add_budget(cluster, "web", "web", minAvailable=1)
    draino("--drain-buffer=2s", "--max-grace-period=0", "--eviction-headroom=500ms", BROKEN)
    break_in_order(cluster, stuck, other)
    await_phase(cluster, stuck, "failed")
    failed = moment(cluster, stuck, "endedAt")
    wait_for(lambda: record(cluster, stuck)["failures"] == 2)
    assert moment(cluster, stuck, "startedAt") - failed >= timedelta(seconds=5)
    assert moment(cluster, other, "startedAt") < moment(cluster, stuck, "startedAt")
