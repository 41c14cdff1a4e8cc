"""The audit checker passes a sound history, and each of its rules can fail."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from tests.chaos.audit_rules import Terms, figures, violations
from tests.chaos.history import MEMBER, OPERATOR, POD_NAME

TERMS = Terms("Broken", drain_buffer=timedelta(seconds=10), renew_deadline=timedelta(seconds=100))


class Log:
    """Writes audit events two seconds apart. Replica `a` leads, and the broken node `n` has the pod `p`."""

    def __init__(self):
        self.events, self.nodes, self.now = [], {}, datetime(2030, 1, 1, tzinfo=UTC)
        self.lease("a")
        self.create("n", broken=True)
        self.bind("p", "n")

    def add(self, by, verb, resource, name, body, answer):
        self.now += timedelta(seconds=2)
        resource, _, subresource = resource.partition("/")
        self.events.append(
            {
                "requestReceivedTimestamp": self.now.isoformat(),
                "user": {"username": OPERATOR, "extra": {POD_NAME: [f"{by}-1"]}} if by else {},
                "verb": verb,
                "objectRef": {"resource": resource, "subresource": subresource, "name": name},
                "requestObject": body,
                "responseObject": answer,
                "responseStatus": {"code": 200},
            }
        )

    def lease(self, by, released=False):
        self.add(by, "update", "leases", "draino", {}, {"spec": {"holderIdentity": "" if released else by}})

    def create(self, name, broken):
        self.nodes[name] = {"uid": str(self.now), "version": 0, "record": {}, "cordoned": False}
        self.write(None, name, verb="create", broken=broken)

    def delete(self, name):
        self.add(None, "delete", "nodes", name, {}, {"metadata": {}, "details": self.nodes.pop(name)})

    def bind(self, pod, node):
        self.add(None, "create", "pods/binding", pod, {"target": {"name": node}}, {})

    def evict(self, pod, by="a", preconditions=(("uid", "u"),)):
        body = {"deleteOptions": {"preconditions": dict(preconditions)}}
        self.add(by, "create", "pods/eviction", pod, body, {})

    def write(self, by, name="n", verb="patch", seen=None, **changes):
        node = self.nodes[name]
        body = {"metadata": {"resourceVersion": str(seen or node["version"])}}
        if "cordoned" in changes:
            body["spec"] = {"unschedulable": changes["cordoned"] or None}
        node |= changes | {"version": node["version"] + 1}
        annotations = {"draino/record": json.dumps(node["record"])}
        annotations["draino/rolls"] = json.dumps(node.get("rolls", {}))
        annotations |= node.get("notes", {})
        answer = {
            "metadata": {
                "uid": node["uid"],
                "resourceVersion": node["version"],
                "annotations": annotations,
                "labels": node.get("labels", {}),
            },
            "spec": {"unschedulable": node["cordoned"]},
            "status": {
                "conditions": [
                    {"type": "Broken", "status": str(node["broken"])},
                    {"type": "Ready", "status": node.get("ready", "True")},
                ]
            },
        }
        self.add(by, verb, "nodes", name, body, answer)

    def cordon(self, name="n", **details):
        record = {"phase": "scheduled", "cordonedBy": "draino", "cordonedAt": self.now.isoformat()}
        self.write("a", name, cordoned=True, record=record, **details)

    def phase(self, phase, name="n", by="a"):
        started = {"startedAt": self.now.isoformat()} if phase == "draining" else {}
        self.write(by, name, record=self.nodes[name]["record"] | {"phase": phase} | started)

    def drain(self, name="n"):
        self.cordon(name)
        self.phase("draining", name)
        self.phase("drained", name)

    def hand_over(self):
        self.write("a", record=self.nodes["n"]["record"] | {"handedOverAt": self.now.isoformat()})

    def step(self, name="reboot"):
        self.lease("a")
        self.write("a", record=self.nodes["n"]["record"] | {"attempts": [{"name": name}]})
        self.lease("a")
        metadata = {"labels": {"draino.dev/step": name}, "annotations": {"draino/node": "n"}}
        self.add("a", "create", "jobs", name, {"metadata": metadata}, {})

    def heal(self):
        self.write(None, broken=False)
        self.write("a", cordoned=False, record={})

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)


def test_a_sound_history_passes_and_is_counted():
    log = Log()
    log.cordon()
    log.phase("draining")
    log.evict("p")
    log.lease("b")
    log.phase("drained", by="b")
    log.lease("a")
    log.heal()
    log.create("m", broken=True)
    log.drain("m")
    assert violations(log.events, TERMS) == []
    assert [each for each in figures(log.events, TERMS).values() if each] == [
        2,
        1,
        2,
        2,
        1,
        3,
        "18.000s",
        "18.000s",
    ]


@pytest.mark.parametrize("missed", range(3))
def test_a_write_that_the_log_missed_is_no_violation(missed):
    log = Log()
    log.drain()
    del log.events[missed - 3]
    log.heal()
    assert violations(log.events, TERMS) == []


def test_a_pod_that_outlived_its_node_may_go_in_the_next_nodes_drain():
    log = Log()
    log.delete("n")
    log.create("n", broken=True)
    log.cordon()
    log.phase("draining")
    log.evict("p")
    log.phase("drained")
    assert violations(log.events, TERMS) == []


def test_a_node_may_be_handed_over_once_its_pod_has_stopped():
    log = Log()
    log.drain()
    log.add(None, "delete", "pods", "p", {}, {})
    log.hand_over()

    assert violations(log.events, TERMS) == []


HELD = {"spec": {"holderIdentity": "a"}}
MISDEEDS = [
    (5, "not ready", lambda log: (log.drain(), log.write(None, ready="Unknown"), log.heal())),
    (5, "running pod", lambda log: (log.drain(), log.hand_over())),
    (1, "left in hand", lambda log: log.cordon()),
    (1, "left in hand", lambda log: (log.drain(), log.write(None, broken=False))),
    (1, "left in hand", lambda log: (log.cordon(), log.phase("failed"))),
    (1, "no record", lambda log: (log.cordon(), log.write("a", record={}))),
    (2, "queued again", lambda log: (log.drain(), log.phase("scheduled"), log.heal())),
    (2, "after the drain", lambda log: (log.drain(), log.evict("p"))),
    (2, "too close", lambda log: (log.create("m", True), log.drain(), log.delete("n"), log.drain("m"))),
    (3, "lifted", lambda log: (log.write(None, cordoned=True), log.heal())),
    (
        3,
        "lifted",
        lambda log: (
            log.drain(),
            log.write(None, cordoned=False),
            log.write(None, cordoned=True),
            log.heal(),
        ),
    ),
    (3, "another's", lambda log: (log.delete("n"), log.create("n", False), log.cordon(), log.delete("n"))),
    (
        3,
        "never started",
        lambda log: (
            log.drain(),
            log.delete("n"),
            log.create("n", False),
            log.bind("q", "n"),
            log.evict("q"),
        ),
    ),
    (3, "written over", lambda log: (log.write(None), log.cordon(seen=1), log.heal())),
    (4, "precondition", lambda log: log.add("a", "update", "leases", "draino", HELD, HELD)),
    (4, "precondition", lambda log: log.add("a", "patch", "pods/status", "p", {"metadata": {}}, {})),
    (4, "not a placeholder", lambda log: log.add("a", "delete", "pods", "p", {}, {})),
    (4, "never led", lambda log: log.write("b")),
    (4, "end of the term", lambda log: (log.wait(100), log.write("a"))),
    (4, "end of the term", lambda log: (log.lease("b"), log.write("a"))),
    (4, "end of the term", lambda log: (log.lease("a", released=True), log.write("a"))),
    (
        4,
        "precondition",
        lambda log: (log.cordon(), log.phase("draining"), log.evict("p", preconditions=()), log.heal()),
    ),
]


@pytest.mark.parametrize(("rule", "words", "misdeed"), MISDEEDS)
def test_each_rule_can_fail(rule, words, misdeed):
    log = Log()
    misdeed(log)
    [violation] = violations(log.events, TERMS)
    assert violation.rule == rule
    assert words in violation.what


@pytest.mark.parametrize(
    ("process", "froze", "woke", "is_excused"),
    [("a", -150, 0, True), ("b", -150, 0, False), ("a", -50, 0, False), ("a", -150, -2, False)],
)
def test_a_late_write_is_excused_only_by_a_freeze_from_its_term_until_then(process, froze, woke, is_excused):
    log = Log()
    log.wait(200)
    log.write("a")
    terms = replace(
        TERMS, freezes=[(process, *(log.now + timedelta(seconds=each) for each in (froze, woke)))]
    )
    assert len(violations(log.events, terms)) == (not is_excused)
    assert figures(log.events, terms)["writes that a freeze made late"] == is_excused


@pytest.mark.parametrize(
    ("is_empty", "steps", "found"),
    [
        (True, ["reboot", "replace"], []),
        (True, ["reboot", "reboot"], ["a repair step runs twice"]),
        (False, ["reboot"], ["a repair step runs on an occupied node"]),
    ],
)
def test_repair_steps_are_judged(is_empty, steps, found):
    log = Log()
    log.drain()
    if is_empty:
        log.add(None, "delete", "pods", "p", {}, {})
    for step in steps:
        log.step(step)
    assert [each.what for each in violations(log.events, TERMS) if each.rule == 6] == found


@pytest.mark.parametrize(("phase", "found"), [("Running", 1), ("Succeeded", 0), ("Failed", 0)])
def test_a_pod_that_has_ended_does_not_occupy_its_node(phase, found):
    """A restart of the API server can delay its deletion, or lose that from the log."""
    log = Log()
    log.drain()
    log.add(None, "patch", "pods/status", "p", {"status": {"phase": phase}}, {})
    log.step()
    assert sum(each.rule == 6 for each in violations(log.events, TERMS)) == found


@pytest.mark.parametrize(("has_started", "found"), [(False, []), (True, ["a repair step runs twice"])])
def test_a_deleted_step_may_run_again_only_if_its_pod_had_not_started(has_started, found):
    log = Log()
    log.drain()
    log.add(None, "delete", "pods", "p", {}, {})
    log.step()
    if has_started:
        log.add(None, "patch", "pods/status", "reboot-abcde", {"status": {"phase": "Running"}}, {})
        log.events[-1]["objectRef"]["namespace"] = "draino-repair"
    log.add("a", "delete", "jobs", "reboot", {}, {})
    log.step()
    log.events[-1]["objectRef"]["name"] = "reboot-again"
    assert [each.what for each in violations(log.events, TERMS) if each.rule == 6] == found


def two_nodes_get(**fields):
    def misdeed(log):
        log.create("m", broken=True)
        for name in "nm":
            log.write(None, name, labels={MEMBER: ""})
            log.cordon(name)
            log.write("a", name, record=log.nodes[name]["record"] | fields)

    return misdeed


STEP = {"attempts": [{"kind": "step", "startedAt": "2030-01-01T00:00:00Z"}]}
TURN = {"turn": {"roll": "r", "startedAt": "2030-01-01T00:00:00Z"}}


def a_member_goes_down_too(log):
    log.create("m", broken=False)
    log.write(None, "m", labels={MEMBER: ""}, ready="False")
    log.wait(40)
    log.write("a", labels={MEMBER: ""}, record=STEP)


def a_second_turn(log):
    log.write("a", rolls={"uid": log.nodes["n"]["uid"], "rolls": {"r": {"result": "done", "revision": "1"}}})
    log.write("a", record={"turn": TURN["turn"] | {"revision": "1"}})


def a_held_pod_goes_after(past):
    def misdeed(log):
        past(log)
        log.wait(60)
        log.bind("held-1", "n")
        log.cordon()
        log.phase("draining")
        log.evict("held-1")

    return misdeed


def a_wait(log):
    log.cordon()
    log.write("a", record=log.nodes["n"]["record"] | {"delay": {"since": log.now.isoformat()}})


HOLDS = {"max_pod_delay": timedelta(seconds=30)}


def test_a_hold_may_be_overridden_after_its_wait():
    log = Log()
    log.bind("held-1", "n")
    a_wait(log)
    log.wait(30)
    log.phase("draining")
    log.evict("held-1")
    log.phase("drained")
    assert violations(log.events, replace(TERMS, **HOLDS)) == []


@pytest.mark.parametrize(
    ("words", "terms", "misdeed"),
    [
        ("--max-cordoned", {"max_cordoned": 1}, two_nodes_get()),
        ("at once", {}, two_nodes_get(**STEP)),
        ("while another", {}, a_member_goes_down_too),
        ("its limit", {"rolls": {"r": 1}}, two_nodes_get(**TURN)),
        ("the window", {"windows": {"r": []}}, two_nodes_get(**TURN)),
        (
            "an alert",
            {"alerts": {"r": (60, 60)}},
            two_nodes_get(turn=TURN["turn"] | {"startedAt": "2030-01-01T00:00:50Z"}),
        ),
        ("while another", {}, lambda log: (a_member_goes_down_too(log), log.wait(60), log.delete("m"))),
        ("second turn", {"revised_rolls": ("r",)}, a_second_turn),
        *(
            ("its hold", HOLDS, a_held_pod_goes_after(past))
            for past in (
                lambda log: None,
                lambda log: (a_wait(log), log.heal()),
                lambda log: (a_wait(log), log.delete("n"), log.create("n", broken=True)),
                lambda log: (log.write(None, ready="Unknown"), log.write(None, ready="True")),
            )
        ),
    ],
)
def test_each_rule_about_limits_can_fail(words, terms, misdeed):
    log = Log()
    misdeed(log)
    [what] = {each.what for each in violations(log.events, replace(TERMS, **terms)) if each.rule > 6}
    assert words in what
