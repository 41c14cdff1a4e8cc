"""A step that deletes its node is judged by its Job, like any other."""

from datetime import timedelta

import pytest

from draino_py.core.objects.node import Taint
from tests.core.builders import BROKEN
from tests.core.rolls.patching import CANARY, PAST_THE_SOAK, apply, fleet, play, running, start, state, steps

MOMENT = timedelta(seconds=2)
TAINTED = (Taint("broken", "", "NoSchedule"),)


def in_its_step(names=("delete",), has_run=True, step=None, **fields):
    world = fleet("abc")
    spec = {"nodeSelector": {}, "until": "Replaced", "maxUnavailable": 3, "stages": [CANARY]}
    spec["steps"] = [each | (step or {}) for each in steps(*names)]
    world.rolls.apply("roll", {key: each for key, each in (spec | fields).items() if each is not None})
    world.settle(MOMENT)
    world.jobs.ever[0].has_run = has_run
    wait(world, 1)
    return world, world.jobs.ever[0]


def wait(world, seconds):
    world.pass_time(seconds)
    world.settle(MOMENT)


def replace(world, new="new"):
    world.delete("a")
    world.create(new)
    world.set_condition(new, "Ready", "True")
    world.run()


def next_turns(world):
    """By name, whether each is a canary."""
    for seconds in (1, 10, PAST_THE_SOAK):
        wait(world, seconds)
    return {name: node.turn.canary for name, node in world.nodes.items() if node.turn}


@pytest.mark.parametrize("is_watched", [True, False])
def test_the_successor_soaks_once_the_job_has_worked(is_watched):
    world, job = in_its_step()
    if not is_watched:
        world.end_term(crash=True, fail_over=False)
    replace(world)
    wait(world, 60)
    assert running(world) == ["a:delete"]
    assert world.rolls.waits_for("roll") == "a is deleted, and the roll waits for the step delete"
    job.succeeded = True
    assert next_turns(world) == {"b": False, "c": False}


@pytest.mark.parametrize(
    ("ending", "why"),
    [
        ("it fails", "it failed"),
        ("it fails while no leader runs", "it failed"),
        ("it hangs", "it did not finish"),
        ("it is deleted", "it was deleted after it had started"),
    ],
)
def test_a_job_that_does_not_work_stops_the_roll(ending, why):
    world, job = in_its_step()
    if "no leader" in ending:
        world.end_term(crash=True, fail_over=False)
        job.succeeded = False
    replace(world)
    if ending == "it fails":
        job.succeeded = False
    elif ending == "it is deleted":
        world.jobs.present.clear()
    assert next_turns(world) == {}
    assert f"the step delete of its roll has failed: {why}" in world.rolls.waits_for("roll")
    assert running(world) == []
    world.rolls.retry_roll("roll")
    assert next_turns(world) == {"b": True}


def test_a_roll_that_only_deletes_stops_too():
    world, job = in_its_step(until="Deleted", stages=None, maxUnavailable=1)
    world.delete("a")
    wait(world, 60)
    job.succeeded = False
    assert (next_turns(world), state(world)) == ({}, "NodeFailed")


def test_a_pod_that_deletes_its_node_before_it_is_seen_to_start_is_judged():
    world, job = in_its_step(has_run=False)
    replace(world)
    wait(world, 1)
    assert running(world) == ["a:delete"]
    job.has_run, job.succeeded = True, False
    assert (next_turns(world), state(world)) == ({}, "NodeFailed")


def test_a_job_that_has_not_started_is_deleted_and_the_successor_proves_nothing():
    world, job = in_its_step(has_run=False)
    replace(world)
    assert next_turns(world) == {"b": True}
    assert job not in world.jobs.present.values()


@pytest.mark.parametrize("why", ["a new node has the name", "the roll is paused"])
def test_it_is_deleted_at_once_if_its_start_would_do_harm(why):
    world, job = in_its_step(has_run=False)
    replace(world, "a" if "name" in why else "new")
    if "paused" in why:
        world.rolls.apply("roll", world.last_specs["roll"] | {"paused": True})
    world.reconcile()
    world.run()
    assert job not in world.jobs.present.values()


def test_a_pod_on_the_node_may_go_with_it():
    world, _ = in_its_step(step={"runOn": "Node"})
    replace(world)
    assert running(world) == []
    assert next_turns(world) == {"b": False, "c": False}


@pytest.mark.parametrize("is_watched", [True, False])
def test_a_node_that_is_replaced_with_steps_left_has_failed(is_watched):
    world, _ = in_its_step(["save", "delete"])
    if not is_watched:
        world.end_term(crash=True, fail_over=False)
    replace(world)
    assert "stopped at a: it was deleted during its turn" in world.rolls.waits_for("roll")


def test_a_node_that_joined_before_the_canarys_step_proves_nothing():
    world, job = in_its_step(has_run=False)
    world.create("unrelated")
    world.set_condition("unrelated", "Ready", "True")
    world.run()
    job.has_run = True
    world.pass_time(5)
    world.delete("a")
    job.succeeded = True
    assert next_turns(world) == {"b": True}


def test_the_start_of_a_try_that_failed_does_not_keep_the_next_ones_job():
    world, first = in_its_step()
    first.succeeded = False
    wait(world, 1)
    world.rolls.retry("a")
    wait(world, 1)
    assert len(world.jobs.ever) == 2
    replace(world, "a")
    world.reconcile()
    world.run()
    assert running(world) == []


def test_a_retry_cuts_no_other_nodes_job_short():
    world, first = in_its_step(stages=None, maxUnavailable=2)
    world.jobs.ever[1].has_run = True
    for name in "ab":
        world.delete(name)
    first.succeeded = False
    wait(world, 1)
    world.rolls.retry_roll("roll")
    wait(world, 1)
    assert "b:delete" in running(world)


def test_a_new_revision_waits_for_the_job():
    world, job = in_its_step()
    replace(world)
    world.rolls.apply("roll", world.last_specs["roll"] | {"revision": "2"})
    wait(world, 60)
    assert running(world) == ["a:delete"]
    job.succeeded = True
    assert next_turns(world) == {"b": True}


def join(world, name, taints=()):
    world.pass_time(5)
    world.create(name)
    world.edit(name, taints=taints)
    world.set_condition(name, "Ready", "True")
    play(world)
    play(world, 5)


@pytest.mark.parametrize("is_ordinary", [False, True])
@pytest.mark.parametrize("until", ["Replaced", "Repaired"])
def test_a_new_revision_compares_a_new_node_with_the_canary_that_it_came_after(until, is_ordinary):
    world, spec = fleet("abcd"), {"until": until, "stages": [CANARY]}
    world.edit("c", taints=TAINTED * is_ordinary)
    heir = "a2" if until == "Replaced" else "a"
    apply(world, **spec)
    world.edit("a", taints=TAINTED)
    play(world, 120)
    world.delete("a")
    join(world, heir, TAINTED)
    play(world, 120)
    start(world, revision="typo", nodeNames=["nobody"], **spec)
    assert apply(world, revision="2", **spec) == [f"{heir}:old"]
    if until == "Replaced":
        world.delete(heir)
        join(world, "a3", TAINTED)
    assert ("b:old" in play(world, PAST_THE_SOAK)) == is_ordinary


@pytest.mark.parametrize("comes", ["late", "early"])
def test_a_node_that_the_last_revision_was_owed_proves_nothing_of_the_next(comes):
    world, spec = fleet("abc"), {"until": "Replaced", "stages": [CANARY]}
    apply(world, **spec)
    world.delete("a")
    play(world, 120)
    start(world, revision="2", paused=True, **spec)
    if comes == "early":
        join(world, "owed")
    assert apply(world, revision="2", **spec) == ["b:old"]
    world.delete("b")
    join(world, "new")
    assert next_turns(world) == {"c": comes == "late"}


def test_the_first_new_node_is_the_successor_whatever_its_name():
    world = fleet("abc")
    apply(world, until="Replaced", stages=[CANARY])
    join(world, "z-first", TAINTED)
    join(world, "later")
    world.delete("a")
    assert next_turns(world) == {}


@pytest.mark.parametrize("env", ["staging", "other"])
def test_the_run_of_a_deleted_roll_judges_only_new_nodes_that_the_roll_selected(env):
    world = fleet("abc", staging="ab")
    spec = {"until": "Replaced", "stages": [CANARY], "nodeSelector": {"matchLabels": {"env": "staging"}}}
    apply(world, **spec)
    world.rolls.delete("roll")
    world.delete("a")
    world.create("new", labels={"env": env})
    play(world)
    world.set_condition("new", BROKEN, "True")
    play(world)
    apply(world, **spec)
    assert (state(world) == "NodeFailed") == (env == "staging")
