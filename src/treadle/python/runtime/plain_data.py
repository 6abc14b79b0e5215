"""Tells what only computes or holds data from what could have an effect. In doubt, it could."""

import contextlib
import dataclasses
import inspect
import sys
import sysconfig
import time
import typing
from collections.abc import Iterator, Mapping
from datetime import date, datetime, timedelta, timezone
from datetime import time as time_of_day
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from re import Pattern
from types import BuiltinFunctionType, FunctionType, MemberDescriptorType, NoneType, UnionType
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from treadle.python.functions import Given, batches, each
from treadle.python.things import Thing, User, declared_fields

_COMPUTING = """
    abc base64 binascii bisect builtins collections collections.abc copy dataclasses datetime decimal enum fractions
    functools hashlib hmac html itertools json math operator re secrets string textwrap typing unicodedata
    urllib.parse uuid zlib zoneinfo
""".split()  # noqa: SIM905
_PYDANTIC = ("annotated_types", "pydantic.main", "pydantic.networks", "pydantic._internal._model_construction")
_REACHING_OUT = "__build_class__ __import__ breakpoint delattr eval exec exit input print quit setattr".split()  # noqa: SIM905
_HARMLESS = (
    *(each, batches, Given, Thing, User, time.time, time.monotonic, time.perf_counter, contextlib.suppress),
    *(Any, typing.Union, typing.Literal, UnionType, ...),
)
_CONSTANTS = frozenset(
    {NoneType, bool, int, float, str, bytes, range, Decimal, Fraction, Pattern, UUID}
    | {date, datetime, time_of_day, timedelta, timezone, ZoneInfo}
)
_BOOKKEEPING = ("_abc_impl", "_fields", "_place", "model_config")  # what libraries keep on a class
_NO_DEFAULT = "PydanticUndefinedType"
_STANDARD = sysconfig.get_path("stdlib")


class PlainData:
    """Judges each class once. `things` are the app's, which an annotation may name."""

    def __init__(self, things: Mapping[str, type[Thing]]) -> None:
        self._things = things
        self._judged: dict[type, bool] = {}

    def includes(self, real: Any) -> bool:
        """Returns whether neither this object or annotation, nor any that it leads to, has a user's code or state."""
        if type(real) in _CONSTANTS:
            return True
        if not isinstance(real, type):
            return self._walk(real, set())
        if real not in self._judged:
            self._judged[real] = self._walk(real, set())
        return self._judged[real]

    def _walk(self, real: Any, seen: set[type]) -> bool:
        if type(real) in _CONSTANTS or any(real is each for each in _HARMLESS):
            return True
        if isinstance(real, type):
            if real in seen or _is_of_library(real):
                return True
            seen.add(real)
        elif isinstance(real, FunctionType | BuiltinFunctionType):
            return _is_of_library(real)
        try:
            return all(self._walk(part, seen) for part in self._parts(real))
        except (NameError, TypeError):  # an annotation cannot be read, or it is an object of another kind
            return False

    def _parts(self, real: Any) -> Iterator[Any]:
        kind = type(real)
        if origin := typing.get_origin(real):
            yield from (origin, *typing.get_args(real))
        elif kind in (tuple, frozenset):
            yield from real
        elif kind is typing.NewType:
            yield real.__supertype__
        elif issubclass(kind, Thing | Enum):
            yield kind
        elif issubclass(kind, type):
            yield from (kind, *real.__bases__, *_attributes(real))
            if "__pydantic_fields__" not in vars(real):  # which have their annotations
                hints = typing.get_type_hints(real, localns=self._things, include_extras=True)
                yield from (hint for hint in hints.values() if typing.get_origin(hint) is not typing.ClassVar)
        elif kind.__module__ == "annotated_types" or kind.__name__ == "_PydanticGeneralMetadata":  # a constraint
            yield from (getattr(real, name) for name in getattr(real, "__dataclass_fields__", ()))
        elif kind is dataclasses.Field or kind.__module__ == "pydantic.fields":
            if real.default_factory is not dataclasses.MISSING:
                yield real.default_factory
            if real.default not in (dataclasses.MISSING, [], {}) and type(real.default).__name__ != _NO_DEFAULT:
                yield real.default
            yield from () if kind is dataclasses.Field else (real.annotation, *real.metadata)
        else:
            raise TypeError


def _attributes(cls: type) -> Iterator[Any]:
    """Yields what the class's author has put in it."""
    own = vars(cls)
    members = own.get("_member_map_", {})
    yield from (member.value for member in members.values())
    yield from (own.get("__dataclass_fields__") or own.get("__pydantic_fields__") or {}).values()
    yield own.get("model_config", {}).get("json_encoders")
    known = {*members, *_BOOKKEEPING, *(declared_fields(cls) if issubclass(cls, Thing) else ())}
    for name, value in own.items():
        if name[0] == name[-1] == "_":  # Python's own, unless it is a method that the author wrote
            method = getattr(value, "__func__", value)
            code = getattr(inspect.unwrap(method), "__code__", None) if callable(method) else None
            if code and not code.co_qualname.startswith("__create_fn__") and not name.startswith("__annotate"):
                yield method
        elif name not in known and type(value) is not MemberDescriptorType:
            yield value


def _is_of_library(real: Any) -> bool:
    """Returns whether a class or function is from a module that only computes, and not from one with the same name."""
    name = real.__globals__.get("__name__") if type(real) is FunctionType else real.__module__
    if name in _PYDANTIC:
        return True
    is_standard = getattr(sys.modules.get(name or ""), "__file__", _STANDARD).startswith(_STANDARD)
    return is_standard and (name or "").lstrip("_") in _COMPUTING and real.__name__ not in _REACHING_OUT
