"""Turns nodes into expressions of the type that their place needs."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias, TypeVar, cast

from treadle.definition.compile.names import mentions
from treadle.definition.read import scalars
from treadle.definition.read.nodes import AlreadyReported, AppPath, Mistake, Node, Problems
from treadle.definition.read.traps import in_quotes
from treadle.errors import TreadleError, suggest
from treadle.expression.compiler import (
    compile_expression,
    compile_value,
    convert,
    list_expression,
    literal,
    record_expression,
)
from treadle.expression.model import Binding, Context, Expression, Scope
from treadle.expression.syntax.tokens import split_template
from treadle.values.convert import to_text
from treadle.values.types import DATE, EMPTY, Kind, Value, ValueType, record

T = TypeVar("T")

# Stands in for an expression with a reported mistake. An app that holds one is never handed out.
BROKEN = replace(literal(None, EMPTY), source="")

_BARE_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_NEEDS_NO_CONTEXT = ("literal", "text", "each as text", "list", "+", "-", "*", "/")


Holds: TypeAlias = Literal["expression", "value", "setting", "step"]  # a setting is known before anything runs


@dataclass(frozen=True)
class Place:
    """A node that can hold expressions, with what they may name and the type that it needs."""

    node: Node
    holds: Holds
    scope: Scope
    expected: ValueType | None


@dataclass(frozen=True)
class Compiler:
    """Compiles in one scope. `expression` and `value` report a mistake and return BROKEN, so checking continues."""

    scope: Scope
    problems: Problems
    lost: frozenset[str] = frozenset()  # names whose definition was refused: using one is no new mistake
    compiled: list[tuple[Node, Expression]] = field(default_factory=list)
    places: dict[AppPath, Place] | None = None  # filled in for the editor

    def naming(self, names: Mapping[str, Binding]) -> Compiler:
        return replace(self, scope=replace(self.scope, names={**self.scope.names, **names}))

    def losing(self, names: Iterable[str]) -> Compiler:
        return replace(self, lost=self.lost.union(names))

    def with_env(self) -> Compiler:
        return replace(self, scope=replace(self.scope, allow_env=True))

    def note(self, node: Node, holds: Holds, expected: ValueType | None = None) -> None:
        if self.places is not None:
            self.places.setdefault(node.path, Place(node, holds, self.scope, expected))

    def look_up(self, name: str, known: Mapping[str, T], node: Node, what: str) -> T:
        if name in known:
            return known[name]
        if name in self.lost:
            raise AlreadyReported
        raise Mistake(
            node if node.content == name else node.as_name(), f"`{name}` is not {what}. {suggest(name, known)}"
        )

    def expression(self, node: Node, expected: ValueType | None = None) -> Expression:
        self.note(node, "expression", expected)
        with self.problems.at(node), self.explaining(node):
            if node.text.startswith("${"):
                raise Mistake(node, "This key holds a bare expression. Remove the `${` and the `}`.")
            try:
                return self.keep(node, compile_expression(node.text, self.scope, expected))
            except TreadleError as error:
                if node.written.startswith('"') and node.text.replace(" ", "").isalnum():
                    fix = f"YAML drops the outer quotes: for text, write {in_quotes(node.written)}."
                    raise Mistake(node, f"{error} {fix}") from None
                if expected == DATE and _BARE_DATE.match(node.text):
                    raise Mistake(node, f'This key holds an expression. Write `date "{node.text}"`.') from None
                raise
        return BROKEN

    def optional(self, node: Node, key: str, expected: ValueType | None = None) -> Expression | None:
        return self.expression(node[key], expected) if key in node else None

    def value(self, node: Node, expected: ValueType | None) -> Expression:
        """Compiles a value. Without an expected type, a literal is text unless its node is typed by its spelling."""
        self.note(node, "value", expected)
        with self.problems.at(node), self.explaining(node):
            if isinstance(node.content, tuple):
                return self._list(node, expected)
            if isinstance(node.content, Mapping):
                return self._record(node, expected)
            if node.untyped and "${" not in node.text:
                written = literal(*scalars.untyped(node.text, node.quoted))
                if expected is None or written.type == EMPTY:
                    return written if expected is None else self.convert(written, expected)
            return self.keep(node, compile_value(node.text, self.scope, expected))
        return BROKEN

    def convert(self, expression: Expression, expected: ValueType) -> Expression:
        return convert(sound(expression), expected, zone=self.scope.zone)

    def list_of(self, items: Iterable[Expression], item_type: ValueType) -> Expression:
        return list_expression([self.convert(item, item_type) for item in items], item_type)

    def pieces(self, node: Node) -> Iterator[str | Expression]:
        """Yields text as written and the expressions between, each of its own type."""
        self.note(node, "value")
        for is_expression, piece in split_template(node.text):
            yield self.expression(replace(node.at(piece), content=piece, written="")) if is_expression else piece

    def fixed(self, node: Node, expected: ValueType) -> Value:
        """Returns a value that is known before anything runs."""
        self.note(node, "setting", expected)
        if isinstance(node.content, tuple) and expected.kind is Kind.LIST:
            return tuple(self.fixed(item, expected.single) for item in node.items)
        if isinstance(node.content, Mapping) and expected.kind is Kind.SHAPE:
            return {name: self.fixed(part, type_) for name, part, type_ in self._fields(node, expected)}
        return _known(sound(self.value(node, expected)), node)

    def setting(self, node: Node | None, parse: Callable[[str], T]) -> T | None:
        """Parses a literal in which constants may be inserted. Returns None where it is missing or a mistake."""
        if node is not None:
            self.note(node, "setting")
            with self.problems.at(node):
                pieces = [p if isinstance(p, str) else _known(sound(p), node) for p in self.pieces(node)]
                return parse("".join(to_text(piece, self.scope.zone) for piece in pieces))
        return None

    def settings(self, nodes: Iterable[Node], parse: Callable[[str], T]) -> frozenset[T]:
        return frozenset(filter(None, (self.setting(node, parse) for node in nodes)))

    def keep(self, node: Node, expression: Expression) -> Expression:
        self.compiled.append((node, expression))
        return expression

    @contextmanager
    def explaining(self, node: Node) -> Iterator[None]:
        try:
            yield
        except TreadleError:
            if isinstance(node.content, str) and mentions(node.content, self.lost):
                raise AlreadyReported from None
            # In text of several lines, find the line of each mistake.
            in_lines = isinstance(node.content, str) and "\n" in node.written and "${" in node.content
            if in_lines and any(piece is BROKEN for piece in list(self.pieces(node))):
                raise AlreadyReported from None
            raise

    def _list(self, node: Node, expected: ValueType | None) -> Expression:
        if expected is not None and expected.item is None:
            raise Mistake(node, f"YAML reads this as a list, but {expected} is needed. If it is text, quote it.")
        items = [self.value(item, expected and expected.item) for item in node.items]
        return self.list_of(items, expected.single if expected else common_type((sound(i).type for i in items), node))

    def _record(self, node: Node, expected: ValueType | None) -> Expression:
        if expected is None:
            values = {name: self.value(part, None) for name, part in node.entries.items()}
            shape = record({name: sound(value).type for name, value in values.items()}, node.path)
            return record_expression(values, shape, self.scope.schema)
        if expected.kind is not Kind.SHAPE:
            raise Mistake(node, f"YAML reads this as a map, but {expected} is needed. If it is text, quote it.")
        values = {name: self.value(part, type_) for name, part, type_ in self._fields(node, expected)}
        return record_expression({name: sound(value) for name, value in values.items()}, expected, self.scope.schema)

    def _fields(self, node: Node, shape: ValueType) -> Iterator[tuple[str, Node, ValueType]]:
        types = self.scope.schema.shape_fields(shape)
        for name, part in node.entries.items():
            yield name, part, self.look_up(name, types, part, f"a field of {shape}")


def sound(expression: Expression) -> Expression:
    """Returns the expression, or raises AlreadyReported for BROKEN, which has no type."""
    if expression is BROKEN:
        raise AlreadyReported
    return expression


def common_type(types: Iterable[ValueType], node: Node) -> ValueType:
    """Returns the type of a list's items, where its place does not say."""
    found = [type_ for type_ in dict.fromkeys(types) if type_ != EMPTY] or [EMPTY]
    if any(type_.kind is Kind.LIST for type_ in found):
        raise Mistake(node, "A list cannot hold lists. Write one flat list.")
    if len(found) > 1:
        raise Mistake(node, f"This list mixes {found[0]} and {found[1]}. For a list of text, quote each item.")
    return found[0]


def precomputed(expression: Expression) -> Expression:
    """Returns a literal for text and arithmetic made only of literals and constants, and any other as it is."""
    if all(term.op in _NEEDS_NO_CONTEXT for term in expression.term.walk()):
        return literal(expression.evaluate(cast(Context, None)), expression.type)
    return expression


def _known(expression: Expression, node: Node) -> Value:
    if (known := precomputed(expression)).term.op != "literal":
        raise Mistake(node, "This must be known before anything runs. Write a literal, or `${a_constant}`.")
    return known.term.detail
