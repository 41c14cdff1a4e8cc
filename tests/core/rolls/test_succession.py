"""A run repeats no node and keeps its stop, whatever is deleted, reverted or created again."""

from dataclasses import replace

import pytest

from draino_py.core.lifecycle.cluster_state import ClusterState
from draino_py.core.lifecycle.forecast import cache_of
from draino_py.core.objects.turn import Result, TurnResult
from draino_py.core.rolls.cache import RollCache
from draino_py.core.rolls.planner import plan
from draino_py.core.rolls.resources import Resources
from tests.core.rolls.patching import CANARY, PAST_THE_SOAK, apply, fleet, play, start, state, steps
from tests.simulator.settings import ASKS

ONLY_IF = [{"condition": ASKS}]


def two_revisions():
    world = fleet("ab")
    for revision in "12":
        assert apply(world, revision=revision) == ["a:old", "b:old"]
    return world


def test_the_run_of_a_deleted_roll_rests_and_goes_on_with_a_wider_selector():
    world = fleet("abc", staging="a")
    assert apply(world, nodeSelector={"matchLabels": {"env": "staging"}}) == ["a:old"]
    world.rolls.delete("roll")
    play(world)
    assert world.rolls.cache.runs == {}
    assert [(row["node"], row["result"]) for row in world.rolls.report("roll")] == [("a", "done")]
    assert apply(world) == ["b:old", "c:old"]


def test_no_node_is_repeated_after_the_roll_and_its_last_run_are_deleted():
    world = two_revisions()
    world.rolls.delete("roll")
    world.rolls.runs.delete("roll-2")
    play(world)
    assert (apply(world, revision="2"), state(world)) == ([], "Done")


def test_deleting_the_later_run_does_not_roll_a_superseded_revision():
    world = two_revisions()
    assert (apply(world), state(world)) == ([], "Superseded")
    world.rolls.delete_run("roll")
    assert (play(world), state(world)) == ([], "RunNotReady")


def test_a_revision_that_was_reverted_before_the_upgrade_is_superseded():
    world = fleet("abc")
    first = world.now
    world.pass_time(100)
    result = TurnResult(Result.DONE, "2", world.now, ended_at=world.now, earlier={"1": first})
    world.edit("a", results={"roll": result})
    assert (apply(world), state(world)) == ([], "Superseded")


def test_a_canary_stays_done_when_its_complete_run_is_deleted():
    world = fleet("ab")
    apply(world, stages=[CANARY])
    play(world, PAST_THE_SOAK)
    world.edit("a", boot_id="much later")
    world.rolls.delete_run("roll")
    assert (play(world), state(world)) == ([], "Done")


def test_adding_and_removing_only_if_does_not_clear_a_stop():
    world = fleet("ab")
    apply(world, stages=[CANARY])
    world.edit("a", boot_id="in its soak")
    play(world)
    assert (apply(world, stages=[CANARY], onlyIf=ONLY_IF), state(world)) == ([], "Superseded")
    assert (apply(world, stages=[CANARY]), state(world)) == ([], "NodeFailed")


def test_a_paused_roll_forgets_the_nodes_that_asked_and_were_scaled_away():
    world = fleet("abc")
    for name in "ab":
        world.set_condition(name, ASKS, "True")
    apply(world, paused=True, onlyIf=ONLY_IF)
    world.delete("b")
    play(world)
    assert [row["node"] for row in world.rolls.report("roll")] == ["a"]


@pytest.mark.parametrize("then", ["is deleted", "has a typo", "is superseded"])
@pytest.mark.parametrize(("command", "fails"), [("cancel", False), ("retry", True)])
def test_a_node_can_be_freed_when_only_closed_runs_of_its_roll_are_left(then, command, fails):
    world = fleet("ab")
    assert len(apply(world) + apply(world, revision="2")) == 4
    start(world, revision="3", steps=steps("one", "two"))
    world.jobs.next_to_finish().has_run = True
    spec = world.rolls.resources["roll"].spec | {"windows": ["never"]}
    world.rolls.apply("roll", spec)
    world.run()
    world.rolls.delete_run("roll")
    if then != "has a typo":
        world.rolls.delete("roll")
        world.run()
    if then == "is superseded":
        world.rolls.apply("roll", spec | {"windows": [], "revision": "1"})
    assert play(world, fails=fails) == ["a:one"]
    assert world.nodes["a"].unschedulable
    getattr(world.rolls, command)("a")
    assert play(world, 600) == []
    assert not world.nodes["a"].unschedulable


def test_another_instance_leaves_the_requests_for_a_deleted_roll_alone():
    world = fleet("ab")
    apply(world, fails=True)
    world.rolls.delete("roll")
    world.run()
    world.rolls.retry("a")
    other = replace(world.config, owner="other/draino")
    nodes, resources = cache_of(world.nodes.values(), other, {}, world.now), Resources({}, (), {})
    assert world.nodes["a"].roll_requests
    assert plan(nodes, RollCache(other, world.now), resources, ClusterState(), world.now)[0].writes == []
