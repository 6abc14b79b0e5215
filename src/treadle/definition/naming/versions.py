"""Writes a stored version with new names, so that it does what it did before."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from treadle.definition.compile.compiler import Place
from treadle.definition.loading import NOT_RENAMED, read_version
from treadle.definition.model import Definition, Source, Workflow
from treadle.definition.naming.compiled_app import CompiledApp
from treadle.definition.naming.new_names import WORKFLOWS, NewNames
from treadle.definition.naming.references import references_in
from treadle.definition.naming.uses import uses_in
from treadle.definition.read import grammar
from treadle.definition.read.nodes import AppPath, Node, Problems
from treadle.definition.read.source import to_source
from treadle.values.numbers import accepting_long_numbers


@accepting_long_numbers()
def renamed_version(source: Source, app: Definition, names: NewNames) -> tuple[Source, Workflow]:
    """Returns a version under the new names, and as it is under `app`, without any step that does not fit that."""
    problems, places = Problems(), dict[AppPath, Place]()
    workflows = read_version(source, app, problems, places)
    workflow = workflows.compile(source["name"]).workflow
    workflows.is_draft = True  # what is left only gives the types of results
    for name in workflows.nodes:
        workflows.compile(name)
    scheduled = {name: Node("", 0, {"parameters": node}) for name, node in workflows.parameters.items() if node}
    tree = Node("", 0, {"workflows": Node("", 0, scheduled | dict(workflows.nodes))})
    renamer = _Renamer(CompiledApp(tree, workflows.compiled, workflows.signatures, workflows.compiler.scope), names)
    renamer.read(places)
    new: Source = {"name": names.workflow(source["name"])}
    for part in filter(source.__contains__, ("workflows", "items", "parameters")):
        nodes = workflows.parameters if part == "parameters" else workflows.nodes
        new[part] = {names.workflow(name): to_source(renamer.renamed(nodes[name])) for name in source[part]}
    # What could not be read may fit again one day, and must not then mean something else.
    written = json.dumps(source, ensure_ascii=False).casefold() if problems.found else ""
    if missed := source.get(NOT_RENAMED) or min((old for old in names.reused if old.casefold() in written), default=""):
        new[NOT_RENAMED] = missed
    return new, workflow


class _Renamer:
    def __init__(self, app: CompiledApp, names: NewNames) -> None:
        self._app, self._names = app, names
        self._keys: dict[AppPath, str] = {}
        self._texts: dict[AppPath, list[tuple[int, int, str]]] = defaultdict(list)

    def read(self, places: dict[AppPath, Place]) -> None:
        for name, node in self._app.app.section("workflows").items():
            for use in uses_in(self._app, _plain(node), grammar.ANY_WORKFLOW, (*WORKFLOWS, name)):
                if (new := self._new(use.target)) and use.span:
                    self._texts[use.path].append((*use.span, new))
                elif new:
                    self._keys[use.path] = new
            for parameter in node.section("parameters"):
                self._keys[(*WORKFLOWS, name, "parameters", parameter)] = self._names.parameter(name, parameter)
            for text in _scalars(node):
                if (place := places.get(text.path)) and place.holds != "step":
                    for each in references_in(text.path, text.text, place, self._app.app):
                        if new := self._new(each.target):
                            self._texts[text.path].append((each.start, each.end, each.written(new)))

    def renamed(self, node: Any) -> Node:
        assert isinstance(node, Node)
        if isinstance(node.content, tuple):
            return replace(node, content=tuple(map(self.renamed, node.content)))
        if not isinstance(text := node.content, str):
            entries = {self._keys.get(each.path, key): self.renamed(each) for key, each in node.entries.items()}
            return replace(node, content=entries)
        if node.path[2:] == ("function", "texts"):
            text = json.dumps(self._names.types(json.loads(text)))
        for start, end, new in sorted(self._texts.get(node.path, ()), reverse=True):
            text = text[:start] + new + text[end:]
        return replace(node, content=text)

    def _new(self, target: AppPath) -> str | None:
        return self._names.within(target[:-1]).get(str(target[-1]))


def _plain(node: Node) -> Any:
    if isinstance(node.content, tuple):
        return [*map(_plain, node.content)]
    return node.content if isinstance(node.content, str) else {key: _plain(each) for key, each in node.entries.items()}


def _scalars(node: Node) -> Iterator[Node]:
    if isinstance(node.content, str):
        yield node
    for inner in node.content if isinstance(node.content, tuple) else node.entries.values():
        yield from _scalars(inner)
