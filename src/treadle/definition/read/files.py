"""Reads an app's YAML files into nodes, with every scalar as written."""

import re
import warnings
from dataclasses import replace
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml import nodes as yaml
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLWarning
from ruamel.yaml.reader import ReaderError

from treadle.definition.read.nodes import Mistake, Node, Problems
from treadle.definition.read.traps import explain_syntax, in_quotes, odd_space

APP_FILE = "app.yaml"
MAX_BYTES = 1_000_000
MAX_NESTING = 40
MAX_ALIASED_VALUES = 50_000

_TOO_DEEP = f"This is nested more than {MAX_NESTING} levels deep. Flatten it."
_COMMENT = re.compile(r"[ \t]+#.*")
_ALIAS = re.compile(r"\*([^\s,\[\]{}]+)")
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")


def read_files(folder: Path, problems: Problems, *, optional: bool = False) -> list[Node]:
    """Raises InvalidApp if a file cannot be read at all: checking the others without it would only mislead."""
    more = sorted(path for path in folder.glob("workflows/*.y*ml") if not path.name.startswith("."))
    paths = [folder / APP_FILE, *more]
    if optional and not paths[0].exists() and not paths[0].with_suffix(".yml").exists():
        paths = more
    roots = []
    for path in paths:
        file = Node(path.relative_to(folder).as_posix(), 0, None)
        with problems.at(file):
            roots.append(_File(file.file, _read_text(path, file), problems).root())
    if len(roots) < len(paths):
        problems.raise_any()
    if not optional and all(root.content == "" for root in roots):
        problems.add(roots[0], "The file is empty. Add `types:` and `workflows:`, or restore it.")
    return roots


def _read_text(path: Path, file: Node) -> str:
    if path.suffix != ".yaml" or (not path.exists() and path.with_suffix(".yml").exists()):
        raise Mistake(file, f"An app's files end in `.yaml`. Rename {path.stem}.yml to {path.stem}.yaml.")
    if not path.is_file():
        raise Mistake(
            file,
            f"There is no such file in {path.parent}. Name the app's folder with --app, or run `treadle init DIR`.",
        )
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Mistake(file, f"The file is larger than {MAX_BYTES:,} bytes. Split it into workflows/*.yaml.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Mistake(replace(file, line=line), "This is not UTF-8 text. Save the file as UTF-8.") from None
    except OSError as error:
        raise Mistake(file, f"The file cannot be read: {error.strerror}. Check its permissions.") from None


class _File:
    """Converts one YAML file to nodes, within the limits on nesting and aliases."""

    def __init__(self, name: str, text: str, problems: Problems) -> None:
        self.name, self.text, self.problems = name, text, problems
        self.seen: set[int] = set()
        self.aliased_values = self.aliased_characters = 0
        self.aliases = set(_ALIAS.findall(text))

    def root(self) -> Node:
        composed = self.compose()
        return Node(self.name, 1, "") if composed is None else self.convert(composed, None, 1)

    def mistake(self, line: int, message: str) -> Mistake:
        return Mistake(Node(self.name, line, None), message)

    def compose(self) -> yaml.Node | None:
        reader = YAML(typ="base", pure=True)
        reader.max_depth = MAX_NESTING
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

    def convert(self, source: yaml.Node, key: yaml.Node | None, depth: int) -> Node:
        line = (key or source).start_mark.line + 1
        self.count(source, line, depth)
        if isinstance(source, yaml.ScalarNode):
            return self.scalar(source, key)
        if isinstance(source, yaml.MappingNode):
            return self.map(source, line, depth)
        items = tuple(self.convert(item, None, depth + 1) for item in source.value)
        flow = isinstance(source, yaml.SequenceNode) and source.flow_style
        return Node(self.name, line, items, written=self.written(source) if flow else "")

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
        self.seen.add(id(source))

    def written(self, source: yaml.Node) -> str:
        return self.text[source.start_mark.index : source.end_mark.index]

    def scalar(self, source: yaml.ScalarNode, key: yaml.Node | None) -> Node:
        written = self.written(source)
        line, end = source.start_mark.line + 1, source.end_mark.index
        if key is not None and not written:  # an empty value has no reliable place of its own
            line, end = key.start_mark.line + 1, self.text.find(":", key.end_mark.index) + 1
        if not source.style and (trap := odd_space(written)):
            raise self.mistake(line, trap)
        comment = None if source.style else _COMMENT.match(self.text, end)
        node = Node(self.name, line, source.value, bool(source.style), written, comment[0].rstrip() if comment else "")
        if written.startswith("!") or (written.startswith("&") and source.anchor not in self.aliases):
            message = f"YAML drops a first word that starts with `{written[0]}`. Put the value in quotes: "
            message += in_quotes(written)
        elif _UNSTORABLE.search(source.value):
            message = "An escape in this text is not a character that can be stored. Write the character itself."
        else:
            return node
        self.problems.add(node, message)
        return node.refused()

    def map(self, source: yaml.MappingNode, line: int, depth: int) -> Node:
        merged: dict[str, Node] = {}
        entries: dict[str, Node] = {}
        lost: set[str] = set()
        for key, value in source.value:
            name, node = self.convert(key, None, depth + 1), self.convert(value, key, depth + 1)
            if not isinstance(name.content, str):
                self.problems.add(name, "A key must be plain text. If the brackets are part of a value, quote it.")
            elif name.written == "<<" and all(item.entries for item in node.items):
                for item in node.items:
                    merged = {**item.entries, **merged}
            elif name.content in entries:
                self.problems.add(name, defined_twice(name.content, entries[name.content]))
                lost.update(node.entries)
            else:
                entries[name.content] = node
        return Node(self.name, line, merged | entries, lost=frozenset(lost))


def defined_twice(name: str, first: Node) -> str:
    return f"`{name}` is already defined at {first.place}. Remove or rename one of the two."
