import pytest

from draino_py.core.lifecycle.cache import NodeCache
from tests.core.builders import NOW, condition, config, node, queued, record


@pytest.fixture
def cache():
    """Knows one queued node, at version 5."""
    cache = NodeCache(config())
    cache.observe(queued(version=5), NOW)
    return cache


def held(cache):
    """The UID and version of the node, and the UID in the schedule."""
    known, entry = cache.index.nodes.get("node"), cache.schedule.entries.get("node")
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
def test_an_event(cache, event, changed, after):
    assert cache.observe(event, NOW) is changed
    assert held(cache) == after


@pytest.mark.parametrize(
    ("name", "uid", "cancelled", "after"),
    [
        ("node", "uid", True, (None, None)),
        ("node", "predecessor", False, (("uid", 5), "uid")),
        ("unknown", "uid", False, (("uid", 5), "uid")),
    ],
)
def test_a_deletion(cache, name, uid, cancelled, after):
    assert cache.forget(name, uid) is cancelled
    assert held(cache) == after
    assert not cache.forget(name, uid)


def test_deleting_a_node_that_was_never_queued_cancels_nothing(cache):
    cache.observe(node(name="healthy", uid="h"), NOW)
    assert not cache.forget("healthy", "h")
    assert list(cache.index.nodes) == ["node"]


@pytest.mark.parametrize(
    ("answer", "after"),
    [
        pytest.param(node(version=6), (("uid", 6), None), id="ahead of the watch"),
        pytest.param(node(version=4), (("uid", 5), "uid"), id="behind the watch"),
        pytest.param(node(uid="other", version=6), (("uid", 5), "uid"), id="about a namesake"),
    ],
)
def test_the_answer_to_our_own_request(cache, answer, after):
    cache.confirm(answer, NOW)
    assert held(cache) == after


def test_a_late_answer_does_not_revive_a_deleted_node(cache):
    cache.forget("node", "uid")
    cache.confirm(queued(version=6), NOW)
    assert held(cache) == (None, None)


def test_a_listing_may_go_back_in_time_but_the_watch_after_it_may_not(cache):
    cache.begin_listing()
    assert cache.observe(node(version=3), NOW)
    assert not cache.observe(queued(version=2), NOW)
    assert held(cache) == (("uid", 3), None)


def test_nodes_that_a_listing_lacks_are_found_by_uid(cache):
    cache.observe(node(name="stays", uid="s"), NOW)
    assert [missing.name for missing in cache.missing_from({"s", "namesake"})] == ["node"]
