"""A draft that has been checked: its problems, and what the compiler knows of any place in it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from treadle.definition.compile.compiler import Place
from treadle.definition.compile.declarations import Signature
from treadle.definition.compile.workflows import Compiled, Workflows
from treadle.definition.loading import Declarations, Surroundings, compile_workflows, load_nodes, read_surroundings
from treadle.definition.model import Definition, Parameter, Problem, Service, Workflow
from treadle.definition.naming.compiled_app import CompiledApp
from treadle.definition.read import grammar
from treadle.definition.read.forms import Form, Names, inner_form
from treadle.definition.read.nodes import AppPath, InvalidApp, Node, Problems
from treadle.editing.text.app_files import AppFiles
from treadle.editing.text.places import form_at, short_key
from treadle.expression.model import Constant
from treadle.values.types import Schema


@dataclass(frozen=True, slots=True)
class Finding:
    """A problem or a warning. Its path is empty if it is about a whole file."""

    path: AppPath
    message: str
    file: str
    in_python: bool
    line: int  # only where the path does not lead to it: in Python, or in a file that is not YAML
    is_about_name: bool = False  # and not about the value under that name

    def place(self, files: AppFiles) -> str:
        if self.path and not self.in_python:
            return files.place(self.path)
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True, slots=True)
class Recompiled:
    """What came of compiling one entry of the app again."""

    places: Mapping[AppPath, Place]
    problems: list[tuple[Node, str]]


@dataclass(frozen=True, eq=False)
class Checked:
    files: AppFiles
    problems: tuple[Finding, ...]
    warnings: tuple[Finding, ...]  # of the workflows in `whole`
    app: Node  # all files and the Python as one tree
    around: Surroundings
    compiled: Mapping[str, Compiled]
    signatures: Mapping[str, Signature]
    whole: Collection[str]  # the workflows of which no part was left out for a mistake
    environ: Mapping[str, str] = field(repr=False)
    python: Declarations | None

    @property
    def is_sound(self) -> bool:
        return not self.problems

    @property
    def schema(self) -> Schema:
        return self.around.compiler.scope.schema

    @property
    def constants(self) -> Mapping[str, Constant]:
        return self.around.compiler.scope.constants

    @property
    def services(self) -> Mapping[str, Service]:
        return self.around.services

    @cached_property
    def workflows(self) -> Mapping[str, Workflow]:
        """Every workflow, without the steps that could not be read."""
        return {name: self.compiled[name].workflow for name in self.signatures}

    def definition(self) -> Definition:
        """Compiles the whole draft, the first time that it is asked for. Raises InvalidApp."""
        return self._definition

    @cached_property
    def _definition(self) -> Definition:
        if self.problems:
            raise InvalidApp(Problem(each.place(self.files), each.message) for each in self.problems)
        return load_nodes(self.files.roots(), self.environ, self.python, Problems())

    def recompile(self, path: AppPath, text: str | None = None) -> Recompiled:
        """Compiles the workflow that has a path or, for another path, all but the workflows.

        `text` stands at the path meanwhile, whether or not the draft has that place.
        """
        app, problems, places = self.app, Problems(), dict[AppPath, Place]()
        if text is not None:
            app = self._with_text(path, text, problems)
        if path[:1] != ("workflows",):
            read_surroundings(app, self.environ, problems, places)
        elif len(path) > 1 and (name := str(path[1])) in self.compiled:
            nodes, around = app.section("workflows"), self.around
            compiler = replace(around.compiler, problems=problems, compiled=[], places=places)
            parameters = {**self._parameters, name: nodes[name].get("parameters")}
            signatures, compiled = dict(self.signatures), dict(self.compiled)
            del signatures[name], compiled[name]
            workflows = Workflows(compiler, around.settings.zone, around.services, nodes, parameters, signatures)
            workflows.compiled = compiled
            compile_workflows(app, workflows, [name], is_new=True)
        return Recompiled(places, problems.found)

    @cached_property
    def compiled_app(self) -> CompiledApp:
        return CompiledApp(self.app, self.compiled, self.signatures, self.around.compiler.scope)

    def keys_at(self, path: AppPath) -> Mapping[str, Parameter]:
        return self.compiled_app.keys_at(path)

    @cached_property
    def _parameters(self) -> Mapping[str, Node | None]:
        return {name: node.get("parameters") for name, node in self.app.section("workflows").items()}

    def _with_text(self, path: AppPath, text: str, problems: Problems) -> Node:
        section = grammar.APP.keys[str(path[0])].form
        top = path[:2] if isinstance(section, Names) else path[:1]
        form = form_at(self.files.data, top)
        assert form is not None
        file = self.files.file_of(path)
        written = self.files.node(top) or Node(file, 0, "", path=top)
        entry = _with_node(written, path[len(top) :], Node(file, 0, text, written=text, path=path), form, self.files)
        return _with_node(self.app, top, form.conform(entry, str(top[-1]), problems), None, self.files)


def _with_node(node: Node, path: AppPath, new: Node, form: Form | None, files: AppFiles) -> Node:
    """Returns a copy with another node at a path below it, and with whatever is missing on the way there."""
    if not path:
        return new
    part, missing = path[0], Node(node.file, 0, "", path=(*node.path, path[0]))
    inner = inner_form(form, files.get(node.path), part)
    if isinstance(part, int):
        items = list(node.items if node.content else ())
        items[part : part + 1] = [_with_node(next(iter(items[part:]), missing), path[1:], new, inner, files)]
        return replace(node, content=tuple(items), written="")
    entries = dict(node.entries)
    if node.content and isinstance(node.content, str) and (key := short_key(form)):
        entries[key] = node
    return replace(node, content={**entries, part: _with_node(entries.get(part, missing), path[1:], new, inner, files)})
