import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from draino_py.cluster.decoding import decode_list
from draino_py.cluster.errors import Unavailable

TRICKY = st.sampled_from(["items", "metadata", ',"items":[', "]", "},{", "\n", "\N{SNOWMAN}"]) | st.text()
VALUES = st.recursive(TRICKY | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(TRICKY, inner))
OBJECTS = st.dictionaries(TRICKY, VALUES, max_size=3)


@settings(max_examples=50)
@given(
    OBJECTS,
    st.lists(OBJECTS, max_size=4),
    st.sampled_from([{"separators": (",", ":"), "ensure_ascii": False}, {"indent": 2}, {"sort_keys": True}]),
)
def test_a_list_reads_the_same_in_any_layout(metadata, items, layout):
    body = json.dumps({"kind": "List", "metadata": metadata, "items": items}, **layout).encode()
    found, found_items = decode_list(body)
    assert (found, list(found_items)) == (metadata, items)


@pytest.mark.parametrize(
    ("body", "items"),
    [
        (b'{"metadata":{},"items":[]}\n', []),
        (b'{"metadata":{},"items":null}', []),
        (b'{"metadata":{},"items":[{"a":1}\n,{"b":2}\n]}\n', [{"a": 1}, {"b": 2}]),
        (b'{"kind":"List","items":[{"a":1}],"metadata":{}}', [{"a": 1}]),
    ],
)
def test_the_layouts_that_servers_use(body, items):
    metadata, found = decode_list(body)
    assert (metadata, list(found)) == ({}, items)


@pytest.mark.parametrize("ending", [b"", b",", b',{"b":', b",<html>"])
def test_a_list_that_breaks_off_gives_its_first_items_and_is_then_never_taken_for_whole(ending):
    _, items = decode_list(b'{"metadata":{},"items":[{"a":1}' + ending)
    assert next(items) == {"a": 1}
    with pytest.raises(Unavailable, match="breaks off"):
        next(items)


@pytest.mark.parametrize("body", [b"", b"<html>", b"[]", b"\xff", b'{"ok":true}', b'{"metadata":{}}'])
def test_what_is_no_list_is_a_fault_of_the_server(body):
    with pytest.raises(Unavailable, match="really an API server"):
        decode_list(body)
