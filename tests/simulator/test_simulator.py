"""Random stories keep every promise, reach every move, and would notice a fault."""

import re
import subprocess
import sys
from datetime import timedelta
from itertools import chain

import pytest

from draino_py.core.lifecycle.stages import MOVES
from draino_py.core.objects.node import Request
from draino_py.core.policy.settings import Config, Limits, Policy
from tests.simulator import effects, stories
from tests.simulator.planted import FAULTS
from tests.story import ROOT

# Every seed that has found a fault. A change to the moves or their weights gives each seed another story.
FOUND_A_FAULT = {
    # In the planner that had no NodeRollRun.
    "a step starts for a roll that is deleted or invalid": (6, 14, 146),
    "a canary that breaks in its soak stops nothing": (411, 635, 1054),
    "nodes that are draining get a new revision before its canary": (110,),
    "a stage begins before the last has ended": (63,),
    "a node that always asks is rebooted for ever": (326,),
    "beforeDrain is not asked again after a pod's hold": (191, 567),
    "oneAtATime overlooks a node that is down": (238,),
    "a result is rewritten": (13, 41),
    "a pod's hold keeps a slot for ever": (72, 136),
    "a closed budget or a reclaimed node stops a roll": (132, 173),
    "a revision that comes back is rolled again": (1132,),
    "a step starts under a person's request": (34,),
    "a node that broke in its turn is not repaired": (71, 119),
    "a drain starts for a turn whose roll is deleted": (1022,),
    # In the planner with runs.
    "a node that is deleted in another run's turn fails this run": (84, 99, 123, 207, 209),
    "the table lacks a move out of quarantine": (108, 109),
    "the table lacks a move after an early uncordon": (2525, 3551),
    "retry cannot free a node that failed in an earlier run": (145, 175, 199),
    "a drained node with a new pod has its condition written for ever": (182,),
    "cancel starts a step": (34, 491),
    "retry quarantines a node again that still shows onlyIf": (20218, 40019, 40121),
    "a step is repeated after the roll and its run are deleted": (3287,),
    "a failed turn waits for a drain that never comes": (548, 1399, 1567),
    "a canary whose pod asks for time is cordoned and uncordoned for ever": (466, 480, 595, 1179, 1323),
    "a first step that could not start comes before a later request": (301364, 302634),
    "a copy of a member's record keeps the quorum's size noted": (300002,),
    "a canary does not soak again after its run was deleted": (302704,),
    "a reboot fails its step while the watch on Jobs is silent": (272,),
    "the table lacks moves of a node that owes its check": (468, 652),
    "a turn that another run takes over forgets its budgets": (207,),
    "another roll takes a canary before its soak is on its record": (3869,),
    "a turn that took its node over runs steps that were edited away": (13060,),
    "a roll cordons and uncordons a booked node for ever": (-10000757, -10001371, 10001511),
    "retry cannot free a node once its roll and that roll's last run are deleted": (10000712,),
    "a failed node is done by `expect` once its next turn has been put off": (-10002366,),
    "a canary is borrowed from the control plane while workers are under way": (-2668,),
    "a turn that is put off resets the count of repeats": (-2736,),
    "a dead leader's late cordon makes a second canary": (-5321,),
    "cancel cannot free a node once only closed runs of its roll are left": (-3905,),
    "a retried node that lacks its version fails again without a step": (-4905, -5261),
    # In the simulator.
    "the judge waits for the soak of a cancelled canary": (-4674,),
    "the judge overlooks that a retry of a deleted run gives up on its deleted nodes": (-4263,),
    "the judge overlooks a booking's notice, or a short window": (-10000927, -10001169, 10000774),
    "the judge misreads a prepare Job that found nothing to do": (-10000969, -10001074),
    "the judge sees a fault that the leader missed, or a soak before a new turn": (12742, 12514),
    "the judge does not let a reclaimed or retried canary be replaced": (7853, 8695),
    "the judge takes a deleted node of an earlier run for one of this run": (-10000037,),
    "the judge forgets a cancel that comes just as the next run begins": (-10001928, -10002139),
    "the judge counts a node that the leader saw only after the run was complete": (-663,),
    "the judge reads the report of a run that is not stored yet": (-3011,),
    "the person does not answer a canary that has lost its version": (-601,),
    "the person retries a node whose fault only a reboot clears": (-2311,),
    "the person does not answer not-listed": (3484,),
    "the person does not let a retried canary out of its repair's quarantine": (-1312,),
    "the person overlooks a fenced node that a driver has uncordoned": (6951,),
    "a new revision's step starts on a canary that awaited a reboot, against a request": (-355, 2849),
    "the judge lets prepare spare a canary that awaited a reboot": (-246,),
}
MAKE_RARE_MOVES = (71, 1753, 1764, 2254)
WITH_BOOKINGS = (-10000107, *range(-10000009, -10000000, 2), *range(10000001, 10000010, 2))
SEEDS = sorted({*range(-25, 20), *WITH_BOOKINGS, *MAKE_RARE_MOVES, *chain(*FOUND_A_FAULT.values())})


def a_request_comes_and_goes_unseen():
    """On a node whose turn has failed. The dice seldom make this move."""
    world = stories.watched(Config(Policy(()), Limits()))
    spec = {"nodeSelector": {}, "revision": "r0", "until": "Repaired", "maxUnavailable": 1}
    world.rolls.apply("roll", spec | {"steps": [{"name": "patch", "cronJob": "roll.r0.0.patch"}]})
    world.settle(within=timedelta(seconds=1))
    effects.finish(world, job := world.jobs.next_to_finish(), succeeded=False, heals=False)
    world.reconcile()
    world.run()
    for request in (Request(world.now, "by someone"), None):
        world.edit(job.name, request=request)
    world.run()
    return world.watchers[0].moves


@pytest.mark.timeout(600)
def test_every_story_keeps_every_promise_and_together_they_make_every_move():
    made = set(a_request_comes_and_goes_unseen())
    for story in map(stories.draw, SEEDS):
        try:
            made |= stories.play(story).keys()
        except AssertionError:
            pytest.fail(stories.tell(story), pytrace=False)
    assert [each.when for each in MOVES if each not in made] == []


def simulate(*arguments):
    command = [sys.executable, "-m", "tests.simulator", "--seconds=120", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_found(name):
    result = simulate("--plant", name, "--no-shrink", f"--seed={FAULTS[name].seed}")
    assert re.search(f"FAILS: .*({FAULTS[name].finding})", result.stdout), result


def test_a_failure_is_shrunk_to_a_short_story():
    lines = simulate("--plant", "limit-is-off-by-one", "--seed=3").stdout.splitlines()
    assert "passes a limit" in lines[-1]
    assert 1 <= sum(not line.startswith(" ") for line in lines[1:-1]) <= 6, lines
