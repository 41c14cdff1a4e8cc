import pytest

from draino_py.core.fleet import Fleet
from draino_py.core.labels import require_labels
from draino_py.core.node import CONDITIONS_ANNOTATION, VANISHED
from tests.core.values import BROKEN, NOW, at, condition, node, policy, queued, record


@pytest.fixture
def fleet():
    return Fleet(policy())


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
def test_the_age_of_a_condition(fleet, sightings, since):
    for number, sighting in enumerate(sightings):
        fleet.put(node(condition(*sighting)), at(10 * number))
    assert fleet.nodes["node"].condition(BROKEN).since == at(since)


def test_a_new_node_under_an_old_name_inherits_no_age(fleet):
    fleet.put(node(condition(since=None)), NOW)
    fleet.put(node(condition(since=None), uid="new"), at(10))
    assert fleet.nodes["node"].condition(BROKEN).since == at(10)


def test_a_recorded_condition_that_vanishes_is_clear_from_when_it_was_first_missed(fleet):
    fleet.put(queued(), NOW)
    for seconds in (10, 20):
        fleet.put(node(record=record()), at(seconds))
    vanished = fleet.nodes["node"].condition(BROKEN)
    assert (vanished.status, vanished.since) == (VANISHED, at(10))


def test_healing_also_waits_on_a_listed_condition_that_vanishes_but_not_on_one_never_seen():
    fleet = Fleet(policy(BROKEN, "Seen", "NeverSeen"))
    fleet.put(node(condition(type="Seen"), record=record()), NOW)
    fleet.put(node(record=record()), at(10))
    assert {c.type: c.since for c in fleet.nodes["node"].conditions} == {BROKEN: NOW, "Seen": at(10)}


def test_without_a_record_a_vanished_condition_is_forgotten(fleet):
    fleet.put(node(condition()), NOW)
    fleet.put(node(), at(10))
    assert fleet.reported_types() == set()


def test_a_heartbeat_is_no_change_but_its_version_is_kept(fleet):
    assert fleet.put(node(condition(since=None)), NOW)
    assert not fleet.put(node(condition(since=None), version=2), at(10))
    assert fleet.nodes["node"].version == 2


@pytest.mark.parametrize(
    ("seen", "noteworthy"),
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
def test_which_nodes_the_planner_sees(seen, noteworthy):
    fleet = Fleet(policy(node_filter=require_labels([("pool", "a")])))
    fleet.put(queued(labels={"pool": "a"}), NOW)
    fleet.put(seen, NOW)
    assert bool(list(fleet.noteworthy())) is noteworthy
    assert bool(fleet.selected) is (seen.labels["pool"] == "a")
