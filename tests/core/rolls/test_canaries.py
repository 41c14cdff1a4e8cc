"""No way round a canary: by a second stage, a retry, a new run, or a check that never runs."""

from dataclasses import replace
from datetime import timedelta

import pytest

from draino_py.core.lifecycle.cluster_state import Pause
from draino_py.core.objects.node import Request, Taint
from draino_py.core.objects.system_pods import SystemPod
from draino_py.core.policy.repair import RepairStep
from draino_py.core.values.keys import HOLD_ANNOTATION
from tests.core.builders import BROKEN, config
from tests.core.rolls.patching import CANARY, PAST_THE_SOAK, apply, fleet, play, running, start, state, steps
from tests.simulator import rolls
from tests.simulator.effects import finish
from tests.simulator.settings import ASKS

FIRST = {"name": "first", "count": 1}


def staging(env="staging"):
    return {"name": "staging", "nodeSelector": {"matchLabels": {"env": env}}, "soak": "1h"}


def test_a_typo_in_a_later_canary_stage_stops_the_roll():
    world = fleet(staging="b")
    assert apply(world, stages=[FIRST, staging("stagin")]) == []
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


def test_a_canary_stage_that_an_earlier_stage_leaves_no_node_stops_the_roll():
    world = fleet()
    assert (apply(world, stages=[{"name": "all"}, CANARY]), state(world)) == ([], "EmptyStage")


def test_a_stage_that_is_put_before_a_soaking_canary_waits_for_it():
    world = fleet("ab")
    assert apply(world, stages=[CANARY]) == ["a:old"]
    assert apply(world, stages=[{"name": "all"}, CANARY]) == []
    assert play(world, PAST_THE_SOAK) == ["b:old"]


def paused_after_its_canary(canary):
    world = fleet("abc")
    spec = {"nodeSelector": {}, "until": "Repaired", "revision": "1", "steps": steps("old")}
    world.rolls.apply("roll", spec | {"stages": [canary]})
    world.settle(timedelta(seconds=1))
    world.jobs.ever[0].has_run = True
    assert apply(world, paused=True, stages=[canary]) == ["a:old"]
    return world


def test_a_soak_that_is_added_after_the_canarys_turn_counts():
    world = paused_after_its_canary(FIRST)
    assert apply(world, stages=[FIRST | {"soak": "1h"}]) == []
    assert play(world, PAST_THE_SOAK) == ["b:old", "c:old"]


def test_a_canary_that_dies_between_its_soak_and_the_next_node_proves_nothing():
    world = paused_after_its_canary(CANARY)
    play(world, PAST_THE_SOAK)
    world.set_condition("a", "Ready", "Unknown")
    play(world)
    world.delete("a")
    assert apply(world, stages=[CANARY]) == []
    world.rolls.retry_roll("roll")
    assert play(world) == ["b:old"]
    assert world.nodes["b"].results["roll"].canary


def test_a_cordoned_canary_soaks_again_from_its_uncordon():
    world = fleet("ab")
    apply(world, stages=[CANARY])
    for is_cordoned in (True, False):
        world.set_cordon("a", is_cordoned)
        assert play(world) == []
        assert play(world, PAST_THE_SOAK) == ([] if is_cordoned else ["b:old"])


@pytest.mark.parametrize("effect", ["NoSchedule", "NoExecute"])
def test_a_canary_with_a_new_taint_soaks_again_once_that_is_removed(effect):
    world, own = fleet("ab"), Taint("dedicated", effect=effect)
    for name in "ab":
        world.edit(name, taints=(own,))
    assert apply(world, stages=[CANARY]) == ["a:old"]
    world.edit("a", taints=(own, Taint("agent-not-ready", effect=effect)))
    assert play(world) + play(world, PAST_THE_SOAK) == []
    [status] = world.plan.statuses
    for words in (world.rolls.waits_for("roll"), status.wait.detail):
        assert "its new taint agent-not-ready is gone" in words
    world.edit("a", taints=(own, Taint("candidate", effect="PreferNoSchedule")))
    assert play(world) == []
    assert play(world, PAST_THE_SOAK) == ["b:old"]


def test_a_selector_that_is_mistyped_in_mid_run_does_not_complete_the_roll():
    world = fleet("abc")
    assert apply(world, stages=[CANARY]) == ["a:old"]
    apply(world, stages=[CANARY], nodeSelector={"matchLabels": {"evn": "prod"}})
    assert (play(world, PAST_THE_SOAK), state(world)) == ([], "NoNodes")
    assert (apply(world, stages=[CANARY]), state(world)) == (["b:old", "c:old"], "Done")


def test_a_canary_that_reboots_during_its_check_has_failed():
    world = fleet("ab")
    spec = {"nodeSelector": {}, "until": "Repaired", "steps": steps("old"), "stages": [CANARY]}
    world.rolls.apply("roll", spec | {"verify": {"cronJob": "verify"}})
    world.settle(timedelta(seconds=1))
    finish(world, world.jobs.ever[0], succeeded=True, heals=False)
    world.reconcile()
    world.settle(timedelta(seconds=1))
    world.edit("a", boot_id="crashed")
    play(world)
    assert "it rebooted after a step" in world.rolls.waits_for("roll")
    world.rolls.retry("a")
    play(world)
    assert play(world, PAST_THE_SOAK) == ["b:old", "b:verify"]


def test_a_new_node_that_is_not_ready_holds_a_roll_that_replaces_its_canary():
    world = fleet("ab")
    apply(world, steps=None, until="Replaced", stages=[CANARY])
    world.delete("a")
    for name, ready in (("bad", "False"), ("other", "True")):
        world.create(name)
        world.set_condition(name, "Ready", ready)
    play(world)
    play(world, PAST_THE_SOAK)
    assert "the new node bad is not healthy" in world.rolls.waits_for("roll")
    assert not world.nodes["b"].unschedulable


def a_broken_node_comes_and_goes(world):
    world.create("bad")
    world.set_condition("bad", "Ready", "False")
    play(world)
    world.delete("bad")
    play(world)


def test_a_successor_that_never_gets_ready_and_is_deleted_stops_the_roll():
    world = fleet("ab")
    apply(world, steps=None, until="Replaced", stages=[CANARY])
    world.delete("a")
    a_broken_node_comes_and_goes(world)
    assert state(world) == "NodeFailed"


def test_a_persons_reboot_does_not_stand_in_for_a_step_that_failed_to_reboot():
    world = fleet("ab")
    step = {"name": "old", "cronJob": "old", "runOn": "Node", "reboots": True, "timeout": "1m"}
    assert apply(world, fails=True, steps=[step], stages=[CANARY]) == ["a:old"]
    play(world, 120)
    assert state(world) == "NodeFailed"
    world.edit("a", boot_id="by hand")
    world.set_condition("a", "Ready", "True")
    world.rolls.retry("a")
    assert play(world) == ["a:old"]


def test_a_node_that_was_left_cordoned_does_not_use_up_the_place_of_another_pools_canary():
    world = fleet("abcd", staging="cd")
    assert apply(world, fails=True) == ["a:old"]
    spec = {"revision": "2", "maxUnavailable": 3, "stages": [staging() | {"count": 1}]}
    assert apply(world, **spec) == ["a:old"]
    assert play(world, PAST_THE_SOAK) == ["c:old"]
    assert play(world, PAST_THE_SOAK) == ["b:old", "d:old"]


def test_a_corrected_selector_gives_its_pool_a_canary():
    world = fleet("abc", staging="bc")
    assert apply(world, stages=[CANARY]) == ["a:old"]
    assert apply(world, stages=[staging() | CANARY]) == []
    assert play(world, PAST_THE_SOAK) == ["b:old"]
    assert play(world, PAST_THE_SOAK) == ["c:old"]


def test_a_deleted_canary_is_replaced_though_another_stages_soaked_as_long():
    world = fleet("abcd", staging="b")
    assert apply(world, stages=[CANARY, staging()]) == ["a:old"]
    assert play(world, PAST_THE_SOAK) == ["b:old"]
    world.delete("b")
    assert play(world) == ["c:old"]
    assert play(world, PAST_THE_SOAK) == ["d:old"]


def test_a_cancelled_canary_is_replaced_though_another_stages_soaked_as_long():
    world = fleet("abcd", staging="b")
    assert apply(world, stages=[CANARY, staging()]) == ["a:old"]
    assert play(world, PAST_THE_SOAK, fails=True) == ["b:old"]
    world.rolls.cancel("b")
    assert play(world) == ["c:old"]
    assert play(world, PAST_THE_SOAK) == ["d:old"]


def test_a_broken_new_node_that_is_deleted_before_the_canary_stops_the_roll():
    world = fleet("ab")
    apply(world, steps=None, until="Replaced", stages=[CANARY], stopAfterFailures=3)
    a_broken_node_comes_and_goes(world)
    assert state(world) == "NodeFailed"
    assert "stopped at bad: it is a new node" in world.rolls.waits_for("roll")
    world.rolls.retry_roll("roll")
    play(world)
    assert state(world) == "Rolling"


@pytest.mark.parametrize("paused", [True, False])
def test_a_new_node_that_is_scaled_down_or_came_before_any_turn_stops_nothing(paused):
    world = fleet("ab")
    apply(world, steps=None, until="Replaced", stages=[CANARY], paused=paused)
    world.create("new")
    world.edit("new", leaving="" if paused else "it has the taint ToBeDeletedByClusterAutoscaler")
    play(world)
    world.set_condition("new", "Ready", "Unknown")
    play(world)
    world.delete("new")
    play(world)
    assert state(world) == ("Paused" if paused else "Rolling")


def test_a_cron_job_that_is_edited_together_with_the_steps_gets_a_canary(monkeypatch):
    templates, real = {"roll": ("first", "second")}, rolls.Resources
    monkeypatch.setattr(rolls, "Resources", lambda *a, **k: replace(real(*a, **k), templates=dict(templates)))
    world = fleet("abc")
    apply(world, steps=steps("one", "two"), stages=[CANARY])
    world.pass_time(PAST_THE_SOAK)
    world.settle(timedelta(seconds=1))
    world.jobs.ever[-1].has_run = True
    templates["roll"] = ("first", "edited", "third")
    apply(world, steps=steps("one", "two", "three"), stages=[CANARY])
    play(world, PAST_THE_SOAK)
    edited = [job.name for job in world.jobs.ever if job.attempt.template == "edited"]
    assert edited == ["b", "c"]
    assert all(world.nodes[name].results["roll"].canary for name in edited)


def test_nodes_that_were_left_cordoned_each_soak_until_the_canary_stage_has_had_its_own():
    world = fleet("abcde", staging="e")
    assert apply(world, fails=True, maxUnavailable=3, nodeNames=list("abc")) == ["a:old", "b:old", "c:old"]
    assert apply(world, revision="2", stages=[staging()]) == ["a:old"]
    assert [play(world, PAST_THE_SOAK) for _ in range(3)] == [["b:old"], ["c:old", "e:old"], ["d:old"]]


def test_a_canary_is_not_borrowed_from_a_stage_that_may_be_left_behind():
    world = fleet("az", staging="a")
    world.create("pooled", labels={"env": "pool"})
    world.annotate("pooled", "draino/hold", "true")
    for name in ("pooled", "z"):
        world.set_condition(name, ASKS, "True")
    pool = {"name": "pool", "nodeSelector": {"matchLabels": {"env": "pool"}}, "allowUnfinished": 1}
    step = {"name": "old", "cronJob": "old", "reboots": True}
    assert apply(world, onlyIf=[{"condition": ASKS}], steps=[step], stages=[staging(), pool]) == ["z:old"]


def test_a_longer_soak_holds_a_turn_that_has_had_no_step():
    world = fleet("ab")
    apply(world, stages=[CANARY])
    world.pass_time(PAST_THE_SOAK)
    world.run()
    assert world.nodes["b"].unschedulable
    assert apply(world, stages=[CANARY | {"soak": "24h"}]) == []
    assert not world.nodes["b"].unschedulable


def in_its_step(names, **spec):
    world = fleet("ab")
    spec = {"nodeSelector": {}, "until": "Repaired", "steps": steps(*names), "stages": [CANARY]} | spec
    world.rolls.apply("roll", spec)
    world.settle(timedelta(seconds=1))
    world.jobs.ever[0].has_run = True
    world.reconcile()
    return world


def test_a_canary_that_reboots_in_a_step_that_does_not_say_so_has_failed():
    world = in_its_step(["old"])
    world.jobs.ever[0].succeeded = True
    world.edit("a", boot_id="crashed")
    world.deliver_all()
    play(world)
    assert "does not have `reboots: true`" in world.rolls.waits_for("roll")


def test_a_canary_that_goes_down_during_its_check_has_failed():
    world = in_its_step(["old"], verify={"cronJob": "verify"})
    finish(world, world.jobs.ever[0], succeeded=True, heals=False)
    world.reconcile()
    world.settle(timedelta(seconds=1))
    world.set_condition("a", "Ready", "False")
    play(world)
    assert "it went down after a step" in world.rolls.waits_for("roll")


def test_a_canary_that_only_a_finalizer_keeps_does_not_soak():
    world = fleet("abc")
    apply(world, stages=[CANARY])
    world.edit("a", leaving="it has a deletion timestamp")
    assert play(world) + play(world, PAST_THE_SOAK) == []
    world.delete("a")
    assert play(world) == ["b:old"]
    assert world.nodes["b"].results["roll"].canary


@pytest.mark.parametrize("slip", ["invalid", "deleted"])
@pytest.mark.parametrize("harm", [(BROKEN, "True"), ("Ready", "False")])
def test_a_successor_that_breaks_while_its_roll_cannot_be_used_stops_the_run(slip, harm):
    world, spec = fleet("abc"), {"steps": None, "until": "Replaced", "stages": [CANARY]}
    apply(world, **spec)
    apply(world, windows=["never"], **spec) if slip == "invalid" else world.rolls.delete("roll")
    world.delete("a")
    world.create("doomed")
    play(world)
    world.set_condition("doomed", *harm)
    play(world)
    world.delete("doomed")
    play(world)
    world.create("sound")
    world.set_condition("sound", "Ready", "True")
    apply(world, **spec)
    play(world, PAST_THE_SOAK)
    assert (state(world), [name for name, node in world.nodes.items() if node.turn]) == ("NodeFailed", [])
    assert "at doomed: it is a new node" in world.rolls.waits_for("roll")


@pytest.mark.parametrize("names", ["abc", "a"])
def test_a_turn_that_another_instance_began_holds_the_roll(names):
    world = fleet(names + "z")
    spec = {"nodeSelector": {}, "nodeNames": list(names), "until": "Repaired", "steps": steps("old")}
    world.rolls.apply("roll", spec | {"maxUnavailable": 3, "stages": [CANARY]})
    world.settle(timedelta(seconds=1))
    world.watchers = []  # They know of one instance only.
    world.edit("a", record=world.nodes["a"].record.replace(owner="first"))
    world.pass_time(PAST_THE_SOAK)
    world.settle(timedelta(seconds=30))
    assert ([each.name for each in world.jobs.ever], state(world)) == (["a"], "Rolling")
    assert "a is in a turn of the instance first" in world.rolls.waits_for("roll")


def test_a_soak_does_not_end_on_a_view_of_the_canary_that_is_out_of_date(monkeypatch):
    world = fleet("ab")
    apply(world, stages=[CANARY])
    with monkeypatch.context() as patch:  # As when the leader wakes from a freeze, and plans first.
        patch.setattr(world, "deliver_all", lambda *_: None)
        world.edit("a", boot_id="crashed")
        world.now += timedelta(seconds=PAST_THE_SOAK)
        world.reconcile()
    assert (play(world), state(world)) == ([], "NodeFailed")


def test_a_new_run_takes_over_no_failed_node_while_the_fleet_is_paused():
    world = fleet("ab")
    apply(world, fails=True)
    world.surround(pause=Pause("kube-system/draino-pause"))
    apply(world, revision="2")
    world.set_cordon("a", False)
    play(world)
    assert not world.nodes["a"].unschedulable


def while_no_operator_runs(world, *changes):
    world.lose_watch()
    for type_, status in changes:
        world.pass_time(2)
        world.set_condition("a", type_, status)
    world.end_term(crash=True, fail_over=False)


def test_an_outage_before_the_soak_is_noticed_afterwards():
    world = fleet("abc")
    world.set_condition("a", "Ready", "True")
    apply(world, stages=[CANARY], pauseAfterReturn="1h")
    while_no_operator_runs(world, ("Ready", "Unknown"), ("Ready", "True"))
    play(world)
    assert "it stopped being ready after its return" in world.rolls.waits_for("roll")


def test_a_fault_that_came_and_went_unseen_makes_the_soak_begin_again():
    world = fleet("abc")
    apply(world, stages=[CANARY])
    play(world, 3000)
    while_no_operator_runs(world, (BROKEN, "True"), (BROKEN, "False"))
    assert play(world) + play(world, 3000) == []
    assert play(world, 1000) == ["b:old", "c:old"]


SMOKE = {"afterReturn": {"cronJob": "smoke"}}


def with_its_step_begun(world, stages):
    spec = {"nodeSelector": {}, "until": "Repaired", "steps": steps("old"), "revision": "1", "stages": stages}
    world.rolls.apply("roll", spec)
    world.settle(timedelta(seconds=1))
    world.jobs.ever[0].has_run = True
    world.pass_time(5)


def test_a_canary_whose_stage_is_renamed_gets_the_stages_check():
    world = fleet("abc")
    with_its_step_begun(world, [CANARY | SMOKE])
    assert apply(world, stages=[CANARY | SMOKE | {"name": "first"}]) == ["a:old", "a:smoke"]
    assert play(world, PAST_THE_SOAK) == ["b:old", "c:old"]


def test_a_canary_that_is_relabelled_gets_the_stages_check():
    world = fleet("abc", staging="a")
    with_its_step_begun(world, [staging() | SMOKE])
    world.edit("a", labels={})
    assert play(world) == ["a:old", "a:smoke"]


def test_a_canary_from_another_stage_gets_the_checks_of_both():
    world = fleet("abc", staging="a")
    spec = {"stages": [staging() | SMOKE], "afterReturn": {"cronJob": "healthy"}}
    assert apply(world, **spec) == ["a:old", "a:smoke"]
    assert apply(world, steps=steps("new"), **spec) == []
    assert play(world, PAST_THE_SOAK) == ["b:new", "b:healthy", "b:smoke"]
    assert play(world, PAST_THE_SOAK) == ["c:new", "c:healthy"]


def test_a_check_that_is_added_in_the_soak_gets_a_canary():
    world = fleet("abc")
    assert apply(world, stages=[CANARY]) == ["a:old"]
    assert apply(world, stages=[CANARY | SMOKE]) == []
    assert play(world, PAST_THE_SOAK) == ["b:old", "b:smoke"]


@pytest.mark.parametrize("spec", [{}, {"pauseAfterReturn": "10m"}])
def test_a_verify_that_is_added_after_the_canarys_return_gets_a_canary(spec):
    world = fleet("abc")
    assert apply(world, stages=[CANARY], **spec) == ["a:old"]
    ran = apply(world, stages=[CANARY], verify={"cronJob": "verify"}, **spec) + play(world, 700)
    assert ran + play(world, PAST_THE_SOAK) == ["b:old", "b:verify"]


def test_a_canary_that_reboots_before_its_next_steps_pod_starts_has_failed():
    world = in_its_step(["old", "new"])
    finish(world, world.jobs.ever[0], succeeded=True, heals=False)
    world.reconcile()
    world.settle(timedelta(seconds=1))
    assert not world.jobs.ever[1].has_run
    world.edit("a", boot_id="crashed")
    world.settle(timedelta(seconds=30))
    assert "it rebooted after a step" in world.rolls.waits_for("roll")


@pytest.mark.parametrize("is_down_in_its_step", [False, True])
def test_a_canary_may_be_down_in_its_steps_and_not_between_them(is_down_in_its_step):
    world, spec = fleet("ab"), {"steps": steps("one", "two"), "stages": [CANARY]}
    start(world, **spec)
    world.jobs.ever[0].has_run = True
    if is_down_in_its_step:
        world.set_condition("a", "Ready", "False")
    assert apply(world, paused=True, **spec) == ["a:one"]
    for status in ("False", "True"):
        world.set_condition("a", "Ready", status)
        play(world, 20)
    assert apply(world, **spec) == ["a:two"] * is_down_in_its_step
    assert ("it went down after a step" in world.rolls.waits_for("roll")) is not is_down_in_its_step


def test_a_canary_may_be_down_in_its_second_step():
    world = in_its_step(["old", "new"])
    finish(world, world.jobs.ever[0], succeeded=True, heals=False)
    world.reconcile()
    world.settle(timedelta(seconds=1))
    world.jobs.ever[1].has_run = True
    for status in ("False", "True"):
        world.set_condition("a", "Ready", status)
        world.settle(timedelta(seconds=1))
    assert "b:old" in play(world) + play(world, PAST_THE_SOAK)


def test_a_canary_that_goes_down_while_its_system_pods_start_has_failed():
    world, broken = fleet("ab"), set()
    world.pods.ready_system_pods = lambda node: () if broken else (SystemPod("kube-system", "cni", "apps"),)
    start(world, stages=[CANARY])
    broken.add("a")
    assert play(world) == ["a:old"]
    unplanned(world, "Ready", "False", "True")
    broken.clear()
    assert (play(world) + play(world, PAST_THE_SOAK), state(world)) == ([], "NodeFailed")


def test_only_if_cannot_be_added_while_a_canary_soaks():
    world = fleet("abc")
    world.set_condition("b", ASKS, "True")
    apply(world, stages=[CANARY])
    assert apply(world, stages=[CANARY], onlyIf=[{"condition": ASKS}]) + play(world, PAST_THE_SOAK) == []
    assert state(world) == "Superseded"


def unplanned(world, type_, *statuses):
    """The leader takes in all of these changes before it plans again."""
    for status in statuses:
        world.now += timedelta(milliseconds=100)
        world.set_condition("a", type_, status)
        world.leader.cache.observe(world.nodes["a"], world.now)


@pytest.mark.parametrize(
    ("is_in_its_check", "blip", "why"),
    [
        (False, (BROKEN, "True", "False"), f"it has had {BROKEN}=True"),
        (True, (BROKEN, "True", "False"), f"it has had {BROKEN}=True"),
        (True, ("Ready", "False", "True"), "it went down after a step"),
    ],
)
def test_a_canary_fails_for_trouble_that_is_over_by_the_next_plan(is_in_its_check, blip, why):
    world = in_its_step(["old"], verify={"cronJob": "verify"})
    if is_in_its_check:
        finish(world, world.jobs.ever[0], succeeded=True, heals=False)
        world.reconcile()
        world.settle(timedelta(seconds=1))
    unplanned(world, *blip)
    assert "b:old" not in play(world) + play(world, PAST_THE_SOAK)
    assert why in world.rolls.waits_for("roll")
    world.rolls.retry("a")
    assert "b:old" in play(world) + play(world, PAST_THE_SOAK)


def test_a_canary_soaks_again_when_its_run_was_deleted_before_any_other_node_had_the_steps():
    world = fleet("abc")
    assert apply(world, stages=[CANARY]) == ["a:old"]
    world.rolls.delete_run("roll")
    assert play(world) + play(world, PAST_THE_SOAK) == []
    world.rolls.retry_roll("roll")
    assert play(world) == []
    assert play(world, PAST_THE_SOAK) == ["b:old", "c:old"]


def test_a_retry_that_is_dated_ahead_excuses_no_canary():
    world = in_its_step(["old"])
    ahead = {"draino/retried-at": "2099-01-01T00:00:00Z"}
    world.rolls.resources["roll"] = replace(world.rolls.resources["roll"], annotations=ahead)
    world.rolls.apply("roll", world.last_specs["roll"])
    world.delete("a")
    world.settle(timedelta(seconds=1))
    assert state(world) == "NodeFailed"


def test_a_request_comes_before_a_first_step_that_could_not_start():
    world = fleet("ab")
    world.jobs.refusal = "over a quota"
    apply(world, nodeNames=["a"])
    world.edit("a", request=Request(world.now, "by someone"))
    world.run()
    world.jobs.refusal = ""
    assert play(world, 60) == []
    assert world.waits_for(world.nodes["a"]) == "request"


def test_a_canary_soaks_again_when_its_roll_and_its_run_are_deleted_together():
    world = fleet("abc")
    assert apply(world, stages=[CANARY]) == ["a:old"]
    world.rolls.delete_run("roll")
    world.rolls.delete("roll")
    play(world, PAST_THE_SOAK)
    assert apply(world, stages=[CANARY]) == []
    assert play(world, PAST_THE_SOAK) == ["b:old", "c:old"]


@pytest.mark.parametrize("is_in_its_check", [False, True])
def test_a_node_whose_record_is_removed_after_its_step_began_has_failed(is_in_its_check):
    world = in_its_step(["old"], verify={"cronJob": "verify"})
    if is_in_its_check:
        finish(world, world.jobs.ever[0], succeeded=True, heals=False)
        world.reconcile()
        world.settle(timedelta(seconds=1))
    world.edit("a", record=None)
    world.settle(timedelta(seconds=1))
    assert "its record was removed" in world.rolls.waits_for("roll")
    assert [each.attempt.source for each in world.jobs.ever].count("old") == 1


def test_no_later_stage_lends_a_canary_while_another_soaks():
    world = fleet("abc", staging="a")
    assert apply(world, stages=[staging()]) == ["a:old"]
    assert apply(world, stages=[staging() | SMOKE]) == []
    assert play(world, PAST_THE_SOAK) == ["b:old", "b:smoke"]


@pytest.mark.parametrize("is_the_successor", [True, False])
def test_a_fault_of_any_new_node_stops_a_roll_that_replaces_its_canary(is_the_successor):
    world = fleet("ab")
    apply(world, steps=None, until="Replaced", stages=[CANARY])
    for name in ("new", "other"):
        world.create(name)
        world.set_condition(name, "Ready", "True")
    for status in ("True", "False"):
        world.set_condition("new" if is_the_successor else "other", BROKEN, status)
        world.run()
    world.delete("a")
    play(world, PAST_THE_SOAK)
    assert "it is a new node, and it had KernelDeadlock=True" in world.rolls.waits_for("roll")
    assert not world.nodes["b"].unschedulable


def test_a_pause_withdraws_a_pending_step_though_writes_to_its_node_are_refused():
    world = fleet("ab")
    spec = {"nodeSelector": {}, "until": "Repaired", "steps": steps("old")}
    world.rolls.apply("roll", spec)
    world.settle(timedelta(seconds=1))
    assert len(world.jobs.present) == 1
    world.refused = "a"
    world.rolls.apply("roll", spec | {"paused": True})
    world.run()
    assert not world.jobs.present
    world.refused = None
    assert apply(world) + play(world, 60) == ["a:old", "a:old", "b:old"], "the first never started"
    assert state(world) == "Done"


@pytest.mark.parametrize("first", [CANARY | {"name": "first"}, FIRST])
@pytest.mark.parametrize("then", ["it stays", "it is relabelled", "it is deleted"])
def test_a_canary_that_dies_while_the_next_one_soaks_holds_the_fleet(first, then):
    world = fleet("abcd", staging="abcd")
    selector = {"matchLabels": {"env": "staging"}}
    ended = apply(world, nodeSelector=selector, maxUnavailable=3, stages=[first, CANARY])
    assert ended + play(world, PAST_THE_SOAK * ("soak" in first)) == ["a:old", "b:old"]
    world.set_condition("a", "Ready", "Unknown")
    world.run()
    if then == "it is relabelled":
        world.edit("a", labels={})
    elif then == "it is deleted":
        world.delete("a")
    assert play(world) + play(world, PAST_THE_SOAK) == []
    assert ("deleted" if then == "it is deleted" else "unhealthy") in world.rolls.waits_for("roll")


def soaked_under_a_pause(**fields):
    world = fleet("abcd")
    assert apply(world, stages=[CANARY], maxUnavailable=3, **fields)[-1] == "a:old"
    apply(world, stages=[CANARY], paused=True, **fields)
    play(world, PAST_THE_SOAK)
    return world


@pytest.mark.parametrize("meanwhile", ["no leader", "a typo", "no nodes", "no roll"])
def test_a_canary_that_broke_after_its_soak_is_not_forgotten_when_it_is_deleted(meanwhile):
    world = soaked_under_a_pause()
    edits = {"a typo": {"windows": ["never"]}, "no nodes": {"nodeNames": ["typo"]}}
    apply(world, stages=[CANARY], paused=True, **edits.get(meanwhile, {}))
    if meanwhile == "no roll":
        world.rolls.delete("roll")
    world.set_condition("a", "Ready", "Unknown")
    world.run()
    if meanwhile == "no leader":
        world.end_term(crash=True, fail_over=False)
    world.delete("a")
    world.run()
    assert apply(world, stages=[CANARY], maxUnavailable=3) == []
    assert "broke and was deleted" in world.rolls.waits_for("roll")


def test_a_canary_that_is_out_for_a_fault_that_has_cleared_holds_the_roll():
    world = soaked_under_a_pause()
    world.set_condition("a", BROKEN, "True")
    play(world, 600)
    world.annotate("a", HOLD_ANNOTATION, "true")
    world.set_condition("a", BROKEN, "False")
    assert apply(world, stages=[CANARY], maxUnavailable=3) == []
    assert "a has become unhealthy since its turn: it is out" in world.rolls.waits_for("roll")
    world.annotate("a", HOLD_ANNOTATION, "false")
    assert len(play(world, 600)) == 3


def test_the_canary_of_edited_steps_holds_the_roll_after_its_soak():
    world = soaked_under_a_pause()
    spec = {"stages": [CANARY], "steps": steps("new"), "maxUnavailable": 3}
    assert apply(world, stages=[CANARY], nodeNames=["a", "b"]) == ["b:old"]
    assert apply(world, **spec) == ["c:new"]
    apply(world, paused=True, **spec)
    play(world, PAST_THE_SOAK)
    world.set_condition("c", "Ready", "Unknown")
    assert apply(world, **spec) == []


def test_a_turn_that_has_had_no_step_ends_when_a_canary_breaks():
    before = {"beforeDrain": {"cronJob": "before"}}
    world = soaked_under_a_pause(**before)
    start(world, stages=[CANARY], maxUnavailable=4, **before)
    assert len(running(world)) == 3
    world.set_condition("a", "Ready", "Unknown")
    assert [each for each in play(world) if "old" in each] == []


def test_nodes_that_were_under_way_do_not_lift_a_broken_canarys_hold():
    world = fleet("abcdef")
    assert apply(world, stages=[CANARY], maxUnavailable=2) == ["a:old"]
    world.pass_time(PAST_THE_SOAK)
    world.settle(timedelta(seconds=30))
    for job in world.jobs.present.values():
        job.has_run = True
    world.reconcile()
    world.run()
    world.set_condition("a", "Ready", "Unknown")
    world.run()
    assert play(world) + play(world, 600) == ["b:old", "c:old"]
    world.set_condition("a", "Ready", "True")
    assert len(play(world, 600)) == 3


def test_a_node_between_its_steps_waits_for_a_broken_canary():
    world, spec = fleet("ab"), {"steps": steps("one", "two"), "stages": [CANARY]}
    assert apply(world, **spec) == ["a:one", "a:two"]
    world.pass_time(PAST_THE_SOAK)
    world.settle(timedelta(seconds=30))
    world.jobs.ever[-1].has_run = True
    world.set_condition("a", "Ready", "Unknown")
    assert play(world) + play(world, 60) == ["b:one"]
    assert world.rolls.resources["roll"].status.summary == "canary-unhealthy"
    world.set_condition("a", "Ready", "True")
    assert play(world, 1) == ["b:two"]


@pytest.mark.parametrize("was_so_before", [False, True])
def test_a_canary_does_not_soak_while_its_detector_cannot_tell(was_so_before):
    world = fleet("ab")
    if was_so_before:
        world.set_condition("a", BROKEN, "Unknown")
    world.pass_time(60)
    assert apply(world, stages=[CANARY]) == ["a:old"]
    world.set_condition("a", BROKEN, "Unknown")
    assert play(world) + play(world, PAST_THE_SOAK) == ["b:old"] * was_so_before
    world.set_condition("a", BROKEN, "False")
    assert play(world) + play(world, PAST_THE_SOAK) == ["b:old"] * (not was_so_before)


@pytest.mark.parametrize("then", ["a new revision", "it is deleted", "it had soaked"])
def test_a_detector_that_cannot_tell_is_not_forgotten(then):
    world = fleet("abc")
    apply(world, stages=[CANARY])
    if then == "it had soaked":
        apply(world, stages=[CANARY], paused=True)
        play(world, PAST_THE_SOAK)
    world.set_condition("a", BROKEN, "Unknown")
    play(world, 60)
    if then == "it is deleted":
        world.delete("a")
    ended = apply(world, stages=[CANARY], revision="2" if "revision" in then else "1")
    assert set(ended + play(world, PAST_THE_SOAK)) <= {"a:old"}


def test_a_new_revision_waits_for_the_step_of_the_last_ones_canary():
    world, spec = fleet(), {"stages": [CANARY], "maxUnavailable": 3}
    start(world, **spec)
    world.jobs.ever[0].has_run = True
    start(world, revision="2", **spec)
    assert running(world) == ["a:old"]
    assert play(world, fails=True) + play(world, PAST_THE_SOAK) == ["a:old", "a:old"]


TWO_STEPS = {"steps": steps("one", "two"), "maxUnavailable": 3}


def with_three_nodes_in_their_first_step():
    world = fleet("abcd")
    apply(world, stages=[CANARY], **TWO_STEPS)
    world.pass_time(PAST_THE_SOAK)
    world.settle(timedelta(seconds=30))
    for job in world.jobs.present.values():
        job.has_run = True
    return world


def test_a_longer_soak_does_not_lift_a_broken_canarys_hold():
    world = with_three_nodes_in_their_first_step()
    world.edit("a", taints=(Taint("agent-not-ready"),))
    assert len(play(world)) == 3
    assert apply(world, stages=[CANARY | {"soak": "4h"}], **TWO_STEPS) == []


@pytest.mark.parametrize("names", [("one", "two"), ("one", "corrected")])
def test_a_node_between_its_steps_takes_the_place_of_a_lost_canary(names):
    world = with_three_nodes_in_their_first_step()
    world.set_condition("a", "Ready", "Unknown")
    assert len(play(world)) == 3
    world.delete("a")
    apply(world, stages=[CANARY], **TWO_STEPS | {"steps": steps(*names)})
    world.rolls.retry_roll("roll")
    assert play(world) == ["b:two"]
    assert play(world, PAST_THE_SOAK) == ["c:two", "d:two"]


@pytest.mark.parametrize("has_a_new_leader", [False, True])
def test_a_canary_is_watched_while_its_complete_roll_is_deleted(has_a_new_leader):
    world = fleet("abcd")
    apply(world, stages=[CANARY], nodeNames=["a"])
    play(world, PAST_THE_SOAK)
    world.rolls.delete("roll")
    if has_a_new_leader:
        world.end_term(crash=True, fail_over=False)
    play(world, 60)
    world.set_condition("a", "Ready", "Unknown")
    play(world, 60)
    world.delete("a")
    assert (apply(world, stages=[CANARY]), state(world)) == ([], "NodeFailed")


def test_a_node_with_other_steps_does_not_end_the_watch_on_a_canary():
    world = fleet("abcd", staging="a")
    own = {"name": "own", "nodeSelector": {"matchLabels": {"env": "staging"}}, "steps": steps("other")}
    stages = [own | {"allowUnfinished": 1}, CANARY]
    world.annotate("a", HOLD_ANNOTATION, "true")
    assert apply(world, stages=stages) == ["b:old"]
    world.annotate("a", HOLD_ANNOTATION, "false")
    assert apply(world, stages=stages, nodeNames=["a", "b"]) + play(world, PAST_THE_SOAK) == ["a:other"]
    world.set_condition("b", "Ready", "Unknown")
    assert apply(world, stages=stages, maxUnavailable=3) == []


def test_a_stage_before_the_canarys_needs_none():
    world = fleet("abcd", staging="ab")
    first = {"name": "first", "nodeSelector": {"matchLabels": {"env": "staging"}}}
    ended = apply(world, stages=[first, CANARY], **TWO_STEPS)
    assert ended == ["a:one", "b:one", "a:two", "b:two", "c:one", "c:two"]


def test_a_new_revision_does_not_wait_for_a_canary_that_only_awaits_its_uncordon():
    world = fleet("abc", skip_uncordon=True)
    assert apply(world, stages=[CANARY], maxUnavailable=3) == ["a:old"]
    assert apply(world, stages=[CANARY], maxUnavailable=3, revision="2") == ["b:old"]


@pytest.mark.parametrize("asks_first", [False, True])
def test_a_broken_canary_holds_the_next_run_too(asks_first):
    world, spec = fleet("abc"), {"onlyIf": [{"condition": ASKS}], "stages": [CANARY]}
    world.set_condition("a", ASKS, "True")
    start(world, **spec)
    world.jobs.ever[0].has_run = True
    world.set_condition("a", ASKS, "False")
    assert apply(world, paused=asks_first, **spec) == ["a:old"]
    world.set_condition("b", ASKS, str(asks_first))
    play(world, PAST_THE_SOAK)
    world.edit("a", taints=(Taint("agent-not-ready"),))
    world.set_condition("b", ASKS, "True")
    start(world, **spec)
    assert running(world) == []
    assert "the canary a has become unhealthy" in world.rolls.waits_for("roll")
    world.rolls.cancel("a")
    start(world, **spec)
    assert running(world) == ["b:old"]


def test_without_a_canary_stage_nothing_waits_for_a_lost_canary():
    world = with_three_nodes_in_their_first_step()
    world.set_condition("a", "Ready", "Unknown")
    play(world)
    world.delete("a")
    apply(world, **TWO_STEPS)
    world.rolls.retry_roll("roll")
    assert play(world) == ["b:two", "c:two", "d:two"]


def test_a_canary_that_breaks_while_another_tool_patches_it_has_failed():
    world = fleet("abc")
    start(world, until="Rebooted", steps=None, stages=[CANARY], maxUnavailable=3)
    world.set_condition("a", BROKEN, "True")
    play(world, 600)
    assert (state(world), world.nodes["b"].unschedulable) == ("NodeFailed", False)


def test_a_broken_canary_holds_its_roll_while_it_is_in_another_rolls_turn():
    world = soaked_under_a_pause()
    other = {"nodeSelector": {}, "nodeNames": ["a"], "until": "Repaired"} | TWO_STEPS
    world.rolls.apply("other", other)
    world.settle(timedelta(seconds=30))
    world.jobs.ever[-1].has_run = True
    world.rolls.apply("other", other | {"paused": True})
    assert play(world) == ["a:one"]
    world.edit("a", taints=(Taint("agent-not-ready"),))
    assert apply(world, stages=[CANARY], maxUnavailable=3) == []


def test_a_corrected_canary_clears_nobody_for_the_step_that_failed():
    world = with_three_nodes_in_their_first_step()
    world.set_condition("a", "Ready", "Unknown")
    play(world)
    world.delete("a")
    world.run()
    world.rolls.retry_roll("roll")
    assert play(world, fails=True) == ["b:two"]
    apply(world, stages=[CANARY], **TWO_STEPS | {"steps": steps("one", "corrected")})
    world.rolls.retry("b")
    assert play(world) + play(world, PAST_THE_SOAK) == ["b:corrected"]
    for command in (world.rolls.cancel, world.rolls.retry):
        command("c")
        play(world, 1)
    assert world.nodes["c"].results["roll"].result == "done"


@pytest.mark.parametrize(("hours", "expected"), [(2, "NodeFailed"), (26, "Rolling")])
def test_a_complete_runs_only_canary_is_watched_for_a_day(hours, expected):
    world = fleet("abc")
    apply(world, stages=[CANARY], nodeNames=["a"], every="168h")
    play(world, PAST_THE_SOAK)
    play(world, hours * 3600)
    world.set_condition("a", "Ready", "Unknown")
    world.run()
    world.delete("a")
    world.create("a")
    world.run()
    play(world, 168 * 3600)
    assert state(world) == expected


@pytest.mark.parametrize("has_soaked", [False, True])
def test_a_canary_that_loses_its_triggers_holds_the_roll(has_soaked):
    world = fleet("abc")
    apply(world, stages=[CANARY])
    apply(world, stages=[CANARY], paused=True)
    play(world, PAST_THE_SOAK * has_soaked)
    before = world.config
    world.reconfigure(config("AnotherCondition"))
    assert apply(world, stages=[CANARY]) + play(world, PAST_THE_SOAK) == []
    assert f"watches it for {BROKEN}" in world.rolls.waits_for("roll")
    world.reconfigure(before)
    assert play(world, 1) + play(world, PAST_THE_SOAK) == ["b:old", "c:old"]


def test_a_new_revision_does_not_forget_a_canarys_triggers():
    world = fleet("abc")
    apply(world, stages=[CANARY])
    world.reconfigure(config("AnotherCondition"))
    assert apply(world, stages=[CANARY], revision="2") + play(world, PAST_THE_SOAK) == ["a:old"]


@pytest.mark.parametrize(
    ("before", "after", "holds"), [("", "typo", True), ("a", "b", True), ("a", "", False)]
)
def test_a_trigger_that_is_narrowed_counts_as_lost(before, after, holds):
    def watch(message):
        policy = world.config.policy
        triggers = tuple(replace(each, message=message) for each in policy.triggers)
        world.reconfigure(replace(world.config, policy=replace(policy, triggers=triggers)))

    world = fleet("ab")
    watch(before)
    apply(world, stages=[CANARY])
    watch(after)
    assert play(world) + play(world, PAST_THE_SOAK) == ([] if holds else ["b:old"])
