"""Cron lines: the ways in which people write them, and those that do not mean what they seem to."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from cronsim import CronSim, CronSimError

from treadle.errors import BadValue

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_DAYS = "SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY"
_MONTHS = "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER"
# For each field, from the last: its unit, the period in which its count starts again, and how many values it has.
_FIELDS = (
    ("day", "week", 7),
    ("month", "year", 12),
    ("day", "month", 31),
    ("hour", "day", 24),
    ("minute", "hour", 60),
    ("second", "minute", 60),
)
_RANGE = re.compile(r"([A-Z]{3}|[0-9]{1,2})-([A-Z]{3}|[0-9]{1,2})(?:/([1-9][0-9]?))?")


def read_cron(text: str) -> str:
    """Returns a line in the form that cronsim takes. One that is in that form already keeps its spelling."""
    line = _NICKNAMES.get(text.strip().lower(), text)
    if line.lstrip().startswith("@"):
        raise BadValue(f"`{text}` is not a cron line. Write its five fields, or one of {', '.join(_NICKNAMES)}.")
    fields = re.sub(r",\s+", ",", line).split()
    if len(fields) in (5, 6):
        fields[-1] = _plain(fields[-1], range(7), _DAYS.split())
        fields[-2] = _plain(fields[-2], range(1, 13), _MONTHS.split())
        fields[-4] = _plain(fields[-4], range(24), ())
    line = " ".join(fields)
    try:
        ticks = CronSim(line, datetime(2000, 1, 1, tzinfo=UTC))
    except (CronSimError, ValueError, RecursionError) as error:
        raise BadValue(
            f"`{text}` is not a cron line: {str(error).lower()}. Write minute, hour, day of the month, month and "
            "day of the week, as in `0 9 * * *`. A sixth field in front holds the seconds."
        ) from None
    if next(ticks, None) is None:
        raise BadValue(f"The cron line `{text}` never comes due. Check its days and months.")
    return line


def explain_cron(text: str) -> str:
    """Returns a line in words, such as "At 09:00 every day"."""
    return CronSim(read_cron(text), datetime(2000, 1, 1, tzinfo=UTC)).explain()


def cron_weekdays(line: str) -> list[int]:
    """Returns the days of the week that a line names, from 0 for Monday; none if it counts them, as `MON#1` does."""
    days = CronSim(line, datetime(2000, 1, 1, tzinfo=UTC)).weekdays
    numbers = [day for day in days if isinstance(day, int)]
    return sorted({(day - 1) % 7 for day in numbers}) if len(numbers) == len(days) else []


def cron_warnings(line: str) -> Iterator[str]:
    fields = line.split()
    for field, (unit, period, size) in zip(reversed(fields), _FIELDS, strict=False):
        if (found := re.fullmatch(r"(?:\*|0)/([0-9]{1,9})", field)) is None:
            continue
        step = int(found[1])
        if step > size or (size % step and unit != "day"):
            yield (
                f"`{field}` does not tick every {step} {unit}s, since the count starts again each {period}. List the "
                f"{unit}s that you mean, or have the workflow schedule itself with `after`."
            )
    days, weekdays = fields[-3], fields[-1]
    if "*" not in (days, weekdays):
        which = "both" if days.startswith("*") or weekdays.startswith("*") else "either"
        yield (
            f"This cron line ticks on days that match {which} `{days}` {'and' if which == 'both' else 'or'} "
            f"`{weekdays}`. Write `*` for one of the two. For the first Monday of a month, write `* * MON#1`."
        )


def _plain(field: str, values: range, names: Sequence[str]) -> str:
    """Returns a field with names of three letters, and a list for each range that passes the end of its values."""

    def shorten(word: re.Match[str]) -> str:
        return word[0][:3] if any(name.startswith(word[0].upper()) for name in names) else word[0]

    terms = re.sub(r"[A-Za-z]{4,}", shorten, field).split(",")
    return ",".join(_unwrapped(term, values, [name[:3] for name in names]) for term in terms)


def _unwrapped(term: str, values: range, names: Sequence[str]) -> str:
    if (found := _RANGE.fullmatch(term.upper())) is None:
        return term
    numbers = dict(zip(names, values, strict=False))
    first, last = (int(end) if end.isdigit() else numbers.get(end, -1) for end in found.group(1, 2))
    if first <= last or last not in values or (first not in values and first != 7):  # 7 is Sunday too
        return term
    passed = [*range(first, values.stop), *range(values.start, last + 1)][:: int(found[3] or 1)]
    return ",".join(names[value - values.start] if names else str(value) for value in passed)
