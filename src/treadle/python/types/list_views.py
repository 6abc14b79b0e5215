"""Passes long lists to a transaction function as views, and runs it again with real lists if a view will not do.

Copying the list for each run would make a loop over it quadratic. A subclass of `list` that fills itself late is no
way out, since C code such as orjson's would read it as empty.
"""

import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn, TypeVar

from treadle.engine.execute.context import FunctionFailure, RunContext
from treadle.python.types.converters import Converter, Items
from treadle.store.codec import INLINE
from treadle.values.lists import ListView
from treadle.values.types import Value

T = TypeVar("T")


class _Attempt(threading.local):
    with_views = False
    needs_lists = False


_attempt = _Attempt()


class _ListItems(Items[T]):
    """A view that passes for a list, and notes when it is used in a way that only a list gets right."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        if sys._getframe(1).f_globals.get("__name__") == "json.encoder":  # for its TypeError, which may be caught
            _attempt.needs_lists = True
        return list

    def __getitem__(self, index: Any) -> Any:
        """Returns a slice of up to half as a real list, so that logging or encoding it does not copy the rest."""
        found = super().__getitem__(index)
        return list(found) if type(index) is slice and len(found) * 2 <= len(self) else found

    def __getattr__(self, name: str) -> NoReturn:
        _attempt.needs_lists |= hasattr(list, name)
        super().__getattr__(name)

    def __repr__(self) -> str:
        _attempt.needs_lists = True  # `json.dumps(items, default=str)` would write this text in place of an array
        return super().__repr__()

    def __reduce__(self) -> tuple[Any, ...]:
        _attempt.needs_lists = True
        return list, (list(self),)

    def _refuse(self, *arguments: Any) -> NoReturn:
        _attempt.needs_lists = True
        raise TypeError("A stored list cannot be used in this way. Copy it with `list(…)`.")

    __setitem__ = __delitem__ = __iadd__ = __mul__ = __rmul__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse


def is_long(value: Value) -> bool:
    """Returns whether it is a list that is stored by reference, or will be."""
    return type(value) in (ListView, tuple) and len(value) > INLINE


def as_list(values: Sequence[Value], item: Converter) -> Any:
    """Returns what a parameter or result that is annotated `list[T]` gets."""
    return _ListItems(values, item) if _attempt.with_views and is_long(values) else list(Items(values, item))


def with_views_first(context: RunContext, transact: Callable[[], T]) -> T:
    """Runs `transact` with views and, if it asks for a list or fails, again with lists. Returns its result."""
    effects, traced, mark = len(context.effects), len(context.trace), context.tx.savepoint()
    _attempt.with_views, _attempt.needs_lists = True, False
    try:
        with suppress(FunctionFailure):  # a view may be the cause, as it is of a TypeError from orjson
            result = transact()
            if not _attempt.needs_lists:
                context.tx.release(mark)
                return result
    finally:
        _attempt.with_views = False
    context.tx.rollback_to(mark)
    del context.effects[effects:], context.trace[traced:]
    return transact()


def within_attempt(transact: Callable[[], T]) -> T:
    """Runs a function that another one uses inline. Only the outermost is ever run again.

    Undoing the inner one alone would close the connection that the outer one holds.
    """
    try:
        return transact()
    except FunctionFailure:  # which the outer one may catch
        _attempt.needs_lists = True
        raise
