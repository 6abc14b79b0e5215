"""Long `list[T]` arguments and fields, which a loop goes through without copying or storing them again.

A transaction function that could not tell the difference gets a view, so that its loop is linear. Any other function
gets a list, and that list or its tail is recognised when the function passes it on.
"""

import linecache
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache, partial
from types import CodeType
from typing import Any, NoReturn

from treadle.errors import BadValue
from treadle.python.binding.tables import View
from treadle.python.functions import Function
from treadle.python.runtime.list_uses import Slices, slices_for, slices_for_field
from treadle.python.types.converters import Converter, Items, load_items
from treadle.store.codec import INLINE, ReadChunk
from treadle.values.lists import CHUNK, ListView
from treadle.values.types import Kind, Value

MOST_CHUNKS = 256  # that a parameter keeps loaded between runs

Refuse = Callable[[Exception], NoReturn]  # ends the run over an item that cannot be loaded


def is_long(value: Value) -> bool:
    """Returns whether it is a list that is stored by reference, or will be."""
    return type(value) in (ListView, tuple) and len(value) > INLINE


class _View(Items[Any]):
    """Stands for a list in the uses that `slices_for` allows."""

    __slots__ = ("_refuse", "_slices")

    def __init__(self, values: Sequence[Value], item: Converter, slices: Slices, refuse: Refuse) -> None:
        super().__init__(values, item)
        self._slices, self._refuse = slices, refuse

    def __getitem__(self, index: Any) -> Any:
        try:
            found = super().__getitem__(index)
        except (IndexError, TypeError):
            pass
        else:
            return list(found) if type(index) is slice and not self._slices.include(index) else found
        return [][index]  # raises a list's own error

    def _part(self, values: Sequence[Value]) -> Items[Any]:
        return _View(values, self._item, self._slices, self._refuse)

    def _load(self, position: int, value: Value) -> Any:
        try:
            return self._loaded.setdefault(position, super()._load(position, value))  # for `items[0] is items[0]`
        except Exception as error:
            self._refuse(error)


class ListParameter:
    """Loads the long arguments of one `list[T]` parameter."""

    def __init__(self, function: Function[..., Any], name: str, item: Converter) -> None:
        self._body, self._lines, self._name, self.item = function.body, _source(function), name, item
        self._chunk = lru_cache(MOST_CHUNKS)(self._load_chunk)

    @cached_property
    def _slices(self) -> Slices | None:
        return slices_for(self._body, self._lines, self._name)

    def view(self, values: Sequence[Value], refuse: Refuse) -> Sequence[Any] | None:
        """Returns a view, or None if the function could tell it from a list."""
        return self._slices and _View(values, self.item, self._slices, refuse)

    def load(self, values: Sequence[Value]) -> list[Any]:
        """Returns a new list. Runs share the items that cannot be changed, so those are loaded once."""
        if type(values) is ListView and not self.item.mutable and self.item.type.kind is not Kind.THING:
            with suppress(BadValue):  # the item may lie outside this part of the list
                items: list[Any] = []
                for first in range(values.start - values.start % CHUNK, values.stop, CHUNK):
                    chunk = self._chunk(values.read, values.list_id, first // CHUNK)
                    items += chunk[max(values.start - first, 0) : values.stop - first]
                return items
        return load_items(values, self.item)

    def _load_chunk(self, read: ReadChunk, list_id: int, number: int) -> list[Any]:
        return load_items(read(list_id, number), self.item)


class FieldViews:
    """Gives a transaction function views of things' long list fields, where it could not tell them from lists."""

    def __init__(self, function: Function[..., Any]) -> None:
        self._code = getattr(function.body, "__code__", False)
        self._slices = cache(partial(slices_for_field, function.body, _source(function)))

    def to(self, reader: CodeType | None) -> View | None:
        """Returns what makes the views, unless it is other code that reads the field."""
        return self._view if reader is self._code else None

    def _view(self, attribute: str, values: ListView, item: Converter) -> Sequence[Any] | None:
        def refuse(error: Exception) -> NoReturn:
            raise BadValue(f"The list field `{attribute}`: {error}") if isinstance(error, BadValue) else error

        slices = self._slices(attribute)
        return slices and _View(values, item, slices, refuse)


def _source(function: Function[..., Any]) -> list[str]:
    """Returns the lines of a transaction function's file. Call it early, before a deploy replaces the file."""
    code = None if function.is_call else getattr(function.body, "__code__", None)
    return linecache.getlines(code.co_filename) if code else []
