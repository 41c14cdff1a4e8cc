import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from draino_py.core.text import nearest, plain


@pytest.mark.parametrize(
    ("text", "limit", "shown"),
    [
        ("naïve 节点", None, "naïve 节点"),
        ("one\r\ntwo\u2028three", None, r"one\r\ntwo\u2028three"),
        ("\x1b[31mred\x9b", None, r"\x1b[31mred\x9b"),
        ("\u202eevil", None, r"\u202eevil"),
        ("\udcff", None, r"\udcff"),
        ("abcde", 5, "abcde"),
        ("abcdef", 5, "abcd…"),
        ("\n\n\n", 5, r"\n\n…"),
    ],
)
def test_text_is_shown_on_one_visible_line(text, limit, shown):
    assert plain(text, limit) == shown


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(st.characters()), st.integers(0, 40))
def test_any_text_comes_out_printable_and_within_the_limit(text, limit):
    shown = plain(text, limit)
    assert shown.isprintable()
    assert len(shown) <= limit


def test_the_nearest_word_ignores_case_and_is_never_far_fetched():
    assert nearest("REDY", ["DiskPressure", "Ready"]) == "Ready"
    assert nearest("zzz", ["DiskPressure", "Ready"]) is None
