"""Gives a transaction function its long lists as views, and runs it again with real lists if a view will not do.

Copying the list for each run would make a loop over it quadratic. A subclass of `list` that fills itself late is no
way out, since C code such as orjson's would read it as empty.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from treadle.engine.stretch import FunctionFailure, Stretch
from treadle.python.converters import Converter, Items
from treadle.store.codec import INLINE
from treadle.values.lists import ListView
from treadle.values.types import Value

T = TypeVar("T")


@dataclass(slots=True)
class _Attempt:
    with_views: bool
    needs_lists: bool = False


class _Current(threading.local):
    attempt: _Attempt | None = None


_current = _Current()


class _ListItems(Items[T]):
    """A view that passes for a list, and notes when it is used in a way that only a list gets right."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return list

    def __getattr__(self, name: str) -> NoReturn:
        if hasattr(list, name):
            _ask_for_lists()
        super().__getattr__(name)

    def __repr__(self) -> str:
        _ask_for_lists()  # `json.dumps(items, default=str)` would write this text in place of an array
        return super().__repr__()

    def __reduce__(self) -> tuple[Any, ...]:
        _ask_for_lists()
        return list, (list(self),)


def is_long(value: Value) -> bool:
    """Returns whether it is a list that is stored by reference or will be, or a part of one."""
    return type(value) is ListView or (type(value) is tuple and len(value) > INLINE)


def as_list(values: Sequence[Value], item: Converter) -> Any:
    """Returns what a parameter or result that is annotated `list[T]` gets."""
    if (attempt := _current.attempt) and attempt.with_views and is_long(values):
        return _ListItems(values, item)
    return list(Items(values, item))


def as_sequence(values: Sequence[Value], item: Converter) -> Any:
    """Returns what one that is annotated `Sequence[T]` gets."""
    items: Items[Any] = Items(values, item)
    attempt = _current.attempt
    return list(items) if attempt and not attempt.with_views else items


def with_views_first(stretch: Stretch, transact: Callable[[], T]) -> T:
    """Returns what `transact` gives with views or, if it asks for a list or fails, what it gives with lists."""
    outer, effects, traced, mark = _current.attempt, len(stretch.effects), len(stretch.trace), stretch.tx.mark()
    attempt = _current.attempt = _Attempt(with_views=True)
    try:
        with suppress(FunctionFailure):  # a view may be the cause, as it is of a TypeError from `json.dumps`
            result = transact()
            if not attempt.needs_lists:
                stretch.tx.keep(mark)
                return result
        stretch.tx.undo(mark)
        del stretch.effects[effects:], stretch.trace[traced:]
        attempt.with_views = False
        return transact()
    finally:
        _current.attempt = outer


def _ask_for_lists() -> None:
    if _current.attempt:
        _current.attempt.needs_lists = True
