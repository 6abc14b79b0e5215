from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from treadle.engine.lifecycle.calendar import last_tick, next_recurrence, next_tick
from treadle.values.dates import add_days, add_months

BERLIN = ZoneInfo("Europe/Berlin")
MINUTE, MOMENT = timedelta(minutes=1), timedelta(microseconds=1)


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


CHANGES = [
    (BERLIN, utc("2027-03-28 01:00")),
    (BERLIN, utc("2027-10-31 01:00")),
    (ZoneInfo("America/New_York"), utc("2027-03-14 07:00")),
    (ZoneInfo("America/New_York"), utc("2027-11-07 06:00")),
    (ZoneInfo("Australia/Lord_Howe"), utc("2024-04-06 15:00")),  # by half an hour
    (ZoneInfo("Australia/Lord_Howe"), utc("2024-10-05 15:30")),
    (ZoneInfo("America/Santiago"), utc("2024-04-07 03:00")),  # at midnight
    (ZoneInfo("America/Santiago"), utc("2024-09-08 04:00")),
    (ZoneInfo("Antarctica/Troll"), utc("2024-10-27 01:00")),  # by two hours
    (ZoneInfo("Pacific/Apia"), utc("2011-12-30 10:00")),  # by a whole day
]
changes = st.sampled_from(CHANGES)
nearby = st.integers(-3 * 3600_000, 3 * 3600_000).map(lambda millis: timedelta(milliseconds=millis))


def ticks(line, zone, after, until):
    found = []
    while (after := next_tick(line, zone, after)) <= until:
        found.append(after)
    return found


@pytest.mark.parametrize(("zone", "change"), CHANGES)
def test_the_clocks_do_change_there(zone, change):
    assert (change - MOMENT).astimezone(zone).utcoffset() != change.astimezone(zone).utcoffset()


@pytest.mark.parametrize(
    ("line", "after", "expected"),
    [
        ("0 9 * * *", "2027-03-27 00:00", ["2027-03-27 08:00", "2027-03-28 07:00"]),
        ("30 2 * * *", "2027-03-27 12:00", ["2027-03-28 01:00", "2027-03-29 00:30"]),
        ("15 30 2 * * *", "2027-03-27 12:00", ["2027-03-28 01:00", "2027-03-29 00:30:15"]),
        ("30 2 * * *", "2027-10-30 12:00", ["2027-10-31 00:30", "2027-11-01 01:30"]),
        ("15 30 2 * * *", "2027-10-30 12:00", ["2027-10-31 00:30:15", "2027-11-01 01:30:15"]),
        ("30 2 * * *", "2027-10-31 01:10", ["2027-11-01 01:30"]),
        ("0 0-23 * * *", "2027-10-30 23:30", ["2027-10-31 00:00", "2027-10-31 01:00", "2027-10-31 02:00"]),
        ("*/20 * * * * *", "2027-10-31 00:59:30", ["2027-10-31 00:59:40", "2027-10-31 01:00", "2027-10-31 01:00:20"]),
        ("*/30 9 1 7 *", "2027-01-01 00:00", ["2027-07-01 07:00", "2027-07-01 07:30", "2028-07-01 07:00"]),
        ("0 0 29 2 *", "2027-01-01 00:00", ["2028-02-28 23:00", "2032-02-28 23:00"]),
        ("0 12 L * *", "2027-02-01 00:00", ["2027-02-28 11:00", "2027-03-31 10:00"]),
    ],
)
def test_ticks_in_berlin(line, after, expected):
    assert ticks(line, BERLIN, utc(after), utc(expected[-1])) == list(map(utc, expected))
    assert next_tick(line, BERLIN, utc(after)).tzinfo is UTC


@pytest.mark.parametrize("line", ["0 0 */20 * 1#2", "* 2 25-31 3 */7"])
def test_a_line_that_never_matches_has_no_tick(line):
    assert next_tick(line, BERLIN, utc("2027-01-01")) is None


@given(
    changes,
    st.sets(st.sampled_from([0, 1, 2, 3, 12, 23]), min_size=1),
    st.sets(st.integers(0, 59), min_size=1, max_size=2),
    st.booleans(),
)
def test_a_daily_time_ticks_when_the_clock_first_reaches_it(place, hours, minutes, with_seconds):
    zone, change = place
    line = f"{'0 ' * with_seconds}{','.join(map(str, minutes))} {','.join(map(str, hours))} * * *"
    start, expected = change - 300 * MINUTE, []
    reached = start.astimezone(zone).replace(tzinfo=None)
    for instant in (start + n * MINUTE for n in range(1, 601)):
        passed = []
        while reached < instant.astimezone(zone).replace(tzinfo=None):
            reached += MINUTE
            passed.append(reached)
        if any(local.hour in hours and local.minute in minutes for local in passed):
            expected.append(instant)
    assert ticks(line, zone, start, change + 300 * MINUTE) == expected


@given(changes, st.sampled_from([5, 10, 15, 30]), nearby)
def test_a_frequent_line_keeps_its_pace(place, step, shift):
    zone, change = place
    tick = next_tick(f"*/{step} * * * *", zone, change + shift)
    assert timedelta() < tick - (change + shift) <= step * MINUTE
    assert next_tick(f"*/{step} * * * *", zone, tick) == tick + step * MINUTE


lines = st.builds(
    "{} {} {} * * {}".format,
    st.sampled_from(["", "0", "30", "*", "*/20"]),
    st.sampled_from(["0", "30", "15,45", "*", "*/10"]),
    st.sampled_from(["0", "1", "2", "1-3", "23", "*", "*/2"]),
    st.sampled_from(["*", "SUN", "MON"]),
)


@given(changes, lines, st.lists(nearby, min_size=3, max_size=3))
def test_looking_back_agrees_with_looking_ahead(place, line, shifts):
    zone, change = place
    for now in (change, change - MOMENT, *(change + shift for shift in shifts)):
        last, following = last_tick(line, zone, now), next_tick(line, zone, now)
        assert last <= now < following
        assert next_tick(line, zone, last) == following
        assert next_tick(line, zone, last - MOMENT) == last
        assert last_tick(line, zone, following) == following
        assert last_tick(line, zone, following - MOMENT) == last


def test_monthly_from_the_31st_comes_back_to_the_31st():
    first = due = utc("2027-01-31 08:00")
    found = [due := next_recurrence(first, "month", BERLIN, due) for _ in range(4)]
    assert found == list(map(utc, ["2027-02-28 08:00", "2027-03-31 07:00", "2027-04-30 07:00", "2027-05-31 07:00"]))


def test_a_first_date_that_is_still_ahead_is_the_next():
    assert next_recurrence(utc("2027-05-01"), "week", BERLIN, utc("2027-01-01")) == utc("2027-05-01")


def test_a_leap_day_comes_back_after_centuries():
    assert next_recurrence(utc("2024-02-29"), "year", UTC, utc("2423-03-01")) == utc("2424-02-29")


PERIODS = {
    "day": (add_days, 1),
    "week": (add_days, 7),
    "month": (add_months, 1),
    "quarter": (add_months, 3),
    "year": (add_months, 12),
}


@given(changes, st.sampled_from(list(PERIODS)), st.integers(0, 400), nearby, nearby)
def test_a_recurrence_is_the_first_period_that_ends_later(place, every, days_before, first_shift, shift):
    zone, change = place
    first, after = change - timedelta(days=days_before) + first_shift, change + shift
    add, size = PERIODS[every]
    expected = next(due for n in range(500) if (due := add(first, n * size, zone)) > after)
    assert next_recurrence(first, every, zone, after) == expected
