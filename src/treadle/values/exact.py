"""Python's arguments and results that the app file's types cannot hold, and what the app file sees of them."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from treadle.errors import BadValue
from treadle.values import dates
from treadle.values.lists import ListView
from treadle.values.numbers import MAX_EXACT
from treadle.values.types import Value

# A stored list has an id from here up if it holds an Exact, so that no other has to be read to find that out.
FIRST_EXACT_LIST = 2**62 + 1

_SMALLEST, _LARGEST = -(2**63), 2**64 - 1
_NO_TIME = timedelta()


@dataclass(frozen=True, slots=True)
class Exact:
    """Empty text, no list, an int past 2**53, a date with a zone or microseconds, or an interval with microseconds."""

    value: Value
    unset: bool = False  # it is instead any value of a model's field that was left at its default


EMPTY_TEXT, NO_LIST = Exact(""), Exact(None)


def exact_int(number: int) -> Value:
    """Returns the value for an int. Raises BadValue past 64 bits."""
    if -MAX_EXACT <= number <= MAX_EXACT:
        return float(number)
    if not _SMALLEST <= number <= _LARGEST:
        raise BadValue("An int is kept up to 64 bits, and this one is longer. Use `str` or `Decimal` for it.")
    return Exact(number)


def exact_date(date: datetime) -> Value:
    return date if date.tzinfo is UTC and not date.microsecond % 1000 else Exact(date)


def exact_interval(length: timedelta) -> Value:
    return length if length % dates.MILLISECOND == _NO_TIME else Exact(length)


def has_exact(value: Value) -> bool:
    kind = type(value)
    if kind is ListView:
        return bool(value.list_id >= FIRST_EXACT_LIST)
    if kind is tuple or kind is dict:
        return any(map(has_exact, value.values() if kind is dict else value))
    return kind is Exact


def to_plain(value: Value) -> Value:
    """Returns a value as the app file's types hold it. Raises BadValue for an int that a number would round."""
    if not has_exact(value):
        return value
    if type(value) is not Exact:
        named = type(value) is dict
        parts = {}
        for key, part in value.items() if named else enumerate(value, 1):
            try:
                parts[key] = to_plain(part)
            except BadValue as error:
                raise BadValue(f"Field `{key}`: {error}" if named else f"Item {key}: {error}") from None
        return parts if named else tuple(parts.values())
    if value.unset:
        return to_plain(value.value)
    match value.value:
        case int(number):
            raise BadValue(
                f"{number} is too long for a number, which holds no int past 2**53 exactly. "
                "Declare it as text (`str` in Python) to keep every digit."
            )
        case datetime() as date:
            return dates.from_millis(dates.to_millis(date))
        case timedelta() as length:
            return dates.interval(length / dates.MILLISECOND)
    return to_comparable(value)


def to_comparable(value: Value) -> Value:
    """Returns a value to compare or to make a key of: as `to_plain`, but with every digit and microsecond.

    It is not for storing. A stored list stays a view, so that a guard on a loop's list does not read it all.
    """
    if not has_exact(value):
        return value
    if type(value) is ListView:
        read = value.read
        return ListView(lambda *place: to_comparable(read(*place)), value.list_id, value.start, value.stop)
    if type(value) is dict:
        return {name: to_comparable(field) for name, field in value.items()}
    if type(value) is tuple:
        return tuple(map(to_comparable, value))
    if value.unset:
        return to_comparable(value.value)
    if isinstance(value.value, datetime):
        return value.value.astimezone(UTC)
    return () if value.value is None else value.value or None
