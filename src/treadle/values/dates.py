"""Reading, writing and calendar arithmetic for dates and intervals."""

import calendar
import re
from datetime import UTC, datetime, timedelta, tzinfo

from treadle.errors import BadValue, RunFailure, quoted

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
OUT_OF_RANGE = "The date would fall outside the years 1 to 9999. Check the numbers that it is made from."

# Not the `calendar` module's names, which follow the process's locale.
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_MONTH_NUMBERS = {name[:size].lower(): number for number, name in enumerate(MONTHS, 1) for size in (3, 4, 9)}

_TIME = r"""
    (?: (?:t|,?\ (?:at\ )?) (?P<hour>\d\d?) (?::(?P<minute>\d\d) (?::(?P<second>\d\d) (?:[.,](?P<part>\d+))?)?)?
        (?:\ ?(?P<half>[ap])\.?m\.?)?
        (?:\ ?(?P<zone>z|utc|gmt|(?:utc|gmt)?(?P<sign>[+-])(?P<hours>\d\d)(?::?(?P<minutes>[0-5]\d))?))? )?"""
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\ )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_FORMS = [
    re.compile(form + _TIME, re.VERBOSE | re.ASCII)
    for form in (
        r"(?P<year>\d{4}) [-/.] (?P<month>\d\d?) [-/.] (?P<day>\d\d?)",
        _WEEKDAY + r"(?P<month>[a-z]+)\.?\ " + _DAY + r",?\ (?P<year>\d{4})",
        _WEEKDAY + _DAY + r"[ -] (?P<month>[a-z]+)\.?,? [ -] (?P<year>\d{4})",
        r"(?P<day>\d\d?) \. (?P<month>\d\d?) \. (?P<year>\d{4})",
        r"(?P<first>\d\d?) [-/] (?P<other>\d\d?) [-/] (?P<year>\d{4})",
    )
]
_COMPACT_ISO = re.compile(r"(?:\d{8}|\d{4}-\d\d-\d\d|\d{4}-?w\d\d-?\d)(?:t.+)?")  # 20270131T0900, 2027-W04-7
_UNITS = {"w": 604_800_000, "d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
UNIT_NAMES = {
    name: unit
    for unit, names in {
        "w": "w week weeks",
        "d": "d day days",
        "h": "h hr hrs hour hours",
        "m": "m min mins minute minutes",
        "s": "s sec secs second seconds",
        "ms": "ms millisecond milliseconds",
    }.items()
    for name in names.split()
}
_DURATION_PART = re.compile(r"(\d{1,20}(?:\.\d{1,20})?) ?([a-z]+) ?", re.ASCII)


def to_millis(date: datetime) -> int:
    return (date - EPOCH) // MILLISECOND


def from_millis(millis: float) -> datetime:
    return EPOCH + MILLISECOND * millis


def iso(date: datetime) -> str:
    return date.astimezone(UTC).isoformat(timespec="auto" if date.microsecond % 1000 else "milliseconds")[:-6] + "Z"


def local(date: datetime, zone: tzinfo) -> datetime:
    try:
        return date.astimezone(zone)
    except OverflowError:
        raise RunFailure(OUT_OF_RANGE) from None


def date_text(date: datetime, zone: tzinfo) -> str:
    """Returns a date as Bubble writes it: Aug 7, 2025 3:22 pm."""
    at = local(date, zone)
    half = "am" if at.hour < 12 else "pm"
    return f"{MONTHS[at.month - 1][:3]} {at.day}, {at.year:04} {at.hour % 12 or 12}:{at.minute:02} {half}"


def parse_date(text: str, zone: tzinfo) -> datetime:
    """Parses a date as people write it. One without an offset is in `zone`."""
    words = " ".join(text.split()).lower()
    try:
        if re.fullmatch(r"-?[0-9]{9,20}", words):
            return parse_timestamp(int(words))
        for form in _FORMS:
            if found := form.fullmatch(words):
                return _assemble(found.groupdict(), text, zone)
        if not _COMPACT_ISO.fullmatch(words):  # `fromisoformat` would read the offset in 2027-01-31+01:00 as a time
            raise ValueError(words)
        date = datetime.fromisoformat(words.upper())
        return from_millis(to_millis(date if date.tzinfo else date.replace(tzinfo=zone)))
    except (ValueError, OverflowError):
        raise BadValue(
            f"{quoted(text)} is not a date. Write one like 2027-01-31, 2027-01-31T09:00:00Z or Jan 31, 2027 9:00 am."
        ) from None


def parse_microseconds(text: str) -> timedelta:
    """Returns what a written date has beyond the milliseconds that `parse_date` keeps."""
    found = re.search(r"\d\d:?\d\d[.,]\d{3}(\d{1,3})", text, re.ASCII)
    return timedelta(microseconds=int(found[1].ljust(3, "0")) if found else 0)


def parse_timestamp(millis: float) -> datetime:
    """Reads milliseconds since 1970. It refuses a small number, which is far likelier to be seconds or days."""
    if abs(millis) < 1e11:
        raise BadValue(
            f"`{millis:.15g}` is too small for a date in milliseconds since 1970. "
            "If it counts seconds, multiply it by 1000; or write the date like 2027-01-31T09:00:00Z."
        )
    try:
        return from_millis(round(millis))
    except OverflowError:
        raise BadValue(OUT_OF_RANGE) from None


def _assemble(parts: dict[str, str], text: str, zone: tzinfo) -> datetime:
    month, day = _month_and_day(parts, text)
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(hour)
        hour = hour % 12 + (12 if parts["half"] == "p" else 0)
    millis = int((parts["part"] or "")[:3].ljust(3, "0"))
    minute, second = int(parts["minute"] or 0), int(parts["second"] or 0)
    date = datetime(int(parts["year"]), month, day, hour, minute, second, millis * 1000, UTC if parts["zone"] else zone)
    if parts["sign"]:
        offset = timedelta(hours=int(parts["hours"]), minutes=int(parts["minutes"] or 0))
        if offset.days:
            raise ValueError(offset)
        date += -offset if parts["sign"] == "+" else offset
    return date.astimezone(UTC)


def _month_and_day(parts: dict[str, str], text: str) -> tuple[int, int]:
    if "month" in parts:
        return _MONTH_NUMBERS.get(parts["month"]) or int(parts["month"]), int(parts["day"])
    first, other = int(parts["first"]), int(parts["other"])
    if first != other and 1 <= first <= 12 and 1 <= other <= 12:
        raise BadValue(
            f"{quoted(text)} is ambiguous: it could be {MONTHS[first - 1]} {other} or {MONTHS[other - 1]} {first}. "
            f"Write the year first, as in {parts['year']}-{first:02}-{other:02}, or name the month."
        )
    return min(first, other), max(first, other)


def parse_duration(text: str) -> timedelta:
    if re.fullmatch(r"[0-9.]+ *M", text.strip()):
        raise BadValue(
            f"{quoted(text)} could mean minutes or months. For minutes, write a small `m`. "
            "For months, give a date, such as `current date/time + months:1`."
        )
    words, position, millis = " ".join(text.split()).lower(), 0, 0.0
    while (part := _DURATION_PART.match(words, position)) and part[2] in UNIT_NAMES:
        millis += float(part[1]) * _UNITS[UNIT_NAMES[part[2]]]
        position = part.end()
    if words != "0" and (not words or position < len(words)):
        raise BadValue(f"{quoted(text)} is not a length of time. Write one like 500ms, 5s, 2m, 2h, 3d or 1h30m.")
    return interval(millis)


def parse_iso_duration(text: str) -> timedelta | None:
    """Reads what `iso_duration` writes. Returns None for other text."""
    found = re.fullmatch(r"(-?)PT([0-9]+(?:\.[0-9]+)?)S", text)
    return interval(float(found[1] + found[2]) * 1000) if found else None


def iso_duration(length: timedelta) -> str:
    seconds, micros = divmod(abs(length) // timedelta(microseconds=1), 1_000_000)
    return f"{'-' * (length.days < 0)}PT{seconds}{f'.{micros:06}'.rstrip('.0')}S"


def interval(millis: float) -> timedelta:
    if abs(millis) > 10_000 * 366 * _UNITS["d"]:
        raise BadValue("A length of time is at most 10,000 years. Check its unit.")
    return MILLISECOND * round(millis)


def duration_text(length: timedelta) -> str:
    """Returns a length of time as `parse_duration` reads it: 1h30m."""
    rest, text = abs(length) // MILLISECOND, ""
    for unit in ("d", "h", "m", "s", "ms"):
        count, rest = divmod(rest, _UNITS[unit])
        text += f"{count}{unit}" if count else ""
    return ("-" if length.days < 0 else "") + (text or "0s")


def add_days(date: datetime, days: int, zone: tzinfo) -> datetime:
    """Adds days, keeping the time on the clock in `zone`, so a day may be 23 or 25 hours."""
    if not days:
        return date  # the round trip would move a date in the hour that the clocks repeat
    try:
        return (date.astimezone(zone) + timedelta(days=days)).astimezone(UTC)
    except OverflowError:
        raise RunFailure(OUT_OF_RANGE) from None


def add_months(date: datetime, months: int, zone: tzinfo) -> datetime:
    """Adds months, keeping the day and time in `zone`. In a month that is too short, it takes the last day."""
    if not months:
        return date
    at = local(date, zone)
    year, month = divmod(at.year * 12 + at.month - 1 + int(months), 12)
    try:
        day = min(at.day, calendar.monthrange(year, month + 1)[1])
        return at.replace(year=year, month=month + 1, day=day, fold=0).astimezone(UTC)
    except (ValueError, OverflowError):
        raise RunFailure(OUT_OF_RANGE) from None
