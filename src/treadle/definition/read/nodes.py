"""An app as written: a tree of text, lists and maps in which every part knows its place.

Problems are gathered with their places, so that one check shows them all.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from treadle.definition.model import Problem
from treadle.errors import TreadleError

AppPath: TypeAlias = tuple[str | int, ...]  # keys and list indexes, from the top of a file

_NOT_MAPS = (str, tuple)


class AlreadyReported(Exception):
    """This part depends on a mistake that has been reported, so there is nothing new to say about it."""


class Span(NamedTuple):
    """How a node stands in the text that it was read from."""

    start: int = 0
    end: int = 0  # of its last value, so before any comment
    key: Node | None = None
    parts: tuple[Node, ...] = ()  # its items or values as written, so with `<<` and without what that brings
    alias_of: AppPath | None = None  # for an alias, where its anchor is


@dataclass(frozen=True, slots=True)
class Node:
    file: str  # for a stored definition, the path of keys that leads here
    line: int  # 0 in a stored definition, and in a piece of a file that was read alone
    content: str | tuple[Node, ...] | Mapping[str, Node] | None  # None: refused, and reported
    quoted: bool = False
    written: str = ""  # a scalar or a [list] exactly as in the file
    comment: str = ""  # what follows a bare scalar on its line, from the spaces before the `#`
    untyped: bool = False  # its place has no type, so its quotes matter
    ordered: bool = True  # a map of the app's own names, not of Treadle's keys
    lost: frozenset[str] = frozenset()  # names that a refused part of it may have defined
    path: AppPath = field(default=(), compare=False)  # only in a file, or in a stored version
    span: Span = field(default=Span(), compare=False, repr=False)
    is_name: bool = field(default=False, compare=False, repr=False)  # it stands for its key, and not its value

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def text(self) -> str:
        if not isinstance(self.content, str):
            raise AlreadyReported
        return self.content

    @property
    def items(self) -> tuple[Node, ...]:
        """Returns a list's items; anything else stands for a list of itself."""
        return self.content if isinstance(self.content, tuple) else (self,)

    @property
    def entries(self) -> Mapping[str, Node]:
        content = self.content  # a test for Mapping would be several times slower
        return {} if content is None or isinstance(content, _NOT_MAPS) else content

    def __contains__(self, key: str) -> bool:
        return key in self.entries

    def __getitem__(self, key: str) -> Node:
        if key not in self.entries:
            raise AlreadyReported
        return self.entries[key]

    def get(self, key: str) -> Node | None:
        return self.entries.get(key)

    def section(self, key: str) -> Mapping[str, Node]:
        """Returns the entries of the map under a key, if any."""
        return self[key].entries if key in self else {}

    def listed(self, key: str) -> tuple[Node, ...]:
        """Returns the items of the list under a key, if any."""
        return self[key].items if key in self else ()

    def stripped(self) -> Node:
        """Returns a scalar without the spaces around it."""
        text = self.text.strip()
        return self if text == self.content else replace(self, content=text)

    def refused(self) -> Node:
        names = {*self.lost, *self.entries}
        for item in self.items:
            names.update([item.content] if isinstance(item.content, str) else item.entries)
        return replace(self, content=None, lost=frozenset(names - {""}))

    def as_name(self) -> Node:
        """Returns the place for a problem with this node's key."""
        return replace(self, is_name=True)

    def asking_for(self, owner: Node, *keys: str) -> Node:
        """Returns the place for a problem that shows on this node's line, and is mended at some keys under `owner`."""
        return replace(self, path=(*owner.path, *keys))

    def lacking(self, *keys: str) -> Node:
        """Returns the place for a problem that is mended by filling in keys under this node."""
        return self.asking_for(self, *keys)

    def at(self, part: str) -> Node:
        """Returns this node, placed on the line where a part of its text is."""
        below = self.written.count("\n", 0, max(self.written.find(part), 0))
        return replace(self, line=self.line + below) if self.line else self


class InvalidApp(TreadleError):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class Mistake(TreadleError):
    """A problem that knows its place."""

    def __init__(self, node: Node, message: str) -> None:
        super().__init__(message)
        self.node = node


class Problems:
    def __init__(self) -> None:
        self.found: list[tuple[Node, str]] = []

    def add(self, node: Node, message: str) -> None:
        self.found.append((node, message))

    @contextmanager
    def at(self, node: Node) -> Iterator[None]:
        """Records what goes wrong in the block, and goes on after it."""
        try:
            yield
        except AlreadyReported:
            pass
        except TreadleError as error:
            self.add(error.node if isinstance(error, Mistake) else node, str(error))

    def raise_any(self) -> None:
        if self.found:
            in_order = sorted(self.found, key=lambda found: (found[0].file, found[0].line))
            # An alias repeats its anchor's problems.
            raise InvalidApp(dict.fromkeys(Problem(node.place, message) for node, message in in_order))


def node_at(node: Node | None, path: AppPath) -> Node | None:
    for part in path:
        if node is None:
            break
        if isinstance(part, str):
            node = node.get(part)
        else:
            node = node.content[part] if isinstance(node.content, tuple) and 0 <= part < len(node.content) else None
    return node
