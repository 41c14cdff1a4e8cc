import re
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from draino_py.core.errors import UsageError
from draino_py.core.policy.expressions import parse_expression

LABELS = {"region": "us-west-2", "kubernetes.io/role": "node", "empty": "", "in": "region", "bad": "("}

TRUE = [
    "metadata.labels.region == 'us-west-2'",
    "metadata.labels['kubernetes.io/role'] == \"node\"",
    "metadata['labels']['region'] != 'eu'",
    "metadata.labels.missing == ''",
    "metadata.labels[metadata.labels.in] == 'us-west-2'",
    "metadata.labels.region in ['a', 'us-west-2',]",
    "metadata.labels.region not in ['a', 'b']\n  and 'a' not  in []",
    "'empty' in metadata.labels && 'missing' not in metadata.labels",
    "metadata.labels.region matches 'west'",
    r"metadata.labels.region matches '^us-[[:alpha:]]+-\\d$'",
    "'my-region' matches metadata.labels.in",
    "metadata.labels.region contains '-west-'",
    "metadata.labels.region startsWith 'us' and metadata.labels.region endsWith '2'",
    "'10' < '9' and 9 < 10 and 'a' <= 'a' and 'a' >= 'a' and 2.5 > 2",
    "len(metadata.labels) == 5 and len('é') == 2 and len(['a']) == 1",
    "true or true and false",
    "false && false || true",
    "not false and !(true and false)",
    "'a' == 'a' == true",
    "(false ? 'a' : true ? 'b' : 'c') == 'b'",
    "false ?: true",
    r"""'\x41\101\u0041\U00000041\'\t' == "AAAA'\011" """,
    " or ".join(["false"] * 2000 + ["true"]),
]
FALSE = [
    "metadata.labels.region == 'eu'",
    "'missing' in metadata.labels",
    "metadata.labels.region in ['us']",
    "metadata.labels.region not in ['us-west-2']",
    "metadata.labels.region matches '^west'",
    "metadata.labels.region matches metadata.labels.bad",
    "'us' contains metadata.labels.region",
    "metadata.labels.region startsWith '2' or metadata.labels.region endsWith 'us'",
    "'a' < 'a' or 'a' > 'a'",
    "(true or true) and false",
    "not true and false",
    "true ? false : true",
]


def short(value):
    return str(value)[:50]


@pytest.mark.parametrize("text", TRUE + FALSE, ids=short)
def test_expressions_mean_what_they_do_in_draino(text):
    assert parse_expression(text).matches(LABELS) is (text in TRUE)


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("true", set()),
        ("metadata.labels.a == metadata['labels']['b/c'] or 'd' in metadata.labels", {"a", "b/c", "d"}),
        ("len(metadata.labels) > 1 and metadata.labels.a == ''", None),
        ("metadata.labels[metadata.labels.a] == ''", None),
        ("metadata.labels.a in metadata.labels", None),
    ],
)
def test_an_expression_tells_which_keys_it_reads(text, keys):
    assert parse_expression(text).keys == keys


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("matadata.labels.a == 'b'", 'unknown name "matadata"'),
        ("metadata.name == 'b'", 'unknown name "metadata.name"'),
        ("metadata.labels.a == b", 'unknown name "b"'),
        ("metadata.labels.a == 1", "cannot compare a string with a number"),
        ("metadata.labels.a == true", "cannot compare a string with a boolean"),
        ("metadata.labels.a in ['1', 2]", "a list that holds a number"),
        ("'a' in metadata.labels.a", "cannot look for a string in a string"),
        ("metadata.labels.a != nil", "never nil"),
        ("metadata.labels.a", "the result is a string, not a boolean"),
        ("true and metadata.labels.a", 'a side of "and" is a string'),
        ("true ? 'a' : false", "gives a string or a boolean"),
        ("len(true) > 0", "a boolean has no length"),
        ("metadata.labels[0] == ''", "cannot look up a number"),
        ("not metadata.labels.a == 'b'", "write not (metadata.labels.a == 'b')"),
        ("metadata.labels.node-pool == 'b'", "write metadata.labels['node-pool']"),
        ("metadata.labels.kubernetes.io/role == 'b'", "write metadata.labels['kubernetes.io/role']"),
        ("metadata.labels.a = 'b'", "unexpected \"= 'b'\" at character 19"),
        ("metadata.labels.a == 'b", "unclosed string"),
        ("metadata.labels.a ==", "ends too early"),
        ("metadata.labels.a matches '(?=x)'", "not an RE2 pattern"),
        (r"metadata.labels.a matches '\d'", "not an escape"),
        (r"'\ud800' == ''", "not an escape"),
        ("example.com/gpu=true", "['example.com/gpu'] == 'true', or use --node-label=example.com/gpu=true"),
        ("pool!=a", "write metadata.labels['pool'] != 'a'"),
        ("\"metadata.labels.a == 'b'\"", "the outer quotes"),
        ("'metadata.labels.a == 'b''", "the outer quotes"),
        ("true or " * 131_072 + "true", "the limit is 32,768"),
        ("(" * 10_000 + "true" + ")" * 10_000, "the limit is 64 levels"),
        ("!" * 10_000 + "true", "the limit is 64 levels"),
    ],
    ids=short,
)
def test_what_would_crash_or_never_match_is_refused_quickly_and_quietly(text, message, capfd):
    start = time.process_time()
    with pytest.raises(UsageError, match=re.escape(message)):
        parse_expression(text)
    assert time.process_time() - start < 3
    assert capfd.readouterr().err == ""


def test_a_pattern_that_would_backtrack_for_ever_does_not():
    assert not parse_expression("metadata.labels.a matches '^(a+)+$'").matches({"a": "a" * 62 + "b"})


ATOMS = ["metadata", "metadata.labels", "metadata.labels.bad", "'a'", "'('", "'\udcff'", "1", "true", "false"]
OPERATORS = ["==", "!=", "<", ">=", "in", "not in", "matches", "contains", "endsWith", "and", "||", "?:"]
FORMS = ["({})", "[{}, {}]", "len({})", "not {}", "{}[{}]", "{}.a", "({} ? {} : {})", "{} {}"]
FORMS += [f"({{}} {operator} {{}})" for operator in OPERATORS]
EXPRESSIONS = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner, inner),
    max_leaves=12,
)


@settings(derandomize=True, database=None, max_examples=600, deadline=3000)
@given(st.text() | st.text("'\"\\()[]x.! ") | EXPRESSIONS)
def test_any_text_gives_a_filter_that_never_fails_or_a_usage_error(text):
    try:
        outcome = parse_expression(text)
    except UsageError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert outcome.isprintable()
    else:
        assert {type(outcome.matches(labels)) for labels in (LABELS, {})} == {bool}
