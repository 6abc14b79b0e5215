"""Operators on dates and intervals. The calendar is that of the app's time zone."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial

from treadle.errors import RunFailure
from treadle.expression.operators.model import Operator, Parameter
from treadle.values.arithmetic import rounded
from treadle.values.dates import MILLISECOND, OUT_OF_RANGE, add_days, add_months, local, to_millis
from treadle.values.numbers import number_text
from treadle.values.types import DATE, INTERVAL, NUMBER

UNITS = ("seconds", "minutes", "hours", "days", "weeks", "months", "years")
ON_THE_CALENDAR = {"days": ("days", 1), "weeks": ("days", 7), "months": ("months", 1), "years": ("months", 12)}

_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400}
_PARTS: dict[str, Callable[[datetime], int]] = {
    "year": lambda at: at.year,
    "month": lambda at: at.month,
    "week": lambda at: at.isocalendar().week,
    "date": lambda at: at.day,
    "weekday": lambda at: at.isoweekday() % 7,
    "hour": lambda at: at.hour,
    "minute": lambda at: at.minute,
    "second": lambda at: at.second,
    "millisecond": lambda at: at.microsecond // 1000,
    "UNIX": to_millis,
}
_MEANINGS = {
    "date": "The day of the month.",
    "week": "The ISO week number.",
    "weekday": "The day of the week, with Sunday as 0.",
    "UNIX": "The milliseconds since 1970.",
}
_FIRST = {"month": 1, "day": 1, "hour": 0, "minute": 0, "second": 0, "microsecond": 0}


def whole_amount(unit: str, amount: float) -> int:
    """Returns an amount of a calendar unit in days or months. Raises RunFailure if they are not whole."""
    base, size = ON_THE_CALENDAR[unit]
    if abs(amount * size - round(amount * size)) > 1e-9:  # a third of a year is four months
        raise RunFailure(
            f"A date moves by whole {base}, and `{unit}:{number_text(abs(amount))}` is not that. "
            f"Use `{'hours' if base == 'days' else 'days'}`, or round the amount with `:rounded to 0`."
        )
    return round(amount * size)


def add(unit: str, zone: tzinfo, date: datetime, amount: float) -> datetime:
    if abs(amount) > 1e12:
        raise RunFailure(OUT_OF_RANGE)
    if unit in ON_THE_CALENDAR:
        move = add_days if ON_THE_CALENDAR[unit][0] == "days" else add_months
        return move(date, whole_amount(unit, amount), zone)
    try:
        return date + MILLISECOND * round(amount * _SECONDS[unit] * 1000)
    except OverflowError:
        raise RunFailure(OUT_OF_RANGE) from None


def _extract(part: str, zone: tzinfo, date: datetime) -> float:
    return float(_PARTS[part](local(date, zone)))


def _change(part: str, zone: tzinfo, date: datetime, target: float | None) -> datetime:
    """Moves by the difference, so that a target past the part's end overflows into the next larger part."""
    if target and abs(target - round(target)) > 1e-9:
        raise RunFailure(
            f"`:change {part} to` takes a whole number, and this is {number_text(target)}. "
            "Round it with `:rounded to 0`."
        )
    difference = rounded(target or 0.0) - _extract(part, zone, date)
    if part == "hour" and difference:  # on the clock, which may skip or repeat an hour on the way
        try:
            return (local(date, zone) + timedelta(hours=difference)).astimezone(UTC)
        except OverflowError:
            raise RunFailure(OUT_OF_RANGE) from None
    changed = add("days" if part == "date" else f"{part}s", zone, date, difference)
    return changed.replace(microsecond=0) if part == "second" else changed


def _round_down(part: str, zone: tzinfo, date: datetime) -> datetime:
    at, parts = local(date, zone), ["year", *_FIRST]
    try:
        if part == "week":
            at, part = at - timedelta(days=_PARTS["weekday"](at)), "day"
        if part in ("year", "month", "day"):
            at = at.replace(fold=0)
        first = {smaller: _FIRST[smaller] for smaller in parts[parts.index(part) + 1 :]}
        return at.replace(tzinfo=zone, **first).astimezone(UTC)
    except OverflowError:
        raise RunFailure(OUT_OF_RANGE) from None


def _length(unit: str, interval: timedelta) -> float:
    return rounded(interval.total_seconds() / _SECONDS[unit], 1 if unit in ("days", "hours") else 0)


OPERATORS = (
    *(
        Operator(
            f"extract {part}",
            DATE,
            NUMBER,
            partial(_extract, part),
            zoned=True,
            meaning=_MEANINGS.get(part, f"The date's {part}, as a number."),
        )
        for part in _PARTS
    ),
    *(
        Operator(
            f"change {part} to",
            DATE,
            DATE,
            partial(_change, part),
            (Parameter(part, NUMBER),),
            aliases=(f"change {part}s to",),
            zoned=True,
            meaning=f"The same date with another {'day of the month' if part == 'date' else part}.",
        )
        for part in ("year", "month", "date", "hour", "minute", "second")
    ),
    *(
        Operator(
            f"rounded down to {part}",
            DATE,
            DATE,
            partial(_round_down, part),
            zoned=True,
            meaning=f"The start of its {part}.",
        )
        for part in ("year", "month", "week", "day", "hour", "minute", "second")
    ),
    *(
        Operator(
            f"formatted as {unit}",
            INTERVAL,
            NUMBER,
            partial(_length, unit),
            aliases=(f"format as {unit}",),
            meaning=f"Its length in {unit}.",
        )
        for unit in _SECONDS
    ),
)
