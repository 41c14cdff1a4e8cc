import re
from datetime import datetime, timedelta

import pytest

from draino_py.sandbox import builders
from draino_py.sandbox.proxy import Rule
from draino_py.sandbox.waiting import wait_for
from tests.story import (
    BROKEN,
    NEVER_STOPS,
    add_budget,
    add_pod,
    ago,
    annotations,
    await_event,
    await_healed,
    await_phase,
    break_in_order,
    catch_up,
    complaints,
    condition,
    cordoned,
    evictions,
    heal,
    let_stop,
    moment,
    pod_names,
    record,
    terminating,
    unmarked,
    writes,
)

TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ"
COUNTERS = [f"draino_{name}_nodes_total" for name in ("cordoned", "drain_scheduled", "drained", "uncordoned")]


@pytest.mark.main_scenario
def test_a_broken_node_is_cordoned_drained_and_healed_as_draino_did(cluster, plane, draino):
    offset = plane.audit_offset()
    broken, bystander = cluster.add_nodes(2)
    add_pod(cluster, "web", broken, annotations=NEVER_STOPS)
    operator = draino(BROKEN)
    assert [operator.metric(name, result=r) for name in COUNTERS for r in ("succeeded", "failed")] == [0] * 8

    cluster.set_condition(broken, BROKEN, message="task blocked")
    wait_for(lambda: terminating(cluster, "web") and condition(cluster, broken))
    assert cordoned(cluster, broken)
    assert annotations(cluster, broken)["draino.planet.com/conditions"] == "KernelDeadlock=True,0s"
    shown = condition(cluster, broken)
    assert (shown["status"], shown["reason"]) == ("True", "Draino")
    assert re.fullmatch(f"Drain activity scheduled {TIME}", shown["message"])

    let_stop(cluster, "web")
    wait_for(lambda: condition(cluster, broken)["status"] == "False")
    assert re.fullmatch(
        rf"Drain activity scheduled {TIME} \| Completed: {TIME}", condition(cluster, broken)["message"]
    )
    assert condition(cluster, broken, "Ready")["status"] == "True"
    assert "finalizers" not in cluster.node(broken)["metadata"]

    heal(cluster, broken)
    await_healed(cluster, broken)
    await_event(cluster, broken, "UncordonSucceeded")
    events = [event for event in cluster.events(broken) if event["source"].get("component") == "draino"]
    expected = {
        "CordonStarting": "Cordoning node",
        "CordonSucceeded": "Cordoned node for KernelDeadlock=True (task blocked)",
        "DrainScheduled": "Will drain node after 2",
        "DrainStarting": "Draining node",
        "DrainSucceeded": "Drained node: evicted 1 pod",
        "UncordonStarting": "Uncordoning node",
        "UncordonSucceeded": "Uncordoned node",
    }
    assert [event["reason"] for event in events] == list(expected)
    assert all(e["message"].startswith(expected[e["reason"]]) and e["type"] == "Warning" for e in events)
    assert "DrainSucceeded" in plane.kubectl("describe", "node", broken).stdout
    assert [operator.metric(name, result="succeeded") for name in COUNTERS] == [1] * 4
    assert writes(plane, offset, "nodes", bystander) == []
    assert operator.get("/healthz")[0] == 200
    assert operator.stop() == 0
    assert len(operator.logs()) == len(operator.output().splitlines())
    assert all({"level", "ts", "msg"} <= line.keys() for line in operator.logs())
    assert complaints(operator) == []


def test_drains_start_a_buffer_apart_and_cordons_do_not_wait(cluster, draino):
    nodes = cluster.add_nodes(3, conditions={BROKEN: "True"})
    draino("--drain-buffer=2s", BROKEN)
    for node in nodes:
        await_phase(cluster, node, "drained")
    first, second, third = sorted(moment(cluster, node, "startedAt") for node in nodes)
    assert min(second - first, third - second) >= timedelta(seconds=2)
    assert max(moment(cluster, node, "cordonedAt") for node in nodes) < second


def test_a_duration_ends_on_a_timer_though_the_node_never_updates(cluster, draino):
    draino("Ready=Unknown,10m")
    node = cluster.add_node(
        "silent", conditions=[builders.condition("Ready", "Unknown", ago(minutes=10, seconds=-3))]
    )
    await_phase(cluster, node, "drained")
    since = datetime.fromisoformat(condition(cluster, node, "Ready")["lastTransitionTime"])
    assert moment(cluster, node, "cordonedAt") >= since + timedelta(minutes=10)


def test_a_condition_that_flips_back_in_time_changes_nothing(cluster, plane, draino):
    flaky, broken = cluster.add_nodes(2)
    offset = plane.audit_offset()
    draino(f"{BROKEN}=True,3s")
    cluster.set_condition(flaky, BROKEN)
    heal(cluster, flaky)
    cluster.set_condition(broken, BROKEN)
    await_phase(cluster, broken, "drained")
    assert writes(plane, offset, "nodes", flaky) == []


def test_without_a_believable_transition_time_the_duration_counts_from_first_sight(cluster, draino):
    draino(f"{BROKEN}=True,2s")
    began = ago(seconds=0)
    cluster.add_node("undated", conditions=[{"type": BROKEN, "status": "True"}])
    cluster.add_node("ahead", conditions=[builders.condition(BROKEN, since=ago(days=-365))])
    for node in ("undated", "ahead"):
        await_phase(cluster, node, "drained")
        assert moment(cluster, node, "cordonedAt") >= began + timedelta(seconds=2)


def test_a_condition_that_disappears_counts_as_clear(cluster, draino):
    node = cluster.add_node("node", conditions=[builders.condition(BROKEN, since=ago(hours=1))])
    draino(f"{BROKEN}=True,1s")
    await_phase(cluster, node, "drained")
    cluster.remove_condition(node, BROKEN)
    await_healed(cluster, node)


def test_a_rebooting_node_that_goes_from_unknown_to_false_stays_cordoned(cluster, draino):
    node = cluster.add_node("node", conditions=[builders.condition("Ready", "Unknown", ago(hours=1))])
    draino("Ready=Unknown,1s", "Ready=False,1h")
    await_phase(cluster, node, "drained")
    cluster.set_condition(node, "Ready", "False", since=ago(minutes=1))
    catch_up(cluster)
    assert cordoned(cluster, node)
    cluster.set_condition(node, "Ready", "True")
    await_healed(cluster, node)


@pytest.mark.main_scenario
def test_a_node_that_breaks_again_gets_a_fresh_drain_and_its_events_are_counted(cluster, draino):
    node = cluster.add_node("node")
    operator = draino(BROKEN)
    for name in ("first", "second"):
        add_pod(cluster, name, node)
        cluster.set_condition(node, BROKEN)
        await_phase(cluster, node, "drained")
        assert pod_names(cluster) == []
        heal(cluster, node)
        await_healed(cluster, node)
    wait_for(lambda: [event["count"] for event in cluster.events(node, "UncordonSucceeded")] == [2])
    assert operator.metric("draino_drained_nodes_total", result="succeeded") == 2


def test_a_recovering_node_loses_no_more_pods(cluster, plane, draino):
    node = cluster.add_node("node", conditions=[builders.condition(BROKEN, since=ago(hours=2))])
    add_pod(cluster, "web", node)
    budget = add_budget(cluster, "web", "web", minAvailable=1)
    offset = plane.audit_offset()
    draino(f"{BROKEN}=True,1h")
    wait_for(lambda: evictions(plane, offset))
    heal(cluster, node)
    await_event(cluster, node, "DrainHalted", "recovering")
    cluster.api.delete(budget)
    catch_up(cluster)
    assert cordoned(cluster, node)
    assert not terminating(cluster, "web")

    cluster.set_condition(node, BROKEN)
    await_phase(cluster, node, "drained")
    assert pod_names(cluster) == []


def test_a_node_uncordoned_by_hand_is_cordoned_again_before_any_eviction(cluster, plane, proxy, draino):
    node = cluster.add_node("node", conditions={BROKEN: "True"})
    add_pod(cluster, "web", node)
    budget = add_budget(cluster, "web", "web", minAvailable=1)
    draino(BROKEN, via=proxy)
    wait_for(lambda: proxy.requests("/eviction") and condition(cluster, node))
    refusal = proxy.add(Rule(r"PATCH /api/v1/nodes/node\?", status=403))
    cluster.uncordon(node)
    await_event(cluster, node, "CordonFailed")
    cluster.api.patch(budget, {"spec": {"minAvailable": 0}})
    wait_for(lambda: refusal.hits > 1)
    assert not terminating(cluster, "web")

    proxy.remove(refusal)
    await_event(cluster, node, "CordonSucceeded", "Cordoned node again")
    await_phase(cluster, node, "drained")
    assert pod_names(cluster) == []


def test_a_node_that_someone_else_cordoned_is_drained_and_never_uncordoned(cluster, proxy, draino):
    node = cluster.add_node("node")
    cluster.cordon(node)
    draino(BROKEN, via=proxy)
    cluster.set_condition(node, BROKEN)
    await_phase(cluster, node, "drained")
    assert "draino.planet.com/conditions" not in annotations(cluster, node)
    # A server before 1.24 would store this removal as an empty value.
    assert b"null" not in proxy.requests("PATCH /api/v1/nodes")[0].body
    heal(cluster, node)
    wait_for(lambda: unmarked(cluster, node))
    assert cordoned(cluster, node)


def test_a_node_that_loses_its_label_is_not_drained_but_is_uncordoned(cluster, plane, draino):
    first, second = cluster.add_nodes(2, labels={"pool": "a"})
    outsider = cluster.add_node("outsider", labels={"pool": "b"}, conditions={BROKEN: "True"})
    offset = plane.audit_offset()
    draino("--drain-buffer=1h", "--node-label-expr=metadata.labels.pool == 'a'", BROKEN)
    break_in_order(cluster, first, second)
    cluster.label(second, "pool", None)
    await_event(cluster, second, "DrainSkipped", "no longer selects")
    heal(cluster, second)
    await_healed(cluster, second)
    assert writes(plane, offset, "nodes", outsider) == []


def test_a_skipped_drain_runs_once_the_flag_is_dropped(cluster, draino):
    node = cluster.add_node("node", conditions={BROKEN: "True"})
    add_pod(cluster, "web", node)
    skipping = draino("--skip-drain", BROKEN)
    wait_for(lambda: "| Skipped: " in (condition(cluster, node) or {}).get("message", ""))
    assert cordoned(cluster, node)
    assert pod_names(cluster) == ["web"]
    assert skipping.metric("draino_drained_nodes_total") == 0
    skipping.stop()
    draino(BROKEN)
    await_phase(cluster, node, "drained")
    assert pod_names(cluster) == []


def test_a_failed_drain_is_retried_only_when_asked(cluster, draino):
    node = cluster.add_node("node", conditions={BROKEN: "True"})
    add_pod(cluster, "web", node)
    budget = add_budget(cluster, "web", "web", minAvailable=1)
    operator = draino("--max-grace-period=1s", "--eviction-headroom=1s", BROKEN)
    wait_for(lambda: "| Failed: " in (condition(cluster, node) or {}).get("message", ""))
    assert operator.metric("draino_drained_nodes_total", result="failed") == 1
    cluster.api.delete(budget)
    catch_up(cluster)
    assert pod_names(cluster) == ["web"]
    cluster.annotate(node, "draino/drain-retry", "true")
    await_phase(cluster, node, "drained")
    assert annotations(cluster, node)["draino/drain-retry"] == "true"


def test_a_dry_run_tells_the_story_once_and_writes_to_no_node_or_pod(cluster, plane, draino):
    node = cluster.add_node("node")
    add_pod(cluster, "web", node)
    offset = plane.audit_offset()
    draino("--dry-run", BROKEN)
    cluster.set_condition(node, BROKEN)
    assert await_event(cluster, node, "DrainSucceeded").endswith("(dry run)")
    cluster.label(node, "changed", "yes")
    catch_up(cluster)
    heal(cluster, node)
    await_event(cluster, node, "UncordonSucceeded")
    assert [event["count"] for event in cluster.events(node)] == [1] * 7
    assert writes(plane, offset, "nodes") + writes(plane, offset, "pods") == []


def test_a_bare_node_and_the_longest_name_are_handled(cluster, draino):
    cluster.api.create("/api/v1/nodes", {"metadata": {"name": "bare"}})
    # Cut for the event's name, it ends in a dash.
    name = ".".join(["a" * 63] * 3 + ["b" * 37 + "-" + "c" * 23])
    assert len(name) == 253
    cluster.api.create("/api/v1/nodes", {"metadata": {"name": name}})
    operator = draino("--node-label-expr=metadata.labels.pool != 'other'", BROKEN)
    cluster.set_condition(name, BROKEN)
    await_event(cluster, name, "DrainSucceeded")
    assert complaints(operator) == []


def test_another_condition_must_last_its_own_duration_before_a_recovering_node_is_drained(cluster, draino):
    node = cluster.add_node("node", conditions=[builders.condition(BROKEN, since=ago(hours=2))])
    draino("--drain-delay=2s", f"{BROKEN}=True,1h", "MemoryPressure=True,1h")
    await_phase(cluster, node, "scheduled")
    cluster.set_condition(node, "MemoryPressure")
    heal(cluster, node)
    wait_for(lambda: moment(cluster, node, "cordonedAt") < ago(seconds=2))
    catch_up(cluster)
    assert record(cluster, node)["phase"] == "scheduled"
    cluster.set_condition(node, "MemoryPressure", since=ago(hours=2))
    await_phase(cluster, node, "drained")


def test_a_cordon_that_another_tool_also_claims_stays(cluster, plane, draino):
    node = cluster.add_node("node", conditions={BROKEN: "True"})
    draino(BROKEN)
    await_phase(cluster, node, "drained")
    claim = "{apiVersion: v1, kind: Node, metadata: {name: node}, spec: {unschedulable: true}}"
    plane.kubectl("apply", "--server-side", "--field-manager=maintenance", "-f", "-", input=f"---\n{claim}")
    heal(cluster, node)
    wait_for(lambda: unmarked(cluster, node))
    assert cordoned(cluster, node)
