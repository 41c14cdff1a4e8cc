"""A canary's soak ends only while its system pods are ready, and a person can always end that wait."""

from datetime import timedelta

import pytest

from draino_py.core.lifecycle.cluster_state import Pause
from draino_py.core.objects.node import Request, Taint
from draino_py.core.objects.system_pods import SystemPod
from draino_py.core.rolls.soaks import MOST_WATCHED
from draino_py.core.values.keys import DRAIN_AT_ANNOTATION
from tests.core.rolls.patching import CANARY, PAST_THE_SOAK, apply, cni, fleet, play, start, state, steps
from tests.simulator.effects import finish

NO_NETWORK = (Taint("node.kubernetes.io/network-unavailable", "", "NoSchedule"),)


def soaking():
    """Returns the world, and the names of the nodes whose DaemonSet is broken."""
    world, broken = fleet("abc"), set()
    world.pods.ready_system_pods = lambda node: () if node.name in broken else (cni(node),)
    assert apply(world, stages=[CANARY]) == ["a:old"]
    return world, broken


def nothing(world):
    pass


def drained_and_put_back(world):
    world.edit("a", request=Request(world.now, "by someone"))
    play(world, 60)
    world.rolls.cancel("a")


def cancelled_and_retried(world):
    apply(world, stages=[CANARY], paused=True)
    for command in (world.rolls.cancel, world.rolls.retry):
        command("a")
        world.run()
    apply(world, stages=[CANARY])


def booked(world):
    world.annotate("a", DRAIN_AT_ANNOTATION, (world.now + timedelta(days=5)).isoformat())


def booked_and_retried(world):
    booked(world)
    apply(world, stages=[CANARY], paused=True)
    world.rolls.cancel("a", "roll")
    world.run()
    world.rolls.retry("a")
    apply(world, stages=[CANARY])


def its_roll_is_deleted_for_a_while(world):
    world.rolls.delete("roll")
    play(world, PAST_THE_SOAK)
    apply(world, stages=[CANARY])


@pytest.mark.parametrize(
    "meanwhile",
    [
        nothing,
        drained_and_put_back,
        cancelled_and_retried,
        booked,
        booked_and_retried,
        its_roll_is_deleted_for_a_while,
    ],
)
def test_it_holds_the_roll_until_the_pod_is_ready(meanwhile):
    world, broken = soaking()
    broken.add("a")
    meanwhile(world)
    assert play(world, 60) + play(world, PAST_THE_SOAK) == []
    assert "a: it is a canary, and its soak begins again when the DaemonSet" in world.rolls.waits_for("roll")
    broken.clear()
    assert play(world, 1) + play(world, 600) == []
    assert play(world, PAST_THE_SOAK) == ["b:old", "c:old"]


@pytest.mark.parametrize("way", ["the roll is deleted", "it is deselected", "nothing waits for system pods"])
def test_a_person_can_end_the_wait(way):
    world, broken = soaking()
    broken.add("a")
    play(world, PAST_THE_SOAK)
    assert world.waits_for(world.nodes["a"]) == "soak-pods"
    if way == "nothing waits for system pods":
        apply(world, stages=[CANARY], waitForSystemPods="0s")
    else:
        world.rolls.delete("roll") if "deleted" in way else apply(
            world, stages=[CANARY], nodeNames=["b", "c"]
        )
        assert world.rolls.cancel("a") == ("roll",)
    play(world, 1)
    assert world.nodes["a"].record is None


def test_the_pods_are_watched_until_the_end_of_the_soak_is_written():
    world, _ = soaking()
    world.refused = "a"
    world.pass_time(PAST_THE_SOAK)
    world.run()
    for move in [world.reconcile, world.look_at_pods] * 2:
        move()
        assert [each.node.name for each in world.plan.awaiting_system_pods()] == ["a"]


def test_a_pod_that_is_down_in_the_middle_of_the_soak_starts_it_again():
    world, broken = soaking()
    broken.add("a")
    play(world, 1800)
    assert "begins again when the DaemonSet" in world.rolls.waits_for("roll")
    broken.clear()
    assert play(world, 1) + play(world, 3000) == []
    assert play(world, 700) == ["b:old", "c:old"]


@pytest.mark.parametrize("is_cordoned", [False, True])
def test_a_canary_that_is_deleted_in_its_soak_with_a_pod_down_has_failed(is_cordoned):
    world, broken = soaking()
    world.set_cordon("a", is_cordoned)
    broken.add("a")
    play(world, 20)
    world.delete("a")
    assert (play(world, 60), state(world)) == ([], "NodeFailed")


def test_the_last_of_many_canaries_is_checked_as_its_soak_ends():
    names = [f"n{at:02}" for at in range(MOST_WATCHED + 2)]
    world, broken = fleet(names), set()
    world.pods.ready_system_pods = lambda node: () if node.name in broken else (cni(node),)
    assert len(apply(world, stages=[CANARY | {"count": len(names) - 1}], maxUnavailable=5)) == len(names) - 1
    watched = {each.node.name for each in world.plan.watched_canaries}
    [unwatched] = set(names[:-1]) - watched
    broken.add(unwatched)
    assert play(world, PAST_THE_SOAK) == []
    assert f"{unwatched}: it is a canary, and its soak begins again" in world.rolls.waits_for("roll")


def damage(world, broken, how):
    broken.add("a") if how == "a pod" else world.edit("a", taints=NO_NETWORK)


@pytest.mark.parametrize("how", ["a pod", "a taint"])
@pytest.mark.parametrize("fields", [{}, {"prepare": {"cronJob": "fetch"}}])
@pytest.mark.parametrize("has_failed", [False, True])
def test_a_later_revision_does_not_take_the_damage_for_granted(how, fields, has_failed):
    world, broken = soaking()
    damage(world, broken, how)
    if has_failed:
        world.edit("a", boot_id="another")
    play(world, PAST_THE_SOAK)
    for revision, stage in (("2", CANARY), ("3", {"name": "no-soak", "count": 1}), ("4", CANARY)):
        ended = apply(world, stages=[stage], revision=revision, **fields) + play(world, 2 * PAST_THE_SOAK)
        assert [each for each in ended if "old" in each] == ["a:old"]
    broken.clear()
    world.edit("a", taints=())
    world.rolls.retry("a")
    ended = play(world, 1) + play(world, PAST_THE_SOAK)
    assert [each for each in ended if "old" in each] == ["b:old", "c:old"]


@pytest.mark.parametrize("how", ["a pod", "a taint"])
@pytest.mark.parametrize("is_cancelled", [False, True])
def test_what_a_canary_gets_once_its_roll_is_past_it_holds_no_later_revision(how, is_cancelled):
    world, broken = soaking()
    if is_cancelled:
        world.rolls.cancel("a")
    assert len(play(world) + play(world, PAST_THE_SOAK)) == 2
    damage(world, broken, how)
    assert apply(world, stages=[CANARY], revision="2") == ["a:old"]
    assert len(play(world, PAST_THE_SOAK)) == 2


@pytest.mark.parametrize("how", ["a pod", "a taint"])
def test_a_held_canary_that_is_deleted_has_failed(how):
    world, broken = soaking()
    damage(world, broken, how)
    play(world, PAST_THE_SOAK)
    assert "begins again" in next(row["note"] for row in world.rolls.report("roll") if row["node"] == "a")
    assert world.rolls.resources["roll"].status.expected_end is None
    world.delete("a")
    assert play(world, 60) == []
    assert state(world) == "NodeFailed"


@pytest.mark.parametrize(
    ("then", "goes_on"),
    [
        ("it is removed", True),
        ("it is cancelled", True),
        ("it is deleted", False),
        ("there is a new revision", False),
    ],
)
def test_a_taint_after_the_soak_holds_the_roll(then, goes_on):
    world, _ = soaking()
    apply(world, stages=[CANARY], paused=True)
    play(world, PAST_THE_SOAK)
    world.edit("a", taints=NO_NETWORK)
    assert apply(world, stages=[CANARY]) == []
    assert "network-unavailable" in world.rolls.waits_for("roll")
    world.edit("a", taints=(*NO_NETWORK, Taint("ToBeDeletedByClusterAutoscaler")), leaving="the autoscaler")
    assert play(world, 1) == []
    world.edit("a", taints=NO_NETWORK, leaving="")
    if then == "there is a new revision":
        assert apply(world, stages=[CANARY], revision="2") == ["a:old"]
        world.pass_time(PAST_THE_SOAK)
    elif then == "it is removed":
        world.edit("a", taints=())
    else:
        world.rolls.cancel("a") if then == "it is cancelled" else world.delete("a")
    assert bool(play(world, 1)) is goes_on


def test_a_revision_that_takes_over_a_failed_canary_does_not_take_its_taint_for_granted():
    world = fleet("abc")
    start(world, stages=[CANARY])
    world.edit("a", taints=NO_NETWORK)
    assert play(world, fails=True) == ["a:old"]
    assert apply(world, stages=[CANARY], revision="2") + play(world, 2 * PAST_THE_SOAK) == ["a:old"]


def test_a_healthy_spot_canary_that_is_reclaimed_is_replaced():
    world, broken = soaking()
    world.edit("a", taints=(Taint("aws-node-termination-handler/spot-itn"),))
    world.run()
    broken.add("a")  # Whatever removes a node stops its pods too.
    play(world, 20)
    world.delete("a")
    assert play(world, 1) == ["b:old"]


def test_a_soak_that_runs_out_under_the_operators_pause_is_still_checked():
    world, broken = soaking()
    broken.add("a")
    world.edit("a", boot_id="another")
    play(world, 60)
    world.surround(pause=Pause("pause", "uid"))
    world.rolls.retry("a")
    play(world, 60)
    play(world, PAST_THE_SOAK)
    world.surround(pause=None)
    assert play(world, 60) == []
    assert world.waits_for(world.nodes["a"]) == "soak-pods"


def test_a_cordon_does_not_make_a_held_canary_healthy():
    world, broken = soaking()
    broken.add("a")
    play(world, PAST_THE_SOAK)
    for is_on in (True, False):
        world.set_cordon("a", is_on)
        play(world, 1)
    world.delete("a")
    assert play(world, 60) == []


FIRST = {"name": "first", "count": 1}


def test_a_node_that_a_new_revision_takes_over_waits_for_a_broken_canary():
    world = fleet("abcd")
    assert apply(world, fails=True, maxUnavailable=2, stopAfterFailures=2) == ["a:old", "b:old"]
    start(world, stages=[FIRST], revision="2", maxUnavailable=2)
    world.edit("a", taints=NO_NETWORK)
    assert play(world) + play(world, 600) == ["a:old"]


def test_a_run_of_one_canary_is_not_complete_while_that_is_broken():
    world = fleet("abc")
    start(world, stages=[FIRST], nodeNames=["a"])
    world.edit("a", taints=NO_NETWORK)
    assert play(world) == ["a:old"]
    assert "network-unavailable" in world.rolls.waits_for("roll")
    assert apply(world, stages=[CANARY], revision="2") + play(world, PAST_THE_SOAK) == ["a:old"]


def test_a_deleted_rolls_canary_holds_no_other_roll():
    world, _ = soaking()
    spec = world.rolls.resources["roll"].spec
    world.rolls.delete("roll")
    play(world, PAST_THE_SOAK)
    world.edit("a", taints=(Taint("dedicated"),))
    world.rolls.apply("other", spec)
    assert len(play(world) + play(world, PAST_THE_SOAK)) == 3


def test_a_soaked_canary_that_is_scaled_down_stops_nothing():
    world, _ = soaking()
    apply(world, stages=[CANARY], paused=True)
    play(world, PAST_THE_SOAK)
    world.edit("a", leaving="the autoscaler")
    world.set_condition("a", "Ready", "Unknown")
    world.run()
    world.delete("a")
    assert apply(world, stages=[CANARY]) == ["b:old", "c:old"]


def test_a_longer_soak_judges_its_canary_afresh():
    world, _ = soaking()
    apply(world, stages=[CANARY], paused=True)
    play(world, PAST_THE_SOAK)
    world.edit("a", taints=NO_NETWORK)
    world.run()
    apply(world, stages=[CANARY | {"soak": "5h"}])
    world.edit("a", taints=())
    play(world, 1)
    assert "soaks until" in world.rolls.waits_for("roll")


@pytest.mark.parametrize(
    ("then", "goes_on"),
    [
        (nothing, False),
        (lambda world: world.end_term(crash=True, fail_over=False), False),
        (lambda world: world.delete("a"), False),
        (lambda world: world.rolls.cancel("a"), True),
    ],
)
def test_a_pod_that_breaks_after_the_soak_holds_the_roll(then, goes_on):
    world, broken = soaking()
    apply(world, stages=[CANARY], paused=True)
    play(world, PAST_THE_SOAK)
    broken.add("a")
    play(world, 1)
    then(world)
    assert bool(apply(world, stages=[CANARY])) is goes_on


def test_a_new_leader_looks_at_a_soaked_canarys_pods_before_it_goes_on():
    world, broken = soaking()
    windows = ["05:00-06:00"]
    apply(world, stages=[CANARY], windows=windows)
    play(world, PAST_THE_SOAK)
    world.end_term(crash=True, fail_over=False)
    broken.add("a")
    assert play(world, 4 * 3600) == []
    assert not any(each.before.name != "a" for each in world.writes)
    assert "the DaemonSet kube-system/cni is not ready" in world.rolls.waits_for("roll")
    broken.clear()
    assert play(world, 1) == ["b:old", "c:old"]
    assert world.plan.watched_canaries == []


@pytest.mark.parametrize(("minutes", "goes_on"), [(0, False), (11, True)])
def test_a_pod_that_is_starting_before_the_step_counts_and_one_that_was_long_broken_does_not(
    minutes, goes_on
):
    world = fleet("ab")
    since = world.now - timedelta(minutes=minutes)
    world.pods.starting["a"] = (SystemPod("kube-system", "cni", "apps", unready_since=since),)
    ended = apply(world, stages=[CANARY]) + play(world, 700) + play(world, PAST_THE_SOAK)
    assert ("b:old" in ended, state(world)) == (goes_on, "Done" if goes_on else "NodeFailed")


def test_another_rolls_canary_turn_does_not_lift_the_hold():
    world, broken = soaking()
    apply(world, stages=[CANARY], paused=True)
    play(world, PAST_THE_SOAK)
    broken.add("a")
    world.rolls.apply("other", world.last_specs["roll"] | {"paused": False, "nodeNames": ["a"]})
    assert play(world) + play(world, PAST_THE_SOAK) == ["a:old"]
    assert apply(world, stages=[CANARY]) == []


def test_a_canary_is_watched_while_its_complete_roll_may_still_be_widened():
    world, broken = soaking()
    apply(world, stages=[CANARY], nodeNames=["a"])
    play(world, PAST_THE_SOAK)
    assert state(world) == "Done"
    broken.add("a")
    play(world, 60)
    world.delete("a")
    assert (apply(world, stages=[CANARY]), state(world)) == ([], "NodeFailed")


def test_a_node_with_other_steps_does_not_close_a_canarys_baseline():
    world = fleet("abcde", staging="de")
    own = {"nodeSelector": {"matchLabels": {"env": "staging"}}, "steps": steps("gpu")}
    workers = {"nodeSelector": {"matchExpressions": [{"key": "env", "operator": "DoesNotExist"}]}}
    stages = [
        CANARY,
        CANARY | own | {"name": "second"},
        workers | {"name": "workers"},
        own | {"name": "gpus"},
    ]
    assert apply(world, stages=stages) + play(world, PAST_THE_SOAK) == ["a:old", "d:gpu"]
    world.annotate("c", "draino/hold", "true")
    assert play(world, PAST_THE_SOAK) == ["b:old"]
    world.edit("d", taints=NO_NETWORK)
    world.annotate("c", "draino/hold", "false")
    ended = (
        apply(world, stages=stages, revision="2") + play(world, PAST_THE_SOAK) + play(world, PAST_THE_SOAK)
    )
    assert ended == ["a:old", "d:gpu"]


@pytest.mark.parametrize("how", ["a pod", "a taint"])
@pytest.mark.parametrize("between", ["a typo", "its run is deleted"])
def test_a_run_that_gives_no_turn_does_not_make_the_damage_ordinary(how, between):
    world, broken = soaking()
    damage(world, broken, how)
    play(world, PAST_THE_SOAK)
    if between == "a typo":
        apply(world, stages=[CANARY], revision="2", nodeNames=["typo"])
    else:
        apply(world, stages=[CANARY], revision="2", paused=True)
        del world.rolls.runs.stored["roll-1"]
        world.end_term(crash=True, fail_over=False)
        world.rolls._publish()
    play(world, 60)
    assert apply(world, stages=[CANARY], revision="3") + play(world, 2 * PAST_THE_SOAK) == ["a:old"]


@pytest.mark.parametrize("new", [Taint("pool", "broken"), Taint("pool", "a", "NoExecute")])
def test_a_taint_is_new_if_its_value_or_its_effect_is(new):
    world = fleet("abc")
    for name in "abc":
        world.edit(name, taints=(Taint("pool", "a"),))
    apply(world, stages=[CANARY])
    world.edit("a", taints=(new,))
    assert play(world) + play(world, PAST_THE_SOAK) == []


@pytest.mark.parametrize("how", ["a pod", "a taint", "a cordon"])
def test_a_harmed_canary_holds_the_next_of_its_stage(how):
    world, broken = fleet("abc"), set()
    world.pods.ready_system_pods = lambda node: () if node.name in broken else (cni(node),)
    world.annotate("b", "draino/hold", "true")
    spec = {"stages": [CANARY | {"count": 2}], "nodeNames": ["a", "b"], "maxUnavailable": 2}
    assert apply(world, **spec) == ["a:old"]
    world.set_cordon("a", True) if how == "a cordon" else damage(world, broken, how)
    play(world, 1)
    world.edit("b", annotations={})
    if how != "a cordon":
        assert play(world, 60) == []
        assert "its soak begins again" in world.rolls.waits_for("roll")
        world.edit("a", taints=(*world.nodes["a"].taints, Taint("aws-node-termination-handler/rebalance")))
        assert play(world, 60) + play(world, 60) == []
        broken.clear()
        world.edit("a", taints=())
        assert play(world, 60) == [], "harm that comes and goes must let no canary through"
    assert play(world, 60 if how == "a cordon" else PAST_THE_SOAK) == ["b:old"]


@pytest.mark.parametrize("is_broken", [False, True])
@pytest.mark.parametrize("mishap", ["deleted", "invalid"])
def test_a_soaked_canarys_pods_are_watched_while_its_roll_is_gone(mishap, is_broken):
    world, broken = soaking()
    apply(world, stages=[CANARY], paused=True)
    play(world, PAST_THE_SOAK)
    world.rolls.delete("roll") if mishap == "deleted" else apply(world, stages=[CANARY], windows=["typo"])
    broken.update("a" * is_broken)
    play(world, 60)
    world.delete("a")
    assert apply(world, stages=[CANARY]) == ([] if is_broken else ["b:old", "c:old"])


@pytest.mark.parametrize("is_seen", [False, True])
def test_a_soaked_canary_that_is_deleted_unseen_has_failed(is_seen):
    world, _ = soaking()
    apply(world, stages=[CANARY], paused=True)
    play(world, PAST_THE_SOAK)
    world.delete("a")
    if is_seen:
        play(world, 60)
    world.end_term(crash=True, fail_over=False)
    if not is_seen:
        assert (apply(world, stages=[CANARY]), state(world)) == ([], "NodeFailed")
        world.rolls.retry_roll("roll")
    assert apply(world, stages=[CANARY]) + play(world, PAST_THE_SOAK) == ["b:old", "c:old"]


def test_a_canary_whose_pods_are_no_longer_judged_may_be_reclaimed():
    world, broken = soaking()
    broken.add("a")
    play(world, 5)
    world.edit("a", taints=(Taint("aws-node-termination-handler/spot-itn"),))
    play(world, 5)
    start(world, stages=[CANARY], waitForSystemPods="0s")
    play(world, 60)
    world.delete("a")
    assert play(world, 1) == ["b:old"]


@pytest.mark.parametrize("moment", ["prepare", "step", "soak"])
def test_a_new_pod_that_is_not_ready_holds_the_roll_and_a_later_revision(moment):
    world, spec = fleet("ab"), {"stages": [CANARY]}
    world.pods.ready_system_pods = lambda node: (cni(node),)
    spec |= {"prepare": {"cronJob": "fetch"}} if moment == "prepare" else {}
    start(world, **spec)
    world.jobs.ever[0].has_run = True
    play(world) if moment == "soak" else None
    world.pods.starting["a"] = (SystemPod("kube-system", "new", unready_since=world.now),)
    ended = play(world) + play(world, 700) + play(world, PAST_THE_SOAK)
    assert "the static pod kube-system/new" in world.rolls.waits_for("roll")
    ended += apply(world, revision="2", **spec) + play(world, 700) + play(world, PAST_THE_SOAK)
    assert "b:old" not in ended


def test_a_pod_that_was_broken_before_its_prepare_holds_nothing():
    world = fleet("ab")
    world.pods.starting["a"] = (SystemPod("ns", "old", unready_since=world.now - timedelta(days=1)),)
    assert "b:old" in apply(world, stages=[CANARY], prepare={"cronJob": "fetch"}) + play(world, PAST_THE_SOAK)


def with_an_old_broken_pod(names="abc"):
    world = fleet(names)
    for name in names:
        world.pods.starting[name] = (SystemPod("ns", "old", unready_since=world.now - timedelta(days=1)),)
    return world


def test_an_old_broken_pod_holds_no_node_that_becomes_a_canary_later():
    world = with_an_old_broken_pod()
    assert apply(world, fails=True) == ["a:old"]
    assert len(apply(world, stages=[CANARY], revision="2") + play(world, PAST_THE_SOAK)) == 3


def test_pods_that_were_not_noted_are_not_judged():
    world = with_an_old_broken_pod()
    assert apply(world, stages=[CANARY], waitForSystemPods="0s") == ["a:old"]
    assert apply(world, stages=[CANARY]) + play(world, PAST_THE_SOAK) == ["b:old", "c:old"]


@pytest.mark.parametrize("has_a_prepare_that_fails", [False, True])
def test_the_first_system_pod_of_a_canary_is_not_excused_by_the_next_revision(has_a_prepare_that_fails):
    world = fleet("abc")
    apply(world, stages=[CANARY])
    world.pods.starting["a"] = (SystemPod("ns", "new", unready_since=world.now),)
    play(world, PAST_THE_SOAK)
    start(
        world,
        stages=[CANARY],
        revision="2",
        prepare={"cronJob": "fetch"} if has_a_prepare_that_fails else None,
    )
    if has_a_prepare_that_fails:
        world.jobs.ever[-1].has_run = True
        world.edit("a", boot_id="crashed")
        play(world, 1)
        world.rolls.retry("a")
    assert [each for each in play(world, 1) + play(world, PAST_THE_SOAK) if "old" in each] == ["a:old"]


@pytest.mark.parametrize(("hours_ahead", "goes_on"), [(0, False), (8, True)])
def test_a_pod_that_became_ready_in_the_soak_starts_it_again_unless_its_clock_is_wrong(hours_ahead, goes_on):
    world, _ = soaking()
    play(world, 1800)
    world.pods.ready_since["the DaemonSet kube-system/cni"] = world.now + timedelta(hours=hours_ahead)
    assert bool(play(world, 1) + play(world, 1900)) is goes_on


@pytest.mark.parametrize("moment", ["in its soak", "after its soak", "under a pause"])
def test_a_successor_with_a_pod_that_is_not_ready_clears_no_node(moment):
    world, spec = fleet("ab"), {"steps": None, "until": "Replaced", "stages": [CANARY]}
    apply(world, **spec)
    world.delete("a")
    start(world, paused=True, **spec)
    world.surround(pause=Pause("pause", "uid") if moment == "under a pause" else None)
    world.create("new")
    world.set_condition("new", "Ready", "True")
    play(world, 1)
    play(world, PAST_THE_SOAK if moment == "after its soak" else 60)
    world.pods.starting["new"] = (SystemPod("kube-system", "cni", "apps", unready_since=world.now),)
    play(world, PAST_THE_SOAK)
    world.surround(pause=None)
    apply(world, **spec)
    play(world, PAST_THE_SOAK)
    assert "the DaemonSet kube-system/cni" in world.rolls.waits_for("roll")
    assert not world.nodes["b"].unschedulable
    world.pods.starting.clear()
    play(world, 60)
    assert world.nodes["b"].unschedulable == (moment == "after its soak")
    play(world, PAST_THE_SOAK)
    assert world.nodes["b"].unschedulable


@pytest.mark.parametrize("what", ["a restart", "a restart by a slow clock", "a fast clock", "a cordon"])
def test_only_harm_makes_the_next_canary_wait_for_a_whole_soak(what):
    world, stages, title = fleet("abc"), [CANARY | {"count": 2}], "the DaemonSet kube-system/cni"
    world.annotate("b", "draino/hold", "true")
    start(world, stages=stages, nodeNames=["a", "b"])
    world.pods.ready_since[title] = world.now + timedelta(seconds=20 if what == "a fast clock" else -100)
    finish(world, world.jobs.ever[0], succeeded=True, heals=False)
    world.reconcile()
    play(world)
    play(world, 5)
    if what == "a cordon":
        world.set_cordon("a", True)
        play(world, 5)
        world.set_cordon("a", False)
    elif "restart" in what:
        world.pods.ready_since[title] = world.now - timedelta(seconds=90 * ("slow" in what))
    world.reconcile()
    play(world, 1)
    world.edit("b", annotations={})
    is_harmed = "restart" in what
    assert play(world, 60) == ([] if is_harmed else ["b:old"])
    assert (f"a began again because {title} restarted" in world.rolls.waits_for("roll")) == is_harmed


@pytest.mark.parametrize("seconds", [5, 700])
def test_a_successor_has_time_to_start_its_pods(seconds):
    world = fleet("abcd")
    apply(world, steps=None, until="Replaced", stages=[CANARY | {"count": 3}])
    world.delete("a")
    world.create("new")
    world.set_condition("new", "Ready", "True")
    world.reconcile()
    world.run()
    world.pods.starting["new"] = (SystemPod("kube-system", "logs", "apps", unready_since=world.now),)
    world.reconcile()
    play(world, seconds)
    assert "kube-system/logs" in world.rolls.waits_for("roll")
    assert world.nodes["b"].unschedulable or seconds == 700
    world.pods.starting.clear()
    world.reconcile()
    world.delete("b")
    world.create("newer")
    world.set_condition("newer", "Ready", "True")
    play(world, 60)
    assert world.nodes["c"].unschedulable == (seconds == 5)


@pytest.mark.parametrize("is_removed", [True, False])
def test_a_canary_whose_broken_pod_goes_before_it_is_deleted_has_failed(is_removed):
    world, _ = soaking()
    world.pods.starting["a"] = (SystemPod("kube-system", "new", "apps", unready_since=world.now),)
    play(world, 5)
    if is_removed:
        world.edit("a", taints=(Taint("ToBeDeletedByClusterAutoscaler"),), leaving="the autoscaler")
    world.pods.starting.clear()
    play(world, 5)
    world.delete("a")
    assert (play(world, 1), state(world)) == ([], "NodeFailed")
