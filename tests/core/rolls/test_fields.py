"""`expect`, `every`, a stage's `steps`, `drain: false`, `until: Deleted`, and windows by date."""

import pytest

from draino_py.core.lifecycle.writes import Action
from draino_py.core.objects.node import Node, Request, Taint
from draino_py.core.objects.turn import Versions
from draino_py.core.policy.expectations import Expect
from draino_py.core.policy.node_roll import read_roll
from tests.core.builders import BROKEN
from tests.core.rolls.patching import (
    CANARY,
    PAST_THE_SOAK,
    apply,
    fleet,
    play,
    running,
    start,
    state,
    steps,
)
from tests.simulator.effects import finish
from tests.simulator.settings import MEMBER

WEEK = 168 * 3600
STAGING = {"name": "staging", "nodeSelector": {"matchLabels": {"env": "staging"}}}
NEW = {"expect": {"kubeletVersion": "v1.35.2"}}
REBOOTS = [{"name": "reboot", "cronJob": "reboot", "reboots": True}]


def results(world):
    return {row["node"]: row["result"] for row in world.rolls.report("roll")}


def wrote(world, action):
    return [each.after.name for each in world.writes if each.action is action]


def upgrade(world, name, version="v1.35.2"):
    world.edit(name, versions=Versions(kubelet=version))


@pytest.mark.parametrize(
    ("field", "wanted", "reported", "is_met"),
    [
        ("kubelet_version", "v1.35.2", "v1.35.2", True),
        ("kubelet_version", "v1.35.2", "v1.35.2+k3s1", True),
        ("kubelet_version", "v1.35.2", "v1.35.10", True),
        ("kubelet_version", "v1.35.20", "v1.35.3", False),
        ("kubelet_version", "v1.35.2+k3s2", "v1.35.2+k3s1", False),
        ("kubelet_version", "v1.35.2+k3s2", "v1.35.2+k3s10", True),
        ("kubelet_version", "v1.35.2+k3s1", "v1.35.2+rke2r1", False),
        ("kubelet_version", "v1.35.2+k3s2", "v1.36.0+k3s1", True),
        ("kubelet_version", "v1.35.2", "", False),
        ("kernel_version", "6.8.0-5", "6.8.0-52-generic", False),
        ("kernel_version", "6.8.0-52", "6.8.0-52-generic", True),
        ("kernel_version", "6.8.0-52", "6.9.0-1-generic", False),
        ("os_image", "Ubuntu 24.04", "Ubuntu 24.04.2 LTS", True),
        ("container_runtime_version", "containerd://2.1", "containerd://2.10.0", False),
    ],
)
def test_what_counts_as_the_expected_version(field, wanted, reported, is_met):
    node = Node("a", "uid", versions=Versions(reported, reported), os_image=reported, runtime=reported)
    assert (not node.lacks(Expect(**{field: wanted}))) == is_met


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"every": "1m"}, "1h or more"),
        ({"every": "168h", "onlyIf": [{"condition": "X"}]}, "onlyIf already says"),
        ({"expect": {}}, "is empty"),
        ({"expect": {"kubeletVersion": "1.35"}}, "such as v1.35.2"),
        ({"expect": {"kubelet": "v1.35.2"}}, "did you mean kubeletVersion"),
        ({"until": "Deleted", **NEW}, "nothing is checked"),
        ({"until": "Deleted", "stages": [CANARY]}, "no canary is left"),
        ({"until": "Replaced", "prepare": {"cronJob": "fetch"}}, "no node is kept"),
        ({"drain": False, "steps": REBOOTS}, "spec.drain: false needs"),
        ({"drain": False, "stages": [STAGING | {"steps": REBOOTS}]}, "stages[0].drain: false needs"),
        ({"stages": [CANARY, STAGING | {"steps": steps("own")}]}, "no canary would try"),
        ({"stages": [CANARY | {"steps": steps("own")}]}, "no canary would try"),
    ],
)
def test_a_wrong_combination_says_why(fields, advice):
    spec = {"nodeSelector": {}, "until": "Repaired", "steps": steps("old")}
    assert advice in read_roll("roll", spec | fields).problem


def test_a_node_that_has_the_version_is_done_without_a_turn_and_is_no_canary():
    upgrade(world := fleet("abc"), "a", "v1.35.3")
    start(world, **NEW, stages=[CANARY])
    assert running(world) == ["b:old"]
    upgrade(world, "b")
    assert play(world) == ["b:old"]
    assert results(world) == {"a": "done", "b": "done", "c": "waiting"}


def test_a_step_that_leaves_the_old_version_fails_and_a_retry_runs_it_again():
    world = fleet("ab")
    assert apply(world, **NEW) == ["a:old"]
    assert "expects" in world.rolls.waits_for("roll")
    assert (play(world, 601), state(world)) == ([], "NodeFailed")
    world.rolls.retry("a")
    assert play(world) == ["a:old"]


def test_a_node_that_falls_back_to_the_old_version_during_its_check_has_failed():
    start(world := fleet("ab"), **NEW, verify={"cronJob": "check"})
    upgrade(world, "a")
    finish(world, world.jobs.next_to_finish(), succeeded=True, heals=False)
    world.pass_time(1)
    world.run()
    upgrade(world, "a", "v1.34.0")
    assert (play(world), state(world)) == (["a:check"], "NodeFailed")
    world.rolls.retry("a")
    assert play(world) == ["a:old"]


def test_a_node_that_a_failed_run_left_cordoned_gets_its_turn_though_it_has_the_version():
    apply(world := fleet("ab"), fails=True, **NEW)
    upgrade(world, "a")
    upgrade(world, "b")
    assert apply(world, revision="2", **NEW) == ["a:old"]
    assert not world.nodes["a"].unschedulable


@pytest.mark.parametrize(("version", "outcome"), [("v1.35.2", "Rolling"), ("v1.34.0", "NodeFailed")])
def test_a_successor_must_have_the_version(version, outcome):
    apply(world := fleet("ab"), until="Replaced", steps=None, **NEW)
    world.delete("a")
    world.create("new", versions=Versions(kubelet=version))
    world.set_condition("new", "Ready", "True")
    play(world, 5)
    assert state(world) == outcome


def test_a_worker_waits_until_the_api_server_is_new_enough_and_the_control_plane_does_not():
    world = fleet("ab")
    world.rolls.server_version = "v1.34.9+k3s1"
    assert apply(world, **NEW) == []
    assert "upgrade the control plane first" in world.rolls.waits_for("roll")
    world.edit("b", labels=MEMBER)
    start(world, **NEW, stages=[{"name": "servers", "nodeSelector": {"matchLabels": MEMBER}}])
    assert running(world) == ["b:old"]


def test_every_begins_a_run_with_a_canary_of_its_own_and_takes_the_nodes_that_have_joined():
    apply(world := fleet("ab"), every="168h", stages=[CANARY])
    play(world, PAST_THE_SOAK)
    world.create("c")
    assert (play(world, WEEK - 2 * PAST_THE_SOAK), state(world)) == ([], "Done")
    assert play(world, PAST_THE_SOAK) == ["a:old"]
    assert play(world, PAST_THE_SOAK) == ["b:old", "c:old"]


def test_a_stopped_run_lets_no_other_begin():
    apply(world := fleet("ab"), fails=True, every="168h")
    assert (play(world, 3 * WEEK), len(world.rolls.runs.stored)) == ([], 1)


def test_a_node_that_must_wait_is_missed_and_joins_the_next_run():
    world = fleet("ab")
    world.annotate("a", "draino/hold", "true")
    assert apply(world, every="168h") == ["b:old"]
    assert play(world, WEEK) == ["b:old"]
    assert world.rolls.runs.stored["roll-1"].spec.summary == "1 done, 1 missed"
    world.annotate("a", "draino/hold", "false")
    assert play(world) == ["a:old"]


def test_a_roll_that_is_made_again_without_its_runs_remembers_the_latest():
    world = fleet("ab")
    apply(world, every="168h")
    world.annotate("a", "draino/hold", "true")
    play(world, WEEK)
    world.rolls.delete("roll")
    for name in list(world.rolls.runs.stored):
        world.rolls.runs.delete(name)
    world.run()
    assert apply(world, every="168h") == []


def test_a_stage_runs_its_own_steps_and_lends_no_canary_to_a_stage_with_others():
    own = STAGING | {"steps": steps("own")}
    stages = [own | {"name": "first", "count": 1, "soak": "1h"}, own, CANARY]
    world = fleet("abcd", staging="cd")
    assert apply(world, stages=stages) == ["c:own"]
    assert play(world, PAST_THE_SOAK) == ["d:own", "a:old"]
    assert play(world, PAST_THE_SOAK) == ["b:old"]
    for name in "cd":
        upgrade(world, name)
    start(world, revision="2", stages=stages, **NEW)
    assert {node.turn.stage for node in world.nodes.values() if node.turn} == {"canary"}


def test_an_edit_of_a_stages_steps_gets_a_new_canary():
    def stages(name):
        own = STAGING | {"steps": steps(name)}
        return [own | {"name": "first", "count": 1, "soak": "1h"}, own, CANARY]

    apply(world := fleet("abcd", staging="abc"), stages=stages("own"))
    assert apply(world, stages=stages("edited")) == []
    assert play(world, PAST_THE_SOAK) == ["b:edited"]


def test_without_a_drain_a_lone_node_with_a_pod_that_asks_for_time_is_cordoned_and_patched():
    world = fleet("a")
    world.rolls.asks = {"a": {"draino/hold": "true"}}
    assert apply(world, drain=False, verify={"cronJob": "check"}) == ["a:old", "a:check"]
    assert (wrote(world, Action.CORDON), wrote(world, Action.START), state(world)) == (["a"], [], "Done")


@pytest.mark.parametrize("fields", [{"paused": True}, {"windows": ["Sun 03:00-04:00"]}])
def test_without_a_drain_the_other_gates_still_hold(fields):
    assert apply(fleet(), drain=False, **fields) == []


@pytest.mark.parametrize("cause", ["fault", "request"])
def test_what_takes_over_from_a_turn_without_a_drain_drains_the_node(cause):
    start(world := fleet("ab"), drain=False)
    world.jobs.ever[0].has_run = True
    if cause == "fault":
        world.set_condition("a", BROKEN, "True")
    else:
        world.edit("a", request=Request(world.now, "by someone"))
    world.run()
    assert wrote(world, Action.START) == []
    play(world)
    assert wrote(world, Action.START) == ["a"]


def test_an_edit_to_no_drain_leaves_a_turn_whose_steps_reboot_as_it_is():
    start(world := fleet("ab"), steps=REBOOTS)
    world.jobs.ever[0].has_run = True
    start(world, drain=False)
    assert world.nodes["a"].turn.read().drain


def test_a_retired_node_is_done_once_it_is_gone_and_needs_no_successor():
    apply(
        world := fleet("abc", staging="ab"), until="Deleted", steps=None, nodeSelector=STAGING["nodeSelector"]
    )
    assert wrote(world, Action.CORDON) == ["a"]
    for name in "ab":
        world.delete(name)
        play(world, 5)
    assert (results(world), state(world)) == ({"a": "done", "b": "done"}, "Done")


def test_a_window_on_one_date_opens_once_and_the_roll_then_says_so():
    world = fleet("ab")
    assert apply(world, windows=["2030-03-01 02:00-03:00"]) == []
    assert "until 2030-03-01T02:00:00Z" in world.rolls.waits_for("roll")
    assert play(world, 59 * 86400 + 7200) == ["a:old", "b:old"]
    world.pass_time(7200)
    assert apply(world, revision="2", windows=["2030-03-01 02:00-03:00"]) == []
    assert "never opens again" in world.rolls.waits_for("roll")


@pytest.mark.parametrize("revision", ["1", "2"])
def test_a_worker_that_is_cordoned_already_gets_no_step_that_would_pass_the_api_server(revision):
    apply(world := fleet("ab"), fails=True, **NEW)
    jobs = apply(world, revision=revision, expect={"kubeletVersion": "v1.36.0"})
    world.rolls.retry("a")
    assert [each for each in jobs + play(world) if each.endswith("old")] == []


def test_a_canary_stage_takes_no_node_whose_own_stage_has_other_steps():
    own = STAGING | {"steps": steps("own")}
    world = fleet("abc", staging="a")
    assert apply(world, stages=[CANARY, own | {"soak": "1h"}]) == ["b:old"]


def test_a_retry_runs_every_step_again_if_they_all_ran_and_left_the_old_version():
    apply(world := fleet("ab"), steps=steps("install", "restart"), **NEW)
    play(world, 601)
    world.rolls.retry("a")
    assert play(world) == ["a:install", "a:restart"]


def test_a_new_expect_under_the_same_revision_says_so():
    upgrade(world := fleet("a"), "a")
    apply(world, **NEW)
    upgrade(world, "a", "v1.20.0")
    assert (play(world), state(world)) == ([], "Done")
    apply(world, expect={"kubeletVersion": "v1.35.3"})
    assert "change spec.revision too" in world.rolls.waits_for("roll")


@pytest.mark.parametrize("mishap", ["goes down in its soak", "is cancelled between two steps"])
def test_a_new_revision_does_not_count_a_node_as_done_that_the_last_left_unproved(mishap):
    fields = {"steps": steps("install", "restart"), "stages": [CANARY], **NEW}
    start(world := fleet("ab"), **fields)
    upgrade(world, "a")
    world.jobs.ever[0].has_run = True
    if "cancelled" in mishap:
        world.rolls.cancel("a")
    play(world)
    for status in ("False", "True") if "down" in mishap else ():
        world.set_condition("a", "Ready", status)
        world.run()
    upgrade(world, "b")
    assert "a:restart" in apply(world, revision="2", **fields) + play(world, PAST_THE_SOAK)


def test_a_turn_that_has_begun_without_a_drain_gets_none_when_its_node_leaves_the_stage():
    start(world := fleet("ab", staging="a"), steps=steps("one", "two"), stages=[STAGING | {"drain": False}])
    world.jobs.ever[0].has_run = True
    world.edit("a", labels={})
    play(world)
    assert wrote(world, Action.START) == ["b"]


def test_a_roll_says_that_it_waits_for_another_rolls_canary():
    apply(world := fleet("ab"), stages=[CANARY])
    world.rolls.apply("other", {"nodeSelector": {}, "nodeNames": ["a"], "until": "Rebooted"})
    world.run()
    assert "it is a canary, and soaks until" in world.rolls.waits_for("other")
    assert world.plan.cases["a"].words == "a roll"


def test_a_retry_repeats_the_steps_of_a_cancelled_node_that_lacks_its_version():
    world = fleet("ab")
    upgrade(world, "b")
    assert apply(world, **NEW) == ["a:old"]
    assert world.waits_for(world.nodes["a"]) == "not-as-expected"
    world.rolls.cancel("a")
    assert play(world, 5) == []
    world.rolls.retry("a")
    assert play(world, 5) == ["a:old"]


@pytest.mark.parametrize("then", ["nothing", "it is deleted", "it is mended"])
@pytest.mark.parametrize("seconds", [60, PAST_THE_SOAK])
def test_a_canary_that_loses_its_expected_version_holds_the_roll(seconds, then):
    world, spec = fleet("ab"), {"stages": [CANARY], **NEW}
    start(world, **spec)
    upgrade(world, "a")
    assert play(world) == ["a:old"]
    assert apply(world, paused=True, **spec) + play(world, seconds) == []
    upgrade(world, "a", "v1.20.0")
    assert apply(world, **spec) + play(world, 60) == []
    assert 'has the kubeletVersion "v1.20.0"' in world.rolls.waits_for("roll")
    if then != "nothing":
        world.delete("a") if then == "it is deleted" else upgrade(world, "a")
    assert play(world, 1) + play(world, PAST_THE_SOAK) == ["b:old"] * (then == "it is mended")


def test_a_lost_version_outlasts_the_rolls_deletion_and_a_restart():
    world, spec = fleet("ab"), {"stages": [CANARY], **NEW}
    start(world, **spec)
    upgrade(world, "a")
    assert play(world) + apply(world, paused=True, **spec) + play(world, PAST_THE_SOAK) == ["a:old"]
    upgrade(world, "a", "v1.20.0")
    play(world, 60)
    world.rolls.delete("roll")
    play(world, 60)
    world.end_term(crash=True, fail_over=False)
    play(world, 60)
    world.delete("a")
    play(world, 60)
    assert (apply(world, **spec), state(world)) == ([], "NodeFailed")


@pytest.mark.parametrize("moment", ["in its check", "in its soak", "broken after its soak", "after its soak"])
def test_expect_spares_the_last_revisions_canary_only_if_that_has_passed(moment):
    world, spec = fleet("ab"), {"stages": [CANARY], "afterReturn": {"cronJob": "after"}, **NEW}
    start(world, **spec)
    upgrade(world, "a")
    finish(world, world.jobs.ever[0], succeeded=True, heals=False)
    world.reconcile()
    start(world, paused=True, **spec)
    if moment != "in its check":
        assert play(world) + play(world, 60 if moment == "in its soak" else PAST_THE_SOAK) == ["a:after"]
    if "broken" in moment:
        world.edit("a", taints=(Taint("broken", "", "NoSchedule"),))
        play(world, 1)
    first = [each for each in apply(world, revision="2", **spec) if each.endswith("old")]
    assert first == ["b:old" if moment == "after its soak" else "a:old"]


def test_a_revision_that_selects_no_node_lets_expect_spare_no_harmed_canary():
    world, spec = fleet("ab"), {"stages": [CANARY], **NEW}
    start(world, **spec)
    upgrade(world, "a")
    play(world)
    world.edit("a", taints=(Taint("broken", "", "NoSchedule"),))
    apply(world, revision="2", nodeNames=["typo"], **spec)
    assert apply(world, revision="3", **spec) + play(world, PAST_THE_SOAK) == ["a:old"]
