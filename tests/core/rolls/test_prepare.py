"""`prepare` runs a little ahead of the turns, on nodes that stay in service."""

from datetime import timedelta

import pytest

from draino_py.core.lifecycle.writes import Action
from draino_py.core.objects.node import Request, Taint
from draino_py.core.objects.system_pods import SystemPod
from tests.core.builders import BROKEN, config
from tests.core.rolls.patching import CANARY, PAST_THE_SOAK, apply, fleet, play, running, start, state
from tests.simulator.effects import finish
from tests.simulator.settings import MEMBER

PREPARE = {"prepare": {"cronJob": "fetch"}}
CLOSED = {"windows": ["Tue 22:00-23:00"]}


def cordons(world):
    return [each.after.name for each in world.writes if each.action is Action.CORDON]


def rows(world):
    return {row["node"]: row for row in world.rolls.report("roll")}


def test_each_node_is_prepared_once_and_before_its_turn():
    jobs = apply(world := fleet(), **PREPARE)
    assert sorted(jobs) == [f"{node}:{job}" for node in "abcdef" for job in ("fetch", "old")]
    assert all(jobs.index(f"{node}:fetch") < jobs.index(f"{node}:old") for node in "abcdef")
    assert state(world) == "Done"


def test_it_needs_no_window_and_stays_only_a_little_ahead():
    world = fleet()
    assert apply(world, **PREPARE, **CLOSED) == ["a:fetch", "b:fetch", "c:fetch", "d:fetch"]
    assert cordons(world) == []
    assert "outside" in world.rolls.waits_for("roll")


def test_a_node_with_nothing_to_do_is_never_cordoned_and_is_no_canary():
    world = fleet()
    world.up_to_date = {"a", "b", "e"}
    assert apply(world, **PREPARE, stages=[CANARY]) == ["a:fetch", "b:fetch", "c:fetch", "c:old"]
    play(world, PAST_THE_SOAK)
    assert (cordons(world), state(world)) == (["c", "d", "f"], "Done")
    assert {row["result"] for row in rows(world).values()} == {"done"}
    assert "nothing to do" in rows(world)["e"]["note"]


def test_a_canary_that_breaks_after_its_soak_holds_the_roll_though_other_nodes_had_nothing_to_do():
    world = fleet("abc")
    world.up_to_date = {"b"}
    apply(world, **PREPARE, stages=[CANARY], windows=["Tue 00:00-00:30", "Wed 00:00-00:30"], maxUnavailable=3)
    assert play(world, PAST_THE_SOAK) == ["b:fetch", "c:fetch"]
    world.set_condition("a", "Ready", "False")
    assert play(world, 23 * 3600) == []


def test_it_is_tried_three_times_on_one_canary_and_then_stops_the_roll_without_a_cordon():
    world = fleet()
    jobs = apply(world, fails=True, **PREPARE, stages=[CANARY], stopAfterFailures=5)
    assert "is tried again" in world.rolls.waits_for("roll")
    for _ in range(4):
        jobs += play(world, 61, fails=True)
    assert (jobs, cordons(world), state(world)) == (["a:fetch"] * 3, [], "NodeFailed")
    assert rows(world)["a"]["output"] == "E: it failed"
    world.rolls.retry("a")
    assert play(world) == ["a:fetch", "a:old"]


@pytest.mark.parametrize("condition", [(BROKEN, "True"), ("Ready", "Unknown")])
def test_one_that_breaks_its_node_reaches_no_other(condition):
    start(world := fleet(), **PREPARE, stages=[CANARY], maxUnavailable=3)
    world.jobs.ever[0].has_run = True
    world.set_condition("a", *condition)
    world.run()
    assert ([each.name for each in world.jobs.ever], state(world)) == (["a"], "NodeFailed")


def test_it_goes_no_further_while_as_many_nodes_are_down_as_may_be_out():
    world = fleet()
    world.set_condition("f", "Ready", "False")
    assert apply(world, **PREPARE) == []
    assert "maxUnavailable" in world.rolls.waits_for("roll")


def test_it_obeys_a_pause_and_a_hold_and_never_begins_a_later_stage():
    world = fleet(staging="ab")
    world.annotate("a", "draino/hold", "true")
    stages = [{"name": "staging", "nodeSelector": {"matchLabels": {"env": "staging"}}}]
    assert apply(world, **PREPARE, stages=stages, paused=True) == []
    assert apply(world, **PREPARE, stages=stages) == ["b:fetch", "b:old"]


def test_a_stage_waits_for_its_last_node_to_be_prepared_whatever_may_be_left_behind():
    stages = [{"name": "staging", "nodeSelector": {"matchLabels": {"env": "staging"}}, "allowUnfinished": 1}]
    start(world := fleet(staging="a"), **PREPARE, stages=stages)
    assert running(world) == ["a:fetch"]


def test_a_job_that_has_not_started_is_withdrawn_under_a_pause():
    start(world := fleet("ab"), **PREPARE)
    start(world, **PREPARE, paused=True)
    assert not world.jobs.present
    assert not any(node.record for node in world.nodes.values())


def test_a_request_takes_the_node_at_once_and_it_is_prepared_again_later():
    start(world := fleet(), **PREPARE, stages=[CANARY])
    world.edit("a", request=Request(world.now, "by someone"))
    world.run()
    assert (cordons(world), state(world)) == (["a"], "Rolling")
    world.edit("a", request=None)
    play(world)
    play(world, PAST_THE_SOAK)
    assert state(world) == "Done"


def failed_its_check_and_held(**fields):
    start(world := fleet("ab"), verify={"cronJob": "check"}, **fields)
    for succeeded in (True, False):
        finish(world, world.jobs.next_to_finish(), succeeded=succeeded, heals=False)
        world.pass_time(1)
        world.run()
    world.annotate("a", "draino/hold", "true")
    world.set_cordon("a", False)
    world.run()
    world.up_to_date = {"a", "b"}
    return world


def test_a_node_that_failed_its_check_and_was_missed_gets_a_whole_turn_in_the_next_run():
    world = failed_its_check_and_held(every="168h")
    apply(world, verify={"cronJob": "check"}, every="168h", **PREPARE)
    world.rolls.retry("a")
    play(world)
    play(world, 168 * 3600)
    world.annotate("a", "draino/hold", "false")
    assert play(world) == ["a:fetch", "a:old", "a:check"]


def test_a_node_that_failed_its_check_is_not_done_on_the_word_of_a_later_prepare():
    world = failed_its_check_and_held()
    world.annotate("a", "draino/hold", "false")
    apply(world, verify={"cronJob": "check"}, **PREPARE)
    world.rolls.retry("a")
    assert [each for each in play(world) if each.startswith("a:")] == ["a:fetch", "a:check"]


def test_a_control_plane_node_is_the_canary_only_where_no_worker_needs_a_turn():
    world = fleet("abc", staging="abc")
    world.edit("a", labels={"env": "staging"} | MEMBER)
    world.up_to_date = {"b"}
    stages = [CANARY | {"nodeSelector": {"matchLabels": {"env": "staging"}}}]
    assert apply(world, **PREPARE, stages=stages) == ["b:fetch", "c:fetch", "c:old"]
    play(world, PAST_THE_SOAK)
    world.up_to_date = {"b", "c"}
    assert apply(world, **PREPARE, stages=stages, revision="2")[-2:] == ["a:fetch", "a:old"]


def test_a_node_that_a_run_has_missed_is_prepared_again_for_the_next_whatever_its_pods_ask():
    world = fleet("ab")
    world.rolls.asks = {"a": {"draino/hold": "true"}}
    apply(world, **PREPARE, every="168h")
    assert sorted(play(world, 168 * 3600)) == ["a:fetch", "b:fetch", "b:old"]


def test_after_the_canary_a_node_that_goes_down_meanwhile_stops_nothing():
    start(world := fleet("ab"), **PREPARE)
    world.jobs.ever[0].has_run = True
    for status in ("False", "True"):
        world.set_condition("a", "Ready", status)
        world.run()
    world.jobs.ever[0].succeeded = False
    play(world)
    assert state(world) == "Done"


def test_cancel_ends_it_at_once():
    start(world := fleet("ab"), **PREPARE, stages=[CANARY])
    assert "prepare Job" in rows(world)["a"]["note"]
    world.rolls.cancel("a")
    world.run()
    assert (running(world), rows(world)["a"]["result"]) == (["b:fetch"], "withdrawn")


def test_another_cron_job_gets_a_canary_of_its_own():
    apply(world := fleet(), **PREPARE, stages=[CANARY])
    assert apply(world, prepare={"cronJob": "other"}, stages=[CANARY], maxUnavailable=3) == []
    assert play(world, PAST_THE_SOAK) == ["b:other", "b:old"]


def test_a_node_that_asks_for_its_turn_gets_it_whatever_prepare_says():
    world = fleet("ab")
    world.up_to_date = {"a"}
    world.set_condition("a", "RebootRequired", "True")
    assert apply(world, **PREPARE, onlyIf=[{"condition": "RebootRequired"}]) == ["a:fetch", "a:old"]


def test_the_search_for_a_canary_widens_once_several_nodes_have_had_nothing_to_do():
    world = fleet("abcdefgh")
    world.up_to_date = set(world.nodes)
    start(world, **PREPARE, stages=[CANARY])
    for name in "abc":
        assert running(world) == [f"{name}:fetch"]
        finish(world, world.jobs.next_to_finish(), succeeded=True, heals=False)
        world.reconcile()
        world.run()
    assert len(running(world)) == 4


def test_done_counts_for_nothing_while_the_node_lacks_a_version_or_the_roll_names_another_job():
    world = fleet("ab")
    world.up_to_date = {"a"}
    assert "a:old" in apply(world, **PREPARE, expect={"kernelVersion": "6.8"})
    world = fleet("ab")
    world.up_to_date = {"a"}
    start(world, **PREPARE)
    world.jobs.ever[0].has_run = True
    assert "a:other" in apply(world, prepare={"cronJob": "other"})


def test_it_begins_no_more_than_a_day_before_the_window():
    world = fleet("ab")
    assert apply(world, **PREPARE, windows=["Sun 03:00-04:00"]) == []
    assert "outside" in world.rolls.waits_for("roll")
    world.settle(timedelta(days=4, hours=4))
    assert world.jobs.ever


def in_its_first_job(world):
    broken = set()
    world.pods.ready_system_pods = lambda node: (
        () if node.name in broken else (SystemPod("ns", "cni", "apps"),)
    )
    start(world, stages=[CANARY], maxUnavailable=3, **PREPARE)
    world.jobs.ever[0].has_run = True
    return broken


@pytest.mark.parametrize("has_nothing_to_do", [False, True])
@pytest.mark.parametrize("harm", ["a slow trigger", "a taint", "a pod"])
def test_harm_that_shows_on_a_canary_by_the_end_of_the_job_stops_the_roll(harm, has_nothing_to_do):
    world = fleet()
    world.reconfigure(config(f"{BROKEN}=True,5m"))
    world.up_to_date = set(world.nodes) if has_nothing_to_do else set()
    broken = in_its_first_job(world)
    if harm == "a slow trigger":
        world.set_condition("a", BROKEN, "True")
    else:
        broken.add("a") if harm == "a pod" else world.edit("a", taints=(Taint("bad"),))
    assert play(world) + play(world, 700) == ["a:fetch"]
    assert state(world) == "NodeFailed"
    if harm != "a slow trigger":
        world.rolls.retry("a")
        assert play(world) + play(world, 700) + play(world, PAST_THE_SOAK) == ["a:fetch", "a:old"]


def test_a_pod_that_only_restarts_delays_the_canary():
    broken = in_its_first_job(world := fleet())
    broken.add("a")
    assert play(world) == ["a:fetch"]
    broken.clear()
    assert play(world, 1) == ["a:old"]


@pytest.mark.parametrize("then", ["a pause", "a request", "a deletion", "an autoscaler"])
def test_nothing_that_comes_between_clears_a_harmed_canary(then):
    broken = in_its_first_job(world := fleet())
    broken.add("a")
    finish(world, world.jobs.ever[0], succeeded=then != "a pause", heals=False)
    world.reconcile()
    world.run()
    if then == "a pause":
        apply(world, stages=[CANARY], paused=True, **PREPARE)
        play(world, 90)
    elif then == "a request":
        world.edit("a", request=Request(world.now, "by someone"))
        world.run()
        assert world.nodes["a"].unschedulable
    else:
        world.delete("a") if then == "a deletion" else world.edit("a", leaving="the autoscaler")
    assert apply(world, stages=[CANARY], maxUnavailable=3, **PREPARE) + play(world, 700) == []
    assert state(world) == "NodeFailed"


def test_a_canary_that_loses_its_triggers_during_the_job_proves_nothing():
    in_its_first_job(world := fleet())
    world.reconfigure(config("AnotherCondition"))
    assert play(world) + play(world, 700) == ["a:fetch"]
    assert f"no policy watches it for {BROKEN}" in world.rolls.waits_for("roll")
