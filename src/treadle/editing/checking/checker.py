"""Checks a draft with the passes of `treadle check`, which it runs only on what an edit can have changed."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from treadle.app import Engine
from treadle.definition.compile.declarations import Signature
from treadle.definition.compile.expansion import Size, check_expansion, size_of
from treadle.definition.compile.workflows import Workflows
from treadle.definition.loading import Declarations, Surroundings, assemble, compile_workflows, read_surroundings
from treadle.definition.model import Workflow
from treadle.definition.read import grammar
from treadle.definition.read.files import APP_FILE, misnamed
from treadle.definition.read.forms import Form, JsonSchema, Keys, Names
from treadle.definition.read.nodes import AlreadyReported, AppPath, InvalidApp, Node, Problems
from treadle.definition.read.source import to_source
from treadle.definition.warnings import Found, Warnings
from treadle.editing.checking.checked import Checked, Finding
from treadle.editing.text.app_files import AppFiles
from treadle.expression.syntax.tokens import caseless, search_word


class Checker:
    """Keeps what it has compiled, from one draft to the next. Without an engine, the app has no Python."""

    def __init__(self, engine: Engine | None = None) -> None:
        self._environ = engine.environment if engine else {}
        self._python = _with_paths(python) if engine and (python := engine.declarations()) else None
        self._forms = _remembering(grammar.APP), _remembering(grammar.ANY_APP)
        self._lock = threading.Lock()
        self._forget()

    def _forget(self) -> None:
        self._last: Checked | None = None
        self._around: _Around | None = None
        self._entries: dict[str, _Entry] = {}
        self._broken: set[str] = set()  # a part of each, or of a workflow that it uses, was left out for a mistake
        self._naming = _Dependents()  # on a workflow's parameters
        self._using = _Dependents()  # on its steps
        self._warnings = Warnings()

    def check(self, files: AppFiles) -> Checked:
        with self._lock:
            if self._last is None or self._last.files is not files:
                try:
                    self._last = self._check(files)
                except BaseException:  # what it keeps may be half changed
                    self._forget()
                    raise
            return self._last

    def _check(self, files: AppFiles) -> Checked:
        problems = Problems()
        roots = files.roots() or ([] if self._python else [Node(APP_FILE, 0, "")])
        app = assemble(roots, self._python, problems, *self._forms)
        if files.roots() and APP_FILE not in files.documents and not self._python:
            problems.add(Node(APP_FILE, 0, None), "There is no such file. Add it, even if it is empty.")
        around = self._read_around(app)
        nodes, known = app.section("workflows"), self._entries
        earlier = self._last.app.section("workflows") if self._last and known else {}
        edited = {name: _Entry(node, size_of(node)) for name, node in nodes.items() if earlier.get(name) is not node}
        entries = known | edited
        if list(entries) != list(nodes):
            entries = {name: entries[name] for name in nodes}
        stale = self._stale(around, entries, set(edited))
        try:
            if any(entries[name].size.uses for name in stale):
                check_expansion({name: entry.size for name, entry in entries.items()}, problems)
        except InvalidApp:
            entries, stale = {}, set()
        workflows = self._compile(app, around.read, entries, stale)
        self._around, self._entries = around, entries

        found = [*files.problems, *problems.found, *around.problems]
        found += [problem for name in filter(self._broken.__contains__, entries) for problem in entries[name].problems]
        schema, settings = around.read.compiler.scope.schema, around.read.settings
        wrong = [(Node(name, 0, None), misnamed(name)) for name in files.documents if not name.endswith(".yaml")]
        if wrong or len(files.roots()) < len(files.documents):  # what the others lack may be in a file that is not read
            found = [*wrong, *files.problems]
        elif self._python and not found:
            self._python.compare(schema, problems)
            found = problems.found
        whole = {name: workflows.compiled[name] for name in entries if name not in self._broken}
        warnings = [each for own in self._warnings.find(whole, schema, settings.max_depth).values() for each in own]
        return Checked(
            files,
            _findings(found, files),
            _findings(warnings, files),
            app,
            around.read,
            workflows.compiled,
            workflows.signatures,
            whole.keys(),
            self._environ,
            self._python,
        )

    def _read_around(self, app: Node) -> _Around:
        written = app.lost, [(key, [*node.entries.items()]) for key, node in app.entries.items() if key != "workflows"]
        if self._around and self._around.written == written:
            return self._around
        problems = Problems()
        return _Around(written, read_surroundings(app, self._environ, problems), problems.found)

    def _compile(self, app: Node, read: Surroundings, entries: dict[str, _Entry], stale: set[str]) -> Workflows:
        signatures = dict(self._last.signatures) if self._last else {}
        compiled = dict(self._last.compiled) if self._last else {}
        for name in stale.intersection(compiled).union(compiled.keys() - entries.keys()):
            del signatures[name], compiled[name]
            self._broken.discard(name)
            self._naming.forget(name)
            self._using.forget(name)
        problems, kept = _Problems(), len(compiled)
        compiler = replace(read.compiler, problems=problems, compiled=[])
        nodes, parameters = app.section("workflows"), {name: entry.parameters for name, entry in entries.items()}
        workflows = _Workflows(compiler, read.settings.zone, read.services, nodes, parameters, signatures)
        workflows.compiled, workflows.naming, workflows.inlining = compiled, self._naming, self._using
        for name in stale:
            entry = entries[name] = copy(entries[name])
            entry.problems = []
        compile_workflows(app, workflows, [name for name in entries if name in stale], is_new=True)
        for node, message in problems.found:
            entries[str(node.path[1])].problems.append((node, message))
        for name in list(compiled)[kept:]:  # each comes after those that it uses
            entry, each = entries[name], compiled[name]
            has_gaps = entry.problems or name in problems.passed_over or entry.node.lost or not each.is_sound
            if has_gaps or not self._broken.isdisjoint(each.workflow.source["workflows"]):
                self._broken.add(name)
        return workflows

    def _stale(self, around: _Around, entries: Mapping[str, _Entry], stale: set[str]) -> set[str]:
        """Adds to the edited workflows all that could come out otherwise than they last did."""
        earlier = self._entries
        if self._around is None or (changed := _changed_words(self._around.read, around.read)) is None:
            return set(entries)
        redeclared = {name for name in stale if name not in earlier or earlier[name].outside != entries[name].outside}
        redeclared.update(earlier.keys() - entries.keys())
        for word in changed:
            found = [name for name, entry in entries.items() if entry.has_function or word in entry.text]
            redeclared.update(name for name in found if word in entries[name].parameters_text)
            stale.update(found)
        stale.update(user for name in redeclared for user in self._naming[name] if user in entries)
        # A message may suggest any name, and one about a circle of `use` depends on where that was entered.
        for name in filter(entries.__contains__, self._broken):
            if redeclared or changed or (entries[name].problems and self._using.has(name)):
                stale.add(name)
        pending = list(stale)
        for name in pending:
            pending += (added := {user for user in self._using[name] if user in entries} - stale)
            stale |= added
        return stale


@dataclass(frozen=True)
class _Around:
    written: object
    read: Surroundings
    problems: Found


@dataclass(eq=False)
class _Entry:
    """A workflow, with what compiling it showed."""

    node: Node
    size: Size
    problems: Found = field(default_factory=list)

    def __post_init__(self) -> None:
        self.parameters, self.has_function = self.node.get("parameters"), "function" in self.node
        self.text, self.parameters_text = _searchable(self.node), _searchable(self.parameters)

    @cached_property
    def outside(self) -> object:
        """All that a step which starts it depends on."""
        node = self.node
        return self.parameters, node.get("function"), "trigger" in node, node.content is None, node.lost


class _Dependents:
    """For each name of a workflow, the workflows that depend on it."""

    def __init__(self) -> None:
        self._of: dict[str, set[str]] = {}
        self._on: dict[str, set[str]] = {}

    def __getitem__(self, name: str) -> set[str]:
        return self._of.get(name, set())

    def has(self, dependent: str) -> bool:
        return dependent in self._on

    def add(self, dependent: str, name: str) -> None:
        self._of.setdefault(name, set()).add(dependent)
        self._on.setdefault(dependent, set()).add(name)

    def forget(self, dependent: str) -> None:
        for name in self._on.pop(dependent, ()):
            self._of[name].remove(dependent)


class _Workflows(Workflows):
    """Notes which workflows each one depends on."""

    naming: _Dependents
    inlining: _Dependents

    def signature(self, name: Node) -> Signature:
        self.naming.add(self.using[-1], name.text)
        return super().signature(name)

    def used(self, name: Node) -> Workflow:
        self.inlining.add(self.using[-1], name.text)
        return super().used(name)

    def item(self, name: Node) -> Workflow | None:
        self.inlining.add(self.using[-1], name.text)
        return super().item(name)


class _Problems(Problems):
    """Also notes the workflows in which a part was passed over, for a mistake elsewhere."""

    def __init__(self) -> None:
        super().__init__()
        self.passed_over: set[str | int] = set()

    @contextmanager
    def at(self, node: Node) -> Iterator[None]:
        with super().at(node):
            try:
                yield
            except AlreadyReported:
                self.passed_over.add(node.path[1])
                raise


class _Remembered:
    """A form that checks a node's structure only once."""

    def __init__(self, form: Form) -> None:
        self._form = form
        self._known: dict[tuple[str, str], tuple[Node, Node, Found]] = {}

    def conform(self, node: Node, name: str, problems: Problems) -> Node:
        known = self._known.get((node.file, name))
        if known is None or (known[0] is not node and known[0] != node):
            own = Problems()
            known = self._known[node.file, name] = node, self._form.conform(node, name, own), own.found
        if known[2]:
            problems.found += known[2]
        return known[1]

    def schema(self) -> JsonSchema:
        return self._form.schema()


def _remembering(app: Keys) -> Keys:
    keys = dict(app.keys)
    for name, key in app.keys.items():
        if isinstance(key.form, Names):
            keys[name] = replace(key, form=_Remembered(replace(key.form, value=_Remembered(key.form.value))))
    return replace(app, keys=keys)


def _changed_words(old: Surroundings, new: Surroundings) -> set[str] | None:
    """Returns a word from each name whose declaration differs, or None if that may change any workflow.

    A workflow in whose text none of them stands compiles as it did, since it reaches a declaration only by its name.
    """
    if old is new:
        return set()
    if old.settings.zone != new.settings.zone:
        return None
    before, after = _declared(old), _declared(new)
    names = {key[-1] for key in before.keys() | after.keys() if before.get(key) != after.get(key)}
    return set(map(search_word, names))


def _declared(around: Surroundings) -> dict[tuple[str, ...], object]:
    """Returns what each name stands for. Its key ends with the name."""
    scope = around.compiler.scope
    declared: dict[tuple[str, ...], object] = {("lost", name): True for name in around.compiler.lost}
    declared |= {("service", name): True for name in around.services}
    declared |= {("constant", name): constant for name, constant in scope.constants.items()}
    for name, type_ in scope.schema.types.items():
        declared |= {("type", name): True} | {("field", name, own): each for own, each in type_.declared.items()}
    for name, options in scope.schema.options.items():
        declared |= {("option", name, own): options for own in (name, *options.options, *options.attributes)}
    for name, fields in scope.schema.shapes.items():
        declared |= {("shape", name, own): [*fields.items()] for own in (name, *fields)}
    return declared


def _searchable(node: Node | None) -> str:
    return caseless(json.dumps(to_source(node), ensure_ascii=False)) if node else ""


def _with_paths(python: Declarations) -> Declarations:
    def placed(node: Node, path: AppPath) -> Node:
        content: Any = node.content
        if isinstance(content, tuple):
            content = tuple(placed(item, (*path, index)) for index, item in enumerate(content))
        elif isinstance(content, Mapping):
            content = {key: placed(part, (*path, key)) for key, part in content.items()}
        return replace(node, content=content, path=path)

    return replace(python, declared=placed(python.declared, ()), implied=placed(python.implied, ()))


def _findings(found: Found, files: AppFiles) -> tuple[Finding, ...]:
    def finding(node: Node, message: str) -> Finding:
        in_python = node.file not in files.documents and node.file != APP_FILE
        return Finding(
            node.path, message, node.file, in_python, node.line if in_python or not node.path else 0, node.is_name
        )

    return tuple(dict.fromkeys(finding(node, message) for node, message in found))
