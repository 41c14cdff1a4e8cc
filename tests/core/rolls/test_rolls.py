"""Rolls through random histories: every node gets one turn, and no turn passes a limit."""

from dataclasses import replace
from datetime import timedelta
from random import Random

import pytest

from draino_py.core.lifecycle.writes import Action
from draino_py.core.objects.node import Request, Taint
from draino_py.core.policy.amounts import Amount
from draino_py.core.policy.expressions import parse_expression
from draino_py.core.policy.repair import RepairStep, Verify
from draino_py.core.policy.settings import Limits
from draino_py.core.policy.windows import parse_window
from draino_py.core.rolls import stages
from draino_py.core.values.keys import HOLD_ANNOTATION, NOTICE_ANNOTATION
from tests.core.builders import BROKEN, config
from tests.simulator.effects import heal
from tests.simulator.world import World

NAMES = "abcdef"


def rolling(limit=1, max_cordoned="3", spec=(), triggers_too=BROKEN, **fields):
    world = World(
        config(
            BROKEN,
            triggers_too,
            limits=Limits(Amount(max_cordoned)),
            **{"drain_buffer": timedelta(), **fields},
        )
    )
    for name in NAMES:
        world.create(name)
    world.rolls.apply(
        "roll", {"nodeSelector": {}, "until": "Rebooted", "maxUnavailable": limit, **dict(spec)}
    )
    return world


def result(world, name):
    """None while it waits, or has its turn."""
    found = {row["node"]: row["result"] for row in world.rolls.report("roll")}.get(name)
    return None if found in ("waiting", "current") else found


def out(world):
    world.settle(timedelta(minutes=1))
    return "".join(name for name, node in world.nodes.items() if node.unschedulable)


def test_a_fault_goes_first_and_a_faulty_node_of_the_roll_uses_its_allowance():
    world = rolling(limit=2)
    world.set_condition("e", BROKEN, "True")
    world.relist()
    assert out(world) == "ae"
    world.set_condition("f", BROKEN, "True")
    assert out(world) == "aef"
    world.edit("a", boot_id="second")
    assert out(world) == "ef"
    assert world.roll_plan.statuses["roll"].waited.reason == "max-unavailable"


def test_a_node_that_is_not_ready_after_its_turn_stops_the_roll():
    world = rolling()
    assert out(world) == "a"
    world.edit("a", boot_id="second")
    assert out(world) == "b"
    world.set_condition("a", "Ready", "False")
    world.edit("b", boot_id="second")
    assert out(world) == ""
    assert "with a out or not ready" in world.roll_plan.statuses["roll"].waits_for


def test_no_node_is_cordoned_outside_the_window_and_one_on_hold_is_passed():
    world = rolling(drain_windows=(parse_window("02:00-03:00"),))
    world.annotate("a", HOLD_ANNOTATION, "true")
    assert out(world) == ""
    world.pass_time((world.plan.wake_at - world.now).total_seconds())
    assert out(world) == "b"


def test_a_node_is_cordoned_only_once_a_chosen_buffer_lets_its_drain_start():
    world = rolling(limit=3, drain_buffer=timedelta(minutes=10), chosen=frozenset(["drain_buffer"]))
    assert out(world) == "a"
    world.pass_time((world.plan.wake_at - world.now).total_seconds())
    assert out(world) == "ab"


def test_no_second_node_is_cordoned_while_the_first_has_found_no_room():
    assert out(rolling(limit=3, require_capacity=True)) == "a"


def test_a_node_that_the_filter_drops_leaves_the_roll():
    world = rolling(node_filter=parse_expression("metadata.labels.ours != 'no'"))
    world.edit("c", labels={"ours": "no"})
    assert out(world) == "a"
    assert world.roll_plan.statuses["roll"].total == 5


def repairing():
    """`a` is drained, and its roll's step is under way."""
    steps = (RepairStep("patch", "patch"), RepairStep("replace", "replace"))
    world = rolling(spec={"until": "Repaired"}, repair_steps=steps, verify=Verify("verify"))
    assert out(world) == "a"
    return world


def its_job_starts(world):
    [job] = world.jobs.present.values()
    job.has_run = True
    world.reconcile()
    world.run()


def its_job_ends(world, *, succeeded=True):
    [job] = world.jobs.present.values()
    job.has_run, job.succeeded = True, succeeded
    world.reconcile()
    world.run()


@pytest.mark.parametrize("cancelled", [False, True])
@pytest.mark.parametrize("failure", ["step", "check"])
def test_a_step_or_a_check_that_fails_starts_no_step_of_the_policy(failure, cancelled):
    world = repairing()
    its_job_starts(world)
    if cancelled:
        world.rolls.cancel("a")
        world.run()
    its_job_ends(world, succeeded=failure != "step")
    if failure != "step":
        its_job_ends(world, succeeded=False)
    assert out(world) == ("ab" if cancelled else "a")
    assert world.nodes["a"].record.quarantine
    assert "replace" not in [each.name for each in world.nodes["a"].record.attempts]


@pytest.mark.parametrize("jobs", [0, 1])
def test_a_node_that_is_uncordoned_before_it_has_passed_is_cordoned_again(jobs):
    world = repairing()
    for _ in range(jobs):
        its_job_ends(world)
    its_job_starts(world)
    world.set_cordon("a", False)
    assert (out(world), result(world, "a")) == ("a", None)
    for _ in range(2 - jobs):
        its_job_ends(world)
    assert (out(world), result(world, "a")) == ("b", "done")


def test_a_held_node_that_is_uncordoned_before_it_has_passed_has_failed():
    world = repairing()
    its_job_ends(world)
    world.annotate("a", HOLD_ANNOTATION, "true")
    world.set_cordon("a", False)
    assert (out(world), result(world, "a")) == ("", "failed")


def test_a_node_under_someone_elses_cordon_is_checked_too():
    world = repairing()
    world.edit("a", cordon_managers=("kubectl",))
    its_job_ends(world)
    assert (world.nodes["a"].record.cordoned_by, world.nodes["a"].record.running.name) == (None, "verify")


def test_a_reboot_before_the_node_was_drained_does_not_count():
    world = rolling()
    world.run()
    world.edit("a", boot_id="by itself")
    assert (out(world), result(world, "a")) == ("a", None)


def test_a_fault_that_comes_during_the_drain_takes_over_and_the_roll_comes_back():
    reboot = RepairStep("reboot", "reboot", reboots=True)
    world = rolling(spec={"until": "Repaired"}, repair_steps=(reboot, RepairStep("replace", "replace")))
    world.run()
    world.set_condition("a", BROKEN, "True")
    out(world)
    assert (cordons(world), world.nodes["a"].record.order, world.nodes["a"].turn) == ("a", "fault", None)
    its_job_starts(world)
    heal(world, "a")
    world.edit("a", boot_id="second")
    its_job_ends(world)
    assert (out(world), result(world, "a")) == ("a", None)
    assert [(job.name, job.attempt.planned) for job in world.jobs.ever] == [("a", False), ("a", True)]


def test_a_fault_that_comes_and_goes_during_the_step_fails_the_node():
    world = repairing()
    its_job_starts(world)
    for status in ("True", "False"):
        world.set_condition("a", BROKEN, status)
        world.run()
    its_job_ends(world)
    assert BROKEN in world.nodes["a"].record.quarantine


def test_a_node_that_others_reboot_fails_if_it_stays_down_and_only_then_is_repaired():
    world = rolling(limit=2, triggers_too="Ready=Unknown", repair_steps=(RepairStep("replace", "replace"),))
    assert out(world) == "ab"
    world.set_condition("a", "Ready", "Unknown")
    world.settle(timedelta(minutes=29))
    assert world.jobs.ever == []
    world.settle(timedelta(minutes=31))
    world.edit("b", boot_id="second")
    assert (out(world), [job.attempt.name for job in world.jobs.ever]) == ("a", ["replace"])
    assert "was not ready again in 30m" in world.roll_plan.statuses["roll"].waits_for


def test_a_canary_that_breaks_just_after_its_soak_holds_the_next_stage():
    world = rolling(limit=3, spec={"stages": [{"name": "canary", "count": 1, "soak": "1h"}]})
    assert out(world) == "a"
    world.edit("a", boot_id="second")
    assert out(world) == ""
    world.settle(timedelta(minutes=59))
    world.rolls.apply("roll", world.rolls.resources["roll"].spec | {"paused": True})
    world.settle(timedelta(hours=1))
    world.set_condition("a", "Ready", "False")
    world.run()
    world.rolls.apply("roll", world.rolls.resources["roll"].spec | {"paused": False})
    assert out(world) == ""
    assert "has become unhealthy since its turn" in world.roll_plan.statuses["roll"].waits_for


def test_a_node_that_runs_empty_gives_its_turn_to_one_that_becomes_ready():
    world = rolling(spec={"nodeNames": ["a", "b"]})
    world.rolls.asks = {name: {HOLD_ANNOTATION: "true"} for name in "ab"}
    world.pods.of_jobs = set("ab")
    assert out(world) == "a"
    since = world.nodes["a"].record.delay.since
    del world.rolls.asks["b"]
    world.reconcile()
    assert out(world) == "b"
    assert world.roll_plan.usages["roll"].row("a").delay.since == since


@pytest.mark.parametrize(("notice", "first"), [("15m", "a"), ("8760h", "b")])
def test_a_node_is_passed_for_a_long_notice_only(notice, first):
    world = rolling()
    world.rolls.asks = {"a": {NOTICE_ANNOTATION: notice}}
    assert out(world) == first


@pytest.mark.parametrize("later", [{NOTICE_ANNOTATION: "8760h"}, {HOLD_ANNOTATION: "true"}])
def test_a_brief_notice_cannot_be_drawn_out_to_keep_the_turn(later):
    world = rolling()
    world.rolls.asks = {"a": {NOTICE_ANNOTATION: "10m"}}
    assert out(world) == "a"
    world.rolls.asks = {"a": later}
    world.reconcile()
    assert out(world) == "b"


def test_a_long_notice_is_given_once_no_other_node_is_left():
    world = rolling(spec={"nodeNames": ["a"]})
    world.rolls.asks = {"a": {NOTICE_ANNOTATION: "2h"}}
    assert (out(world), world.nodes["a"].record.started_at) == ("a", None)
    world.settle(timedelta(hours=2))
    assert world.nodes["a"].record.started_at


def test_a_notice_that_has_not_been_given_has_no_end_to_promise():
    world = rolling()
    world.rolls.asks = {"a": {NOTICE_ANNOTATION: "2h"}}
    assert out(world) == "b"
    [wait] = [each.wait for each in world.plan.statuses if each.node.name == "a"]
    assert (wait.detail, wait.until) == ("the pod ns/pod has draino/notice=2h", None)


def running_empty():
    world = rolling(max_cordoned="2", spec={"nodeNames": ["a"]})
    world.rolls.asks, world.pods.of_jobs = {"a": {HOLD_ANNOTATION: "true"}}, {"a"}
    assert out(world) == "a"
    return world


def cordons(world):
    return "".join(each.after.name for each in world.writes if each.action is Action.CORDON)


def test_a_node_that_runs_empty_is_cordoned_only_while_a_slot_is_free_for_a_fault():
    world = running_empty()
    world.set_condition("e", BROKEN, "True")
    assert out(world) == "e"
    heal(world, "e")
    world.settle()
    assert (out(world), cordons(world)) == ("a", "aea")


@pytest.mark.parametrize(("paused", "expected"), [(False, "ab"), (True, "a")])
def test_a_node_that_runs_empty_gives_its_slot_to_another_roll_that_can_use_it(paused, expected):
    world = running_empty()
    world.rolls.apply("wider", {"nodeSelector": {}, "until": "Rebooted", "paused": paused})
    assert (out(world), cordons(world)) == (expected[-1], expected)


def test_a_node_that_is_uncordoned_while_its_roll_is_paused_stays_in_service():
    world = rolling()
    assert out(world) == "a"
    world.rolls.apply("roll", world.rolls.resources["roll"].spec | {"paused": True})
    world.set_cordon("a", False)
    assert out(world) == ""


PATCHING = {
    "until": "Repaired",
    "steps": [{"name": "patch", "cronJob": "patch", "timeout": "1h"}],
    "windows": ["00:00-00:10"],
}


def draining_for_a_roll_and(cause, spec=PATCHING, **fields):
    world = rolling(spec=spec, **fields)
    world.run()
    if cause == "fault":
        world.set_condition("a", BROKEN, "True")
    else:
        world.edit("a", request=Request(world.now, "by someone"))
    world.run()
    return world


def steps_run(world):
    out(world)
    return [job.attempt.name for job in world.jobs.ever if job.name == "a"]


@pytest.mark.parametrize("cause", ["fault", "request"])
def test_no_step_of_the_roll_runs_on_a_node_that_a_fault_or_a_request_has_taken_over(cause):
    world = draining_for_a_roll_and(cause)
    assert (steps_run(world), world.nodes["a"].record.order, cordons(world)) == ([], cause, "a")
    heal(world, "a")
    world.edit("a", request=None)
    assert steps_run(world) == ["patch"]


STOPS = {
    "window": lambda world, spec: world.pass_time(600),
    "pause": lambda world, spec: world.rolls.apply("roll", spec | {"paused": True}),
    "typo": lambda world, spec: world.rolls.apply("roll", spec | {"windows": ["Caturday 00:00-00:10"]}),
    "deletion": lambda world, spec: world.rolls.delete("roll"),
}


@pytest.mark.parametrize("stop", STOPS)
def test_a_turn_that_loses_its_yes_before_its_first_step_ends(stop):
    world = rolling(spec=PATCHING)
    world.run()
    assert world.draining
    STOPS[stop](world, world.rolls.resources["roll"].spec)
    assert (out(world), world.jobs.ever) == ("", [])


@pytest.mark.parametrize("stop", STOPS)
def test_a_turn_that_loses_its_yes_between_two_steps_stays_cordoned_and_alerts(stop):
    world = rolling(spec=PATCHING | {"steps": [*PATCHING["steps"], {"name": "next", "cronJob": "next"}]})
    out(world)
    spec = world.rolls.resources["roll"].spec
    its_job_starts(world)
    STOPS[stop](world, spec)
    its_job_ends(world)
    assert (steps_run(world), out(world)) == (["patch"], "a")
    assert world.plan.statuses[0].wait.reason.alert
    world.rolls.apply("roll", spec | {"windows": ["00:00-24:00"]})
    assert steps_run(world) == ["patch", "next"]


def test_a_rolls_closed_window_does_not_hold_up_a_faults_own_step():
    world = draining_for_a_roll_and("fault", repair_steps=(RepairStep("mend", "mend"),))
    world.pass_time(600)
    assert steps_run(world) == ["mend"]


def test_a_roll_that_cannot_work_on_a_node_keeps_no_other_roll_from_it():
    world = rolling(spec={"until": "Repaired"})
    assert out(world) == ""
    world.rolls.apply("wider", {"nodeSelector": {}, "until": "Rebooted"})
    assert out(world) == "a"


def test_each_of_two_rolls_starts_its_own_clock_for_a_pod_that_holds_their_node():
    world = rolling(spec={"maxPodDelay": "1h"})
    world.rolls.asks["a"] = {HOLD_ANNOTATION: "true"}
    world.rolls.apply("wider", world.rolls.resources["roll"].spec)
    assert "a" not in out(world)
    assert {name for name, each in world.roll_plan.usages.items() if each.row("a").delay} == {"roll", "wider"}


def with_a_canary(name="canary", **fields):
    return {"stages": [{"name": name, "nodeSelector": {"matchLabels": {"canary": "yes"}}, **fields}]}


@pytest.mark.parametrize("trial", [{"count": 1}, {"soak": "1h"}])
def test_a_canary_stage_that_selects_no_node_lets_no_other_go(trial):
    world = rolling(spec=with_a_canary(**trial))
    assert out(world) == ""
    assert "spec.stages[0].nodeSelector" in world.roll_plan.statuses["roll"].condition("Failed").message
    world.edit("c", labels={"canary": "yes"})
    assert out(world) == "c"
    world.rolls.cancel("c")
    assert (out(world), world.nodes["a"].turn.canary) == ("a", True)


def test_any_other_stage_that_selects_no_node_is_left_out():
    assert out(rolling(spec=with_a_canary())) == "a"


def test_a_stage_that_is_renamed_keeps_its_soak():
    world = rolling(spec=with_a_canary(soak="1h"))
    world.edit("c", labels={"canary": "yes"})
    assert out(world) == "c"
    world.edit("c", boot_id="second")
    assert out(world) == ""
    world.rolls.apply("roll", world.rolls.resources["roll"].spec | with_a_canary("first", soak="1h"))
    assert (out(world), world.roll_plan.statuses["roll"].waited.reason) == ("", "soak")


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"nodeNames": []}, "spec.nodeNames is empty"),
        ({"onlyIf": []}, "spec.onlyIf is empty"),
        ({"until": "Repaired"}, "add spec.steps"),
    ],
)
def test_a_roll_that_cannot_work_has_failed_and_takes_no_node(spec, words):
    world = rolling(spec=spec)
    assert out(world) == ""
    assert words in world.roll_plan.statuses["roll"].condition("Failed").message


def test_a_plan_looks_at_no_more_nodes_however_many_wait(monkeypatch):
    world = rolling(drain_windows=(parse_window("02:00-03:00"),))
    for number in range(200):
        world.create(f"more-{number}")
    world.run()
    asked, why_skipped = [], stages.why_skipped
    monkeypatch.setattr(
        stages, "why_skipped", lambda case, usage: asked.append(case) or why_skipped(case, usage)
    )
    world.reconcile()
    assert (len(asked), world.roll_plan.statuses["roll"].waiting) == (1, 206)


def test_another_instances_waiting_taint_is_neither_replaced_nor_lifted():
    world = World(config(limits=Limits(Amount("0")), avoid_waiting_nodes=True))
    world.create("a", taints=(Taint("draino/waiting", "other", "PreferNoSchedule"),))
    for status in ("True", "False"):
        world.set_condition("a", BROKEN, status)
        world.settle()
    assert [each for each in world.writes if each.action is not Action.NOTE] == []


def test_another_instances_roll_is_left_to_it():
    world = rolling()
    theirs = replace(world.rolls.resources["roll"], labels={"draino.dev/instance": "other"})
    world.rolls.resources["roll"] = theirs
    world.rolls.apply("roll", theirs.spec)
    assert out(world) == ""


@pytest.mark.parametrize("seed", range(40))
def test_whatever_happens_each_node_is_done_once_and_no_turn_passes_a_limit(seed):
    dice = Random(seed)
    limit, max_cordoned = dice.choice([(1, 3), (2, 3), (3, 2)])
    world = rolling(limit, str(max_cordoned), avoid_waiting_nodes=True)

    def a_request_moves():
        if world.requests:
            request = dice.choice(world.requests)
            world.answer(request, lost=dice.random() < 0.3) if request.served else world.serve(request)

    def a_leader_goes():
        world.end_term(crash=dice.random() < 0.5, fail_over=dice.random() < 0.5)
        for request in list(world.requests):  # A Lease outlasts any request.
            world.serve(request)
        world.relist()

    def reboot_the_drained():
        for node in list(world.nodes.values()):
            if node.record and node.record.ended_at:
                world.edit(node.name, boot_id=str(dice.random()))

    moves = {
        a_request_moves: 12,
        lambda: world.leader.inbox and world.deliver(dice.choice(sorted(world.leader.inbox))): 8,
        lambda: world.draining and world.end_drain(*world.draining[0], succeeded=True): 3,
        lambda: world.set_condition(dice.choice(NAMES), BROKEN, dice.choice(["True", "False", "False"])): 2,
        lambda: world.look_at_pods() or world.rolls.move_on(dice): 12,
        reboot_the_drained: 2,
        a_leader_goes: 0.2,
    }
    for move in dice.choices(list(moves), list(moves.values()), k=400):
        move()
        assert sum(bool(node.turn) for node in world.nodes.values()) <= limit
        assert sum(node.unschedulable for node in world.nodes.values()) <= max_cordoned
    for _ in range(2 * len(NAMES)):
        for name in NAMES:
            world.set_condition(name, BROKEN, "False")
            world.rolls.retry(name)  # A fault after its reboot has stopped the roll.
        world.settle()
        reboot_the_drained()
    assert out(world) == ""
    assert {(result(world, name), node.taints) for name, node in world.nodes.items()} == {("done", ())}
    ended = [each.after.name for each in world.writes if _is_done(each.after) and not _is_done(each.before)]
    assert sorted(ended) == list(NAMES)


def _is_done(node):
    return "roll" in node.results and node.results["roll"].result == "done"


def test_a_node_that_is_down_has_a_fault_from_the_moment_that_its_roll_no_longer_expects_that():
    world = rolling(triggers_too="Ready=Unknown,0s")
    assert out(world) == "a"
    world.set_condition("a", "Ready", "Unknown")
    world.run()
    assert not world.plan.cases["a"].record.faults
    world.rolls.cancel("a")  # Someone may still be working on it.
    world.run()
    world.pass_time(3600)
    world.run()
    assert not world.plan.cases["a"].record.faults
    world.rolls.retry("a")
    world.run()
    assert world.plan.cases["a"].record.faults


@pytest.mark.parametrize(("max_cordoned", "of_jobs"), [("1", {"a"}), ("3", set())])
def test_a_held_node_stays_in_service_without_a_spare_slot_or_if_its_pod_never_ends(max_cordoned, of_jobs):
    world = rolling(max_cordoned=max_cordoned, spec={"nodeNames": ["a"]})
    world.rolls.asks, world.pods.of_jobs = {"a": {HOLD_ANNOTATION: "true"}}, of_jobs
    assert (out(world), cordons(world)) == ("", "")
    assert "ns/pod has draino/hold" in world.roll_plan.statuses["roll"].waits_for


def test_a_node_that_would_only_run_empty_leaves_the_slot_to_one_whose_gate_is_being_asked():
    gate = {"cronJob": "ok-to-stop"}
    world = rolling(limit=2, max_cordoned="2", spec={"nodeNames": ["a", "b"], "beforeDrain": gate})
    world.rolls.asks, world.pods.of_jobs = {"a": {HOLD_ANNOTATION: "true"}}, {"a"}
    assert out(world) == ""
    [job] = world.jobs.present.values()
    its_job_ends(world)
    assert (job.name, out(world), cordons(world)) == ("b", "b", "b")


def test_a_node_that_runs_empty_gives_its_slot_back_only_while_it_is_ready():
    world = running_empty()
    world.set_condition("a", "Ready", "False")
    world.set_condition("e", BROKEN, "True")
    assert out(world) == "ae"
    assert "cannot be uncordoned" in world.plan.statuses[0].wait.detail
    world.set_condition("a", "Ready", "True")
    assert out(world) == "e"
