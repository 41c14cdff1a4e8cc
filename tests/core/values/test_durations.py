from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from draino_py.core.errors import UsageError
from draino_py.core.values.durations import format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds", "printed"),
    [
        ("0", 0, "0s"),
        ("-0s", 0, "0s"),
        ("90s", 90, "1m30s"),
        (" +10m ", 600, "10m0s"),
        ("1h", 3600, "1h0m0s"),
        ("1.5h", 5400, "1h30m0s"),
        ("30m1h", 5400, "1h30m0s"),
        ("250ms", 0.25, "250ms"),
        (".5s", 0.5, "500ms"),
        ("1.s", 1, "1s"),
        ("1m0.01s", 60.01, "1m0.01s"),
        ("1500us", 0.0015, "1.5ms"),
        ("2000ns", 0.000002, "2\N{MICRO SIGN}s"),
        ("2\N{GREEK SMALL LETTER MU}s", 0.000002, "2\N{MICRO SIGN}s"),
        ("2562047h", 2562047 * 3600, "2562047h0m0s"),
    ],
)
def test_durations_are_read_and_printed_as_in_go(text, seconds, printed):
    assert parse_duration(text) == timedelta(seconds=seconds)
    assert format_duration(timedelta(seconds=seconds)) == printed


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("5", "no unit; write 5s, 5m or 5h"),
        *[
            (text, "not a duration; write 90s")
            for text in ("", "ten", "1d", "5M", "1h 5m", "1h5", ".s", "1e3s")
        ],
        ("\N{ARABIC-INDIC DIGIT FIVE}s", "not a duration"),
        ("-5m", "negative"),
        ("2562048h", "at most 2562047h"),
        pytest.param("9" * 1_000_000 + "s", "over 100 characters", id="huge"),
    ],
)
def test_bad_durations_are_refused_with_a_right_form(text, message):
    with pytest.raises(UsageError, match=message):
        parse_duration(text)


@settings(derandomize=True, database=None, max_examples=300, deadline=2000)
@given(st.text() | st.lists(st.sampled_from([*"019.+- hms", "ms", "ns", "9" * 30])).map("".join))
def test_any_text_gives_a_duration_or_a_usage_error(text):
    try:
        outcome = parse_duration(text)
    except UsageError as error:
        outcome = str(error)
    assert outcome.isprintable() if isinstance(outcome, str) else outcome >= timedelta(0)


@settings(derandomize=True, database=None, deadline=None)
@given(st.timedeltas(timedelta(0), timedelta(hours=2562047)))
def test_a_printed_duration_reads_back_the_same(duration):
    assert parse_duration(format_duration(duration)) == duration
