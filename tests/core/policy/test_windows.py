from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from draino_py.core.errors import UsageError
from draino_py.core.policy.windows import next_open, next_open_together, parse_window

NIGHTS = "Mon-Fri 22:00-06:00 Europe/Berlin"


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("window", "now", "opens"),
    [
        (NIGHTS, "2026-01-05 12:00", "2026-01-05 21:00"),
        (NIGHTS, "2026-01-10 04:59", "2026-01-10 04:59"),  # Friday's night runs into Saturday.
        (NIGHTS, "2026-01-10 05:00", "2026-01-12 21:00"),
        (NIGHTS, "2026-01-05 03:00", "2026-01-05 21:00"),  # Sunday has no night.
        (NIGHTS, "2026-03-28 12:00", "2026-03-30 20:00"),  # Summer time begins in between.
        ("Sun 02:30-04:00 Europe/Berlin", "2026-03-29 00:00", "2026-03-29 01:00"),  # 02:30 never comes.
        ("Sun 02:10-02:50 Europe/Berlin", "2026-03-29 00:00", "2026-04-05 00:10"),
        ("Sun 02:10-02:50 Europe/Berlin", "2026-10-25 00:55", "2026-10-25 01:10"),  # 02:10 comes twice.
        ("Sat 22:00-02:30 Europe/Berlin", "2026-10-25 00:45", "2026-10-25 01:00"),
        ("sa,su 10pm-2am", "2026-01-05 12:00", "2026-01-10 22:00"),  # As kured spells it.
        ("Mo 12:30AM-12pm", "2026-01-04 12:00", "2026-01-05 00:30"),
        ("0:00-23:59:59", "2026-01-04 23:59", "2026-01-04 23:59"),
        ("9:00-17:00", "2026-01-04 18:00", "2026-01-05 09:00"),
        (" friday-MON , wed  00:00 - 24:00 ", "2026-01-06 10:00", "2026-01-07 00:00"),
        ("Fri-Mon 00:00-24:00", "2026-01-04 23:59", "2026-01-04 23:59"),
        ("Tue#2 02:00-06:00 Europe/Berlin", "2027-01-12 05:00", "2027-02-09 01:00"),
        ("tue#5 2am-6am", "2026-12-29 07:00", "2027-03-30 02:00"),
        ("Sun#last 02:10-02:50 Europe/Berlin", "2026-03-01 00:00", "2026-04-26 00:10"),
        ("Sat#1, Sat#3 22:00-02:00", "2027-01-03 01:59", "2027-01-03 01:59"),
        ("2027-01-20 22:00-02:00", "2027-01-21 01:00", "2027-01-21 01:00"),
        ("2031-06-01,2029-01-01 00:00-01:00 Pacific/Kiritimati", "2027-01-01 00:00", "2028-12-31 10:00"),
        ("2027-01-20 22:00-02:00", "2027-01-21 02:00", "9000-01-01 00:00"),
    ],
)
def test_when_a_window_next_opens(window, now, opens):
    assert next_open((parse_window(window),), utc(now)) == utc(opens)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("Mon-Fri", "has no hours"),
        ("Mon 25:00-06:00", "no span of hours"),
        ("13pm-2am", "no time of day"),
        ("06:00-06:00", "00:00-24:00"),
        ("M-F 22:00-06:00", "is not a day"),
        ("22:00-06:00 Europe/Berln", "did you mean Europe/Berlin"),
        ("22:00-06:00 ../../etc/passwd", "is not a time zone"),
        ("Tue#6 22:00-06:00", "write Tue#2"),
        ("Mon-Fri#1 22:00-06:00", "write Tue#2"),
        ("2027-02-30 22:00-06:00", "is not a date"),
        ("20.01.2027 22:00-06:00", "such as 2027-01-20"),
        ("22:00-06:00 Europe", "is not a time zone"),
    ],
)
def test_a_bad_window_says_what_is_wrong(text, advice):
    with pytest.raises(UsageError, match=advice):
        parse_window(text)


def test_a_monthly_window_meets_a_weekly_one_or_a_date_months_ahead():
    def together(*texts):
        return next_open_together([(parse_window(each),) for each in texts], utc("2027-01-13 00:00"))

    assert together("Tue#2 02:00-06:00", "Mon-Fri 05:00-07:00") == utc("2027-02-09 05:00")
    assert together("Tue#2 02:00-06:00", "2027-01-20,2027-11-09 00:00-24:00") == utc("2027-11-09 02:00")
    assert together("Tue#2 02:00-06:00", "Wed 02:00-06:00") is None


JUMPS = [
    ("Europe/Berlin", "2026-03-29 01:00"),
    ("Europe/Berlin", "2026-10-25 01:00"),
    ("America/Santiago", "2026-04-05 03:00"),
    ("America/Santiago", "2026-09-06 04:00"),
    ("Australia/Lord_Howe", "2026-10-03 15:30"),
]
CLOCK = st.sampled_from(["23:30", "00:00", "00:30", "01:45", "02:00", "02:15", "02:45", "03:00", "06:00"])


@given(
    st.sampled_from(JUMPS),
    st.sampled_from(["", "Sat", "Sun"]),
    st.lists(CLOCK, min_size=2, max_size=2, unique=True),
    st.integers(-16, 8),
)
def test_the_next_opening_is_the_first_moment_inside_across_daylight_saving(jump, days, hours, quarters):
    window = parse_window(f"{days} {hours[0]}-{hours[1]} {jump[0]}")
    now = first = utc(jump[1]) + timedelta(minutes=15 * quarters)
    while not window.contains(first):
        first += timedelta(minutes=15)
    assert next_open((window,), now) == first


@given(
    st.lists(
        st.sampled_from(["Mon", "#", "2", "2027-01-20", "-", ",", " ", "22:00", "6:00", "24:00", "UTC"])
        | st.text(max_size=3)
    ).map("".join)
)
def test_any_text_gives_a_window_or_a_usage_error(text):
    with suppress(UsageError):
        window = parse_window(text)
        assert window.days or window.monthly or window.dates
