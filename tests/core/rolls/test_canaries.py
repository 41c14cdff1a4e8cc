"""No way round a canary: by a second stage, a retry, a new run, or a check that never runs."""

from dataclasses import replace
from datetime import timedelta

from draino_py.core.policy.repair import RepairStep
from tests.core.builders import BROKEN
from tests.core.rolls.patching import CANARY, PAST_THE_SOAK, apply, fleet, play, state, steps
from tests.simulator.settings import ASKS

FIRST = {"name": "first", "count": 1}


def staging(env="staging"):
    return {"name": "staging", "nodeSelector": {"matchLabels": {"env": env}}, "soak": "1h"}


def test_a_typo_in_a_later_canary_stage_stops_the_roll():
    world = fleet(staging="b")
    assert apply(world, stages=[FIRST, staging("stagin")]) == ["a:old"]
    assert state(world) == "EmptyStage"


def test_a_canary_without_a_soak_does_not_stand_in_for_a_stage_with_one():
    world = fleet("abcd", staging="a")
    assert apply(world, stages=[FIRST, staging()]) == ["a:old", "b:old"]
    assert play(world, PAST_THE_SOAK) == ["c:old", "d:old"]


def test_failed_nodes_that_are_retried_with_new_steps_wait_for_a_canary():
    world, spec = fleet("abcd"), {"maxUnavailable": 3, "stages": [CANARY]}
    apply(world, **spec)
    assert play(world, PAST_THE_SOAK, fails=True) == ["b:old", "c:old", "d:old"]
    assert apply(world, steps=steps("new"), **spec) == []
    world.rolls.retry_roll("roll")
    assert play(world) == ["b:new"]
    assert play(world, PAST_THE_SOAK) == ["c:new", "d:new"]
    assert state(world) == "Done"


def test_nodes_that_the_last_run_left_cordoned_wait_for_every_canary_stage():
    world = fleet("abcd")
    assert apply(world, fails=True, maxUnavailable=3) == ["a:old", "b:old", "c:old"]
    assert apply(world, revision="2", maxUnavailable=3, stages=[FIRST, CANARY]) == ["a:old", "b:old"]
    assert sorted(play(world, PAST_THE_SOAK)) == ["c:old", "d:old"]


def test_a_canary_is_refused_if_each_node_would_get_its_own_policys_step():
    world = fleet(repair_steps=(RepairStep("old", "old"),))
    assert (apply(world, steps=None, stages=[CANARY]), state(world)) == ([], "InvalidSpec")


def test_a_canarys_fault_counts_while_the_runs_cannot_be_listed(monkeypatch):
    world = fleet("abc")
    apply(world, stages=[CANARY])
    with monkeypatch.context() as patch:
        patch.setattr(world.rolls, "_known", replace(world.rolls._known, runs=None))
        patch.setattr(world.rolls, "catch_up", lambda: False)
        for status in ("True", "False"):
            world.set_condition("a", BROKEN, status)
            play(world)
    world.rolls._publish()
    assert play(world, PAST_THE_SOAK) == []
    assert state(world) == "NodeFailed"


def test_a_canary_from_a_later_stage_is_replaced_by_a_node_of_that_stage():
    world = fleet(staging="a")
    world.set_condition("c", ASKS, "True")
    apply(world, steps=None, until="Replaced", onlyIf=[{"condition": ASKS}], stages=[staging()])
    world.create("c")
    world.set_condition("c", "Ready", "True")
    play(world)
    assert "soaks until" in world.rolls.waits_for("roll")
    play(world, PAST_THE_SOAK)
    assert state(world) == "NoNodeAsks"


def test_a_check_that_would_never_run_is_refused():
    world = fleet()
    apply(world, until="Replaced", verify={"cronJob": "verify"})
    assert state(world) == "InvalidSpec"
    assert "verify never runs with until: Replaced" in world.rolls.waits_for("roll")


def test_the_only_node_of_a_canary_stage_is_replaced_from_a_later_stage():
    world = fleet(staging="a")
    assert apply(world, stages=[staging()]) == ["a:old"]
    world.delete("a")
    assert play(world) == ["b:old"]


def test_a_cancel_withdraws_a_step_whose_pod_has_not_started():
    world = fleet("ab")
    world.rolls.apply("roll", {"nodeSelector": {}, "until": "Repaired", "steps": steps("old")})
    world.settle(timedelta(seconds=1))
    [job] = world.jobs.ever
    world.rolls.cancel("a")
    world.settle(timedelta(seconds=1))
    assert not job.has_run
    assert job not in world.jobs.present.values()


def test_the_status_names_what_holds_a_node_between_its_steps():
    world, spec = fleet("ab"), {"steps": steps("one", "two"), "stages": [CANARY]}
    world.rolls.apply("roll", {"nodeSelector": {}, "until": "Repaired", "revision": "1"} | spec)
    world.settle(timedelta(seconds=1))
    world.jobs.ever[0].has_run = True
    assert apply(world, windows=["05:00-06:00"], **spec) == ["a:one"]
    assert "a: its turn has begun, but" in world.rolls.waits_for("roll")
