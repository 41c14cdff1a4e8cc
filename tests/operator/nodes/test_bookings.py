"""Drains at a given time: bookings, and triggers with `dueAt`."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from draino_py.core.values.times import format_time
from draino_py.sandbox import builders
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.story import (
    BROKEN,
    PATCH,
    SHORT_LEASE,
    add_budget,
    add_cron_job,
    add_pod,
    add_pool,
    ago,
    annotations,
    await_event,
    await_healed,
    await_log,
    await_phase,
    await_roll,
    catch_up,
    complaints,
    cordoned,
    heal,
    holder,
    jobs,
    let_roll_act,
    moment,
    pod,
    pod_events,
    roll_pool,
    taints,
)

GKE = "cloud.google.com/scheduled-maintenance-time"


def ahead(**span):
    return (datetime.now(UTC) + timedelta(**span)).replace(microsecond=0)


def annotate(cluster, node, **values):
    notes = {f"draino/{key.replace('_', '-')}": value for key, value in values.items()}
    cluster.api.patch(f"/api/v1/nodes/{node}", {"metadata": {"annotations": notes}})


def test_a_booking_survives_a_kill_and_a_failover_and_its_node_never_returns_by_itself(cluster, draino):
    node, _ = cluster.add_nodes(2)
    add_pod(cluster, "web", node)
    first = draino(BROKEN, env=SHORT_LEASE)
    annotate(cluster, node, drain_at=f"{format_time(ahead(days=1))} by alice: new disk", drain_for="1s")
    await_event(cluster, node, "DrainBooked", "by alice: new disk")
    first.kill()
    second = draino(BROKEN, env=SHORT_LEASE)
    wait_for(lambda: second.metric("draino_nodes", state="booked") == 1, "the next leader to know")
    leader, standby = holder(cluster), draino(BROKEN, env=SHORT_LEASE)
    assert not cordoned(cluster, node)

    annotate(cluster, node, drain_at=format_time(at := ahead(seconds=6)))
    second.kill()
    await_phase(cluster, node, "drained")
    assert holder(cluster) != leader
    assert at <= moment(cluster, node, "cordonedAt") <= moment(cluster, node, "startedAt")
    assert pod(cluster, "web") is None

    wait_for(
        lambda: standby.metric("draino_booking_late_seconds", node=node, what="return"), "it to be overdue"
    )
    annotate(cluster, node, drain_at="a typo")
    catch_up(cluster)
    assert cordoned(cluster, node)
    annotate(cluster, node, drain_at=None)
    await_healed(cluster, node)


def test_a_pod_gets_its_notice_while_the_node_is_in_service_and_only_once(cluster, draino, grant):
    grant("notice")
    node, _ = cluster.add_nodes(2)
    add_pod(cluster, "slow", node, annotations={"draino/notice": "5s"})
    draino(BROKEN)
    annotate(cluster, node, drain_at=format_time(ahead(days=1)))
    await_event(cluster, node, "DrainBooked")
    catch_up(cluster)
    assert "draino/evict-after" not in pod(cluster, "slow")["metadata"]["annotations"]

    annotate(cluster, node, drain_at=format_time(ahead(seconds=8)))
    [event] = wait_for(lambda: pod_events(cluster, "slow", "DrainNotice"))
    noticed_at = datetime.fromisoformat(annotations(cluster, node)["draino/noticed-at"].split()[1])
    await_phase(cluster, node, "drained")
    assert "a booking" in event["message"]
    assert noticed_at < moment(cluster, node, "cordonedAt")
    assert moment(cluster, node, "startedAt") >= noticed_at + timedelta(seconds=5)
    assert [each["message"] for each in pod_events(cluster, "slow", "DrainNotice")] == [event["message"]]


def test_cancel_takes_a_notice_back_and_a_deleted_node_ends_its_booking(cluster, draino, plugin, grant):
    grant("notice")
    kept, gone = cluster.add_nodes(2)
    add_pod(cluster, "slow", kept, annotations={"draino/notice": "48h"})
    operator = started(cluster, draino)
    at = ahead(days=1).astimezone(ZoneInfo("Asia/Kolkata"))
    plugin.environment["TZ"] = "Asia/Kolkata"
    said = plugin("drain", kept, f"--at={at:%Y-%m-%d %H:%M}", "--for=2h").stdout
    assert f"{at:%Y-%m-%d %H:%M} IST ({format_time(at.replace(second=0))})" in said
    assert "may have to wait for the pod" in said
    assert "--drain-buffer" not in said
    wait_for(lambda: "draino/evict-after" in pod(cluster, "slow")["metadata"]["annotations"])
    wait_for(lambda: taints(cluster, kept) == {"draino/waiting": "PreferNoSchedule"})
    assert plugin.row(kept)["state"] == "booked"

    assert "has no booking now" in plugin("cancel", kept).stdout
    wait_for(lambda: "draino/evict-after" not in pod(cluster, "slow")["metadata"]["annotations"])
    wait_for(lambda: not (taints(cluster, kept) or annotations(cluster, kept)))

    plugin("drain", gone, f"--at={format_time(at)}")
    await_event(cluster, gone, "DrainBooked")
    cluster.delete_node(gone)
    await_log(operator, "its drain schedule is cancelled")
    assert complaints(operator) == []


def test_a_booking_that_cannot_be_kept_is_refused(cluster, draino, plugin):
    node, _ = cluster.add_nodes(2)
    operator = started(cluster, draino, f"--drain-window={ahead(days=3):%a} 00:00-23:59")
    assert "not in the future" in plugin.error("drain", node, "--at=2020-01-01 14:00")
    assert "outside --drain-window" in plugin.error("drain", node, f"--at={format_time(ahead(days=1))}")
    assert annotations(cluster, node) == {}

    annotate(cluster, node, drain_at=format_time(ahead(minutes=-10)))
    wait_for(lambda: (operator.metric("draino_booking_late_seconds", node=node, what="drain") or 0) >= 600)
    assert "is out for a booking now" in plugin.error("drain", node, f"--at={ahead(days=3):%Y-%m-%d}T12:00Z")


def test_a_node_that_heals_returns_though_it_is_booked_for_later(cluster, draino):
    node, _ = cluster.add_nodes(2)
    draino(BROKEN)
    annotate(cluster, node, drain_at=format_time(ahead(days=1)))
    cluster.set_condition(node, BROKEN)
    await_phase(cluster, node, "drained")
    heal(cluster, node)
    await_healed(cluster, node)
    assert "draino/drain-at" in annotations(cluster, node)


def test_a_roll_leaves_a_slot_free_from_one_turn_before(cluster, draino, repair_jobs):
    add_pool(cluster, 2)
    add_cron_job(cluster, "patch")
    draino(BROKEN, "--max-cordoned=1")
    annotate(cluster, "spare", drain_at=format_time(ahead(minutes=10)))
    await_event(cluster, "spare", "DrainBooked")
    roll_pool(cluster, steps=[PATCH])
    await_roll(cluster, "Progressing", "leaves a slot free for the drain of spare")
    let_roll_act(cluster)
    assert jobs(cluster) == []

    annotate(cluster, "spare", drain_at=format_time(ahead(hours=1)))
    assert await_roll(cluster, "Complete")["done"] == 2


def test_a_trigger_fires_its_lead_before_the_time_and_until_then_only_avoids_the_node(
    cluster, draino, policies
):
    by_label, by_note, wrong = cluster.add_nodes(3, labels={"pool": "gpu"})
    triggers = [{"dueAt": {"label": GKE}, "lead": "2h"}, {"dueAt": {"annotation": "example.com/due"}}]
    draino("--policies")
    policies("gpu", triggers=triggers)

    def set_due(node, kind, key, value):
        cluster.api.patch(f"/api/v1/nodes/{node}", {"metadata": {kind: {key: value}}})

    set_due(by_label, "labels", GKE, str(int(ahead(days=7).timestamp())))
    set_due(by_note, "annotations", "example.com/due", format_time(ahead(minutes=90)))
    set_due(wrong, "annotations", "example.com/due", "2027-01-05 14:00")
    wait_for(
        lambda: (
            taints(cluster, by_label) == taints(cluster, by_note) == {"draino/waiting": "PreferNoSchedule"}
        )
    )
    await_event(cluster, wrong, "DrainHeld", "which is no time")
    assert not any(cordoned(cluster, each) for each in (by_label, by_note, wrong))

    set_due(by_label, "labels", GKE, str(int((due := ahead(hours=2, seconds=3)).timestamp())))
    await_phase(cluster, by_label, "drained")
    assert moment(cluster, by_label, "cordonedAt") >= due - timedelta(hours=2)

    set_due(by_label, "labels", GKE, str(int(ahead(days=7).timestamp())))
    await_healed(cluster, by_label)


def test_the_answers_name_a_closed_budget_a_long_notice_and_the_buffer(cluster, draino, plugin):
    booked, broken, *_ = cluster.add_nodes(6)
    add_pod(cluster, "web", booked, annotations={"draino/notice": "3h"})
    add_budget(cluster, "web", "web", minAvailable=1)
    draino(BROKEN, "--drain-buffer=2h")
    cluster.set_condition(broken, BROKEN)
    await_phase(cluster, broken, "drained")

    soon = builders.timestamp(ago(minutes=-60))
    warnings = " ".join(plugin.json("drain", booked, f"--at={soon}")["warnings"])
    assert "--drain-buffer makes it wait until" in warnings
    assert f"the disruption budget {cluster.namespace}/web allows no eviction now" in warnings
    plugin("drain", booked, f"--at={builders.timestamp(ago(minutes=-150))}")
    answer = plugin.json("explain", "pod/web", "-n", cluster.namespace)
    assert answer["at"] > builders.timestamp(ago(minutes=-179))
