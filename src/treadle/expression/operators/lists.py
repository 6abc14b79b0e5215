"""Operators on lists. Those that take one item or a window never walk the list, and the others walk it once."""

import secrets
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import tzinfo
from itertools import chain

from treadle.expression.operators.model import ITEM, LIST, PRINTABLE, Operator, Parameter
from treadle.values.arithmetic import average, product, total
from treadle.values.convert import join_text, to_text
from treadle.values.lists import ListView, check_length
from treadle.values.types import DATE, NUMBER, TEXT, YES_NO, Value, list_of

Items = Sequence[Value]

_COMPOUND = (dict, tuple, ListView)
_FAR = 2**53  # past any list's end, yet small enough for SQL


def identity(value: Value) -> Hashable:
    """Returns a form of a value that is equal where the values are, and can be in a set."""
    if type(value) not in _COMPOUND:  # 0.16 µs an item quicker than `isinstance` with an abstract base class
        return value  # type: ignore[no-any-return]
    if isinstance(value, dict):
        return frozenset((name, form) for name, item in value.items() if (form := identity(item)) is not None)
    return tuple(map(identity, value)) or None


def position(number: float | None) -> int:
    """Returns a place in a list, counted from 1; 0 is before the first."""
    return min(int(number), _FAR) if number and number > 0 else 0


def contains(items: Items, item: Value) -> bool:
    return identity(item) in map(identity, items) if type(item) in _COMPOUND else item in items


def contains_all(items: Items, others: Items) -> bool:
    return set(map(identity, items)).issuperset(map(identity, others))


def _item(items: Items, number: float | None) -> Value:
    return items[int(number) - 1] if number and 1 <= number < len(items) + 1 else None


def _plus_item(items: Items, item: Value) -> Items:
    if item is None or contains(items, item):
        return items
    check_length(len(items) + 1)
    return (*items, item)


def _minus_item(items: Items, item: Value) -> Items:
    wanted = identity(item)
    if items and identity(items[0]) == wanted:
        return items[1:]
    if _is_distinct(items) and items[-1] == wanted:
        return items[:-1]
    for index, candidate in enumerate(items):
        if identity(candidate) == wanted:
            return (*items[:index], *items[index + 1 :]) if index + 1 < len(items) else items[:index]
    return items


def _is_distinct(items: Items) -> bool:
    return type(items) is ListView and items.is_distinct


def _unique(items: Iterable[Value]) -> Items:
    first: dict[Hashable, Value] = {}
    for item in items:
        first.setdefault(identity(item), item)
    check_length(len(first))
    return tuple(first.values())


def _sifted(items: Items, others: Items, keep_shared: bool = True) -> Items:
    shared = set(map(identity, others))
    return tuple([item for item in items if (identity(item) in shared) is keep_shared])


def _minus_list(items: Items, others: Items) -> Items:
    if _is_distinct(items) and len(others) == 1 and others[0] in (items[0], items[-1]) and others[0] is not None:
        return _minus_item(items, others[0])
    # A loop that drops its first item each time goes on with a window, so that its list is stored once.
    if items and len(others) == 1 and type(first := others[0]) not in _COMPOUND:
        rest = items[1:]
        if items[0] == first and first not in iter(rest):
            return rest
    return _sifted(items, others, keep_shared=False)


def _join(zone: tzinfo, items: Items, separator: str | None) -> str:
    return join_text((to_text(item, zone) for item in items), separator or "")


def _summary(function: Callable[[list[Value]], Value]) -> Callable[[Items], Value]:
    """Skips empty entries, and returns empty where there are no others."""
    return lambda items: function(present) if (present := [item for item in items if item is not None]) else None


def _median(numbers: list[float]) -> float:
    numbers.sort()
    return average(numbers[(len(numbers) - 1) // 2 : len(numbers) // 2 + 1])


_POSITION, _ITEM, _OTHER = (Parameter("position", NUMBER),), (Parameter("item", ITEM),), (Parameter("list", LIST),)
_SEPARATOR = Parameter("separator", TEXT)
OPERATORS = (
    Operator("count", LIST, NUMBER, lambda items: float(len(items)), meaning="How many items it has."),
    Operator("first item", LIST, ITEM, lambda items: items[0] if items else None, meaning="Its first item."),
    Operator("last item", LIST, ITEM, lambda items: items[-1] if items else None, meaning="Its last item."),
    Operator(
        "random item",
        LIST,
        ITEM,
        lambda items: secrets.choice(items) if items else None,
        meaning="One item, chosen at random.",
    ),
    Operator("item#", LIST, ITEM, _item, _POSITION, meaning="The item at a position, counted from 1."),
    Operator(
        "items until#",
        LIST,
        LIST,
        lambda items, number: items[: position(number)],
        _POSITION,
        meaning="The items up to a position, and that one.",
    ),
    Operator(
        "items from#",
        LIST,
        LIST,
        lambda items, number: items[max(position(number) - 1, 0) :],
        _POSITION,
        meaning="The items from a position on.",
    ),
    Operator(
        "plus item", LIST, LIST, _plus_item, _ITEM, meaning="The list with one more item, unless it has it already."
    ),
    Operator("minus item", LIST, LIST, _minus_item, _ITEM, meaning="The list without the first occurrence of an item."),
    Operator("minus list", LIST, LIST, _minus_list, _OTHER, meaning="The items that are not in another list."),
    Operator("intersect with", LIST, LIST, _sifted, _OTHER, meaning="The items that are also in another list."),
    Operator(
        "merged with",
        LIST,
        LIST,
        lambda items, others: _unique(chain(items, others)),
        _OTHER,
        meaning="The items of both lists, each once.",
    ),
    Operator("unique elements", LIST, LIST, _unique, meaning="Each item once."),
    Operator(
        "filtered",
        LIST,
        LIST,
        None,
        (Parameter("condition", YES_NO, per_item=True),),
        meaning="The items that meet a condition, in which `this` is the item.",
    ),
    Operator("sorted", LIST, LIST, None, meaning="The items in order."),
    Operator("sorted by", LIST, LIST, None, meaning="The items in the order of a field."),
    Operator(
        "join with",
        list_of(PRINTABLE),
        TEXT,
        _join,
        (_SEPARATOR,),
        zoned=True,
        meaning="The items as one text, with a separator between them.",
    ),
    Operator(
        "format as text",
        LIST,
        TEXT,
        None,
        (Parameter("content", TEXT, prints=True, per_item=True), _SEPARATOR),
        aliases=("formatted as text",),
        meaning="A text for each item, `this`, with a separator between them.",
    ),
    Operator("sum", list_of(NUMBER), NUMBER, _summary(total), meaning="All the numbers added up."),
    Operator("product", list_of(NUMBER), NUMBER, _summary(product), meaning="All the numbers multiplied."),
    Operator("average", list_of(NUMBER), NUMBER, _summary(average), meaning="The mean of the numbers."),
    Operator("median", list_of(NUMBER), NUMBER, _summary(_median), meaning="The middle one of the numbers."),
    *(Operator("min", list_of(type_), type_, _summary(min), meaning="The lowest item.") for type_ in (NUMBER, DATE)),
    *(Operator("max", list_of(type_), type_, _summary(max), meaning="The highest item.") for type_ in (NUMBER, DATE)),
)
