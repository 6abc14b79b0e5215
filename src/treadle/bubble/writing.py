"""YAML as a person would write it, with a record of what each line came from."""

import io
from collections.abc import Hashable, Iterable
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from treadle.bubble.code import Code, as_text, template
from treadle.definition.read.scalars import is_bare_text
from treadle.expression.syntax.tokens import literally
from treadle.values.convert import to_json
from treadle.values.types import Kind


class Document:
    """A YAML file that records which part of the export each line came from."""

    def __init__(self, owner: Hashable) -> None:
        self.owners: list[Hashable] = [owner]  # by line; the first stands for the whole file
        self._text = ""

    def __str__(self) -> str:
        return self._text

    def line(self, text: str = "", indent: int = 0) -> None:
        self._append(f"{text}\n", indent, self.owners[0])

    def comment(self, text: str, indent: int = 0) -> None:
        self.line(f"# {''.join(char if char.isprintable() else ' ' for char in text)}".rstrip(), indent)

    def heading(self, key: str, indent: int = 0) -> None:
        self.line(_dumped({key: {}}).removesuffix(" {}\n"), indent)

    def add(self, data: Any, indent: int = 0, owner: Hashable = None) -> None:
        text = _dumped(data)
        if isinstance(data, list):
            text = "\n".join(line[2:] for line in text.split("\n"))
        self._append(text, indent, owner or self.owners[0])

    def _append(self, text: str, indent: int, owner: Hashable) -> None:
        self._text += "\n".join(line and " " * indent + line for line in text.split("\n"))
        self.owners += [owner] * text.count("\n")


def on_one_line(data: dict[str, Any] | list[Any]) -> Any:
    flow = CommentedMap(data) if isinstance(data, dict) else CommentedSeq(data)
    flow.fa.set_flow_style()
    return flow


def plain(value: Any) -> Any:
    """Returns a literal, written so that it keeps its type also where the spelling decides."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return on_one_line([plain(item) for item in value])
    if not isinstance(value, str):
        return to_json(value)
    lines = value.removesuffix("\n").split("\n")
    if len(lines) > 1 and lines[0][:1].strip() and lines[-1].strip() and all(map(str.isprintable, lines)):
        return LiteralScalarString(value)
    return value if value.isprintable() and is_bare_text(value) else DoubleQuotedScalarString(value)


def value_of(code: Code) -> Any:
    """Returns the YAML for a place that is literal unless it holds `${…}`."""
    if code.literal is not None and not isinstance(code.literal, str):
        return plain(code.literal)
    pieces = (code.literal,) if code.literal is not None else code.pieces if len(code.pieces) > 1 else (code,)
    return plain("".join(literally(piece) if isinstance(piece, str) else f"${{{piece.text}}}" for piece in pieces))


def wire_text(code: Code) -> str:
    """Returns the text for a URL or a header, with dates and yes/no written as Bubble writes them there."""
    pieces = (code.literal,) if isinstance(code.literal, str) else code.pieces or (code,)
    return "".join(literally(piece) if isinstance(piece, str) else f"${{{_as_shown(piece).text}}}" for piece in pieces)


def written_text(pieces: Iterable[str | Code]) -> Any:
    """Returns the YAML for text that a step sends, and in which it escapes each inserted value by itself."""
    return plain(wire_text(template(pieces)))


def _as_shown(code: Code) -> Code:
    return as_text(code) if code.type.kind in (Kind.DATE, Kind.YES_NO, Kind.LIST) else code


def _dumped(data: Any) -> str:
    yaml, out = YAML(), io.StringIO()
    yaml.width = 1_000_000
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.representer.ignore_aliases = lambda _: True
    yaml.dump(data, out)
    return out.getvalue()
