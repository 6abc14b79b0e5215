"""Dates as the clock in one zone shows them: written for a reader, and read as the stretch of time that they name."""

import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from treadle.errors import BadValue
from treadle.values.dates import iso, parse_date, parse_microseconds, to_millis

_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}
WORDS_FOR_DATES = ("now", *_DAYS)
_LENGTHS = [  # of what a text names, in milliseconds, by the finest part that it has
    (re.compile(r"^-?\d{9,}$|:\d\d:\d\d[.,]\d"), 1),
    (re.compile(r"\d:\d\d:\d\d|t\d{6}"), 1000),
    (re.compile(r"\d:\d\d|\dt\d|\d ?[ap]\.?m|\d{4}\S* (at )?\d\d?$"), 60_000),
]
_OFFSET = re.compile(r"(z|utc|gmt|:\d\d ?[+-]\d\d(:?\d\d)?)$")


class Period(NamedTuple):
    """From `start` until just before `stop`, in milliseconds since 1970."""

    start: int
    stop: int


def shown_date(date: datetime, zone: tzinfo) -> str:
    try:
        return date.astimezone(zone).replace(tzinfo=None).isoformat(" ", "seconds")
    except OverflowError:  # at the very edge of the calendar
        return iso(date)


def typed_date(date: datetime, zone: tzinfo) -> str:
    """Returns the shortest text that reads back as this date. Only an hour that the clocks repeat needs its offset."""
    with suppress(OverflowError, BadValue):
        at = date.astimezone(zone)
        clock = at.replace(tzinfo=None)
        parts = "minutes", "seconds", "milliseconds", "microseconds"
        texts = [at.date().isoformat(), *(each.isoformat(" ", part) for each in (clock, at) for part in parts)]
        for text in texts:
            if parse_date(text, zone) + parse_microseconds(text) == date.astimezone(UTC):
                return text
    return iso(date)


def read_date(text: str, zone: tzinfo, now: datetime) -> datetime:
    """Parses a date, which may also be `now`, or the start of `today`, `yesterday` or `tomorrow`."""
    if (word := text.strip().lower()) in _DAYS:
        return _day_start(now, _DAYS[word], zone)
    return now if word == "now" else parse_date(text, zone)


def periods(text: str, zone: tzinfo, now: datetime) -> list[Period]:
    """Returns the day, minute or second that a text names. A time that the clocks repeat names two."""
    date, words = read_date(text, zone, now), text.strip().lower()
    length = 1 if words == "now" else next((length for form, length in _LENGTHS if form.search(words)), None)
    starts = {to_millis(date)}
    with suppress(OverflowError):
        if length is None:
            return [Period(to_millis(date), to_millis(_day_start(date, 1, zone)))]
        if not _OFFSET.search(words):
            starts.add(to_millis(date.astimezone(zone).replace(fold=1)))
    return [Period(start, start + (length or 86_400_000)) for start in sorted(starts)]


def _day_start(date: datetime, days_later: int, zone: tzinfo) -> datetime:
    return datetime.combine(date.astimezone(zone).date() + timedelta(days_later), time(), zone).astimezone(UTC)
