"""A canary's soak ends only while its system pods are ready, and a person can always end that wait."""

from datetime import timedelta

import pytest

from draino_py.core.lifecycle.plan import Task
from draino_py.core.objects.node import Request
from draino_py.core.objects.system_pods import SystemPod
from draino_py.core.values.keys import DRAIN_AT_ANNOTATION
from tests.core.rolls.patching import CANARY, PAST_THE_SOAK, apply, fleet, play


def soaking():
    """Returns the world, and the names of the nodes whose DaemonSet is broken."""
    world, broken = fleet("abc"), set()
    world.pods.ready_system_pods = lambda node: (
        () if node.name in broken else (SystemPod("kube-system", "cni", "apps"),)
    )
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


def its_roll_is_deleted_for_a_while(world):
    world.rolls.delete("roll")
    play(world, PAST_THE_SOAK)
    apply(world, stages=[CANARY])


@pytest.mark.parametrize(
    "meanwhile",
    [nothing, drained_and_put_back, cancelled_and_retried, booked, its_roll_is_deleted_for_a_while],
)
def test_it_holds_the_roll_until_the_pod_is_ready(meanwhile):
    world, broken = soaking()
    broken.add("a")
    meanwhile(world)
    assert play(world, 60) + play(world, PAST_THE_SOAK) == []
    assert "a: it is a canary, and its soak ends only when the DaemonSet" in world.rolls.waits_for("roll")
    broken.clear()
    assert play(world, 1) == ["b:old", "c:old"]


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


def test_the_pods_are_watched_only_at_the_end_and_then_until_that_is_written():
    world, _ = soaking()
    assert Task.AWAIT_SYSTEM_PODS not in world.plan.tasks["a"]
    world.refused = "a"
    world.pass_time(PAST_THE_SOAK)
    world.run()
    for move in [world.reconcile, world.look_at_pods] * 2:
        move()
        assert Task.AWAIT_SYSTEM_PODS in world.plan.tasks["a"]
