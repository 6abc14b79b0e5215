"""One YAML file's text with its nodes. After a change, only the entries whose text differs are read again."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from treadle.definition.read.files import MAX_BYTES, NOT_UTF8, TOO_LARGE, read_yaml
from treadle.definition.read.nodes import Mistake, Node, Problems, Span
from treadle.editing.text.paths import AppPath, data_of

_BOM = "\ufeff"
_SECTION = re.compile(r"""\n[\w"']""")
_ABOUT_THE_FILE = re.compile(r"(?m)^(?:\.\.\.|%YAML)")
_FIRST_ENTRY = re.compile(r"""(?:[ ]*(?:#.*)?\n)*+([ ]+)[\w"']""")


class Splice(NamedTuple):
    start: int
    end: int
    text: str


def narrowed(old: str, new: str, offset: int = 0) -> Splice:
    """Returns the smallest one splice that makes one text of another."""
    same = _common_start(old, new)
    tail = _common_start(old[same:][::-1], new[same:][::-1])
    return Splice(offset + same, offset + len(old) - tail, new[same : len(new) - tail])


def _common_start(one: str, other: str) -> int:
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low


class _Piece(NamedTuple):
    root: Node
    data: Any
    entries: tuple[tuple[str, Node, Any], ...] = ()  # under its heading, each with its key and its data


class _Section(NamedTuple):
    text: str
    name: str
    node: Node
    data: Any
    pieces: Mapping[str, _Piece]  # by their text, and last that of the heading alone
    shifts: Sequence[int]  # of those pieces, from its start


class _NotApart(Exception):
    """A piece of the text cannot be read without the others."""


class Document:
    """`raw` is the file's text as it is saved. Offsets count in `text`, which has no BOM and only `\\n` to end lines.

    A node's offsets count from the start of its piece, and it may have no line. `spot` and `line` give the file's.
    """

    def __init__(self, name: str, raw: str, earlier: Document | None = None) -> None:
        self.name, self.raw = name, raw
        self.text = re.sub(r"\r\n?", "\n", raw.removeprefix(_BOM)) if "\r" in raw else raw.removeprefix(_BOM)
        self.problems: list[tuple[Node, str]] = []
        self._sections: list[tuple[int, _Section]] = []  # each with where it starts; none if it was read whole
        self._before: str = earlier._before if earlier else ""  # comments above the first section
        self.root: Node | None = None  # None if it is not YAML
        self.data: Any = {}
        try:
            self._require_text()
            try:
                self._sections = self._read_apart([each for _, each in earlier._sections] if earlier else [])
            except _NotApart:
                problems = Problems()
                self.root = read_yaml(name, self.text, problems)
                self.data, self.problems = data_of(self.root) or {}, problems.found
            else:
                nodes = {each.name: each.node for _, each in self._sections}
                start, last = self._sections[-1]
                span = Span(self._sections[0][0], start + last.node.span.end, None, tuple(nodes.values()))
                self.root = Node(name, 1, nodes, span=span)
                self.data = {each.name: each.data for _, each in self._sections}
        except Mistake as mistake:
            self.problems = [(mistake.node, str(mistake))]

    @cached_property
    def ended(self) -> str:
        """Its text, with a line break after the last line."""
        return self.text if self.text.endswith("\n") or not self.text else self.text + "\n"

    @cached_property
    def shifts(self) -> dict[AppPath, int]:
        """What to add to the offsets in each section and each entry that was read alone."""
        shifts: dict[AppPath, int] = {(section.name,): start for start, section in self._sections}
        for start, section in self._sections:
            for piece, shift in zip(section.pieces.values(), section.shifts, strict=False):
                shifts |= {node.path: start + shift for _, node, _ in piece.entries}
        return shifts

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

    def _read_apart(self, known: Sequence[_Section]) -> list[tuple[int, _Section]]:
        """Reads each entry of each section by itself, under its section's first line.

        If every piece is YAML, then none ends inside quotes or brackets, and together they mean what the file does.
        """
        starts = [found.start() for found in _SECTION.finditer("\n" + self.text)]
        texts = [(start, self.text[start:end]) for start, end in pairwise([*starts, len(self.text)])]
        before = self.text[: starts[0]] if starts else ""
        if not texts or (before != self._before and self._read_piece("", before).root.content != ""):
            raise _NotApart
        self._before = before
        sections = [(start, self._read_section(text, known)) for start, text in texts]
        if len({section.name for _, section in sections}) < len(sections):
            raise _NotApart
        return sections

    def _read_section(self, text: str, known: Sequence[_Section]) -> _Section:
        cut = text.find("\n") + 1
        heading, first = text[:cut], _FIRST_ENTRY.match(text, cut)
        earlier = next((each for each in known if each.text.startswith(heading)), None)
        if earlier and earlier.text == text:
            return earlier
        if not (cut and first and heading.partition("#")[0].rstrip().endswith(":")):
            piece = self._read_piece("", text)
            name, node = _only_entry(piece.root)
            return _Section(text, name, node, piece.data[name], {}, [])
        before = earlier.pieces if earlier else {}
        name, node = _only_entry((bare := before.get("") or self._read_piece("", heading)).root)
        if node.content != "" or node.written:
            raise _NotApart
        # This is done for each workflow after each edit, so what can be worked out once is in `_Piece`.
        texts = _entry_texts(text, first, earlier)
        pieces = {each: before.get(each) or self._read_piece(heading, each) for each in texts}
        shifts = list(accumulate(map(len, texts[:-1]), initial=first.start(1) - cut))
        found = [entry for piece in pieces.values() for entry in piece.entries]
        entries = {key: part for key, part, _ in found}
        if len(entries) < len(found) or len(pieces) < len(texts):
            raise _NotApart
        end = shifts[-1] + _only_entry(pieces[texts[-1]].root)[1].span.end
        span = Span(first.end(1), end, node.span.key, tuple(entries.values()))
        node = replace(node, content=entries, comment="", span=span)
        return _Section(text, name, node, {key: value for key, _, value in found}, pieces | {"": bare}, shifts)

    def _read_piece(self, heading: str, text: str) -> _Piece:
        if _ABOUT_THE_FILE.search(text):
            raise _NotApart
        problems = Problems()
        try:
            root = read_yaml(self.name, heading + text, problems, has_lines=False)
        except Mistake:
            raise _NotApart from None
        if problems.found:
            raise _NotApart
        data = data_of(root)
        return _Piece(root, data, _entries(root, data) if heading else ())


def _entry_texts(text: str, first: re.Match[str], earlier: _Section | None) -> list[str]:
    """Cuts a section into its entries. Those that lie wholly before or after what has changed are cut as they were."""
    start, end, head, tail = first.start(1), len(text), list[str](), list[str]()
    if earlier and earlier.shifts and (change := narrowed(earlier.text, text)).start >= first.end():
        texts, cut = [*earlier.pieces][:-1], text.find("\n") + 1
        head = texts[: max(bisect_left(earlier.shifts, change.start - cut) - 2, 0)]
        tail = texts[bisect_right(earlier.shifts, change.end - cut) :]
        start, end = start + sum(map(len, head)), end - sum(map(len, tail))
    *most, last = re.split(rf"""\n(?={first[1]}[\w"'])""", text[start:end])
    return [*head, *(each + "\n" for each in most), last, *tail]


def _entries(root: Node, data: Any) -> tuple[tuple[str, Node, Any], ...]:
    name, section = _only_entry(root)
    parts = {str(part.path[-1]): part for part in section.span.parts}
    if not isinstance(data[name], dict) or parts.keys() != data[name].keys() or len(parts) != len(section.span.parts):
        raise _NotApart
    return tuple((key, part, data[name][key]) for key, part in parts.items())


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
