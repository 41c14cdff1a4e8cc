"""Bookings and `dueAt`, where they meet faults, rolls and their commands."""

from dataclasses import replace
from datetime import timedelta

import pytest

from draino_py.core.errors import Refused
from draino_py.core.policy.amounts import Amount
from draino_py.core.policy.repair import RepairStep
from draino_py.core.policy.settings import Limits
from draino_py.core.policy.triggers import Trigger
from draino_py.core.policy.windows import parse_window
from draino_py.core.rolls import commands
from draino_py.core.values.times import format_time
from tests.core.builders import BROKEN
from tests.core.rolls.patching import CANARY, PAST_THE_SOAK, apply, fleet, play, running, start, state
from tests.simulator.effects import finish, reboot
from tests.simulator.pods import Ask

AT, FOR = "draino/drain-at", "draino/drain-for"
HOUR = 3600


def wait(world, seconds):
    end = world.now + timedelta(seconds=seconds)
    world.settle(timedelta(seconds=seconds))
    world.pass_time(max((end - world.now).total_seconds(), 0))
    world.settle(timedelta(seconds=0.1))


def book(world, name, seconds):
    world.annotate(name, AT, format_time(world.now + timedelta(seconds=seconds)))


def with_due_at(world, **changes):
    due = Trigger("label:due", "True", timedelta(), lead=timedelta(hours=1))
    policy = replace(world.config.policy, triggers=(*world.config.policy.triggers, due))
    world.reconfigure(replace(world.config, policy=policy, **changes))


def set_due(world, name, seconds):
    world.edit(name, labels={"due": str(int(world.now.timestamp()) + seconds)})


def test_no_step_starts_and_no_node_is_handed_over_once_the_booked_time_has_come():
    world = fleet(repair_steps=(RepairStep("reboot", "reboot"), RepairStep("replace", "replace")))
    book(world, "a", 100)
    world.set_condition("a", BROKEN, "True")
    wait(world, 10)
    [job] = world.jobs.present.values()
    job.has_run = True
    wait(world, 100)
    finish(world, job, succeeded=False, heals=False)
    wait(world, 60)
    assert [each.attempt.name for each in world.jobs.ever] == ["reboot"]
    world.rolls.cancel("a")
    wait(world, 1)
    assert running(world) == ["a:replace"]

    world = fleet(drained_annotations=(("kured/reboot", "yes"),))
    book(world, "a", 10)
    wait(world, 100)
    assert world.nodes["a"].unschedulable
    assert "kured/reboot" not in world.nodes["a"].annotations


@pytest.mark.parametrize("edit", [(AT, "a typo"), (AT, "2099-01-01T00:00:00Z"), (FOR, "1d")])
def test_no_edit_puts_back_a_node_whose_booking_has_begun(edit):
    world = fleet()
    world.set_condition("a", BROKEN, "True")
    book(world, "a", 10)
    wait(world, 100)
    world.annotate("a", *edit)
    world.set_condition("a", BROKEN, "False")
    wait(world, HOUR)
    assert world.nodes["a"].unschedulable


def test_a_length_that_cannot_be_read_is_named_and_stops_no_drain():
    world = fleet()
    book(world, "a", 100)
    world.annotate("a", FOR, "1d")
    wait(world, 1)
    assert FOR in world.plan.statuses[0].wait.detail
    wait(world, 100)
    assert world.nodes["a"].unschedulable


def test_cancel_asks_which_is_meant_and_ending_a_roll_ends_no_booking():
    world = fleet()
    book(world, "a", 72 * HOUR)
    book(world, "b", 1)
    wait(world, 10)
    start(world, maxUnavailable=2)
    cache, (a, b) = world.rolls._view()[0], (world.nodes[each] for each in "ab")
    with pytest.raises(Refused, match="add --booking or --roll=roll"):
        commands.cancel(a, cache, "me")
    assert AT in commands.cancel(a, cache, "me", booking=True).annotations
    assert AT not in commands.cancel(a, cache, "me", "roll").annotations
    assert AT not in commands.cancel_selected(b, cache, "me", ["roll"]).annotations


def test_a_turn_that_was_held_for_days_keeps_no_slot_free_for_days():
    world = fleet()
    start(world)
    world.annotate("a", "draino/hold", "true")
    play(world, 72 * HOUR)
    book(world, "f", 48 * HOUR)
    world.annotate("a", "draino/hold", "false")
    play(world)
    assert state(world) == "Done"


@pytest.mark.parametrize("by", ["booking", "dueAt"])
def test_a_canary_soaks_again_after_its_maintenance_and_has_not_failed(by):
    world = fleet("abc")
    with_due_at(world)
    assert apply(world, stages=[CANARY]) == ["a:old"]
    book(world, "a", 60) if by == "booking" else set_due(world, "a", HOUR + 60)
    wait(world, 100)
    assert play(world, 2 * HOUR) == []
    world.edit("a", labels={}, annotations={k: v for k, v in world.nodes["a"].annotations.items() if k != AT})
    wait(world, 10)
    assert (play(world, HOUR / 2), state(world)) == ([], "Rolling")
    assert play(world, PAST_THE_SOAK) == ["b:old", "c:old"]


@pytest.mark.parametrize("is_held", [True, False])
@pytest.mark.parametrize("by", ["booking", "dueAt"])
@pytest.mark.parametrize("harm", ["fault", "reboot"])
def test_no_maintenance_excuses_what_happens_to_a_canary(harm, by, is_held):
    world = fleet("abc")
    with_due_at(world)
    apply(world, stages=[CANARY])
    world.annotate("a", "draino/hold", str(is_held).lower())
    book(world, "a", 60) if by == "booking" else set_due(world, "a", HOUR + 60)
    wait(world, 100)
    world.set_condition("a", BROKEN, "True") if harm == "fault" else reboot(world, "a")
    wait(world, 10)
    assert state(world) == "NodeFailed"


def test_a_distant_due_time_does_not_restart_a_soak():
    world = fleet("abc")
    with_due_at(world)
    apply(world, stages=[CANARY])
    wait(world, HOUR / 2)
    set_due(world, "a", 1000 * HOUR)
    wait(world, 1)
    assert play(world, HOUR / 2 + 100) == ["b:old", "c:old"]


def test_a_canary_gives_notice_of_its_booking_while_it_soaks():
    world = fleet("abc")
    apply(world, stages=[CANARY | {"soak": "24h"}])
    world.occupied.add(world.nodes["a"].uid)
    world.pods.ask("a", Ask({"draino/notice": "2h"}))
    book(world, "a", 3 * HOUR)
    wait(world, 3 * HOUR + 5)
    assert world.nodes["a"].record.started_at


def test_a_node_that_is_due_and_must_wait_is_still_avoided():
    world = fleet()
    with_due_at(world, limits=Limits(Amount("1")))
    for name in "ab":
        set_due(world, name, 3 * HOUR)
    wait(world, 2 * HOUR + 100)
    assert [name for name, node in world.nodes.items() if node.taints and not node.unschedulable] == ["b"]


@pytest.mark.parametrize("seconds", [-365 * 24 * HOUR, 10], ids=["a year's typo", "a pause outlasts it"])
def test_a_booking_that_is_over_drains_nothing(seconds):
    world = fleet()
    world.annotate("a", "draino/hold", "true")
    world.annotate("a", FOR, "1h")
    book(world, "a", seconds)
    wait(world, 2 * HOUR)
    world.annotate("a", "draino/hold", "false")
    wait(world, 60)
    assert (world.nodes["a"].unschedulable, world.waits_for(world.nodes["a"])) == (False, "booking-missed")


def test_maintenance_that_is_due_empties_the_node_and_gets_no_repair_step():
    world = fleet()
    with_due_at(world)
    set_due(world, "a", 60)
    wait(world, 10)
    assert world.plan.cases["a"].policy.pods.evict_statefulset_pods

    world = fleet(repair_steps=(RepairStep("reboot", "reboot"),))
    with_due_at(world)
    set_due(world, "a", 60)
    wait(world, HOUR)
    assert (world.nodes["a"].record.phase, world.nodes["a"].record.quarantine) == ("drained", "")
    assert world.jobs.ever == []
    world.set_condition("a", BROKEN, "True")
    wait(world, 10)
    assert running(world) == ["a:reboot"]


def test_a_due_time_outside_the_windows_says_when_its_drain_will_start():
    world = fleet(drain_windows=(parse_window("20:00-21:00"),))
    with_due_at(world)
    set_due(world, "a", 3 * HOUR)
    wait(world, 1)
    [status] = world.plan.statuses
    assert "but --drain-window makes it wait until 2030-01-01T20:00:00Z" in status.wait.detail
    assert status.expected_start.hour == 20


def test_a_node_that_goes_down_for_its_maintenance_is_not_repaired_and_no_nearer_a_quarantine():
    world = fleet(repair_steps=(RepairStep("power", "power"),), quarantine_after=2)
    dead = Trigger("Ready", "Unknown", timedelta())
    policy = replace(world.config.policy, triggers=(*world.config.policy.triggers, dead))
    world.reconfigure(replace(world.config, policy=policy))
    with_due_at(world)
    set_due(world, "a", 60)
    wait(world, 100)
    world.set_condition("a", "Ready", "Unknown")
    wait(world, HOUR)
    assert world.jobs.ever == []
    world.set_condition("a", "Ready", "True")
    world.edit("a", labels={})
    wait(world, 100)
    assert not world.nodes["a"].unschedulable
    world.set_condition("a", BROKEN, "True")
    wait(world, 10)
    assert running(world) == ["a:power"]
