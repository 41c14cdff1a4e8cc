"""A turn that has had no step goes on only while its roll would still give it."""

from datetime import timedelta

import pytest

from draino_py.core.lifecycle.writes import Action
from draino_py.core.policy.pauses import pause_in, pause_words, resuming
from tests.core.rolls.patching import CANARY, PAST_THE_SOAK, apply, fleet, play, start, state, steps
from tests.simulator.effects import reboot

STAGING = {"name": "staging", "nodeSelector": {"matchLabels": {"env": "staging"}}}
NOBODY = {"nodeSelector": {"matchLabels": {"env": "typo"}}}
ALL = {"name": "all"}


def edit(world, **fields):
    """Applies the roll, and ends no drain."""
    spec = {"nodeSelector": {}, "until": "Repaired", "steps": steps("old"), "maxUnavailable": 2}
    world.rolls.apply("roll", spec | fields)
    world.run()


@pytest.mark.parametrize(
    ("before", "after", "jobs"),
    [
        ({}, {"stages": [CANARY | STAGING]}, ["c:old"]),
        ({}, {"stages": [CANARY]}, ["a:old"]),
        ({"stages": [ALL]}, {"stages": [CANARY | ALL]}, ["a:old"]),
        ({"stages": [ALL]}, {"stages": [CANARY | STAGING, ALL]}, ["c:old"]),
        ({}, {"stages": [CANARY | NOBODY]}, []),
        ({}, {"stages": [STAGING]}, ["c:old", "a:old", "b:old"]),
        ({}, {"nodeNames": ["b"]}, ["b:old"]),
        ({}, {"stages": [ALL], "maxUnavailable": 3}, ["a:old", "b:old", "c:old"]),
    ],
)
def test_an_edit_applies_to_nodes_that_are_draining(before, after, jobs):
    edit(world := fleet("abc", staging="c"), **before)
    assert [node.name for node, _ in world.draining] == ["a", "b"]
    edit(world, **after)
    assert play(world) == jobs


def test_a_roll_whose_canary_stage_has_lost_its_nodes_starts_nothing():
    world = fleet("abc", staging="a")
    world.edit("c", labels={"env": "canary"})
    edit(world, stages=[STAGING, CANARY | {"nodeSelector": {"matchLabels": {"env": "canary"}}}])
    world.delete("c")
    world.run()
    assert (play(world), state(world), world.nodes["a"].unschedulable) == ([], "EmptyStage", False)


@pytest.mark.parametrize(
    "edited",
    [
        [{"name": "first", "count": 1, "soak": "5s"}, {"name": "renamed", "count": 1, "soak": "1h"}],
        [{"name": "second", "count": 1, "soak": "5s"}, {"name": "third", "count": 1, "soak": "1h"}],
        [{"name": "first", "count": 1, "soak": "5s"}, {"name": "second"}],
    ],
    ids=["renamed", "renumbered", "no longer of canaries"],
)
def test_no_edit_of_the_stages_ends_a_soak_early(edited):
    world = fleet()
    stages = [{"name": "first", "count": 1, "soak": "5s"}, {"name": "second", "count": 1, "soak": "1h"}]
    assert apply(world, stages=stages) == ["a:old", "b:old"]
    assert apply(world, stages=edited) + play(world, 60) == []
    reboot(world, "b")
    assert (play(world, 2 * PAST_THE_SOAK), state(world)) == ([], "NodeFailed")


def test_no_edit_of_the_steps_reaches_another_node_while_a_canary_soaks():
    world = fleet("abc")
    assert apply(world, stages=[CANARY]) == ["a:old"]
    assert apply(world, stages=[CANARY], steps=steps("old", "new")) == []
    assert play(world, PAST_THE_SOAK)[:2] == ["b:old", "b:new"]


def test_a_pause_outlasts_an_annotation_that_is_written_over_it_and_then_dropped():
    kept = pause_words("by alice", fleet().now)
    kept = pause_in({"draino/pause": "change-freeze"}, kept)
    assert "by alice" in pause_in({}, kept)


def test_a_second_resume_does_not_bring_back_a_pause_that_the_status_still_shows():
    kept = pause_words("by alice", fleet().now)
    notes = resuming(kept)
    assert pause_in(notes | resuming(pause_in(notes, kept)), kept) is None


def test_old_exports_of_a_roll_end_no_later_pause():
    now = fleet("a").now
    first, second = pause_words("by bob", now), pause_words("by alice", now + timedelta(seconds=1))
    kept = pause_in({"draino/pause": second}, first)
    for export in ({"draino/pause": first}, {"draino/resumed": first}):
        assert (kept := pause_in(export, kept)) == second


@pytest.mark.parametrize(
    "stages",
    [None, [{"name": "canary"}], [ALL | {"nodeSelector": {"matchLabels": {"env": "staging"}}}, CANARY]],
    ids=["removed", "emptied", "put last"],
)
def test_no_edit_of_the_stages_lets_a_node_go_beside_a_canary_in_its_step(stages):
    world = fleet("abcd", staging="cd")
    start(world, stages=[CANARY], maxUnavailable=3)
    world.jobs.ever[0].has_run = True
    world.settle(timedelta(seconds=1))
    start(world, stages=stages, maxUnavailable=3)
    assert play(world) == ["a:old"]
    assert "c:old" in play(world, PAST_THE_SOAK)


@pytest.mark.parametrize("drain", [True, False])
def test_a_dead_leaders_late_cordon_makes_no_second_canary(drain):
    world = fleet("abc")
    spec = {"nodeSelector": {}, "until": "Repaired", "steps": steps("old"), "maxUnavailable": 3}
    spec |= {"stages": [CANARY], "drain": drain}
    world.rolls.apply("roll", spec | {"paused": True})
    world.run()
    world.rolls.apply("roll", spec)
    while not world.requests:
        assert world.look_at_pods() or world.rolls.catch_up()
        world.reconcile()
    [late] = world.requests
    world.requests.clear()
    world.end_term(crash=True, fail_over=False)
    world.refused = late.write.node.name
    world.run()
    world.refused, late.sender, late.sent = None, None, True
    world.requests.append(late)
    world.run()
    assert sum(each.action is Action.CORDON for each in world.writes) >= 2
    assert len({*play(world), *play(world, 600)}) == 1
    assert len(play(world, PAST_THE_SOAK)) == 2
