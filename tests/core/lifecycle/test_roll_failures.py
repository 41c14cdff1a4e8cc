"""A turn skips no step and forgets no failure, whatever faults, retries and edits come between."""

import pytest

from draino_py.core.objects.node import Request
from draino_py.core.policy.repair import RepairStep
from tests.core.builders import BROKEN
from tests.core.lifecycle.test_rolls import out, result, rolling
from tests.simulator.moves import cancel, finish, heal, retry
from tests.simulator.settings import ASKS

LADDER = (RepairStep("restart", "restart"), RepairStep("reimage", "reimage"))
REBOOT_LADDER = (RepairStep("restart", "restart", reboots=True), LADDER[1])
# In the first, the fault's step is the roll's own. In the second, it brings the reboot that the roll awaits.
SERVED = pytest.mark.parametrize(("until", "ladder"), [("Repaired", LADDER), ("Rebooted", REBOOT_LADDER)])


def step(name, **more):
    return {"name": name, "cronJob": name, **more}


def one_node(ladder=LADDER, **spec):
    world = rolling(spec={"nodeNames": ["a"], "until": "Repaired", **spec}, repair_steps=ladder)
    world.set_condition("a", ASKS, "True")
    world.run()
    return world


def dies_in_its_turn(ladder=LADDER, **spec):
    """It dies before its roll's step, so its policy's step starts."""
    world = one_node(ladder, **spec)
    world.set_condition("a", BROKEN, "True")
    world.set_condition("a", "Ready", "Unknown")
    out(world)
    [job] = world.jobs.ever
    assert not job.attempt.planned
    world.occupied.discard(world.nodes["a"].uid)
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
    return (result(world, "a"), world.plan.rolls["roll"].failed) == (None, 1)


@pytest.mark.parametrize(
    ("steps", "sources"),
    [
        ([], ["restart"]),
        ([step("restart"), step("patch")], ["restart", "patch"]),
        ([step("patch"), step("restart")], ["restart", "patch", "restart"]),
        ([step("restart", reboots=True)], ["restart", "restart"]),
        ([step("restart", runOn="Node")], ["restart", "restart"]),
    ],
)
def test_a_faults_step_serves_the_roll_only_if_it_does_all_of_the_next_step(steps, sources):
    world = dies_in_its_turn(**({"steps": steps} if steps else {}))
    every_job_succeeds(world)
    assert (ran(world), result(world, "a")) == (sources, "done")


def test_a_job_that_was_cut_short_does_not_serve_the_roll():
    world = dies_in_its_turn()
    world.jobs.ever[0].has_run = True
    world.reconcile()
    world.run()
    world.jobs.present.clear()
    heal(world, "a")
    out(world)
    assert (ran(world), result(world, "a")) == (["restart", "restart"], None)


@SERVED
@pytest.mark.parametrize("check", ["verify", "afterReturn"])
@pytest.mark.parametrize("standing", [{}, {"onlyIf": [{"condition": ASKS}]}])
def test_a_failed_check_fails_the_turn_of_a_node_that_a_fault_had_repaired(until, ladder, check, standing):
    world = dies_in_its_turn(ladder, until=until, **standing, **{check: {"cronJob": "check"}})
    its_job_ends(world)
    its_job_ends(world, succeeded=False)
    assert ran(world) == ["restart", "check"]
    assert has_failed(world)


@SERVED
def test_so_does_a_fault_after_its_return(until, ladder):
    world = dies_in_its_turn(ladder, until=until, pauseAfterReturn="1h")
    its_job_ends(world)
    assert (out(world), has_failed(world)) == ("", False)
    world.set_condition("a", BROKEN, "True")
    assert (out(world), ran(world), has_failed(world)) == ("a", ["restart"], True)


def test_a_failed_gate_is_not_forgotten_when_the_node_is_cordoned_again():
    world = dies_in_its_turn(afterReturn={"cronJob": "healthy"})
    its_job_ends(world)
    its_job_ends(world, succeeded=False)
    world.edit("a", request=Request(world.now, "by someone"))
    assert (out(world), has_failed(world)) == ("a", True)


def test_a_cancel_ends_the_failure_of_a_gate():
    world = one_node(afterReturn={"cronJob": "healthy"})
    out(world)
    its_job_ends(world)
    its_job_ends(world, succeeded=False)
    world.edit("a", request=Request(world.now, "by someone"))
    world.run()
    cancel(world, "a")
    world.edit("a", request=None)
    assert out(world) == ""


@pytest.mark.parametrize(("is_cancelled", "then"), [(False, []), (True, ["reimage"])])
def test_a_check_that_fails_again_goes_to_the_policys_steps_only_after_a_cancel(is_cancelled, then):
    world = one_node(LADDER[1:], steps=[step("patch")], verify={"cronJob": "check"})
    out(world)
    its_job_ends(world)
    its_job_ends(world, succeeded=False)
    if is_cancelled:
        cancel(world, "a")
    assert (out(world), ran(world)) == ("a", ["patch", "check"])
    retry(world, "a")
    out(world)
    its_job_ends(world, succeeded=False)
    assert ran(world) == ["patch", "check", "check", *then]


def test_a_step_that_served_a_roll_is_still_the_faults():
    world = dies_in_its_turn(steps=[step("restart"), step("patch")])
    edit(world, paused=True)
    its_job_ends(world)
    world.set_condition("a", "Ready", "Unknown")
    cancel(world, "a")
    assert (out(world), ran(world)) == ("a", ["restart", "reimage"])


@pytest.mark.parametrize(
    "change", [{"steps": [step("patch"), step("restart")]}, {"steps": None, "until": "Rebooted"}]
)
def test_a_turn_that_a_fault_has_begun_keeps_its_steps(change):
    world = dies_in_its_turn(steps=[step("restart"), step("patch")])
    edit(world, paused=True)
    its_job_ends(world)
    edit(world, **change, paused=False)
    every_job_succeeds(world)
    assert (ran(world), result(world, "a")) == (["restart", "patch"], "done")


@pytest.mark.parametrize(("steps", "then"), [(["patch"], "patch"), (["prepare", "corrected"], "corrected")])
def test_a_retried_turn_takes_new_steps_only_if_they_begin_with_those_that_worked(steps, then):
    world = one_node(steps=[step("prepare"), step("patch")])
    out(world)
    its_job_ends(world)
    its_job_ends(world, succeeded=False)
    edit(world, steps=list(map(step, steps)))
    retry(world, "a")
    out(world)
    every_job_succeeds(world)
    assert (ran(world), result(world, "a")) == (["prepare", "patch", then], "done")
