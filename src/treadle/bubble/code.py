"""Pieces of Treadle's expressions, typed, and put together with every grouping explicit."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from treadle.bubble.gaps import Gap
from treadle.bubble.names import spelled
from treadle.expression.syntax.parser import MAX_SOURCE
from treadle.expression.terms import fits, named, printable
from treadle.values.convert import to_json
from treadle.values.types import EMPTY, NUMBER, TEXT, YES_NO, Kind, ValueType, list_of

# How an expression is joined at its top. A chain of `'s` and `:` needs parentheses nowhere.
CHAIN, SUM, PRODUCT, COMPARISON, AND, OR, CHOICE = "chain", "+", "*", "is", "and", "or", "if"

_STANDS_IN = {
    CHAIN: (CHAIN,),
    SUM: (CHAIN,),
    PRODUCT: (CHAIN,),
    COMPARISON: (CHAIN, SUM, PRODUCT),
    AND: (CHAIN, COMPARISON),
    OR: (CHAIN, COMPARISON),
}
_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t", '"': '\\"', "\\": "\\\\"}
_TO_ESCAPE = re.compile(r'[\n\r\t"]|\\(?![^nrt"\\\n\r\t\u201c-\u201e])')  # any other backslash stays as it is
_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"')
_FIXED = re.compile(r"(?:env \w+|app_is_test|app_version|formatted as text|append|is|not|yes|no|[ :(),])*+")


@dataclass(frozen=True, slots=True)
class Code:
    """A typed piece of a Treadle expression, as source text."""

    text: str
    type: ValueType
    top: str = CHAIN
    literal: str | float | bool | None = None
    pieces: tuple[str | Code, ...] = ()  # of a text with values inserted
    name: str = ""  # of the parameter or field that it reads
    before: Code | None = None  # what its last operator applies to
    arguments: tuple[Code, ...] = ()  # of that operator

    def __post_init__(self) -> None:
        is_text = any(each and (each.pieces or each.literal is not None) for each in (self, self.before))
        if len(self.text) > MAX_SOURCE and not is_text:  # a text is written by its pieces
            raise Gap(f"An expression has at most {MAX_SOURCE:,} characters, and this one would have more.")

    @property
    def texts(self) -> list[str]:
        """Returns the literal texts in it, which hint at what its value may hold."""
        plain = {escape: sign for sign, escape in _ESCAPES.items()}
        return [re.sub(r"\\.", lambda one: plain.get(one[0], one[0]), text) for text in _STRING.findall(self.text)]

    @property
    def variable(self) -> str | None:
        """Returns the name of the environment variable that it is."""
        return found[1] if (found := re.fullmatch(r"env (\w+)", self.text)) else None

    @property
    def is_fixed(self) -> bool:
        """Returns whether it plainly comes from the app and its variables, and from no data."""
        return self.literal is not None or bool(_FIXED.fullmatch(_STRING.sub("", self.text)))

    def inside(self, top: str, *, first: bool = False) -> str:
        """Returns the text as an operand. The first may continue a run of its kind, which is read from the left."""
        continues = first and self.top == top != COMPARISON
        return self.text if continues or self.top in _STANDS_IN[top] else f"({self.text})"

    def field(self, name: str, type: ValueType) -> Code:
        if "`" in name or not name:
            raise Gap("It reads a field whose name cannot be written in an expression.")
        each = list_of(type.single) if self.type.item else type
        return Code(f"{self.inside(CHAIN)}'s {spelled(name)}", each, name=name)

    def apply(self, operator: str, type: ValueType, *arguments: Code) -> Code:
        given = f"({', '.join(argument.text for argument in arguments)})" if arguments else ""
        name = self.name if type == self.type else ""  # a password is still one when it is trimmed
        return Code(f"{self.inside(CHAIN)}:{operator}{given}", type, name=name, before=self, arguments=arguments)

    def join(self, operator: str, other: Code, top: str, type: ValueType) -> Code:
        return Code(f"{self.inside(top, first=True)} {operator} {other.inside(top)}", type, top)

    def compare(self, operator: str, other: Code) -> Code:
        return self.join(operator, other, COMPARISON, YES_NO)


NOTHING = Code("empty", EMPTY)


def constant(value: str | float | bool) -> Code:
    if isinstance(value, bool):
        return Code("yes" if value else "no", YES_NO, literal=value)
    if isinstance(value, str):
        if re.search(r"[\x00\ud800-\udfff]", value):
            raise Gap("A text in it holds a character that cannot be stored.")
        return Code(f'"{_TO_ESCAPE.sub(lambda found: _ESCAPES[found[0]], value)}"', TEXT, literal=value)
    if abs(value) > 1e308 or math.isnan(value):
        raise Gap("A number in it is out of range.")
    return Code(str(to_json(float(value))), NUMBER, literal=float(value))


def choice(condition: Code, first: Code, second: Code) -> Code:
    type = second.type if first.type == EMPTY else first.type
    return Code(f"if {condition.text} then {first.inside(COMPARISON)} else {second.inside(COMPARISON)}", type, CHOICE)


def listed(items: Iterable[Code], item_type: ValueType) -> Code:
    return Code(f"[{', '.join(item.text for item in items)}]", list_of(item_type))


def as_text(code: Code) -> Code:
    if code.type in (TEXT, EMPTY):
        return code
    if not printable(code.type):
        raise Gap("It uses the whole of a JSON object as text.")
    return code.apply("converted to text", TEXT)


def template(parts: Iterable[str | Code]) -> Code:
    """Returns text, with values inserted."""
    pieces: list[str | Code] = []
    for part in parts:
        for piece in (part,) if isinstance(part, str) else pieces_of(part):
            if isinstance(piece, str) and pieces and isinstance(pieces[-1], str):
                pieces[-1] += piece
            elif piece:
                pieces.append(piece)
    first, *rest = [constant(piece) if isinstance(piece, str) else piece for piece in pieces or [""]]
    first = as_text(first)
    if not rest:
        return first if first.literal is not None or first is pieces[0] else replace(first, pieces=tuple(pieces))
    text = first.inside(CHAIN) + "".join(f":append({piece.text})" for piece in rest)
    return Code(text, TEXT, pieces=tuple(pieces))


def fitted(code: Code, needed: ValueType) -> Code:
    """Returns the same value as the type of its place."""
    if fits(code.type, needed):
        return code
    if needed == TEXT and not code.type.item:  # Bubble joins a list only inside a text
        return template([code])
    if code.literal == "":
        return NOTHING
    if len(code.pieces) == 1 and isinstance(code.pieces[0], Code):  # the editor wraps a lone value in a text
        return fitted(code.pieces[0], needed)
    if needed == NUMBER and isinstance(code.literal, str) and re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]+)?", code.literal):
        return constant(float(code.literal))
    raise Gap(f"It has {shown(code.type)} where {shown(needed)} is needed.")


def shown(type: ValueType) -> str:
    return "a JSON object" if type.kind is Kind.SHAPE else named(type)


def pieces_of(code: Code) -> tuple[str | Code, ...]:
    """Returns the texts and the inserted values that a value is made of."""
    if isinstance(code.literal, str):
        return (code.literal,) if code.literal else ()
    return () if code.type == EMPTY else code.pieces or (code,)
