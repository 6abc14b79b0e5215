"""One YAML file's text with its nodes. After a change, only the entries whose text differs are read again."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from treadle.definition.read.files import MAX_BYTES, NOT_UTF8, TOO_LARGE, read_yaml
from treadle.definition.read.nodes import Mistake, Node, Problems, Span
from treadle.editing.paths import AppPath, data_of

_BOM = "\ufeff"
_SECTION = re.compile(r"""\n(?=[\w"'])""")
_FIRST_ENTRY = re.compile(r"""(?:[ ]*(?:#.*)?\n)*+([ ]+)[\w"']""")


class Splice(NamedTuple):
    start: int
    end: int
    text: str


def narrowed(old: str, new: str, offset: int = 0) -> Splice:
    """Returns the smallest one splice that makes one text of another."""
    shortest = min(len(old), len(new))
    same = bisect_left(range(1, shortest + 1), True, key=lambda size: old[:size] != new[:size])
    tail = bisect_left(range(1, shortest - same + 1), True, key=lambda size: old[-size:] != new[-size:])
    return Splice(offset + same, offset + len(old) - tail, new[same : len(new) - tail])


class _Piece(NamedTuple):
    root: Node
    data: Any
    entries: tuple[tuple[str, Node, Any], ...] = ()  # under its heading, each with its key and its data


class _NotApart(Exception):
    """A piece of the text cannot be read without the others."""


class Document:
    """`raw` is the file's text as it is saved. Offsets count in `text`, which has no BOM and only `\\n` to end lines.

    A node's offsets count from the start of its piece, and it may have no line. `spot` and `line` give the file's.
    """

    def __init__(self, name: str, raw: str, earlier: Document | None = None) -> None:
        self.name, self.raw = name, raw
        self.text = raw.removeprefix(_BOM).replace("\r\n", "\n").replace("\r", "\n")
        self.problems: list[tuple[Node, str]] = []
        self._starts: dict[AppPath, int] = {}  # of the sections
        self._shifts: list[tuple[list[_Piece], list[int]]] = []
        self._pieces: dict[str, dict[str, _Piece]] = {}  # by heading and text
        self.root: Node | None = None  # None if it is not YAML
        self.data: Any = {}
        try:
            self._require_text()
            try:
                self.root, self.data, _ = self._read_apart(earlier._pieces if earlier else {})
            except _NotApart:
                self._starts, self._shifts, problems = {}, [], Problems()
                self.root = read_yaml(name, self.text, problems)
                self.data, self.problems = data_of(self.root) or {}, problems.found
        except Mistake as mistake:
            self.problems = [(mistake.node, str(mistake))]

    @cached_property
    def shifts(self) -> dict[AppPath, int]:
        """What to add to the offsets in each section and each entry that was read alone."""
        placed = (each for pieces, shifts in self._shifts for each in zip(pieces, shifts, strict=True))
        return self._starts | {node.path: shift for piece, shift in placed for _, node, _ in piece.entries}

    def spot(self, path: AppPath) -> Spot:
        """Returns where an existing value is written or, if an alias brings it, where that is."""
        assert self.root is not None
        spot = Spot(self, self.root, 0, None)
        for part in path:
            if (inner := spot.part(part)) is None:
                break
            spot = inner
        return spot

    def line(self, path: AppPath) -> int:
        spot = self.spot(path)
        return self.text.count("\n", 0, spot.key_start if spot.node.span.key else spot.start) + 1

    def spliced(self, splices: Iterable[Splice]) -> Document:
        """Returns the document after changes that do not overlap. New lines end as most of the others do."""
        parts, position = [], 0
        for start, end, text in sorted(splices):
            parts += [self.raw[position : self._in_raw(start)], text.replace("\n", self._line_end)]
            position = self._in_raw(end)
        return Document(self.name, "".join([*parts, self.raw[position:]]), self)

    @cached_property
    def _line_end(self) -> str:
        both = self.raw.count("\r\n")
        counts = {"\n": self.raw.count("\n") - both, "\r\n": both, "\r": self.raw.count("\r") - both}
        return max(counts, key=counts.__getitem__)

    @cached_property
    def _crlfs(self) -> list[int]:
        found = re.finditer("\r\n", self.raw.removeprefix(_BOM))
        return [each.start() - before for before, each in enumerate(found)]

    def _in_raw(self, offset: int) -> int:
        return self.raw.startswith(_BOM) + offset + bisect_left(self._crlfs, offset)

    def _require_text(self) -> None:
        try:
            size = len(self.raw.encode())
        except UnicodeEncodeError as error:
            place = Node(self.name, self.raw.count("\n", 0, error.start) + 1, None)
            raise Mistake(place, NOT_UTF8) from None
        if size > MAX_BYTES:
            raise Mistake(Node(self.name, 0, None), TOO_LARGE)

    def _read_apart(self, known: Mapping[str, Mapping[str, _Piece]]) -> _Piece:
        """Reads each entry of each section by itself, under its section's first line.

        If every piece is YAML, then none ends inside quotes or brackets, and together they mean what the file does.
        """

        def read(heading: str, texts: list[str]) -> list[_Piece]:
            before = known.get(heading, {})
            pieces = [before.get(text) or self._read_piece(heading, text) for text in texts]
            self._pieces.setdefault(heading, {}).update(zip(texts, pieces, strict=True))
            return pieces

        if "\n..." in self.text or "%YAML" in self.text:
            raise _NotApart
        (_, before), *sections = _split(_SECTION, "\n" + self.text, -1)
        if read("", [before])[0].root.content != "" or not sections:
            raise _NotApart
        nodes: dict[str, Node] = {}
        data: dict[str, Any] = {}
        for start, text in sections:
            cut = text.find("\n") + 1
            heading, first = text[:cut], _FIRST_ENTRY.match(text, cut)
            is_split = cut and first and heading.partition("#")[0].rstrip().endswith(":")
            [piece] = read("", [heading if is_split else text])
            name, section = _only_entry(piece.root)
            if name in nodes or (is_split and (section.content != "" or section.written)):
                raise _NotApart
            nodes[name], data[name], self._starts[name,] = section, piece.data[name], start
            if not (is_split and first):
                continue
            # This is done for each workflow after each edit, so what can be worked out once is in `_Piece`.
            *most, last = re.split(rf"""\n(?={first[1]}[\w"'])""", text[first.start(1) :])
            pieces = read(heading, texts := [each + "\n" for each in most] + [last])
            shifts = list(accumulate(map(len, texts[:-1]), initial=start + first.start(1) - cut))
            self._shifts.append((pieces, shifts))
            found = [entry for piece in pieces for entry in piece.entries]
            entries, data[name] = {key: node for key, node, _ in found}, {key: value for key, _, value in found}
            if len(entries) != len(found):
                raise _NotApart
            end = shifts[-1] + _only_entry(pieces[-1].root)[1].span.end - start
            span = Span(first.end(1), end, section.span.key, tuple(entries.values()))
            nodes[name] = replace(section, content=entries, comment="", span=span)
        span = Span(sections[0][0], start + nodes[name].span.end, None, tuple(nodes.values()))
        return _Piece(Node(self.name, 1, nodes, span=span), data)

    def _read_piece(self, heading: str, text: str) -> _Piece:
        problems = Problems()
        try:
            root = read_yaml(self.name, heading + text, problems, has_lines=False)
        except Mistake:
            raise _NotApart from None
        if problems.found:
            raise _NotApart
        data = data_of(root)
        return _Piece(root, data, _entries(root, data) if heading else ())


def _entries(root: Node, data: Any) -> tuple[tuple[str, Node, Any], ...]:
    name, section = _only_entry(root)
    parts = {str(part.path[-1]): part for part in section.span.parts}
    if not isinstance(data[name], dict) or parts.keys() != data[name].keys() or len(parts) != len(section.span.parts):
        raise _NotApart
    return tuple((key, part, data[name][key]) for key, part in parts.items())


def _split(boundary: re.Pattern[str], text: str, offset: int) -> Iterator[tuple[int, str]]:
    """Yields the runs of whole lines between boundaries, each with where it starts."""
    *most, last = boundary.split(text)
    for lines in most:
        yield offset, lines + "\n"
        offset += len(lines) + 1
    yield offset, last


def _only_entry(root: Node) -> tuple[str, Node]:
    if len(root.entries) != 1 or len(root.span.parts) != 1:
        raise _NotApart
    return next(iter(root.entries.items()))


@dataclass(frozen=True)
class Spot:
    """A node with its offsets in the document."""

    document: Document
    node: Node
    shift: int
    parent: Spot | None

    @property
    def start(self) -> int:
        return self.node.span.start + self.shift

    @property
    def end(self) -> int:
        return self.node.span.end + self.shift

    @property
    def key_start(self) -> int:
        return (self.node.span.key or self.node).span.start + self.shift

    @property
    def key_end(self) -> int:
        return (self.node.span.key or self.node).span.end + self.shift

    @property
    def is_merge(self) -> bool:
        return self.node.span.key is not None and self.node.span.key.written == "<<"

    @property
    def parts(self) -> list[Spot]:
        return [self._inner(node) for node in self.node.span.parts]

    def part(self, part: str | int) -> Spot | None:
        """Returns the value at a key or an index, if it is written here."""
        path = (*self.node.path, part)
        return next((self._inner(node) for node in self.node.span.parts if node.path == path), None)

    def walk(self) -> Iterator[Spot]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def _inner(self, node: Node) -> Spot:
        return Spot(self.document, node, self.document.shifts.get(node.path, self.shift), self)
