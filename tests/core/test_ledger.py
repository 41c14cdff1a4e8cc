import pytest

from draino_py.core.ledger import Ledger
from tests.core.values import NOW, condition, node, policy, queued, record


@pytest.fixture
def ledger():
    """Knows one queued node, at version 5."""
    ledger = Ledger(policy())
    ledger.observe(queued(version=5), NOW)
    return ledger


def held(ledger):
    """The UID and version of the node, and the UID in the schedule."""
    known, entry = ledger.fleet.nodes.get("node"), ledger.schedule.entries.get("node")
    return known and (known.uid, known.version), entry and entry.uid


@pytest.mark.parametrize(
    ("event", "changed", "after"),
    [
        pytest.param(node(condition(), version=4), False, (("uid", 5), "uid"), id="from before our write"),
        pytest.param(queued(version=5), False, (("uid", 5), "uid"), id="repeated"),
        pytest.param(queued(version=6), False, (("uid", 6), "uid"), id="a heartbeat"),
        pytest.param(node(version=6), True, (("uid", 6), None), id="the record is removed"),
        pytest.param(node(uid="new", version=6), True, (("new", 6), None), id="the name is reused"),
        pytest.param(queued("new", version=6), True, (("new", 6), "new"), id="reused and queued"),
        pytest.param(queued("old", version=4), False, (("uid", 5), "uid"), id="a late predecessor"),
        pytest.param(node(uid="new", version=6, record=record()), True, (("new", 6), None), id="a copy"),
        pytest.param(node(version=6, record=record(owner="b")), True, (("uid", 6), None), id="not ours"),
    ],
)
def test_an_event(ledger, event, changed, after):
    assert ledger.observe(event, NOW) is changed
    assert held(ledger) == after


@pytest.mark.parametrize(
    ("name", "uid", "cancelled", "after"),
    [
        ("node", "uid", True, (None, None)),
        ("node", "predecessor", False, (("uid", 5), "uid")),
        ("unknown", "uid", False, (("uid", 5), "uid")),
    ],
)
def test_a_deletion(ledger, name, uid, cancelled, after):
    assert ledger.forget(name, uid) is cancelled
    assert held(ledger) == after
    assert not ledger.forget(name, uid)


def test_deleting_a_node_that_was_never_queued_cancels_nothing(ledger):
    ledger.observe(node(name="healthy", uid="h"), NOW)
    assert not ledger.forget("healthy", "h")
    assert list(ledger.fleet.nodes) == ["node"]


@pytest.mark.parametrize(
    ("answer", "after"),
    [
        pytest.param(node(version=6), (("uid", 6), None), id="ahead of the watch"),
        pytest.param(node(version=4), (("uid", 5), "uid"), id="behind the watch"),
        pytest.param(node(uid="other", version=6), (("uid", 5), "uid"), id="about a namesake"),
    ],
)
def test_the_answer_to_our_own_request(ledger, answer, after):
    ledger.confirm(answer, NOW)
    assert held(ledger) == after


def test_a_late_answer_does_not_revive_a_deleted_node(ledger):
    ledger.forget("node", "uid")
    ledger.confirm(queued(version=6), NOW)
    assert held(ledger) == (None, None)


def test_a_listing_may_go_back_in_time_but_the_watch_after_it_may_not(ledger):
    ledger.begin_listing()
    assert ledger.observe(node(version=3), NOW)
    assert not ledger.observe(queued(version=2), NOW)
    assert held(ledger) == (("uid", 3), None)


def test_nodes_that_a_listing_lacks_are_found_by_uid(ledger):
    ledger.observe(node(name="stays", uid="s"), NOW)
    assert [missing.name for missing in ledger.missing_from({"s", "namesake"})] == ["node"]
