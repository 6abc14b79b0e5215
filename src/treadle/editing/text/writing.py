"""Writes new values as YAML, the way the docs do and with the indentation that the file has."""

import re
from dataclasses import dataclass
from typing import Any, Self

from treadle.definition.read.forms import Form, inner_form
from treadle.definition.read.scalars import is_bare_text
from treadle.definition.read.traps import in_quotes
from treadle.editing.text.paths import Bare, Data, EditError
from treadle.editing.text.places import is_untyped, short_key

_WIDEST_FLOW = 70
_NOT_PLAIN = re.compile(r"""^[ ?:,\[\]{}#&*!|>'"%@`]|^-(?: |$)|^(?:<<|=)$|^(?:---|\.\.\.)|: | #|[: ]$""")
_NOT_IN_FLOW = re.compile(r"[,\[\]{}?]")
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")
_JOINERS = str.maketrans("", "", "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}")
_ESCAPES = {"\n": "\\n", "\t": "\\t", "\r": "\\r", '"': '\\"', "\\": "\\\\"}
_UNDER_A_KEY = r"(?m)^( *)\w[^#\n:]*:[ ]*(?:#.*)?\n(?:[ ]*(?:#.*)?\n)*+\1"
_MAP_INDENT, _LIST_INDENT = re.compile(_UNDER_A_KEY + r"( +)\w.*:"), re.compile(_UNDER_A_KEY + r"( *)-\s")


def scalar(text: str, form: Form | None = None, *, in_flow: bool = False, quote: str = "") -> str:
    """Returns text on one line, in quotes only if it needs them or `quote` gives them."""
    if _UNSTORABLE.search(text):
        raise EditError("This text has a character that cannot be stored, such as NUL. Remove it.")
    if not _is_visible(text) or (quote == '"' and "\\" not in text and '"' not in text):
        return '"' + "".join(_ESCAPES.get(char) or _escaped(char) for char in text) + '"'
    if quote == "'":
        return "'" + text.replace("'", "''") + "'"
    changes_type = is_untyped(form) and not isinstance(text, Bare) and not is_bare_text(text)
    if quote or not text or changes_type or _NOT_PLAIN.search(text) or (in_flow and _NOT_IN_FLOW.search(text)):
        return in_quotes(text)
    return str(text)


def flow(value: Data, form: Form | None) -> str:
    if isinstance(value, str):
        return scalar(value, form, in_flow=True)
    if isinstance(value, list):
        return "[" + ", ".join(flow(item, inner_form(form, value, 0)) for item in value) + "]"
    return "{" + ", ".join(flow_entry(key, each, inner_form(form, value, key)) for key, each in value.items()) + "}"


def flow_entry(key: str, value: Data, form: Form | None) -> str:
    return f"{scalar(key, in_flow=True)}: {'' if _is_blank(value) else flow(value, form)}"


@dataclass(frozen=True)
class Style:
    """Writes in block style. `column` is always that of the key or the dash which the value follows."""

    map_indent: int = 2
    list_indent: int = 2
    has_literals: bool = True  # whether text of several lines may be written after `|`

    @classmethod
    def of(cls, text: str, *, has_literals: bool = True) -> Self:
        maps, lists = _MAP_INDENT.search(text), _LIST_INDENT.search(text)
        indent = len(maps[2]) if maps else 2
        return cls(indent, len(lists[2]) if lists else indent, has_literals)

    def entry(self, key: str, value: Data, form: Form | None, column: int) -> str:
        return f"{' ' * column}{scalar(key)}:{self.after_key(value, form, column)}\n"

    def item(self, value: Data, form: Form | None, column: int, width: int = 2) -> str:
        return f"{' ' * column}-{self.after_dash(value, form, column, width)}\n"

    def after_key(self, value: Data, form: Form | None, column: int) -> str:
        if isinstance(value, str):
            if self.has_literals and _suits_literal(value):
                indent = " " * (column + self.map_indent)
                lines = (indent + line if line else "" for line in value.removesuffix("\n").split("\n"))
                return "\n".join([" |" if value.endswith("\n") else " |-", *lines])
            return "" if _is_blank(value) else " " + scalar(value, form)
        if _suits_flow(value, form):
            return " " + flow(value, form)
        return "\n" + self._block(
            value, form, column + (self.list_indent if isinstance(value, list) else self.map_indent)
        )

    def after_dash(self, value: Data, form: Form | None, column: int, width: int = 2) -> str:
        if isinstance(value, str) or _suits_flow(value, form):
            return self.after_key(value, form, column)
        return self._block(value, form, column + width)[column + 1 :]

    def _block(self, value: list[Any] | dict[str, Any], form: Form | None, column: int) -> str:
        if isinstance(value, list):
            return "".join(self.item(item, inner_form(form, value, 0), column) for item in value)[:-1]
        return "".join(self.entry(key, each, inner_form(form, value, key), column) for key, each in value.items())[:-1]


def _is_blank(value: Data) -> bool:
    return isinstance(value, Bare) and not value


def _is_visible(text: str) -> bool:
    return text.translate(_JOINERS).isprintable()


def _escaped(char: str) -> str:
    return char if _is_visible(char) else f"\\u{ord(char):04x}" if char <= "\uffff" else f"\\U{ord(char):08x}"


def _suits_literal(text: str) -> bool:
    lines = text.removesuffix("\n").split("\n")
    is_plain = all(_is_visible(line) and not line.endswith(" ") for line in lines)
    return len(lines) > 1 and is_plain and lines[0][:1] not in ("", " ") and lines[-1] != ""


def _suits_flow(value: list[Any] | dict[str, Any], form: Form | None) -> bool:
    """Returns whether it is empty, or is a short list of words or a short declaration such as a field's."""
    if isinstance(value, dict) and value and not short_key(form):
        return False
    parts = value.values() if isinstance(value, dict) else value
    are_words = all(isinstance(part, str) and "\n" not in part and not _NOT_IN_FLOW.search(part) for part in parts)
    return are_words and len(flow(value, form)) <= _WIDEST_FLOW
