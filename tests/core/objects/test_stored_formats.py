"""What a release has stored, every later release reads. Add samples to tests/data; never edit one."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from draino_py.cli.draino_flags import parse_config
from draino_py.cluster import schema
from draino_py.cluster.nodes import node_view
from draino_py.core.lifecycle import lease_notes
from draino_py.core.lifecycle.cluster_state import ClusterState
from draino_py.core.lifecycle.forecast import cache_of
from draino_py.core.lifecycle.ladder import unique_name
from draino_py.core.lifecycle.planner import plan
from draino_py.core.objects.record import (
    NO_FAULT,
    Phase,
    Record,
    UnreadableRecord,
    decode_record,
    encode_record,
)

SAMPLES = Path(__file__).parents[2] / "data" / "format-1"
RECORDS = (SAMPLES / "records.jsonl").read_text().splitlines()
STARTED = datetime(2026, 3, 1, 10, 10, tzinfo=UTC)


@pytest.mark.parametrize("text", RECORDS)
def test_a_stored_record_opens_whole(text):
    assert json.loads(encode_record(decode_record(text))) == json.loads(text) | {"version": 2}


def test_the_samples_mean_what_they_meant():
    scheduled, draining, _, failed, *_ = records = [decode_record(text) for text in RECORDS]
    assert {record.phase for record in records} == set(Phase) - {
        Phase.PREPARING,
        Phase.SETTLING,
        Phase.SOAKING,
    }
    assert scheduled.conditions[1].duration == timedelta(minutes=10)
    assert (scheduled.cordoned_by, draining.cordoned_by) == ("draino", None)
    assert (failed.owner, failed.failures, failed.started_at) == ("draino-gpu", 2, STARTED)


def test_a_stored_lease_opens_whole():
    notes = json.loads((SAMPLES / "lease-annotations.json").read_text())
    assert lease_notes.read_starts(notes) == {"": STARTED}
    assert parse_config(lease_notes.read_policy(notes)).policy.drain_buffer == timedelta(minutes=5)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"version": 3}, "its version is 3"),
        ({"phase": "melted"}, "$.phase"),
        ({"uid": None}, "field `uid`"),
        ({"conditions": "KernelDeadlock"}, "Expected `array`"),
        ({"conditions": ["Ready=Maybe"]}, "Ready=Maybe"),
        ({"queuedAt": "9999-12-31T23:59:59Z"}, "$.queuedAt"),
        ({"failures": -1}, "$.failures"),
    ],
)
def test_a_damaged_record_says_what_is_wrong_and_whose_it_is(change, problem):
    unreadable = decode_record(json.dumps(json.loads(RECORDS[0]) | change))
    assert problem in unreadable.problem
    assert unreadable.owner == "draino"


JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=4,
)


@given(st.sampled_from(RECORDS), st.data(), JSON)
def test_any_damage_gives_a_record_or_a_reason(text, data, value):
    fields = json.loads(text)
    fields[data.draw(st.sampled_from(sorted(fields)))] = value
    assert isinstance(decode_record(json.dumps(fields)), Record | UnreadableRecord)


def released_nodes():
    """As 0.1.0 left them on a real control plane."""
    lines = (SAMPLES.parent / "0.1.0" / "nodes.jsonl").read_text().splitlines()
    return {
        node.name: node for node in (node_view(msgspec.json.decode(each, type=schema.Node)) for each in lines)
    }


@pytest.mark.parametrize("name", ["mid-drain", "mid-step", "quarantined", "roll-b"])
def test_a_record_of_a_release_opens_whole(name):
    node = released_nodes()[name]
    stored = json.loads(node.annotations["draino/record"])
    # A request was once written as a condition.
    if stored["conditions"] == [NO_FAULT]:
        del stored["conditions"]
    order = {"order": "turn"} if name == "roll-b" else {}
    assert json.loads(encode_record(node.record.replace(turn=None))) == stored | {"version": 2} | order
    assert bool(node.turn) == (name == "roll-b")


def test_work_that_a_release_left_goes_on_with_the_same_jobs():
    nodes, folder = released_nodes(), SAMPLES.parent / "0.1.0"
    notes = json.loads((folder / "lease-annotations.json").read_text())
    config, now = parse_config(lease_notes.read_policy(notes)), nodes["roll-b"].record.attempts[0].started_at
    result = plan(cache_of(nodes.values(), config, notes, now), ClusterState(), now)
    assert {each.node.name: each.state for each in result.statuses} == {
        "mid-drain": "draining",
        "mid-step": "repairing",
        "quarantined": "quarantined",
        "roll-b": "patching",
    }
    assert {each.action.name for each in result.writes} <= {"AMEND"}
    for name, job in json.loads((folder / "job-names.json").read_text()).items():
        if record := nodes[name].record:
            assert unique_name(f"reboot-{name}", record, record.running) == job
