"""Races that the dice seldom reach, by their shortest way. The simulator's checks watch each of them."""

from dataclasses import replace
from datetime import timedelta
from random import Random

import pytest

from draino_py.core.lifecycle.cluster_state import Pause
from draino_py.core.lifecycle.writes import Action
from draino_py.core.objects.record import Phase
from draino_py.core.policy.amounts import Amount
from draino_py.core.policy.repair import RepairStep, Template
from draino_py.core.policy.settings import Config, Limits, Policy
from draino_py.core.policy.triggers import Trigger
from draino_py.core.values.keys import RETRY_ANNOTATION
from tests.simulator import effects, moves
from tests.simulator.settings import LABELS, NAMES, TYPES, draw_config
from tests.simulator.stories import watched


def breaking(*broken, field_managers=True):
    """The first of the broken nodes is draining, and the rest wait for the buffer."""
    config = Config(Policy((Trigger(TYPES[0], "True", timedelta()),)), Limits(Amount("3")))
    world = watched(config, field_managers)
    for name in broken:
        world.set_condition(name, TYPES[0], "True")
        world.run()
    return world


def starts(world):
    return [each.after.name for each in world.writes if each.action is Action.START]


@pytest.mark.parametrize("seed", range(40))
def test_whatever_one_nodes_writes_are_refused_for_the_others_finish(seed):
    """The node keeps its slot while it is cordoned, so the limits on cordons leave room for all."""
    dice = Random(seed)
    config, victim = draw_config(dice), dice.choice(NAMES)
    limits = replace(config.limits, max_cordoned=Amount("5"), max_cordoned_per=(), max_unhealthy=None)
    world = watched(Config(replace(config.policy, skip_drain=False, drain_windows=()), limits))
    usual = [moves.a_node_breaks, moves.a_node_heals, moves.someone_annotates, moves.a_drain_ends]
    for move in dice.choices([*usual, moves.time_passes, *moves.DELAYS], k=40):
        move(world, dice)
    world.refused = victim
    for move in dice.choices([*usual, moves.everything_arrives], k=8):
        move(world, dice)
    world.settle(within=timedelta(seconds=dice.choice([1, 10, 3600])))
    others = [name for name in NAMES if name != victim]
    for name in others:
        world.create(name, labels=LABELS[name])
        world.set_condition(name, TYPES[0], "True")

    world.settle(within=timedelta(minutes=20))

    assert [world.nodes[name].record.phase for name in others] == [Phase.DRAINED] * len(others)


def test_a_node_that_cannot_be_queued_again_takes_no_turn():
    world = breaking("a")
    world.end_drain(*world.draining[0], succeeded=False)
    world.run()
    world.refused = "a"
    world.annotate("a", RETRY_ANNOTATION, "true")
    world.settle(within=timedelta(seconds=30))
    world.set_condition("b", TYPES[0], "True")

    world.settle(within=timedelta(minutes=10))

    assert [world.nodes[name].record.phase for name in "ab"] == [Phase.FAILED, Phase.DRAINED]


def test_the_buffer_counts_a_start_whose_answer_and_node_were_both_lost():
    world = breaking("a", "b", "c")
    world.pass_time(600)
    world.look_at_pods()
    [start] = world.requests
    world.serve(start)
    world.delete("b")
    world.answer(start, lost=True)
    world.run()
    assert starts(world) == ["a", "b"]


def test_a_late_watch_event_does_not_revive_a_deleted_nodes_drain():
    world = breaking("a")
    world.annotate("a", "example.com/note", "late")
    [old_uid] = world.leader.inbox
    world.create("a")
    world.end_drain(*world.draining[0], succeeded=True)
    [finish] = world.requests
    world.serve(finish)
    world.answer(finish)
    world.deliver(old_uid)
    assert world.draining == []


def test_an_uncordon_counts_though_a_read_overtook_its_watch_event():
    world = breaking("a", field_managers=False)
    world.set_cordon("a", False)
    world.set_cordon("a", True)
    world.end_drain(*world.draining[0], succeeded=True)
    [finish] = world.requests
    world.serve(finish)
    world.answer(finish)
    world.set_condition("a", TYPES[0], "False")
    world.run()
    assert world.nodes["a"].unschedulable


def test_a_cordon_that_undoes_a_remediators_uncordon_takes_a_slot_though_a_write_was_refused():
    template = Template("example.com/v1", "FixTemplate", "ns", "fix")
    steps = tuple(RepairStep(name, template=replace(template, name=name)) for name in ("one", "two"))
    policy = Policy((Trigger(TYPES[0], "True", timedelta()),), repair_steps=steps)
    world = watched(Config(policy, Limits(Amount("1"))))
    for name in "ab":
        world.set_condition(name, TYPES[0], "True")
        world.settle(within=timedelta(seconds=1))
    for refused in (None, "a"):
        world.refused = refused
        effects.finish(world, world.jobs.ever[-1], succeeded=False, heals=False)
        world.reconcile()
        world.run()
    world.refused = None
    world.set_cordon("a", False)
    world.run()
    assert [name for name, node in world.nodes.items() if node.unschedulable] == ["a"]


def test_no_job_is_made_for_a_dead_node_that_has_come_back_unseen_with_its_pods():
    policy = Policy((Trigger("Ready", "Unknown", timedelta()),), repair_steps=(RepairStep("cycle", "cycle"),))
    world = watched(Config(policy, Limits()))
    world.jobs.refusal = "over a quota"
    world.set_condition("a", "Ready", "Unknown")
    world.settle(within=timedelta(seconds=1))
    world.jobs.refusal = ""
    world.set_condition("a", "Ready", "True")
    assert world.jobs.due()
    world.jobs.catch_up()
    assert world.jobs.ever == []


def test_a_paused_operator_does_not_take_a_node_over_between_the_writes_of_an_uninstall():
    world = breaking("b", "a")
    world.settle()
    world.watchers = []  # They allow no one else to remove a record.
    world.surround(pause=Pause("pause"))
    world.edit("a", record=None, annotations={})
    world.run()
    [status] = [each for each in world.plan.statuses if each.node.name == "a"]
    assert (status.state, status.wait.reason) == ("found", "paused")
    world.surround(pause=None)
    world.run()
    assert world.nodes["a"].record


def test_the_records_keep_the_buffer_when_the_lease_and_the_leader_are_both_lost():
    world = breaking("a", "b")
    world.lease = {}
    world.end_term(crash=True, fail_over=False)
    world.settle()
    assert starts(world) == ["a", "b"]
