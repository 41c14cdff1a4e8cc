"""No value that is stored on one node, or on the Lease, can stop the operator."""

import base64
import gzip
import json
from contextlib import suppress
from copy import deepcopy
from datetime import timedelta
from itertools import cycle
from types import MappingProxyType

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from draino_py.cluster import schema
from draino_py.cluster.nodes import node_view
from draino_py.core.drain import report
from draino_py.core.errors import Refused
from draino_py.core.lifecycle import lease_notes
from draino_py.core.lifecycle.cluster_state import ClusterState
from draino_py.core.lifecycle.dry_run import play_out
from draino_py.core.lifecycle.forecast import cache_of
from draino_py.core.lifecycle.incident import report_of
from draino_py.core.lifecycle.ladder import unique_name
from draino_py.core.lifecycle.writes import node_change
from draino_py.core.objects.node_roll import NodeRoll, RollStatus
from draino_py.core.objects.run import NodeRollRun, RunSpec, unpack
from draino_py.core.policy.repair import RepairStep, Verify
from draino_py.core.policy.settings import Config
from draino_py.core.rolls.cache import RollCache
from draino_py.core.rolls.planner import plan
from draino_py.core.rolls.report import report as report_of_roll
from draino_py.core.rolls.resources import Resources, own_rolls
from draino_py.core.values.times import format_time
from tests.core.builders import BROKEN, NOW, policy

THEN = "2029-12-31T23:00:00.000000Z"
ATTEMPT = {"name": "a", "kind": "step", "startedAt": THEN, "deadline": THEN, "namespace": "n", "source": "s"}
PAST = {"uid": "uid", "cordons": [THEN], "step": "a", "stepAt": THEN}
RECORD = {
    "version": 1,
    "owner": "draino",
    "uid": "uid",
    "phase": "drained",
    "conditions": [f"{BROKEN}=True,0s"],
    "cordonedBy": "draino",
    **dict.fromkeys(("offendingSince", "cordonedAt", "queuedAt", "expectedAt", "startedAt", "endedAt"), THEN),
    **dict.fromkeys(("reservedAt", "reserveAgainAt", "repairBegan"), THEN),
    "failures": 1,
    "stamps": [{"kind": "label", "key": "k", "value": "v", "previous": "p"}],
    "boot": {"id": "old", "raisedAt": THEN},
    "outcome": {
        "succeeded": True,
        "evicted": 1,
        "seconds": 1,
        "podsLeft": 1,
        "left": [{"pod": "p", "reason": ""}],
    },
    "attempts": [ATTEMPT | {"result": "failed", "endedAt": THEN, "note": "n"}, ATTEMPT | {"created": True}],
    "past": PAST,
    "report": {"cause": "c", "evicted": ["p"], "ending": "returned", "endedAt": THEN},
    "fromALaterRelease": {"a": 1},
}
ROLL = {"owner": "draino", "uid": "uid", "startedAt": THEN, "selector": "a", "size": 3}
ROLL |= {"maxUnavailable": "50%", "until": "repaired", "turn": "waiting"}
DELAY = {"since": THEN, "pods": ["p"], "noticedAt": THEN}
MEMO = {
    "result": "done",
    "revision": "",
    "round": THEN,
    "stage": "canary",
    "startedAt": THEN,
    "endedAt": THEN,
}
MEMO |= {"waited": {"a": 1}, "delay": DELAY, "retryAt": THEN}
TURN = {"roll": "roll", "revision": "", "round": THEN, "stage": "canary", "startedAt": THEN, "stepsDone": 1}
TURN |= {"recipe": {"until": "Repaired", "pauseAfterReturn": "1s", "steps": [{"name": "a", "cronJob": "s"}]}}
TURN |= {
    "workloads": [{"namespace": "n", "uid": "u"}],
    "clock": {"seconds": {"a": 1}, "reason": "a", "since": THEN},
}
MEMO |= {"canary": True, "soakSeconds": 1, "repeats": 1, "uptime": {"bootId": "new", "readyAt": THEN}}
NEW_TURN = {key: TURN[key] for key in list(TURN)[:6]} | {"spec": TURN["recipe"], "soakSeconds": 1}
NEW_TURN |= {"started": True, "failure": "f", "failedAt": THEN}
ROW = {"name": "node", "uid": "uid", "result": "done", "turn": MEMO, "soak": {"since": THEN}, "tries": 1}
ROW |= {"failedAt": THEN, "cancelledAt": THEN, "log": [{"at": THEN, "what": "failed"}]}
ON_A_NODE = [
    {"draino/record": RECORD},
    {"draino/record": RECORD | {"attempts": [], "phase": "failed"}},
    {"draino/unreported": RECORD},
    {"draino/incidents": PAST},
    {"draino/roll": ROLL},
    {"draino/rolls": {"uid": "uid", "rolls": {"roll": MEMO}}},
    {"draino/record": {key: RECORD[key] for key in list(RECORD)[:12]} | {"turn": TURN, "delay": DELAY}},
    {
        "draino/record": {key: RECORD[key] for key in list(RECORD)[:12]}
        | {"version": 2, "order": "turn", "turn": NEW_TURN}
    },
    {"draino/roll-requests": {"uid": "uid", "requests": [{"verb": "retry", "roll": "roll", "at": THEN}]}},
    {
        "draino/record": {key: RECORD[key] for key in list(RECORD)[:12]}
        | {"attempts": [ATTEMPT | {"reboots": True, "bootId": "old"}]}
    },
]
ON_THE_LEASE = {
    "draino/last-drain-starts": {"a": THEN},
    "draino/repairs": {"repaired": {"a": {"uid": 1}}, "opened": {"*": THEN}, "resume": "", "resumedAt": THEN},
    "draino/drains": {"node": {"startedAt": THEN, "evicted": 1, "deadline": THEN}},
    "draino/waits": {"node": {"reason": "paused", "detail": "", "until": THEN}},
    "draino/turns": {"gone": {"name": "n", "uid": "gone", "roll": "roll", "stage": "", "startedAt": THEN}},
    "draino/policy": {"version": 1, "arguments": [BROKEN]},
}
# As JSON text.
POISONS = [
    *map(json.dumps, ["9999-12-31T23:59:59-14:00", "0001-01-01T00:00:00+14:00", "9000-01-01T00:00:00Z"]),
    *map(json.dumps, ["1970-01-01T00:00:00Z", "2030-01-01T00:00:00", "\ud800", "", "\0/../"]),
    *map(json.dumps, [-1, 0, 2**63, 1e308, float("nan"), None, True, [], {}]),
    "9" * 5000,
    "[" * 900 + "]" * 900,
    "[" * 100_000,
]
SPEC = {"nodeSelector": {}, "until": "Repaired", "stages": [{"name": "canary", "count": 1, "soak": "1h"}]}
CONFIG = Config(
    policy(repair_steps=(RepairStep("a", "s"), RepairStep("b", "s")), verify=Verify("v"), drain_retries=3),
    keeps_history=True,
)
ROLLS = {"roll": NodeRoll("roll", SPEC, status=RollStatus(instance="draino"))}


def paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from paths(each, (*path, key))


def poisoned(annotations, path, poison):
    copy = target = deepcopy(annotations)
    for key in path[:-1]:
        target = target[key]
    target[path[-1]] = "POISON"
    return {key: json.dumps(value).replace('"POISON"', poison) for key, value in copy.items()}


def run_everything_that_reads(annotations, notes, status, runs=MappingProxyType({})):
    conditions = [{"type": BROKEN, "status": status, "lastTransitionTime": THEN}]
    raw = {
        "metadata": {"name": "node", "uid": "uid", "resourceVersion": "1", "annotations": annotations},
        "spec": {"unschedulable": "draino/record" in annotations},
        "status": {"conditions": conditions, "nodeInfo": {"bootID": "new"}},
    }
    node = node_view(msgspec.convert(raw, schema.Node))
    cache = cache_of([node], CONFIG, notes, NOW)
    rolls = RollCache(CONFIG, NOW)
    resources = Resources(
        ROLLS, own_rolls(ROLLS.values(), "draino"), runs, old_turns=lease_notes.read_turns(notes)
    )
    whole, roll_plan = plan(cache, rolls, resources, ClusterState(), NOW)
    assert all(unpack(run.to_store(rolls.term).spec.nodes) is not None for run in roll_plan.unsaved)
    with suppress(Refused):
        msgspec.json.encode(report_of_roll("roll", None, rolls, roll_plan))
    steps = whole.writes + play_out(cache, ClusterState(), NOW)[0]
    for step in steps:
        msgspec.json.encode(node_change(step).annotations)
    for record in filter(None, [node.own_record, *node.unreported, *(step.record for step in steps)]):
        msgspec.json.encode([report_of("node", record), record.remembered()])
        for attempt in record.attempts:
            assert unique_name("job", record, attempt)
            assert format_time(attempt.deadline + attempt.timeout / 2**20)
        assert not record.outcome or report.evicted(record.outcome)
    assert lease_notes.ledger_note(cache.schedule.ledger.latched([], CONFIG, NOW))
    assert lease_notes.drains_note(lease_notes.read_drains(notes).items())
    assert all(format_time(each.deadline or NOW) for each in lease_notes.read_drains(notes).values())
    assert all(format_time(each.until or NOW) for each in lease_notes.read_waits(notes).values())
    lease_notes.read_policy(notes)


@pytest.mark.parametrize("poison", POISONS, ids=lambda poison: poison[:30])
def test_every_stored_field_takes_every_known_poison(poison):
    statuses = cycle(["True", "False", "True"])
    for stored in ON_A_NODE:
        for path in filter(None, paths(stored)):
            run_everything_that_reads(poisoned(stored, path, poison), {}, next(statuses))
    for path in filter(None, paths(ON_THE_LEASE)):
        run_everything_that_reads({}, poisoned(ON_THE_LEASE, path, poison), "True")


@pytest.mark.parametrize("poison", POISONS, ids=lambda poison: poison[:30])
def test_every_field_of_a_run_takes_every_known_poison(poison):
    for path in paths([ROW]):
        text = poisoned({"nodes": [ROW]}, ("nodes", *path), poison)["nodes"]
        packed = base64.b64encode(gzip.compress(text.encode())).decode()
        spec = RunSpec("roll", 1, NOW - timedelta(hours=1), "draino", nodes=packed)
        run_everything_that_reads({}, {}, "False", {"roll-1": NodeRollRun("roll-1", spec, "1")})


ANY_VALUE = st.recursive(
    st.none()
    | st.integers()
    | st.floats()
    | st.text()
    | st.datetimes().map(lambda each: f"{each.isoformat()}Z"),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=3,
)


@settings(max_examples=100)
@given(st.sampled_from(ON_A_NODE), st.data(), ANY_VALUE, st.sampled_from(["True", "False"]))
def test_any_stored_field_takes_any_value(stored, data, value, status):
    path = data.draw(st.sampled_from(list(filter(None, paths(stored)))))
    run_everything_that_reads(poisoned(stored, path, json.dumps(value)), {}, status)
