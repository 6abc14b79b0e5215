"""Reads an app's YAML files into nodes, with every scalar as written."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml import nodes as yaml
from ruamel.yaml.composer import Composer, MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLWarning
from ruamel.yaml.events import AliasEvent
from ruamel.yaml.reader import ReaderError

from treadle.definition.read.nodes import AppPath, Mistake, Node, Problems, Span
from treadle.definition.read.traps import explain_syntax, in_quotes, odd_space

APP_FILE = "app.yaml"
MAX_BYTES = 1_000_000
MAX_NESTING = 40
MAX_ALIASED_VALUES = 50_000

TOO_LARGE = f"The file is larger than {MAX_BYTES:,} bytes. Split it into workflows/*.yaml."
NOT_UTF8 = "This is not UTF-8 text. Save the file as UTF-8."

_TOO_DEEP = f"This is nested more than {MAX_NESTING} levels deep. Flatten it."
_COMMENT = re.compile(r"[ \t]+#.*")
_ALIAS = re.compile(r"\*([^\s,\[\]{}]+)")
_COLON = re.compile(r"[ \t]*:")
_KEEPS_BLANK_LINES = re.compile(r"(?:&\S+\s+)?[|>][0-9]?\+")
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")


def read_files(folder: Path, problems: Problems, *, optional: bool = False) -> list[Node]:
    """Raises InvalidApp if a file cannot be read at all: checking the others without it would only mislead."""
    texts, roots = {}, []
    with folder_lock(folder):
        paths = [folder / APP_FILE, *workflow_files(folder)]
        if optional and not paths[0].exists() and not paths[0].with_suffix(".yml").exists():
            del paths[0]
        for path in paths:
            file = Node(path.relative_to(folder).as_posix(), 0, None)
            with problems.at(file):
                texts[file] = _read_text(path, file)
    for file, text in texts.items():
        with problems.at(file):
            roots.append(read_yaml(file.file, text, problems))
    if len(roots) < len(paths):
        problems.raise_any()
    return roots


def read_yaml(name: str, text: str, problems: Problems, *, has_lines: bool = True) -> Node:
    """Returns the nodes of a file's text or, without lines, of a part of it. Raises Mistake if it is not YAML."""
    return _File(name, text, problems, has_lines).root()


def workflow_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("workflows/*.y*ml") if not path.name.startswith("."))


@contextmanager
def folder_lock(folder: Path, *, exclusive: bool = False) -> Iterator[None]:
    """Locks a folder with `flock`, so that a reader sees all of a change to several files, or none."""
    import fcntl  # which Windows lacks. The store says so, and is imported later than this

    with ExitStack() as stack:
        with suppress(OSError):  # a folder that is missing, or a network file system that cannot lock one
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
        yield


def _read_text(path: Path, file: Node) -> str:
    if path.suffix != ".yaml" or (not path.exists() and path.with_suffix(".yml").exists()):
        raise Mistake(file, misnamed(path.name))
    if not path.is_file():
        raise Mistake(
            file,
            f"There is no such file in {path.parent}. Name the app's folder with --app, or run `treadle init DIR`.",
        )
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Mistake(file, TOO_LARGE)
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Mistake(replace(file, line=line), NOT_UTF8) from None
    except OSError as error:
        raise Mistake(file, f"The file cannot be read: {error.strerror}. Check its permissions.") from None


class _Alias(NamedTuple):
    target: yaml.Node
    start_mark: Any
    end_mark: Any


class _Composer(Composer):
    """Keeps the place of each alias, which ruamel replaces by its anchor's node."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.parser.peek_event()
        node = super().compose_node(parent, index)
        return _Alias(node, event.start_mark, event.end_mark) if isinstance(event, AliasEvent) else node


class _File:
    """Converts one YAML file to nodes, within the limits on nesting and aliases."""

    def __init__(self, name: str, text: str, problems: Problems, has_lines: bool) -> None:
        self.name, self.text, self.problems, self.has_lines = name, text, problems, has_lines
        self.seen: dict[int, AppPath] = {}
        self.aliased_values = self.aliased_characters = 0
        self.aliases = set(_ALIAS.findall(text))

    def root(self) -> Node:
        composed = self.compose()
        return Node(self.name, 1, "") if composed is None else self.convert(composed, None, (), 1)

    def mistake(self, line: int, message: str) -> Mistake:
        return Mistake(Node(self.name, line, None), message)

    def compose(self) -> yaml.Node | None:
        reader = YAML(typ="base", pure=True)
        reader.max_depth, reader.Composer = MAX_NESTING, _Composer if self.aliases else Composer
        try:
            with warnings.catch_warnings(action="ignore", category=YAMLWarning):
                composed: yaml.Node | None = reader.compose(self.text)
        except MaxDepthExceededError as error:
            raise self.mistake(error.problem_mark.line + 1, _TOO_DEEP) from None
        except MarkedYAMLError as error:
            raise self.mistake(*explain_syntax(error, self.text)) from None
        except ReaderError as error:
            message = f"YAML does not allow the character U+{error.character:04X}. Remove it, and save as UTF-8."
            raise self.mistake(self.text.count("\n", 0, error.position) + 1, message) from None
        except (ValueError, OverflowError, AssertionError) as error:  # an escape or a %YAML version out of range
            raise self.mistake(reader.reader.line + 1, f"This is not valid YAML: {error}.") from None
        return composed

    def convert(self, source: yaml.Node | _Alias, key: Node | None, path: AppPath, depth: int) -> Node:
        if isinstance(source, _Alias):
            node = self.convert(source.target, key, path, depth)
            anchor = self.seen[id(source.target)]
            return replace(node, span=Span(source.start_mark.index, source.end_mark.index, key, alias_of=anchor))
        line = key.line if key else self.line(source)
        self.count(source, line, depth)
        self.seen.setdefault(id(source), path)
        if isinstance(source, yaml.ScalarNode):
            return self.scalar(source, key, path)
        if isinstance(source, yaml.MappingNode):
            return self.map(source, key, path, line, depth)
        is_merged = key is not None and key.written == "<<"
        items = tuple(
            self.convert(item, None, path if is_merged else (*path, index), depth + 1)
            for index, item in enumerate(source.value)
        )
        written = self.written(source) if isinstance(source, yaml.SequenceNode) and source.flow_style else ""
        return Node(self.name, line, items, written=written, path=path, span=_span(source, key, items))

    def count(self, source: yaml.Node, line: int, depth: int) -> None:
        if depth > MAX_NESTING:
            raise self.mistake(line, _TOO_DEEP)
        if id(source) in self.seen:
            self.aliased_values += 1
            self.aliased_characters += source.end_mark.index - source.start_mark.index
            if self.aliased_values > MAX_ALIASED_VALUES or self.aliased_characters > 10 * MAX_BYTES:
                raise self.mistake(
                    line, "Aliases repeat too much of this file. Share steps with `use`, and values with `constants`."
                )

    def line(self, source: yaml.Node) -> int:
        return int(source.start_mark.line) + 1 if self.has_lines else 0

    def written(self, source: yaml.Node) -> str:
        return self.text[source.start_mark.index : source.end_mark.index]

    def scalar(self, source: yaml.ScalarNode, key: Node | None, path: AppPath) -> Node:
        written = self.written(source)
        line, start, end = self.line(source), source.start_mark.index, source.end_mark.index
        if key is not None and not written:  # an empty value has no reliable place of its own
            colon = _COLON.match(self.text, key.span.end)
            line, start = key.line, colon.end() if colon else key.span.end
            end = start
        if not source.style and (trap := odd_space(written)):
            raise self.mistake(line, trap)
        if source.style in ("|", ">"):
            kept = (
                written.rstrip(" ").removesuffix("\n") if _KEEPS_BLANK_LINES.match(written) else written.rstrip(" \n")
            )
            end = start + len(kept)
        found = None if source.style else _COMMENT.match(self.text, end)
        comment, span = found[0].rstrip() if found else "", Span(start, end, key)
        node = Node(self.name, line, source.value, bool(source.style), written, comment, path=path, span=span)
        if written.startswith("!") or (written.startswith("&") and source.anchor not in self.aliases):
            message = f"YAML drops a first word that starts with `{written[0]}`. Put the value in quotes: "
            message += in_quotes(written)
        elif _UNSTORABLE.search(source.value):
            message = "An escape in this text is not a character that can be stored. Write the character itself."
        else:
            return node
        self.problems.add(node, message)
        return node.refused()

    def map(self, source: yaml.MappingNode, own_key: Node | None, path: AppPath, line: int, depth: int) -> Node:
        merged: dict[str, Node] = {}
        entries: dict[str, Node] = {}
        lost: set[str] = set()
        parts = []
        for key, value in source.value:
            name = self.convert(key, None, path, depth + 1)
            named = isinstance(name.content, str) and name.written != "<<"
            node = self.convert(value, name, (*path, name.text) if named else path, depth + 1)
            parts.append(node)
            if not isinstance(name.content, str):
                self.problems.add(name, "A key must be plain text. If the brackets are part of a value, quote it.")
            elif name.written == "<<" and all(item.entries for item in node.items):
                for item in node.items:
                    merged = {**item.entries, **merged}
            elif name.content in entries:
                self.problems.add(replace(name, path=node.path), defined_twice(name.content, entries[name.content]))
                lost.update(node.entries)
            else:
                entries[name.content] = node
        span = _span(source, own_key, tuple(parts))
        return Node(self.name, line, merged | entries, lost=frozenset(lost), path=path, span=span)


def _span(source: Any, key: Node | None, parts: tuple[Node, ...]) -> Span:
    """Returns a list's or a map's span. For ruamel, one in block style goes on to the next value."""
    end = source.end_mark.index if source.flow_style else parts[-1].span.end
    return Span(source.start_mark.index, end, key, parts)


def misnamed(name: str) -> str:
    stem = Path(name).stem
    return f"An app's files end in `.yaml`. Rename {stem}.yml to {stem}.yaml."


def defined_twice(name: str, first: Node) -> str:
    return f"`{name}` is already defined at {first.place}. Remove or rename one of the two."
