"""Every kind of harm, at every moment of a canary's life, whatever else happens to its roll meanwhile."""

import random
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import product

import pytest

from draino_py.core.lifecycle.cluster_state import Pause
from draino_py.core.objects.node import Request, Taint
from draino_py.core.objects.turn import Versions
from tests.core.builders import BROKEN, config
from tests.core.rolls.patching import (
    CANARY,
    PAST_THE_SOAK,
    apply,
    cni,
    fleet,
    play,
    settings,
    start,
    state,
    steps,
)
from tests.simulator.effects import finish
from tests.simulator.settings import ASKS

SLOW, CNI = "Slow", "the DaemonSet kube-system/cni"
NOTICE = Taint("ToBeDeletedByClusterAutoscaler")
NEW, OLD = Versions(kubelet="v1.35.2"), Versions(kubelet="v1.20.0")
JOBS = ("prepare", "one", "two", "verify", "after")
BY_OTHERS, DRAINED = "another tool reboots it", "drained"
MOMENTS = (*JOBS, DRAINED, "between its steps", "in its soak", "after its soak")
STAGES = {
    "a soak": CANARY,
    "no soak": {"name": "canary", "count": 1},
    "two canaries": CANARY | {"count": 2},
}
# Each takes the world, and whether the harm begins or ends.
HARMS = {
    "a fault": lambda world, on: world.set_condition("a", BROKEN, str(on)),
    "down": lambda world, on: world.set_condition("a", "Ready", str(not on)),
    "a reboot": lambda world, on: world.edit("a", boot_id="crashed"),
    "a slow fault": lambda world, on: world.set_condition("a", SLOW, str(on)),
    "unknown": lambda world, on: world.set_condition("a", BROKEN, "Unknown" if on else "False"),
    "a taint": lambda world, on: world.edit("a", taints=(Taint("broken", "", "NoSchedule"),) * on),
    "a pod": lambda world, on: world.without_cni.add("a") if on else world.without_cni.clear(),
    "its version": lambda world, on: world.edit("a", versions=OLD if on else NEW),
}
KINDS = {
    "plain": {},
    "keeps its pods": {"drain": False},
    "every": {"every": "1h"},
    "onlyIf": {"onlyIf": [{"condition": ASKS}], "expect": None},
    BY_OTHERS: {"until": "Rebooted", "steps": None},
    "reboots": {"steps": [*steps("one"), {"name": "two", "cronJob": "two", "reboots": True}]},
}
EDITS = {
    "invalid": {"windows": ["typo"]},
    "paused": {"paused": True},
    "other stages": {"stages": [{"name": "renamed", "count": 1}]},
    "without the canary": {"nodeNames": ["b", "c"]},
}
MISHAPS = ("deleted", "all paused", "a restart", "no operator", "a request", "an uncordon", "a notice")
MEANWHILE = ("nothing", *EDITS, *MISHAPS)
REMOVALS = ("it is deleted", "it is reclaimed", "it registers again")
ORDERS = ("it is cordoned", "it is uncordoned", "it is held", "it is drained")
AFTERWARDS = ("it lasts", "it passes", *ORDERS, *REMOVALS)


@dataclass(frozen=True)
class Story:
    kind: str
    stage: str
    moment: str
    harm: str
    meanwhile: str
    afterwards: str

    @property
    def can_happen(self):
        if self.kind == BY_OTHERS:
            return self.moment not in ("one", "two", "between its steps")
        return self.moment != DRAINED

    @property
    def must_stop(self):
        is_soaked = self.moment == "after its soak" or (self.moment, self.stage) == ("in its soak", "no soak")
        is_early = self.moment in ("prepare", "one", "between its steps")
        if self.harm == "its version" and (is_early or self.kind == "onlyIf"):
            return False  # No version is expected yet, or at all.
        if self.moment == "prepare" and self.meanwhile in ("a request", "a notice"):
            return False  # That calls the Job off before the harm.
        if self.meanwhile == "a notice" and self.afterwards in REMOVALS and self.harm in ("down", "a pod"):
            return False  # The removal explains it.
        if self.meanwhile == "no operator":  # Some harm leaves no trace.
            is_over = self.afterwards == "it passes" and self.harm == "a fault"
            if is_over or (self.afterwards in REMOVALS and self.moment == "prepare"):
                return False
        if self.harm == "a reboot" and (self.kind, self.moment) in (("reboots", "two"), (BY_OTHERS, DRAINED)):
            return False
        if self.harm == "a reboot" or self.afterwards == "it passes":
            may_be_down = self.harm == "down" and self.moment in ("one", "two", DRAINED)
            return self.harm in ("a fault", "down", "a reboot") and not (may_be_down or is_soaked)
        return True


def new_world():
    world, own = fleet("abc"), settings().policy
    triggers = own.triggers + config(f"{SLOW}=True,10m").policy.triggers
    world.reconfigure(replace(settings(), policy=replace(own, triggers=triggers)))
    world.without_cni, world.keeps_its_version = set(), set()
    world.pods.ready_system_pods = lambda node: () if node.name in world.without_cni else (cni(node),)
    for name, condition in product("abc", (BROKEN, SLOW, ASKS, "Ready")):
        world.set_condition(name, condition, str(condition in (ASKS, "Ready")))
    return world


def begin(world, job):
    job.has_run = True
    world.reconcile()
    world.settle(timedelta(seconds=1))


def end(world, job):
    begin(world, job)
    if job.attempt.source == "two":
        world.set_condition(job.name, ASKS, "False")
        if job.name not in world.keeps_its_version:
            world.edit(job.name, versions=NEW)
    finish(world, job, succeeded=True, heals=False)
    world.reconcile()
    world.settle(timedelta(seconds=1))


def reboot_the_drained(world):
    for node in list(world.nodes.values()):
        if node.turn and node.turn.boot_id == node.boot_id and not node.turn.rebooted:
            version = {} if node.name in world.keeps_its_version else {"versions": NEW}
            world.edit(node.name, boot_id=f"{node.boot_id}+", **version)
            world.settle(timedelta(seconds=30))


def next_job(world, until):
    if until != DRAINED:
        reboot_the_drained(world)
    return next((each for each in world.jobs.present.values() if each.succeeded is None), None)


def go_on(world, until=None):
    """Ends each Job. That of `until` is only started."""
    while job := next_job(world, until):
        if job.attempt.source == until:
            begin(world, job)
            return job
        end(world, job)
    assert until in (None, DRAINED), f"{until} never started"
    return None


def reach(world, moment, spec):
    if moment in (*JOBS, DRAINED):
        go_on(world, moment)
        return
    job = go_on(world, "one" if moment == "between its steps" else "after")
    start(world, paused=True, **spec)
    end(world, job)
    play(world, PAST_THE_SOAK if moment == "after its soak" else 60)


def jobs_of_the_others(story):
    """From the harm on."""
    world = new_world()
    spec = {
        "stages": [STAGES[story.stage]],
        "steps": steps("one", "two"),
        "verify": {"cronJob": "verify"},
        "afterReturn": {"cronJob": "after"},
        "expect": {"kubeletVersion": NEW.kubelet},
        "prepare": {"cronJob": "prepare"} if story.moment == "prepare" else None,
    } | KINDS[story.kind]
    start(world, **spec)
    reach(world, story.moment, spec)
    if story.meanwhile == "deleted":
        world.rolls.delete("roll")
    elif story.meanwhile in EDITS:
        is_paused = story.moment not in (*JOBS, DRAINED)
        start(world, **spec | {"paused": is_paused} | EDITS[story.meanwhile])
    elif story.meanwhile == "all paused":
        world.surround(pause=Pause("pause", "uid"))
    elif story.meanwhile == "a request":
        world.edit("a", request=Request(world.now, "by someone"))
    elif story.meanwhile == "a notice":
        world.edit("a", taints=(NOTICE,), leaving="the autoscaler")
    elif story.meanwhile == "an uncordon":
        world.set_cordon("a", False)
    world.settle(timedelta(seconds=1))
    before = len(world.jobs.ever)
    world.keeps_its_version.update("a" * (story.harm == "its version"))
    for deed in deeds(world, story):
        deed()
        world.now += timedelta(seconds=5)
        if story.meanwhile != "no operator":
            world.reconcile()
            world.settle(timedelta(seconds=1))
    if story.meanwhile == "no operator":
        world.end_term(crash=True, fail_over=False)
    if story.meanwhile == "a request" and "a" in world.nodes:
        world.edit("a", request=None)
    world.surround(pause=None)
    start(world, **spec)
    for seconds in (0, 700, PAST_THE_SOAK, PAST_THE_SOAK):
        world.pass_time(seconds)
        world.settle(timedelta(seconds=30))
        go_on(world)
    return [f"{job.name}:{job.attempt.source}" for job in world.jobs.ever[before:] if job.name != "a"]


def deeds(world, story):
    if story.harm:
        yield lambda: HARMS[story.harm](world, True)
    if story.meanwhile == "a restart":
        yield lambda: world.end_term(crash=True, fail_over=False)
    yield from {
        "it lasts": [],
        "it passes": [lambda: HARMS[story.harm](world, False)],
        "it is cordoned": [lambda: world.set_cordon("a", True)],
        "it is uncordoned": [lambda: world.set_cordon("a", False)],
        "it is held": [lambda: world.annotate("a", "draino/hold", "true")],
        "it is drained": [lambda: world.edit("a", request=Request(world.now, "by someone"))],
        "it is deleted": [lambda: world.delete("a")],
        "it is reclaimed": [
            lambda: world.edit("a", taints=(*world.nodes["a"].taints, NOTICE), leaving="the autoscaler"),
            lambda: world.delete("a"),
        ],
        "it registers again": [lambda: world.delete("a"), lambda: world.create("a")],
    }[story.afterwards]


EVERY_STORY = (Story(*each) for each in product(KINDS, STAGES, MOMENTS, HARMS, MEANWHILE, AFTERWARDS))
STORIES = [each for each in EVERY_STORY if each.can_happen and each.must_stop]


@pytest.mark.parametrize("count", [150, pytest.param(2500, marks=pytest.mark.long)])
def test_no_other_node_gets_a_job(count):
    sample = random.Random(count).sample(STORIES, count)
    assert {each: jobs for each in sample if (jobs := jobs_of_the_others(each))} == {}


def test_a_canary_that_its_prepare_has_harmed_counts_though_the_roll_no_longer_selects_it():
    assert not jobs_of_the_others(
        Story("plain", "a soak", "prepare", "a pod", "without the canary", "it is deleted")
    )


@pytest.mark.parametrize("harm", ["down", "a reboot", "a pod"])
def test_a_persons_request_excuses_no_harm(harm):
    afterwards = "it lasts" if harm == "a pod" else "it passes"
    assert not jobs_of_the_others(Story("plain", "a soak", "after", harm, "a request", afterwards))


@pytest.mark.parametrize("meanwhile", ["a request", "an uncordon"])
@pytest.mark.parametrize("harm", ["a fault", "a pod"])
def test_a_canary_that_is_left_to_another_tool_stays_the_canary(meanwhile, harm):
    assert not jobs_of_the_others(Story(BY_OTHERS, "a soak", DRAINED, harm, meanwhile, "it lasts"))


@pytest.mark.parametrize("harm", ["a fault", "down", "a pod"])
def test_a_notice_of_removal_hides_no_harm_after_the_soak(harm):
    afterwards = "it is deleted" if harm == "a fault" else "it lasts"
    assert not jobs_of_the_others(Story("plain", "a soak", "after its soak", harm, "a notice", afterwards))


@pytest.mark.parametrize("kind", KINDS)
def test_without_harm_the_roll_goes_on(kind):
    dice, passing = random.Random(kind), [each for each in MEANWHILE if each != "a notice"]
    for moment in MOMENTS:
        story = Story(kind, dice.choice(list(STAGES)), moment, "", dice.choice(passing), "it lasts")
        assert not story.can_happen or "b:verify" in jobs_of_the_others(story), story


@pytest.mark.parametrize("check", ["verify", "afterReturn"])
@pytest.mark.parametrize("harm", ["", "a pod", "a taint", "a slow fault"])
def test_no_further_canary_begins_while_one_is_harmed_in_its_check(harm, check):
    world = new_world()
    start(world, stages=[CANARY | {"count": 3}], maxUnavailable=2, **{check: {"cronJob": "check"}})
    first, second = world.jobs.ever
    end(world, first)
    HARMS[harm](world, True) if harm else None
    end(world, second)
    end(world, next(each for each in world.jobs.present.values() if each.name == "b" and not each.succeeded))
    world.settle(timedelta(seconds=30))
    assert world.nodes["c"].unschedulable == (not harm)
    assert world.rolls.waits_for("roll").startswith(("a is a canary, and", "a: it waits for")) == bool(harm)


def test_a_canary_that_awaits_its_reboot_is_still_judged_under_the_next_revision():
    world = new_world()
    start(world, until="Rebooted", steps=None, stages=[CANARY])
    play(world, 60)
    start(world, revision="2", windows=["05:00-06:00"], maxUnavailable=2, stages=[CANARY])
    play(world, 60)
    assert world.nodes["a"].unschedulable
    HARMS["a fault"](world, True)
    play(world, 60)
    assert (play(world, 5 * 3600), state(world)) == ([], "NodeFailed")


def test_a_held_canary_of_the_run_before_holds_no_revision_that_leaves_it_out():
    world, spec = new_world(), {"stages": [CANARY], "verify": {"cronJob": "check"}, "maxUnavailable": 2}
    start(world, **spec)
    begin(world, world.jobs.ever[0])
    world.annotate("a", "draino/hold", "true")
    end(world, world.jobs.ever[0])
    HARMS["a taint"](world, True)
    play(world, 5)
    assert "b:old" in apply(world, revision="2", nodeNames=["b", "c"], **spec) + play(world, 700)


def soaked_and_paused():
    world = new_world()
    world.pods.ready_since[CNI] = world.now - timedelta(hours=1)
    apply(world, stages=[CANARY])
    apply(world, stages=[CANARY], paused=True)
    play(world, PAST_THE_SOAK)
    return world


def give_notice(world, *taints):
    world.edit("a", taints=(NOTICE, *taints), leaving="the autoscaler")
    play(world, 5)


def test_harm_that_passes_under_a_notice_holds_nothing():
    world = soaked_and_paused()
    world.edit("a", taints=(Taint("aws-node-termination-handler/rebalance", "", "NoSchedule"),))
    for is_on in (True, False):
        HARMS["a slow fault"](world, is_on)
        play(world, 5)
    assert apply(world, stages=[CANARY]) == ["b:old", "c:old"]


def test_a_taint_that_follows_from_the_removal_of_its_pods_fails_no_canary():
    world = soaked_and_paused()
    give_notice(world)
    HARMS["a pod"](world, True)
    play(world, 2)
    give_notice(world, Taint("node.kubernetes.io/network-unavailable", "", "NoSchedule"))
    world.delete("a")
    play(world, 5)
    assert apply(world, stages=[CANARY]) == ["b:old", "c:old"]


def test_a_broken_pod_counts_after_the_soak_though_the_removal_takes_it_away():
    world = soaked_and_paused()
    HARMS["a pod"](world, True)
    play(world, 5)
    give_notice(world)
    HARMS["a pod"](world, False)  # Nothing is unready any more.
    play(world, 5)
    world.delete("a")
    play(world, 5)
    assert (apply(world, stages=[CANARY]), state(world)) == ([], "NodeFailed")


@pytest.mark.parametrize("event", ["a withdrawn notice", "a new trigger", "a longer soak", "a fast clock"])
def test_what_is_no_harm_fails_no_canary_that_is_reclaimed(event):
    world = soaked_and_paused() if event == "a longer soak" else new_world()
    world.set_condition("a", "Other", "False")
    world.pods.ready_since[CNI] = world.now + timedelta(seconds=150 * (event == "a fast clock"))
    play(world, 5)
    apply(world, stages=[CANARY | {"soak": "5h"}])
    play(world, 60)
    if event == "a withdrawn notice":
        give_notice(world)
        world.pods.ready_since[CNI] = world.now
        world.edit("a", taints=(), leaving="")
    elif event == "a new trigger":
        policy = world.config.policy
        triggers = policy.triggers + config("Other=True,10m").policy.triggers
        world.reconfigure(replace(world.config, policy=replace(policy, triggers=triggers)))
    play(world, 300)
    give_notice(world)
    world.delete("a")
    assert play(world, 5) == ["b:old"]


@pytest.mark.parametrize(("revision", "is_there"), [("1", True), ("2", True), ("1", False)])
def test_a_canary_that_loses_its_annotations_is_still_held_to_its_pods(revision, is_there):
    world = new_world()
    apply(world, stages=[CANARY])
    HARMS["a pod"](world, True)
    world.pods.starting["a"] = (cni(world.nodes["a"]).replace(unready_since=world.now),) * is_there
    play(world, 700)
    world.edit("a", record=None, results={}, annotations={})
    jobs = apply(world, stages=[CANARY], revision=revision) + play(world, 700) + play(world, PAST_THE_SOAK)
    assert "b:old" not in jobs


@pytest.mark.parametrize("name", ["a", "another"])
@pytest.mark.parametrize("seconds", [60, PAST_THE_SOAK])
def test_a_canary_that_registers_again_has_failed(seconds, name):
    world = new_world()
    apply(world, stages=[CANARY])
    apply(world, stages=[CANARY], paused=True)
    play(world, seconds)
    world.delete("a")
    world.create(name)
    play(world, 5)
    assert bool(apply(world, stages=[CANARY])) == (name != "a")
    assert ("registered again" in world.rolls.waits_for("roll")) == (name == "a")
