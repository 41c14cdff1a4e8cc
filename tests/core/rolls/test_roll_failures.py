"""A turn skips no step and forgets no failure, whatever faults, retries and edits come between."""

import pytest

from draino_py.core.objects.node import Request
from draino_py.core.policy.repair import RepairStep
from tests.core.builders import BROKEN
from tests.core.rolls.test_rolls import out, result, rolling
from tests.simulator.effects import finish
from tests.simulator.settings import ASKS

LADDER = (RepairStep("restart", "restart"), RepairStep("reimage", "reimage"))


def step(name, **more):
    return {"name": name, "cronJob": name, **more}


def one_node(ladder=LADDER, **spec):
    world = rolling(spec={"nodeNames": ["a"], "until": "Repaired", **spec}, repair_steps=ladder)
    world.set_condition("a", ASKS, "True")
    world.run()
    return world


def its_job_ends(world, *, succeeded=True):
    finish(world, world.jobs.ever[-1], succeeded=succeeded, heals=succeeded)
    world.reconcile()
    out(world)


def every_job_succeeds(world):
    for _ in range(6):
        if world.jobs.ever[-1].succeeded is None:
            its_job_ends(world)


def ran(world):
    return [job.attempt.source for job in world.jobs.ever]


def edit(world, **changes):
    spec = world.rolls.resources["roll"].spec | changes
    world.rolls.apply("roll", {key: each for key, each in spec.items() if each is not None})
    out(world)


def has_failed(world):
    return (result(world, "a"), world.roll_plan.statuses["roll"].failed) == ("failed", 1)


def patched(**spec):
    """Its step has worked."""
    world = one_node(steps=[step("patch")], **spec)
    out(world)
    its_job_ends(world)
    return world


def logged(world):
    [row] = world.rolls.report("roll")
    return [(each["what"], each["by"]) for each in row["log"]]


def test_a_node_that_breaks_after_its_step_is_repaired_by_its_policy_and_still_owes_the_check():
    world = one_node(steps=[step("patch"), step("more")], verify={"cronJob": "check"})
    out(world)
    world.jobs.ever[0].has_run = True
    world.set_condition("a", BROKEN, "True")
    world.run()
    assert has_failed(world)
    finish(world, world.jobs.ever[0], succeeded=True, heals=False)
    world.reconcile()
    out(world)
    every_job_succeeds(world)
    assert (ran(world), out(world), has_failed(world)) == (["patch", "restart", "check"], "", True)
    world.rolls.retry("a")
    out(world)
    every_job_succeeds(world)
    assert (ran(world)[3:], result(world, "a")) == (["more", "check"], "done")
    assert logged(world) == [("failed", None), ("retried", "someone")]


def test_a_fault_after_its_return_fails_the_node():
    world = patched(pauseAfterReturn="1h")
    assert (out(world), has_failed(world)) == ("", False)
    world.set_condition("a", BROKEN, "True")
    assert (out(world), ran(world), has_failed(world)) == ("a", ["patch", "restart"], True)


def test_a_failed_after_return_outlasts_a_request_and_a_retry_repeats_no_step():
    world = patched(afterReturn={"cronJob": "healthy"})
    its_job_ends(world, succeeded=False)
    world.edit("a", request=Request(world.now, "by someone"))
    assert (out(world), has_failed(world)) == ("a", True)
    assert world.rolls.cancel("a") == ()
    assert (out(world), has_failed(world)) == ("", True)
    world.rolls.retry("a")
    out(world)
    every_job_succeeds(world)
    assert (ran(world), result(world, "a")) == (["patch", "healthy", "healthy"], "done")


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_check_that_fails_again_never_goes_to_the_policys_steps(is_cancelled):
    world = patched(verify={"cronJob": "check"})
    its_job_ends(world, succeeded=False)
    if is_cancelled:
        world.rolls.cancel("a")
    assert (out(world), ran(world)) == ("a", ["patch", "check"])
    world.rolls.retry("a")
    out(world)
    its_job_ends(world, succeeded=False)
    assert (ran(world), has_failed(world)) == (["patch", "check", "check"], True)


@pytest.mark.parametrize("change", [{"steps": [step("other")]}, {"steps": None, "until": "Rebooted"}])
def test_a_turn_that_has_had_a_step_keeps_its_steps(change):
    world = one_node(steps=[step("prepare"), step("patch")])
    out(world)
    world.jobs.ever[0].has_run = True
    edit(world, **change)
    every_job_succeeds(world)
    assert (ran(world), result(world, "a")) == (["prepare", "patch"], "done")


@pytest.mark.parametrize(("steps", "then"), [(["patch"], "patch"), (["prepare", "corrected"], "corrected")])
def test_a_retried_turn_takes_new_steps_only_if_they_begin_with_those_that_worked(steps, then):
    world = one_node(steps=[step("prepare"), step("patch")])
    out(world)
    its_job_ends(world)
    its_job_ends(world, succeeded=False)
    edit(world, steps=list(map(step, steps)))
    world.rolls.retry("a")
    out(world)
    every_job_succeeds(world)
    assert (ran(world), result(world, "a")) == (["prepare", "patch", then], "done")
