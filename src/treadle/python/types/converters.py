"""Converts between Python's objects and Treadle's values. What would not come back as it went in is refused."""

from __future__ import annotations

import math
import reprlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, timezone
from functools import partial
from itertools import islice
from numbers import Integral
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar, overload
from zoneinfo import ZoneInfo

from treadle.errors import BadValue
from treadle.values import dates
from treadle.values.convert import checked_text
from treadle.values.exact import EMPTY_TEXT, NO_LIST, Exact, exact_date, exact_int, exact_interval, to_plain
from treadle.values.lists import MAX_ITEMS
from treadle.values.nesting import TOO_DEEP, is_too_deep
from treadle.values.types import DATE, INTERVAL, NUMBER, TEXT, YES_NO, Kind, Value, ValueType, list_of

T = TypeVar("T")
Length = timedelta | str | float  # a float is seconds, and text is such as "2h"

_BASE64 = "bytes;base64,"  # starts the text of bytes that are not text themselves


@dataclass(frozen=True, slots=True)
class Converter:
    """Turns one annotation's objects into values with `dump`, and back with `load`. Both raise BadValue."""

    type: ValueType
    label: str  # differs where two annotations would read one value differently
    dump: Callable[[Any], Value]
    load: Callable[[Value], Any]
    item: Converter | None = None  # of a list
    takes_all: bool = False  # every value of its type will do
    exact: bool = False  # its values may hold an Exact, so they are only for Python's arguments and results
    mutable: bool = False  # what it loads can be changed in place
    equals_as_stored: bool = True  # equal values are stored alike, as Decimal's 9.5 and 9.50 are not
    sorts_as_stored: bool = True  # the stored values are in the same order as Python's
    rows: Rows | None = None  # if its values are the keys of an application's rows, which `load` reads


class Rows(NamedTuple):
    """Converts many of an application's rows at once."""

    keys_of: Callable[[Any], Sequence[Value] | None]  # of a query; None for anything else
    fetch: Callable[[Sequence[Value], Callable[[BadValue], Any]], list[Any]]  # the callable stands in for a missing one


Finish = Callable[[Sequence[Value], Converter], Any]  # takes a stored list, and the converter of its items


class NoValue(BadValue):
    """The stored value is empty, and the annotation does not allow None."""


class Gone(NoValue):
    """The row that a stored key names is not there, and the annotation does not allow None."""


class Items(Sequence[T], Generic[T]):
    """A list that cannot be changed. Its length, an item, a slice and passing it on cost the same at any length."""

    __slots__ = ("_item", "_loaded", "_positions", "_values")

    def __init__(self, values: Sequence[Value], item: Converter) -> None:
        self._values, self._item, self._positions = values, item, range(len(values))
        self._loaded: dict[int, T] = {}  # the mutable items given out so far, by position; slices share it

    def __len__(self) -> int:
        return len(self._positions)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Items[T]: ...
    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return self._load(self._positions[index], self._values[index])
        part = self._part(self._values[index])
        part._positions, part._loaded = self._positions[index], self._loaded
        return part

    def __iter__(self) -> Iterator[T]:
        return map(self._load, self._positions, self._values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Items | list | tuple) and len(self) == len(other) and list(self) == list(other)

    def __add__(self, other: Iterable[T]) -> list[T]:
        return [*self, *other]

    def __radd__(self, other: Iterable[T]) -> list[T]:
        return [*other, *self]

    def __repr__(self) -> str:
        return repr(list(self))

    def __getattr__(self, name: str) -> NoReturn:
        hint = " A stored list cannot be changed: take a slice, or copy it with `list(…)`."
        raise AttributeError(f"This list has no `{name}`.{hint if hasattr(list, name) else ''}")

    def copy(self) -> list[T]:
        return list(self)

    def stored_for(self, item: Converter) -> Sequence[Value] | None:
        """Returns the stored list, if it can stand for these items where `item` is expected."""
        own, positions = self._item, self._positions
        if own.type != item.type or not (item.takes_all or own.label == item.label):
            return None
        for position, loaded in self._loaded.items() if own.mutable else ():
            if position in positions and not is_unchanged(own, loaded, self._values[positions.index(position)]):
                return None
        return to_plain(self._values) if own.exact and not item.exact else self._values

    def _part(self, values: Sequence[Value]) -> Items[T]:
        return Items(values, self._item)

    def _load(self, position: int, value: Value) -> Any:
        if position in self._loaded:
            return self._loaded[position]
        try:
            loaded = self._item.load(value)
        except BadValue as error:
            raise BadValue(f"Item {position + 1}: {error}") from None
        if self._item.mutable:
            self._loaded[position] = loaded
        return loaded


def refuse(error: BadValue) -> NoReturn:
    raise error


def load_items(values: Sequence[Value], item: Converter) -> list[Any]:
    if item.rows:
        return item.rows.fetch(values, refuse)
    with suppress(BadValue):
        return list(map(item.load, values))
    return list(Items(values, item))  # slower, and says which item it is


def is_unchanged(item: Converter, loaded: Any, stored: Value) -> bool:
    """Returns whether an item would be stored as it was. `==` would miss a date's new zone, or True in place of 1."""
    try:
        now = repr(item.dump(loaded))
        return now == repr(stored) or now == repr(item.dump(item.load(stored)))
    except BadValue:
        return False


def mismatch(value: object, wanted: str) -> BadValue:
    value = list(value) if isinstance(value, Items) else value
    return BadValue(f"Expected {wanted}, but got {reprlib.repr(value)} ({type(value).__name__}).")


def empty(label: str) -> NoValue:
    return NoValue(f"It is empty, and is annotated `{label}`. Annotate it `{label} | None`, or give it a value.")


def optional(inner: Converter) -> Converter:
    nothing, dump = NO_LIST if inner.item else None, inner.dump

    def load(value: Value) -> Any:
        if value is None or (inner.item and value == NO_LIST):
            return None
        try:
            return inner.load(value)
        except NoValue as error:  # "" from JSON, where no empty text will do
            if inner.item and isinstance(error, Gone):  # it is an item that is missing, and not the list
                raise
            return None

    label = f"{inner.label} | None"
    rows = inner.rows
    if rows and not inner.item:
        fetch = rows.fetch
        rows = Rows(rows.keys_of, lambda keys, missing: fetch(keys, lambda error: None))
    return replace(
        inner, label=label, dump=lambda value: nothing if value is None else dump(value), load=load, rows=rows
    )


def bounded(inner: Converter) -> Converter:
    """Returns the converter for an outermost model, which refuses one that is too deep to store or holds itself."""

    def dump(model: Any) -> Value:
        with suppress(RecursionError):
            if not is_too_deep(value := inner.dump(model)):
                return value
        raise BadValue(TOO_DEEP)

    return replace(inner, dump=dump) if inner.type.kind is Kind.SHAPE else inner


def plain(inner: Converter) -> Converter:
    """Returns the converter for a thing's field, which holds only what the app file's types do."""
    return replace(inner, dump=lambda value: to_plain(inner.dump(value)), exact=False)


def listed(item: Converter, label: str, finish: Finish) -> Converter:
    """Returns the converter for a list. `finish` turns the stored list into what its annotation asks for."""

    def load(values: Value) -> Any:
        return finish(() if values is None or type(values) is Exact else values, item)

    dump = partial(dump_items, item)
    return Converter(list_of(item.type), f"{label}[{item.label}]", dump, load, item, exact=item.exact, rows=item.rows)


def dump_items(item: Converter, items: Any) -> Sequence[Value]:
    if isinstance(items, Items) and (stored := items.stored_for(item)) is not None:
        return stored
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise mismatch(items, f"a list of {item.label}")
    keys = item.rows.keys_of(items) if item.rows else None
    values, dump = list(keys or ()), item.dump
    for each in islice(items if keys is None else (), MAX_ITEMS + 1):
        try:
            values.append(dump(each))
        except BadValue as error:
            raise BadValue(f"Item {len(values) + 1}: {error}") from None
    if len(values) > MAX_ITEMS:
        raise BadValue(f"A list holds at most {MAX_ITEMS:,} items, and this one has more. Split it.")
    return tuple(values)


def _dump_int(number: Any) -> Value:
    if type(number) is not int:
        if isinstance(number, bool) or not isinstance(number, Integral):
            raise mismatch(number, "an int")
        number = int(number)
    return exact_int(number)


def _load_int(number: Value) -> Any:
    if type(number) is not float:
        return _present("int", number)
    if not number.is_integer():
        raise BadValue(f"{number} is not an int. Annotate it `float`, or round it.")
    return int(number)


def _dump_float(number: Any) -> float:
    if isinstance(number, float):
        if not math.isfinite(number):
            raise BadValue(f"A number must be finite, and this is {number}. For no number, use None.")
        return float(number)
    if isinstance(number, bool) or not isinstance(number, Integral):
        raise mismatch(number, "a float")
    return float(to_plain(_dump_int(number)))


def _load_float(number: Value) -> float:
    if float(given := _present("float", number)) != given:
        raise BadValue(f"A float would round {given}. Annotate it `int`.")
    return float(given)


def _dump_bool(answer: Any) -> bool:
    if not isinstance(answer, bool):
        raise mismatch(answer, "a bool")
    return answer


def _dump_str(text: Any) -> str | None:
    if type(text) is not str:
        if not isinstance(text, str):
            raise mismatch(text, "a str")
        text = str.__str__(text)  # a subclass, such as a StrEnum, as plain text
    return checked_text(text)


def _load_str(text: Value) -> str:
    return text if isinstance(text, str) else ""


def _dump_bytes(data: Any) -> Value:
    if not isinstance(data, bytes):
        raise mismatch(data, "bytes")
    if b"\0" not in data and not data.startswith(_BASE64.encode()):
        with suppress(UnicodeDecodeError):
            return checked_text(data.decode()) or EMPTY_TEXT
    return checked_text(_BASE64 + b64encode(data).decode())


def _load_bytes(value: Value) -> bytes:
    if not (text := _load_str(value)).startswith(_BASE64):
        return text.encode()
    try:
        return b64decode(text.removeprefix(_BASE64), validate=True)
    except ValueError:
        raise BadValue(f"What follows `{_BASE64}` is not base64. Encode the bytes again.") from None


def _dump_datetime(date: Any) -> Value:
    if not isinstance(date, datetime):
        raise mismatch(date, "a datetime")
    if (offset := date.utcoffset()) is None:
        raise BadValue(f"{date} has no time zone, so it names no moment. Give it one, as in `datetime.now(UTC)`.")
    if getattr(date, "nanosecond", 0):  # as pandas has
        raise BadValue(f"{date} has nanoseconds, which a datetime would lose. Round it to microseconds.")
    zone = date.tzinfo
    if not (isinstance(zone, ZoneInfo) and zone.key):  # only these have a name to store
        zone = timezone(offset) if offset else UTC
    date = datetime.combine(date.date(), date.time(), zone)
    try:
        date.astimezone(UTC)
    except OverflowError:
        raise BadValue(dates.OUT_OF_RANGE) from None
    return exact_date(date)


def _dump_timedelta(length: Any) -> Value:
    if not isinstance(length, timedelta):
        raise mismatch(length, "a timedelta")
    dates.interval(length / dates.MILLISECOND)  # refuses one that is too long
    return exact_interval(timedelta(length.days, length.seconds, length.microseconds))


def _present(label: str, value: Value) -> Any:
    if value is None:
        raise empty(label)
    return value.value if type(value) is Exact else value


# For arguments and results.
EXACT_SCALARS = {
    int: Converter(NUMBER, "int", _dump_int, _load_int, exact=True),
    float: Converter(NUMBER, "float", _dump_float, _load_float, exact=True),
    bool: Converter(YES_NO, "bool", _dump_bool, bool),
    str: Converter(TEXT, "str", lambda text: _dump_str(text) or EMPTY_TEXT, _load_str, exact=True),
    bytes: Converter(TEXT, "bytes", _dump_bytes, _load_bytes, exact=True, sorts_as_stored=False),
    datetime: Converter(DATE, "datetime", _dump_datetime, partial(_present, "datetime"), exact=True),
    timedelta: Converter(INTERVAL, "timedelta", _dump_timedelta, partial(_present, "timedelta"), exact=True),
}
# For things' fields and the app file's workflows.
INT, DATETIME, TIMEDELTA = (plain(EXACT_SCALARS[cls]) for cls in (int, datetime, timedelta))
STR, BOOL = Converter(TEXT, "str", _dump_str, _load_str), EXACT_SCALARS[bool]
SCALARS = {cls: plain(each) for cls, each in EXACT_SCALARS.items()} | {str: STR, bool: BOOL}
# For a number that has no annotation.
ANY_NUMBER = Converter(NUMBER, "number", _dump_float, lambda number: int(number) if number.is_integer() else number)


def length_of_time(length: Length) -> timedelta:
    """Returns the duration of a timedelta, a number of seconds, or text such as "2h"."""
    if isinstance(length, str):
        return dates.parse_duration(length)
    return dates.interval(length / dates.MILLISECOND if isinstance(length, timedelta) else _dump_float(length) * 1000)
