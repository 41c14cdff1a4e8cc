import pytest

from draino_py.core.lifecycle.node_index import NodeIndex
from draino_py.core.objects.node import VANISHED
from draino_py.core.values.keys import CONDITIONS_ANNOTATION
from draino_py.core.values.labels import require_labels
from tests.core.builders import BROKEN, NOW, at, condition, config, node, queued, record


@pytest.fixture
def index():
    return NodeIndex(config())


# Each sighting is (status, lastTransitionTime); they come at 0, 10, 20 and so on.
AGES = {
    "a time in the past is believed": ([("True", -60)], -60),
    "no time counts from first sight": ([("True", None), ("True", None)], 0),
    "so does a time in the future": ([("True", 500), ("True", 500)], 0),
    "and still does once it has passed": ([("True", 5), ("True", 5)], 0),
    "a clock that stays ahead does not restart it": ([("True", 500), ("True", 510)], 0),
    "a lost time keeps the age": ([("True", -60), ("True", None)], -60),
    "a new status brings its own time": ([("False", -60), ("True", 7)], 7),
    "a new status under the old time counts from sight": ([("False", -60), ("True", -60), ("True", -60)], 10),
    "a new status with no time counts from sight": ([("False", None), ("True", None)], 10),
    "a flip that nobody saw restarts it": ([("True", -60), ("True", 7)], 7),
}


@pytest.mark.parametrize(("sightings", "since"), AGES.values(), ids=AGES)
def test_the_age_of_a_condition(index, sightings, since):
    for number, sighting in enumerate(sightings):
        index.put(node(condition(*sighting)), at(10 * number))
    assert index.nodes["node"].condition(BROKEN).since == at(since)


def test_a_new_node_under_an_old_name_inherits_no_age(index):
    index.put(node(condition(since=None)), NOW)
    index.put(node(condition(since=None), uid="new"), at(10))
    assert index.nodes["node"].condition(BROKEN).since == at(10)


def test_a_recorded_condition_that_vanishes_is_clear_from_when_it_was_first_missed(index):
    index.put(queued(), NOW)
    for seconds in (10, 20):
        index.put(node(record=record()), at(seconds))
    vanished = index.nodes["node"].condition(BROKEN)
    assert (vanished.status, vanished.since) == (VANISHED, at(10))


def test_healing_also_waits_on_a_listed_condition_that_vanishes_but_not_on_one_never_seen():
    index = NodeIndex(config(BROKEN, "Seen", "NeverSeen"))
    index.put(node(condition(type="Seen"), record=record()), NOW)
    index.put(node(record=record()), at(10))
    assert {c.type: c.since for c in index.nodes["node"].conditions} == {BROKEN: NOW, "Seen": at(10)}


def test_without_a_record_a_vanished_condition_is_forgotten(index):
    index.put(node(condition()), NOW)
    index.put(node(), at(10))
    assert index.reported_types() == set()


def test_a_heartbeat_is_no_change_but_its_version_is_kept(index):
    assert index.put(node(condition(since=None)), NOW)
    assert not index.put(node(condition(since=None), version=2), at(10))
    assert index.nodes["node"].version == 2


@pytest.mark.parametrize(
    ("seen", "of_interest"),
    [
        (node(labels={"pool": "a"}), False),
        (node(condition("False"), labels={"pool": "a"}), False),
        (node(condition(type="Unlisted"), labels={"pool": "a"}), False),
        (node(condition(), labels={"pool": "a"}), True),
        (node(condition(), labels={"pool": "b"}), False),
        (node(annotations={CONDITIONS_ANNOTATION: ""}, labels={"pool": "a"}), True),
        (node(record=record(), labels={"pool": "b"}), True),
    ],
)
def test_which_nodes_the_planner_sees(seen, of_interest):
    index = NodeIndex(config(node_filter=require_labels([("pool", "a")])))
    index.put(queued(labels={"pool": "a"}), NOW)
    index.put(seen, NOW)
    assert bool(list(index.of_interest())) is of_interest
    assert bool(index.selected) is (seen.labels["pool"] == "a")
