from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from treadle.values.dates import from_millis, parse_date, to_millis
from treadle.values.local_dates import periods, typed_date

LONDON, NOW = ZoneInfo("Europe/London"), datetime(2027, 10, 30, 23, 30, tzinfo=UTC)


@given(st.datetimes(timezones=st.just(UTC)), st.timezones())
def test_a_typed_date_reads_back_the_same(date, zone):
    date = from_millis(to_millis(date))
    assert parse_date(typed_date(date, zone), zone) == date


@pytest.mark.parametrize(
    ("text", "start", "length"),
    [
        ("today", "2027-10-30 23:00", timedelta(hours=25)),
        ("2027-03-28", "2027-03-28 00:00", timedelta(hours=23)),
        ("1 Jul 2027", "2027-06-30 23:00", timedelta(days=1)),
        ("20270701", "2027-06-30 23:00", timedelta(days=1)),
        ("Thu, 1 Jul 2027 9 pm", "2027-07-01 20:00", timedelta(minutes=1)),
        ("2027-07-01 09", "2027-07-01 08:00", timedelta(minutes=1)),
        ("2027-07-01T00:00", "2027-06-30 23:00", timedelta(minutes=1)),
        ("2027-07-01T09:00:05Z", "2027-07-01 09:00:05", timedelta(seconds=1)),
        ("2027-07-01 09:00:05.5", "2027-07-01 08:00:05.500", timedelta(milliseconds=1)),
    ],
)
def test_a_text_names_a_period_as_long_as_its_finest_part(text, start, length):
    start = datetime.fromisoformat(start).replace(tzinfo=UTC)
    assert periods(text, LONDON, NOW) == [(to_millis(start), to_millis(start + length))]
