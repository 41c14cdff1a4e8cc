import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from draino_py.core.errors import UsageError
from draino_py.core.values.labels import EVERY_NODE, parse_node_label, require_labels


def node_filter(*texts):
    return require_labels(map(parse_node_label, texts))


@pytest.mark.parametrize(
    ("labels", "matches"),
    [
        ({"pool": "a", "example.com/gpu": "yes", "other": "x"}, True),
        ({"pool": "a", "example.com/gpu": ""}, True),
        ({"pool": "b", "example.com/gpu": "yes"}, False),
        ({"pool": "a"}, False),
        ({}, False),
    ],
)
def test_all_labels_must_match_and_an_empty_value_asks_only_for_the_key(labels, matches):
    assert node_filter("pool=a", "example.com/gpu=").matches(labels) is matches


def test_a_filter_tells_its_keys_and_text():
    chosen = node_filter("pool=a", "gpu=", " pool = a ")
    assert (chosen.keys, str(chosen)) == ({"pool", "gpu"}, "pool=a,gpu=")


def test_no_labels_select_every_node():
    assert {node_filter()} == {EVERY_NODE}
    assert EVERY_NODE.matches({})


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["pool"], "write pool=VALUE"),
        (["=a"], "not a label key"),
        (["pool!=a"], "not a label key"),
        (["Example.com/pool=a"], "not a label key"),
        (["pool=a,zone=b"], "one KEY=VALUE a flag"),
        (["pool='a'"], "not a label value"),
        (["pool=a", "pool=b"], r"two values.* in \['a', 'b'\]"),
    ],
)
def test_labels_that_can_never_match_are_refused(texts, message):
    with pytest.raises(UsageError, match=message):
        node_filter(*texts)


@settings(derandomize=True, database=None, max_examples=300, deadline=2000)
@given(st.text() | st.text("ab=/.-\n "))
def test_any_text_gives_a_label_or_a_usage_error(text):
    try:
        outcome = node_filter(text)
    except UsageError as error:
        outcome = str(error)
    assert outcome.isprintable() if isinstance(outcome, str) else node_filter(str(outcome)) == outcome
