from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from draino_py.core.errors import UsageError
from draino_py.core.values.selectors import parse_selector
from draino_py.sandbox.api import ApiFailure

LABELS = {"a": {"app": "web", "n": "5"}, "b": {"app": "db", "x.io/y": ""}, "c": {}}
GOOD = [
    "app=web",
    "app == web",
    "app!=web",
    "app",
    "! app",
    "app in (web, db)",
    "app notin(web),!n",
    "x.io/y=",
    "n>4",
    "n<5",
    "app in (,db)",
]
BAD = [
    "app=web,",
    "=web",
    "app in web",
    "app in (web",
    "a b",
    "app=we b",
    "n>five",
    "app=-x",
    "!app=web",
    "'app=web'",
    "a=b/c",
]


def test_selectors_mean_what_the_api_server_takes_them_to_mean(cluster):
    for name, labels in LABELS.items():
        cluster.add_node(name, labels=labels)
    for text in GOOD:
        theirs = [
            node["metadata"]["name"] for node in cluster.api.get("/api/v1/nodes", labelSelector=text)["items"]
        ]
        assert [name for name, labels in LABELS.items() if parse_selector(text).matches(labels)] == theirs, (
            text
        )
    for text in BAD:
        with pytest.raises(ApiFailure):
            cluster.api.get("/api/v1/nodes", labelSelector=text)
        with pytest.raises(UsageError, match="is not a label selector"):
            parse_selector(text)


@given(
    st.lists(
        st.sampled_from(["a", "1", ",", "(", ")", " in ", "!", "=", ">", " "]) | st.text(max_size=2)
    ).map("".join)
)
def test_any_text_gives_a_selector_or_a_usage_error(text):
    with suppress(UsageError):
        assert parse_selector(text).matches({"a": "1"}) in (True, False)
