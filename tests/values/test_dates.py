import contextlib
from datetime import UTC, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from treadle.errors import BadValue, RunFailure
from treadle.values import dates

BERLIN = ZoneInfo("Europe/Berlin")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2027-01-31", "2027-01-30T23:00:00.000Z"),
        (" 2027-01-31  09:00 ", "2027-01-31T08:00:00.000Z"),
        ("2027-01-31T09:00:00.123987Z", "2027-01-31T09:00:00.123Z"),
        ("2027-01-31T09:00:00-05:30", "2027-01-31T14:30:00.000Z"),
        ("20270131T0900Z", "2027-01-31T09:00:00.000Z"),
        ("Aug 7, 2025 3:22 pm", "2025-08-07T13:22:00.000Z"),
        ("Aug 7, 2025 12:05\u202fAM", "2025-08-06T22:05:00.000Z"),
        ("Sept. 7th 2025 at 12 pm", "2025-09-07T10:00:00.000Z"),
        ("Thu, 07 Aug 2025 15:22:00 GMT", "2025-08-07T15:22:00.000Z"),
        ("7-Aug-2025", "2025-08-06T22:00:00.000Z"),
        ("01.02.2024 10:00", "2024-02-01T09:00:00.000Z"),
        ("13/02/2024 10:00", "2024-02-13T09:00:00.000Z"),
        ("2/13/2024 10:00", "2024-02-13T09:00:00.000Z"),
        ("1801386000000", "2027-01-31T09:00:00.000Z"),
    ],
)
def test_dates_as_people_write_them(text, expected):
    assert dates.iso(dates.parse_date(text, BERLIN)) == expected


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("01/02/2024", "January 2 or February 1"),
        ("1801386000", "multiply it by 1000"),
        ("45321", "not a date"),
        ("2027-02-30", "not a date"),
        ("2027-01-31+01:00", "not a date"),
        ("Aug 7, 2025 13:00 pm", "not a date"),
        ("Foo 7, 2025", "not a date"),
        ("1/2/24", "not a date"),
        ("0001-01-01", "not a date"),
    ],
)
def test_doubtful_dates_are_refused(text, said):
    with pytest.raises(BadValue, match=said):
        dates.parse_date(text, BERLIN)


@given(st.integers(-62_135_596_800_000, 253_402_300_799_999))
def test_every_date_survives_its_text(millis):
    assert dates.to_millis(dates.parse_date(dates.iso(dates.from_millis(millis)), BERLIN)) == millis


@pytest.mark.parametrize(
    ("text", "seconds"), [("500ms", 0.5), ("2m", 120), ("1h30m", 5400), ("1.5 Days", 129_600), ("0", 0)]
)
def test_durations(text, seconds):
    assert dates.parse_duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize("text", ["", "5", "-5s", "1 month", "1h30", "99999999999999d"])
def test_bad_durations(text):
    with pytest.raises(BadValue, match="length of time"):
        dates.parse_duration(text)


def test_a_capital_m_is_not_taken_for_minutes():
    with pytest.raises(BadValue, match="minutes or months"):
        dates.parse_duration("1M")


@given(st.integers(0, 10**13))
def test_every_duration_survives_its_text(millis):
    length = timedelta(milliseconds=millis)
    assert dates.parse_duration(dates.duration_text(length)) == length


@given(st.text() | st.text("0123456789-/.:+ TZWapm", max_size=25))
def test_any_text_is_a_date_in_utc_or_refused(text):
    with contextlib.suppress(BadValue):
        assert dates.parse_date(text, BERLIN).tzinfo is UTC


def test_the_calendar_keeps_the_time_on_the_clock():
    start = dates.parse_date("2027-01-31 09:00", BERLIN)
    assert dates.iso(dates.add_months(start, 3, BERLIN)) == "2027-04-30T07:00:00.000Z"
    assert dates.iso(dates.add_months(start, -2, BERLIN)) == "2026-11-30T08:00:00.000Z"
    assert dates.iso(dates.add_days(start, 60, BERLIN)) == "2027-04-01T07:00:00.000Z"


@pytest.mark.parametrize("add", [dates.add_days, dates.add_months])
@pytest.mark.parametrize("amount", [10**7, -(10**7), 10**30])
def test_overflow_fails_the_run(add, amount):
    with pytest.raises(RunFailure, match="1 to 9999"):
        add(dates.EPOCH, amount, BERLIN)
