"""Finds the expressions in a text and the tokens in an expression. A cursor matches phrases of several words."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from treadle.errors import quoted, suggest
from treadle.expression.model import ExpressionError

_CURLY = "\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}\N{DOUBLE LOW-9 QUOTATION MARK}"
QUOTED = rf'"(?:[^"\\]|\\.)*+"|[{_CURLY}](?:[^"{_CURLY}\\]|\\.)*+["{_CURLY}]'
BACKTICKED = r"`[^`]*+`"

_TOKEN = re.compile(
    rf"""(?P<text>{QUOTED}) | (?P<name>{BACKTICKED})
    | (?P<number>(?>[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?)(?!\w))
    | (?P<word>\w+) | (?P<symbol><=|>=|!=|<>|==|\S)""",
    re.VERBOSE | re.DOTALL,
)
# A brace inside quotes or backticks closes nothing.
_INSERT = re.compile(rf'\$\{{((?:{QUOTED}|{BACKTICKED}|[^}}"`\u201c-\u201e])*+)\}}', re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", '"': '"'} | {mark: mark for mark in _CURLY}
_SAME_SYMBOL = {
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "\N{LEFT SINGLE QUOTATION MARK}": "'",
    "\N{ACUTE ACCENT}": "'",
    "\N{MINUS SIGN}": "-",
    "\N{LESS-THAN OR EQUAL TO}": "<=",
    "\N{GREATER-THAN OR EQUAL TO}": ">=",
    "\N{NOT EQUAL TO}": "!=",
    "<>": "!=",
    "==": "=",
}


class Token(NamedTuple):
    kind: str  # "word", "number", "symbol", "text", "name" (in backticks) or "end"
    value: str
    start: int
    end: int


class EndsTooSoon(ExpressionError):
    """More text would mend it."""


class Unclosed(ExpressionError):
    """A quote or a backtick without its partner."""

    def __init__(self, token: Token, start: int) -> None:
        super().__init__(
            f"The {token.value} at character {token.start - start + 1} is never closed. Add another where it ends."
        )
        self.at = token.start


def tokenize(source: str, start: int = 0) -> Iterator[Token]:
    # `\w` leaves out the accents and vowel signs that many scripts write as characters of their own.
    lettered = source if source.isascii() else "".join("a" if _is_mark(char) else char for char in source)
    for found in _TOKEN.finditer(lettered, start):
        kind, written = str(found.lastgroup), source[found.start() : found.end()]
        if kind == "text":  # any other backslash stays, for regular expressions
            value = re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[0]), written[1:-1])
        elif kind == "name":
            value = written[1:-1]
        else:
            value = unicodedata.normalize("NFC", _SAME_SYMBOL.get(written, written))
        yield Token(kind, value, found.start(), found.end())


def split_template(text: str) -> list[tuple[bool, str]]:
    """Returns the pieces in order, each with whether it is an expression. No literal piece is empty."""
    pieces, position = [], 0
    while (start := text.find("${", position)) >= 0:
        if not (insert := _INSERT.match(text, start)):
            raise ExpressionError(
                f"{quoted(text[start:])} has no closing `}}`, or a quote in it is never closed. "
                'Close it, or write `${"${"}` for the two characters themselves.'
            )
        if insert[1].startswith("{") and text.startswith("}", insert.end()):
            raise ExpressionError(
                f"{quoted(insert[0] + '}')} has double braces. Use single ones: `${{{insert[1][1:].strip()}}}`."
            )
        if start > position:
            pieces.append((False, text[position:start]))
        pieces.append((True, insert[1].strip()))
        position = insert.end()
    if position < len(text):
        pieces.append((False, text[position:]))
    return pieces


def find_inserts(text: str) -> Iterator[tuple[int, int]]:
    """Yields the span of each expression in a text that may be unfinished. One that is never closed has the rest."""
    position = 0
    while (start := text.find("${", position)) >= 0:
        insert = _INSERT.match(text, start)
        yield insert.span(1) if insert else (start + 2, len(text))
        position = insert.end() if insert else len(text)


def literally(text: str) -> str:
    """Returns how a text is written where `${` would begin an expression."""
    return text.replace("${", '${"${"}')


def _is_mark(char: str) -> bool:
    return unicodedata.category(char)[0] == "M" or char in "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"


@lru_cache(maxsize=4096)
def words(phrase: str) -> tuple[str, ...]:
    return tuple(token.value for token in tokenize(phrase))


@lru_cache(maxsize=4096)
def is_plain(name: str) -> bool:
    """Returns whether a name can be written without backticks."""
    return bool(words(name)) and all(token.kind in ("word", "number") for token in tokenize(name))


def caseless(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def search_word(name: str) -> str:
    """Returns a word that the `caseless` form of a text has if it holds a name, however that is spaced or quoted."""
    return max(re.findall(r"\w+", caseless(name)), key=len, default="")


@lru_cache(maxsize=256)
def _by_first_word(phrases: tuple[str, ...]) -> dict[tuple[str, ...], list[str]]:
    """Groups phrases, with the longest of each group first."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for phrase in sorted(phrases, key=lambda each: -len(words(each))):
        groups.setdefault(words(phrase.lower())[:1], []).append(phrase)
    return groups


class Cursor:
    def __init__(self, source: str, start: int = 0) -> None:
        self.source, self.position = source, 0
        self.tokens = [*tokenize(source, start), Token("end", "", len(source), len(source))]
        self._exact = tuple(token.value if token.kind not in ("text", "name") else "" for token in self.tokens)
        self._lower = tuple(value.lower() for value in self._exact)
        for token in self.tokens:
            if token.kind == "symbol" and token.value in f'"`{_CURLY}':
                raise Unclosed(token, start)

    @property
    def next(self) -> Token:
        return self.tokens[self.position]

    def peek(self, ahead: int) -> Token:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)]

    def advance(self) -> Token:
        self.position += 1
        return self.tokens[self.position - 1]

    def sees(self, phrase: str) -> bool:
        """Returns whether a phrase of the language comes next, in any letter case."""
        wanted = words(phrase.lower())
        return self._lower[self.position : self.position + len(wanted)] == wanted

    def longest(self, phrases: Iterable[str]) -> str | None:
        candidates = _by_first_word(tuple(phrases)).get(self._lower[self.position : self.position + 1])
        return next(filter(self.sees, candidates), None) if candidates else None

    def take(self, *phrases: str) -> str | None:
        if phrase := self.longest(phrases):
            self.position += len(words(phrase))
        return phrase

    def expect(self, phrase: str) -> None:
        if not self.take(phrase):
            raise self.unexpected(f"`{phrase}`")

    def find_name(self, names: Iterable[str]) -> tuple[str | None, int]:
        """Returns the longest of the app's names that comes next, and its length in tokens."""
        if self.next.kind == "name":
            return (self.next.value, 1) if self.next.value in names else (None, 0)
        best, size, awkward = None, 0, ""
        for name in names:
            wanted = words(name)
            if len(wanted) > size and self._exact[self.position : self.position + len(wanted)] == wanted:
                if is_plain(name):
                    best, size = name, len(wanted)
                elif self.source.startswith(name, self.next.start):
                    awkward = max(awkward, name, key=len)
        if len(words(awkward)) > size:
            raise ExpressionError(f"The name {awkward} holds more than letters and spaces. Put it in backticks.")
        return best, size

    def take_name(self, names: Iterable[str], what: str) -> str:
        name, size = self.find_name(names)
        if name is None:
            if not (written := self.unknown_name()):
                raise self.unexpected(what)
            raise ExpressionError(f"`{written}` is not {what}. {suggest(written, names)}")
        self.position += size
        return name

    def unknown_name(self) -> str:
        """Returns the words that come next, up to one that usually follows a name."""
        if self.next.kind == "name":
            return self.next.value
        end = self.position
        while self.tokens[end].kind in ("word", "number") and (end == self.position or self._lower[end] not in _JOINS):
            end += 1
        return " ".join(self._exact[self.position : end])

    def since(self, start: int) -> str:
        """Returns the source from a position up to here."""
        return self.source[self.tokens[start].start : self.tokens[self.position - 1].end]

    def unexpected(self, wanted: str) -> ExpressionError:
        place = f" after `{self.since(0)[-60:]}`" if self.position else ""
        if self.next.kind == "end":
            return EndsTooSoon(f"Expected {wanted}{place}, but the expression ends there.")
        rest = self.source[self.next.start :]
        hint = next((hint for start, hint in _HINTS.items() if self.sees(start)), "")
        return ExpressionError(f"Expected {wanted}{place}, but found `{rest[:40].rstrip()}`. {hint}".rstrip())


_JOINS = frozenset(("is", "isn", "and", "or", "then", "else", "contains", "doesn", "does", "modulo", "descending"))
_HINTS = {
    "'": "Text goes in double quotes, and a field follows `'s`: `user's email is \"a@example.com\"`.",
    "${": "This is an expression already, so leave out the `${` and `}`.",
    "&": "Write `and`.",
    "|": "Write `or`.",
    "!": "Write `... is no`.",
    ".": "A field follows `'s`, as in `user's email`, and a number starts with a digit.",
    "[": "Take an item with `:item# 1`.",
}
