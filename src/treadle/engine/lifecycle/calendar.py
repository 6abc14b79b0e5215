"""When cron lines tick and recurrences come round. Pure functions; every result is in UTC.

A clock change skips or repeats local times, and a cron line meets that in one of two ways:

- A frequent line (every hour, or a `*` for the minute) ticks whenever the clock shows a time that matches. It keeps
  its pace, with nothing made up and nothing left out.
- Any other line ticks when the clock first reaches or passes a time that matches: once, however the clock moves.

cronsim only matches local times here, since its own rules for clock changes differ between five and six fields and
between going forward and back. Instants are whole seconds since 1970.
"""

from bisect import bisect_left
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo

from cronsim import CronSim

from treadle.values.dates import add_days, add_months

EPOCH, SECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(seconds=1)
DAY = 86_400  # no zone changes its clocks twice within one
HORIZON = 50 * 366 * DAY  # where cronsim, too, gives up
DAYS, MONTHS = {"day": 1, "week": 7}, {"month": 1, "quarter": 3, "year": 12}


def next_tick(line: str, zone: tzinfo, after: datetime) -> datetime | None:
    """Returns the first tick strictly after `after`, if there is one."""
    return _tick(line, zone, (after - EPOCH) // SECOND, 1)


def last_tick(line: str, zone: tzinfo, until: datetime) -> datetime | None:
    """Returns the last tick at or before `until`, if there is one."""
    return _tick(line, zone, (until - EPOCH) // SECOND, -1)


def next_recurrence(first: datetime, every: str, zone: tzinfo, after: datetime) -> datetime:
    """Returns the first of `first`, a period later, two periods later and so on that is strictly after `after`.

    Each is counted from `first`, so a short month or a clock change moves only its own.
    """
    if first > after:
        return first.astimezone(UTC)
    if first.year == 1:  # some zones cannot show it, and the calendar repeats every 400 years
        first = first.replace(year=401)
    start, end = first.astimezone(zone), after.astimezone(zone)
    add: Callable[[datetime, int, tzinfo], datetime]
    if every in DAYS:
        add, period, passed = add_days, DAYS[every], (end.date() - start.date()).days
    else:
        add, period, passed = add_months, MONTHS[every], (end.year - start.year) * 12 + end.month - start.month
    count = max(passed // period - 1, 1)  # one early, as a clock change can push a late time into the next day
    while (due := add(first, count * period, zone)) <= after:
        count += 1
    return due


def _tick(line: str, zone: tzinfo, instant: int, direction: int) -> datetime | None:
    """Returns the nearest tick after `instant`, or going back, at or before it."""
    ahead = 1 if direction > 0 else 0
    if is_frequent(line):
        tick = _showing(line, zone, instant + ahead, direction)
    else:
        local = _match(line, _latest_shown(zone, instant) + ahead, direction)
        tick = None if local is None else _first_reaching(zone, local)
    return None if tick is None else EPOCH + tick * SECOND


def is_frequent(line: str) -> bool:
    """Returns whether a line ticks every hour, or has a `*` for the minute."""
    return line.split()[-5].startswith("*") or len(CronSim(line, EPOCH).hours) == 24


def _match(line: str, local: int, direction: int) -> int | None:
    """Returns the nearest local time that matches, `local` included. Local times are counted as if they were UTC."""
    found = next(CronSim(line, EPOCH + (local - direction) * SECOND, reverse=direction < 0), None)
    return None if found is None else (found - EPOCH) // SECOND


def _showing(line: str, zone: tzinfo, start: int, direction: int) -> int | None:
    """Returns the nearest instant, `start` included, at which the clock shows a match."""
    instant = start
    while abs(instant - start) < HORIZON:
        offset = _offset(zone, instant)
        local = _match(line, instant + offset, direction)
        if local is None:
            return None
        change = _change(zone, instant, local - offset)
        if change is None:
            return local - offset
        instant = change
    return None


def _latest_shown(zone: tzinfo, instant: int) -> int:
    """Returns the latest local time that the clock has shown. For a while after it is put back, that is not now."""
    now = instant + _offset(zone, instant)
    before_change = _change(zone, instant, instant - DAY)
    return now if before_change is None else max(now, before_change + _offset(zone, before_change))


def _first_reaching(zone: tzinfo, local: int) -> int:
    """Returns the first instant at which the clock shows `local`, or jumps over it."""
    instant = local - _offset(zone, local - DAY)
    change = _change(zone, local - DAY, instant)
    return instant if change is None else max(change, local - _offset(zone, change))


def _change(zone: tzinfo, start: int, end: int) -> int | None:
    """Returns the first instant on the way from `start` to `end` at which the zone's offset is not that of `start`."""
    offset, direction = _offset(zone, start), 1 if end >= start else -1
    way = range(start, end + direction, direction)
    for first in range(0, len(way), DAY):
        day = way[first : first + DAY]
        if _offset(zone, day[-1]) != offset:
            return day[bisect_left(day, True, key=lambda instant: _offset(zone, instant) != offset)]
    return None


def _offset(zone: tzinfo, instant: int) -> int:
    return ((EPOCH + instant * SECOND).astimezone(zone).utcoffset() or timedelta()) // SECOND
