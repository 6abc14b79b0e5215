"""What the compiler takes and returns, and what a compiled expression needs in order to run."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from enum import StrEnum
from typing import Protocol

from treadle.errors import TreadleError
from treadle.values.types import Schema, Value, ValueType

THIS = "this"


class ExpressionError(TreadleError):
    """An expression that does not parse, or is not well typed. The message holds the fix."""


class Test(StrEnum):
    """How a constraint compares a field with its value."""

    __test__ = False  # not one of pytest's

    EQUAL = "="  # an empty value matches only empty fields; `no` also matches an empty yes/no
    NOT_EQUAL = "is not"  # exactly the things that EQUAL does not match
    LESS = "<"  # the four orderings match nothing where either side is empty
    AT_MOST = "<="
    GREATER = ">"
    AT_LEAST = ">="
    EMPTY = "is empty"  # these two ignore their value
    NOT_EMPTY = "is not empty"
    IN = "is in"
    NOT_IN = "is not in"
    CONTAINS = "contains"  # an item of a list field, or a case-sensitive part of a text; empty matches only empty
    NOT_CONTAINS = "doesn't contain"
    MATCHES = "matches"  # a regular expression of ours that Python and PostgreSQL read alike, for the Data API
    NOT_MATCHES = "doesn't match"


@dataclass(frozen=True, slots=True)
class Search:
    """The part of a search that is known when it is compiled. The constraints' values come when it runs."""

    type: str
    constraints: tuple[tuple[str, Test], ...] = ()
    order: tuple[tuple[str, bool], ...] = ()  # (field, descending); empty is lowest; ties stay in creation order
    backward: bool = False  # the whole order reversed, for `:last item`
    pick: str | None = None  # returns this field, which is not a list, in place of each thing
    ignores_empty: bool = False  # a constraint whose value is empty is left out, before the search reaches a context


class Context(Protocol):
    """What an expression reads. `values` holds every name in scope, under its binding's key."""

    values: dict[str, Value]
    now: datetime
    scheduled: datetime
    user: str | None

    def exists(self, type_name: str, thing: str) -> bool: ...

    def field(self, type_name: str, thing: str | None, name: str) -> Value:
        """Returns a thing's field; empty (`()` for a list) where the thing is empty or deleted."""

    def search(
        self, search: Search, values: Sequence[Value], skip: int = 0, limit: int | None = None
    ) -> tuple[Value, ...]:
        """Takes one value for each constraint. A deleted thing as a value, or too many matches, fails the run."""

    def aggregate(self, search: Search, values: Sequence[Value], function: str) -> Value:
        """Returns the `count` of the things, or the `sum`, `average`, `min` or `max` of the picked field."""

    def env(self, name: str) -> str | None: ...


@dataclass(frozen=True, slots=True)
class Binding:
    key: str  # in `Context.values`; a step's `as` name and `result of step N` share one
    type: ValueType
    from_python: bool = False  # a function's argument or result, so its value may hold an Exact

    @property
    def step(self) -> int | None:
        """The number of the step whose result it is."""
        return int(self.key[1:]) if self.key.startswith("#") else None


@dataclass(frozen=True, slots=True)
class Constant:
    value: Value
    type: ValueType


@dataclass(frozen=True, slots=True)
class Scope:
    """What an expression may name. `this`, `job`, `result of step 2` and `thing now` are names like any other."""

    schema: Schema
    names: Mapping[str, Binding] = field(default_factory=dict)
    constants: Mapping[str, Constant] = field(default_factory=dict)
    zone: tzinfo = UTC
    allow_env: bool = False


@dataclass(frozen=True, slots=True)
class Term:
    """A node of a typed expression, for analyses such as the proof that a loop ends.

    `op` is "literal" (a constant too; `detail` is the value), "name" (`detail` is the key), "env" (the name),
    "field" (the field's name), "search" (the `Search`; the operands are the constraints' values), "if", "list",
    "text" (a template), "plain" or "comparable" (its operand, which is Python's, as a value of its type), a source
    such as "current date/time", or an operator in its one canonical spelling:
    "+", "<=", "is", "is not", "is empty", "is not empty", "and", "or", "count", "first item", "item#",
    "items from#", "minus item" and so on, with the value that it applies to as the first operand.
    """

    op: str
    type: ValueType
    operands: tuple[Term, ...] = ()
    detail: Value = None

    def walk(self) -> list[Term]:
        return [self, *(term for operand in self.operands for term in operand.walk())]


@dataclass(frozen=True, slots=True)
class Expression:
    source: str
    term: Term
    evaluate: Callable[[Context], Value]  # raises RunFailure, and nothing else, for bad data
    reads: frozenset[str]  # the keys of `Context.values` that it needs from outside

    @property
    def type(self) -> ValueType:
        return self.term.type
