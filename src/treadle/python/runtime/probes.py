"""Probes a transaction function, without repeating anything that it does besides using its `run`.

The only code of a user's that a probe runs is copies of functions, in which each global or enclosed name has a
stand-in. Plain data stands for itself, a container is copied, and printing and logging do nothing. Anything else is an
object with no attributes, so the probe ends where the function would first use it. A copy handles no exception, assigns
to no attribute, imports nothing new, and is stopped if it loops for long.
"""

import builtins
import copy
import dis
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from types import CellType, CodeType, FrameType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, TypeVar

from treadle.engine.state.reader import Reader
from treadle.python.binding.bindings import Bindings
from treadle.python.data import DataAccess, DataMethods
from treadle.python.functions import Function
from treadle.python.runtime.plain_data import PlainData
from treadle.python.things import Thing, User, declared_fields
from treadle.store.data.probes import Unread

T = TypeVar("T")

MOST_LINES = 20_000  # that one probe may execute
MOST_COPIED = 10_000  # items of a container


def _nothing(*arguments: Any, **options: Any) -> None:
    pass


class ProbeAccess(DataAccess):
    __slots__ = ("_bindings", "_plain", "reader")

    def __init__(self, reader: Reader, bindings: Bindings, plain: PlainData) -> None:
        self.reader, self._bindings, self._plain = reader, bindings, plain

    def write(self, work: Callable[..., T], *arguments: Any) -> T:
        return work(self.reader, self._bindings, *arguments)

    read = write

    def field(self, cls: type[Thing], id: str, name: str, by: CodeType | None = None) -> Any:
        value = super().field(cls, id, name)
        # A declared field's annotation has been judged with its class.
        if name in declared_fields(cls) or self._plain.includes(tuple(value) if type(value) is list else value):
            return value
        raise Unread


class ProbeRun(DataMethods):
    """A `Run` that has only things. A probe ends at what it lacks, such as `connection`."""

    schedule = cancel = email = log = progress = advance = _nothing
    id, job = "run-0", "job-0"

    def __init__(self, access: ProbeAccess) -> None:
        super().__init__(access)
        self._user = access.reader.user
        self.now: datetime = access.reader.now
        self.due: datetime = access.reader.scheduled

    @property
    def user(self) -> User | None:
        return self.get(User, self._user) if self._user else None


class StandIns:
    """Makes each object's stand-in once, and calls the copies of functions."""

    def __init__(self, plain: PlainData) -> None:
        self._plain = plain
        self._made: dict[int, tuple[object, Any]] = {}
        self._builtins: dict[str, Any] = {"__import__": self._imported}
        self._may_loop, self._lines = False, 0

    def call(self, function: Any, /, *arguments: Any, **named: Any) -> Any:
        outer, self._lines = sys.gettrace(), 0
        try:
            if self._may_loop:
                sys.settrace(self._count)
            return self._of(function)(*arguments, **named)
        finally:
            if self._may_loop:
                sys.settrace(outer)

    def _count(self, frame: FrameType, event: str, argument: Any) -> Any:
        if frame.f_builtins is not self._builtins:  # it is no copy
            return None
        self._lines += 1
        if self._lines > MOST_LINES:
            raise Unread
        return self._count

    def _imported(self, name: str, names: Any = None, local_names: Any = None, parts: Any = (), level: int = 0) -> Any:
        if level:
            raise Unread
        return self._of(sys.modules[name if parts else name.partition(".")[0]])

    def _of(self, real: Any) -> Any:
        if id(real) not in self._made:
            self._made[id(real)] = (real, object())  # for what holds or calls itself
            self._made[id(real)] = (real, self._make(real))
        return self._made[id(real)][1]

    def _make(self, real: Any) -> Any:
        kind = type(real)
        if kind is ModuleType:
            return _Module(real, self._of)
        if kind in (list, tuple, set, frozenset, dict):
            return kind(map(self._of, real.items() if kind is dict else real)) if len(real) <= MOST_COPIED else object()
        if self._plain.includes(real):
            return real
        if kind is FunctionType:
            return self._function(real)
        if issubclass(kind, Function):
            function = copy.copy(real)
            function.body = self._of(real.body)
            return function
        if issubclass(kind, logging.Logger):
            return SimpleNamespace(**dict.fromkeys(("debug", "info", "warning", "error", "log"), _nothing))
        return _nothing if real is print else object()

    def _function(self, real: FunctionType) -> object:
        code, operations = _without_handlers(real.__code__)
        if not operations.isdisjoint(("STORE_ATTR", "DELETE_ATTR")):
            return object()
        if any("BACKWARD" in name or name == "MAKE_FUNCTION" for name in operations):
            self._may_loop = True
            sys.settrace(self._count)
        names: dict[str, Any] = {"__builtins__": self._builtins}
        for name in _names(code):
            if name in real.__globals__:
                names.setdefault(name, self._of(real.__globals__[name]))
            elif name in vars(builtins):
                self._builtins.setdefault(name, self._of(vars(builtins)[name]))
        cells = tuple(CellType() for _ in real.__closure__ or ())
        for cell, original in zip(cells, real.__closure__ or (), strict=True):
            with suppress(ValueError):  # it is empty
                cell.cell_contents = self._of(original.cell_contents)
        made = FunctionType(code, names, real.__name__, self._of(real.__defaults__), cells)
        made.__kwdefaults__ = self._of(real.__kwdefaults__)
        return made


class _Module:
    def __init__(self, real: ModuleType, stand_in: Callable[[Any], Any]) -> None:
        self.__real, self.__stand_in = real, stand_in

    def __getattr__(self, name: str) -> Any:
        return self.__stand_in(vars(self.__real)[name])


@lru_cache(maxsize=256)
def _without_handlers(code: CodeType) -> tuple[CodeType, frozenset[str]]:
    """Returns the code with no `except`, `finally` or `with` to stop an exception, and the operations in it."""
    operations, constants = {each.opname for each in dis.get_instructions(code)}, list(code.co_consts)
    for place, constant in enumerate(constants):
        if isinstance(constant, CodeType):
            constants[place], more = _without_handlers(constant)
            operations |= more
    return code.replace(co_consts=tuple(constants), co_exceptiontable=b""), frozenset(operations)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
