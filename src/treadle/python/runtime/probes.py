"""Probes a transaction function, without repeating anything that it does besides using its `run`.

The probe runs a copy of the function, in which each global or enclosed name has a stand-in. What only computes stands
for itself, a container is copied, and printing and logging do nothing. Anything else is an object with no attributes,
so the probe ends where the function would first use it.
"""

import builtins
import copy
import dataclasses
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from enum import Enum
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

from treadle.engine.state.reader import Reader
from treadle.python.binding.bindings import Bindings
from treadle.python.data import DataAccess, DataMethods
from treadle.python.functions import Function, batches, each
from treadle.python.things import Thing, User

T = TypeVar("T")

_COMPUTING = """
    base64 binascii bisect builtins calendar collections contextlib copy dataclasses datetime decimal fractions
    functools hashlib hmac html itertools json math operator re secrets statistics string textwrap typing unicodedata
    urllib.parse uuid zlib zoneinfo
""".split()  # noqa: SIM905
_CONSTANTS = ("builtins", "datetime", "decimal", "fractions", "re", "uuid", "zoneinfo")  # modules of hashable values
_REACHING_OUT = ("breakpoint", "eval", "exec", "exit", "input", "open", "quit")
_HARMLESS = (each, batches, time.time, time.monotonic, time.perf_counter)
_SILENT = logging.Logger("treadle.probe")
_SILENT.disabled = True


def _nothing(*arguments: Any, **options: Any) -> None:
    pass


class ProbeAccess(DataAccess):
    __slots__ = ("bindings", "reader")

    def __init__(self, reader: Reader, bindings: Bindings) -> None:
        self.reader, self.bindings = reader, bindings

    def write(self, work: Callable[..., T], *arguments: Any) -> T:
        return work(self.reader, self.bindings, *arguments)

    read = write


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
    """Makes each object's stand-in once."""

    def __init__(self) -> None:
        self._made: dict[int, tuple[object, Any]] = {}
        self._builtins = {name: value for name, value in vars(builtins).items() if name not in _REACHING_OUT}
        self._builtins |= {"print": _nothing, "__import__": lambda *given: self.of(__import__(*given))}

    def of(self, real: Any) -> Any:
        if id(real) not in self._made:
            self._made[id(real)] = (real, object())  # for a container that holds itself
            self._made[id(real)] = (real, self._make(real))
        return self._made[id(real)][1]

    def _make(self, real: Any) -> Any:
        kind = type(real)
        if kind is ModuleType:
            return real if real.__name__ in _COMPUTING else _Module(real, self)
        if kind in (list, tuple, set, frozenset):
            return kind(item if type(item) in (str, int, float) else self.of(item) for item in real)
        if kind is dict:
            return {key: value if type(value) in (str, int, float) else self.of(value) for key, value in real.items()}
        if _only_computes(real):
            return real
        if kind is FunctionType:
            return self._function(real)
        if issubclass(kind, Function):
            function = copy.copy(real)
            function.body = self.of(real.body)
            return function
        return _SILENT if issubclass(kind, logging.Logger) else object()

    def _function(self, real: FunctionType) -> FunctionType:
        names, cells = {"__builtins__": self._builtins}, tuple(CellType() for _ in real.__closure__ or ())
        made = FunctionType(real.__code__, names, real.__name__, self.of(real.__defaults__), cells)
        self._made[id(real)] = (real, made)  # for a function that calls itself
        made.__kwdefaults__ = self.of(real.__kwdefaults__)
        names |= {name: self.of(real.__globals__[name]) for name in _names(real.__code__) if name in real.__globals__}
        for cell, original in zip(cells, real.__closure__ or (), strict=True):
            with suppress(ValueError):  # it is empty
                cell.cell_contents = self.of(original.cell_contents)
        return made


class _Module:
    def __init__(self, real: ModuleType, stand_ins: StandIns) -> None:
        self._real, self._stand_ins = real, stand_ins

    def __getattr__(self, name: str) -> Any:
        return self._stand_ins.of(vars(self._real)[name])


def _only_computes(real: Any) -> bool:
    kind = type(real)
    if issubclass(kind, type):
        model = getattr(sys.modules.get("pydantic.main"), "BaseModel", Thing)
        if issubclass(real, (Thing, Enum, Exception, tuple, model)) or dataclasses.is_dataclass(real):
            return True
    if issubclass(kind, type) or kind in (FunctionType, type(len)):
        module = (real.__module__ or "").lstrip("_")
        is_known = module in _COMPUTING or module.partition(".")[0] in _COMPUTING
        return real in _HARMLESS or (is_known and real is not print and real.__name__ not in _REACHING_OUT)
    is_value = (
        kind.__module__ in _CONSTANTS
        and getattr(kind, "__hash__", None) not in (None, object.__hash__)
        and not callable(real)
    )
    return real is None or is_value or issubclass(kind, Thing | Enum)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
