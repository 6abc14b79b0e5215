"""Keeps track of the lists that a function is given, which are its own copies of stored ones."""

from collections.abc import Collection, Sequence
from functools import partial
from operator import is_
from typing import Any

from treadle.errors import RunFailure
from treadle.python.functions import Given
from treadle.python.types.converters import Converter, Items, is_unchanged
from treadle.store.codec import INLINE
from treadle.values.types import Value


class ReceivedLists(list[tuple[list[Any], Sequence[Value], Converter]]):
    """The long lists that a function was given, as they were then, each with its stored list and items' converter."""

    __slots__ = ()

    def add(self, items: list[Any], values: Sequence[Value], item: Converter) -> None:
        self.append((items.copy(), values, item))

    def by_reference(self, passed: Any) -> Any:
        """Returns a result or a `.given(…)`, with a view for each list that starts or ends one of these, unchanged."""
        if self and type(passed) is Given:
            arguments = {name: self.by_reference(each) for name, each in passed.arguments.items()}
            return Given(passed.name, arguments, passed.function)
        for items, values, item in self:
            if type(passed) is list and INLINE < len(passed) <= len(items):
                for part in (slice(-len(passed), None), slice(len(passed))):
                    is_same = all(map(is_, passed, items[part]))
                    if is_same and (not item.mutable or all(map(partial(is_unchanged, item), passed, values[part]))):
                        return Items(values[part], item)
        return passed


class FieldLists:
    """The lists that were read from things' fields, to notice an unsaved change such as `contact.tags.append(…)`."""

    __slots__ = ("_changed", "_read")

    def __init__(self) -> None:
        self._read: dict[str, dict[str, tuple[list[Any], list[Any]]]] = {}  # by field and thing, with what it held
        self._changed: set[str] = set()  # the fields of changed lists that a later read has replaced

    def add(self, thing: str, field: str, items: list[Any]) -> None:
        lists = self._read.setdefault(field, {})
        if thing in lists and lists[thing][0] != lists[thing][1]:
            self._changed.add(field)
        lists[thing] = items, items.copy()

    def saved(self, fields: Collection[str]) -> None:
        """Notes that the function writes these fields, and so does not rely on what it did to their lists."""
        self._changed.difference_update(fields)
        for field in fields:
            self._read.pop(field, None)

    def check(self) -> None:
        """Raises RunFailure if a list was changed and its field was not written afterwards."""
        for field, lists in self._read.items():
            if field in self._changed or any(items != before for items, before in lists.values()):
                raise RunFailure(
                    f"The function changed the list that it read from `{field}`, which does not change the thing. "
                    "Use `run.add`, `run.remove` or `run.change`, or copy the list with `list(…)` first."
                )
