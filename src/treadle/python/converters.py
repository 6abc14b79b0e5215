"""Between Python's objects and Treadle's values. What would not come back as it went in is refused."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from numbers import Integral
from typing import Any, Generic, NoReturn, TypeVar, overload

from treadle.errors import BadValue
from treadle.values import dates
from treadle.values.convert import checked_text
from treadle.values.lists import MAX_ITEMS
from treadle.values.types import DATE, INTERVAL, NUMBER, TEXT, YES_NO, Value, ValueType, list_of

T = TypeVar("T")

EXACT = 2**53


@dataclass(frozen=True, slots=True)
class Converter:
    """`dump` and `load` raise BadValue."""

    type: ValueType
    label: str  # differs where two annotations would read one value differently
    dump: Callable[[Any], Value]
    load: Callable[[Value], Any]
    item: Converter | None = None  # of a list
    takes_all: bool = False  # every value of its type will do


class Items(Sequence[T], Generic[T]):
    """A list that cannot be changed. Its length, an item, a slice and passing it on cost the same at any length."""

    __slots__ = ("_item", "_values")

    def __init__(self, values: Sequence[Value], item: Converter) -> None:
        self._values, self._item = values, item

    def __len__(self) -> int:
        return len(self._values)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Items[T]: ...
    def __getitem__(self, index: int | slice) -> Any:
        found = self._values[index]
        return Items(found, self._item) if isinstance(index, slice) else self._item.load(found)

    def __iter__(self) -> Iterator[T]:
        return map(self._item.load, self._values)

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


def mismatch(value: object, wanted: str) -> BadValue:
    return BadValue(f"Expected {wanted}, but got {reprlib.repr(value)} ({type(value).__name__}).")


def empty(label: str) -> BadValue:
    return BadValue(f"It is empty, and is annotated `{label}`. Annotate it `{label} | None`, or give it a value.")


def optional(inner: Converter) -> Converter:
    dump, load = inner.dump, inner.load
    return Converter(
        inner.type,
        f"{inner.label} | None",
        lambda value: None if value is None else dump(value),
        lambda value: None if value is None else load(value),
    )


def listed(item: Converter, label: str, finish: Callable[[Items[Any]], Any]) -> Converter:
    """`finish` makes of the stored list what its annotation asks for."""

    def load(values: Value) -> Any:
        return finish(Items(values or (), item))

    return Converter(list_of(item.type), f"{label}[{item.label}]", lambda items: dump_items(item, items), load, item)


def dump_items(item: Converter, items: Any) -> Sequence[Value]:
    if type(items) is Items and items._item.type == item.type and (item.takes_all or items._item.label == item.label):
        return items._values
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise mismatch(items, f"a list of {item.label}")
    values, dump = [], item.dump
    for each in islice(items, MAX_ITEMS + 1):
        try:
            values.append(dump(each))
        except BadValue as error:
            raise BadValue(f"Item {len(values) + 1}: {error}") from None
    if len(values) > MAX_ITEMS:
        raise BadValue(f"A list holds at most {MAX_ITEMS:,} items, and this one has more. Split it.")
    return tuple(values)


def _dump_int(number: Any) -> float:
    if type(number) is not int:
        if isinstance(number, bool) or not isinstance(number, Integral):
            raise mismatch(number, "an int")
        number = int(number)
    if -EXACT <= number <= EXACT:
        return float(number)
    raise BadValue("A number is a double, which holds no int past 2**53 exactly. Use `str` or `Decimal` for it.")


def _load_int(number: float | None) -> int:
    if number is None:
        raise empty("int")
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
    return _dump_int(number)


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


def _dump_datetime(date: Any) -> datetime:
    if not isinstance(date, datetime):
        raise mismatch(date, "a datetime")
    if date.utcoffset() is None:
        raise BadValue(f"{date} has no time zone, so it names no moment. Give it one, as in `datetime.now(UTC)`.")
    try:
        return dates.from_millis(dates.to_millis(date))
    except OverflowError:
        raise BadValue(dates.OUT_OF_RANGE) from None


def _dump_timedelta(length: Any) -> timedelta:
    if not isinstance(length, timedelta):
        raise mismatch(length, "a timedelta")
    return dates.interval(length / dates.MILLISECOND)


def _present(label: str) -> Callable[[Value], Any]:
    def load(value: Value) -> Any:
        if value is None:
            raise empty(label)
        return value

    return load


INT = Converter(NUMBER, "int", _dump_int, _load_int)
STR = Converter(TEXT, "str", _dump_str, lambda text: text or "")
BOOL = Converter(YES_NO, "bool", _dump_bool, bool)
DATETIME = Converter(DATE, "datetime", _dump_datetime, _present("datetime"))
TIMEDELTA = Converter(INTERVAL, "timedelta", _dump_timedelta, _present("timedelta"))
# For a number that has no annotation.
ANY_NUMBER = Converter(NUMBER, "number", _dump_float, lambda number: int(number) if number.is_integer() else number)
SCALARS = {
    int: INT,
    float: Converter(NUMBER, "float", _dump_float, _present("float")),
    bool: BOOL,
    str: STR,
    datetime: DATETIME,
    timedelta: TIMEDELTA,
}


def length_of_time(length: timedelta | str | float) -> timedelta:
    """From a timedelta, seconds, or text such as "2h"."""
    if isinstance(length, str):
        return dates.parse_duration(length)
    return _dump_timedelta(length) if isinstance(length, timedelta) else dates.interval(_dump_float(length) * 1000)
