"""The audit checker passes a sound roll, and each of a roll's six rules, and those of bookings, can fail."""

from dataclasses import replace
from datetime import timedelta

import pytest

from draino_py.core.objects.run import RunNode, pack
from draino_py.core.objects.turn import Result
from tests.chaos import limit_rules, roll_rules
from tests.chaos.history import History
from tests.chaos.test_audit_rules import TERMS, Log

SOAK = timedelta(seconds=60)
ROLLS = replace(TERMS, rolls={"r": 9, "standing": 9}, revised_rolls=("r",), soaks={"r": SOAK})


class Roll(Log):
    """The roll `r` over the canary `c` and the node `d`, and then the node `e`."""

    def __init__(self, revision="1"):
        super().__init__()
        self.revision = revision
        for name, wave in (("c", "first"), ("d", "first"), ("e", "second")):
            self.nodes[name] = {"uid": name, "version": 0, "record": {}, "cordoned": False}
            self.write(None, name, verb="create", broken=False, labels={roll_rules.WAVE: wave})
        self.edit()

    def edit(self, verb="patch", **spec):
        answer = {"metadata": {"generation": 2}, "spec": {"revision": self.revision, **spec}}
        self.add(None, verb, "noderolls", "r", {}, answer)

    def status(self, **status):
        self.add("a", "patch", "noderolls/status", "r", {}, {"status": {"revision": self.revision, **status}})

    def stop(self):
        self.status(conditions=[{"type": "Failed", "status": "True", "reason": "NodeFailed"}])

    def turn(self, name, result="succeeded", roll="r"):
        now = self.now.isoformat()
        turn = {"roll": roll, "revision": self.revision, "startedAt": now}
        step = {"kind": "step", "planned": True, "startedAt": now}
        self.write("a", name, cordoned=True, record={"turn": turn, "attempts": [step]})
        self.write("a", name, record={"turn": turn, "attempts": [step | {"result": result}]})
        if result == "succeeded":
            done = {"result": "done", "revision": self.revision, "endedAt": now}
            self.write("a", name, cordoned=False, record={}, rolls={"rolls": {roll: done}})

    def run(self, result, **spec):
        spec["nodes"] = pack([RunNode("c", "c", result)])
        answer = {"metadata": {"uid": "run", "resourceVersion": len(self.events)}, "spec": spec}
        self.add("a", "update", "noderollruns", "r-1", {}, answer)

    def book(self, seconds):
        self.write(None, "c", notes={"draino/drain-at": (self.now + timedelta(seconds=seconds)).isoformat()})

    def take_out(self):
        self.write("a", "c", cordoned=True, record={"isBooked": True})

    def findings(self):
        history, checks = History(self.events, "Broken"), (*roll_rules.CHECKS, limit_rules.broken_bookings)
        return {each.what for check in checks for each in check(history, ROLLS)}


def test_a_sound_roll_passes():
    log = Roll()
    log.turn("c")
    log.wait(60)
    log.edit(paused=True)
    log.turn("d")  # Its watch may be silent.
    log.edit()
    log.turn("e", "failed")
    log.stop()
    log.run(Result.WAITING)
    log.run(Result.DONE, closed=True)
    log.book(0)
    log.take_out()
    assert log.findings() == set()


def after_the_canary(log):
    log.turn("c")
    log.wait(60)


@pytest.mark.parametrize(
    ("words", "misdeed"),
    [
        ("without a yes", lambda log: (log.edit("delete"), log.wait(40), log.turn("c"))),
        ("without a yes", lambda log: (log.edit(windows=[roll_rules.TYPO]), log.wait(40), log.turn("c"))),
        (
            "without a yes",
            lambda log: (log.edit(paused=True), log.status(observedGeneration=2), log.wait(2), log.turn("c")),
        ),
        ("has soaked", lambda log: (log.turn("c"), log.turn("d"))),
        (
            "has soaked",
            lambda log: (log.turn("c"), log.write(None, "c", broken=True), log.wait(60), log.turn("d")),
        ),
        ("before the last has ended", lambda log: (after_the_canary(log), log.turn("e"))),
        ("did no harm", lambda log: (log.turn("c"), log.stop())),
        ("keeps asking", lambda log: [log.turn("c", roll="standing") for _ in range(4)]),
        ("is rewritten", lambda log: (log.run(Result.DONE), log.run(Result.WAITING))),
        ("closed run", lambda log: (log.run(Result.MISSED, closed=True), log.run(Result.DONE, closed=True))),
        ("before its time", lambda log: (log.book(60), log.take_out())),
        (
            "while it is booked",
            lambda log: (log.book(0), log.take_out(), log.write("a", "c", cordoned=False)),
        ),
        ("during a booking", lambda log: (log.book(0), log.turn("c", "failed"))),
    ],
)
def test_each_rule_can_fail(words, misdeed):
    misdeed(log := Roll())
    [what] = log.findings()
    assert words in what


def test_a_bad_patch_may_reach_one_node_and_no_more():
    log = Roll("2-bad")
    log.turn("c", "failed")
    assert log.findings() == set()
    log.turn("d", "failed")
    assert log.findings() == {"a bad patch reaches a second node"}
