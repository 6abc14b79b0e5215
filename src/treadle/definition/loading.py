"""The three ways to a checked model: from files, from a stored app, and from a stored version."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from treadle.definition.analysis.hops import find_hops, find_loops
from treadle.definition.compile.compiler import Compiler, Place
from treadle.definition.compile.constants import read_constants
from treadle.definition.compile.declarations import BUILT_IN, declare_schema
from treadle.definition.compile.endpoints import read_api_settings, read_endpoints
from treadle.definition.compile.expansion import check_expansion, size_of
from treadle.definition.compile.names import check_name
from treadle.definition.compile.settings import check_no_run_is_needed, read_service, read_settings
from treadle.definition.compile.workflows import Compiled, Workflows
from treadle.definition.model import (
    ApiSettings,
    Definition,
    Endpoint,
    Function,
    Problem,
    Python,
    Service,
    Settings,
    Source,
    Use,
    Workflow,
)
from treadle.definition.read import grammar
from treadle.definition.read.files import defined_twice, read_files
from treadle.definition.read.forms import Form
from treadle.definition.read.nodes import AppPath, Node, Problems
from treadle.definition.read.source import digest, to_node, to_source
from treadle.definition.warnings import Warnings
from treadle.errors import RunFailure
from treadle.expression.model import Scope
from treadle.expression.operators.dates import ON_THE_CALENDAR, whole_amount
from treadle.values.numbers import accepting_long_numbers
from treadle.values.types import Schema

NOT_RENAMED = "not renamed"  # in a stored version: a name that has a new meaning, and that it may still use


@dataclass(frozen=True)
class Declarations:
    """An app's Python, as an app file would have it."""

    declared: Node
    implied: Node  # options and shapes that its annotations mention, and that the files may declare too
    problems: Problems
    compare: Callable[[Schema, Problems], None]  # checks that its classes agree with a sound app's declarations


@dataclass(frozen=True)
class Surroundings:
    """All that an app declares besides its workflows."""

    compiler: Compiler  # knows its constants, types, option sets and shapes
    settings: Settings
    services: Mapping[str, Service]
    api: ApiSettings


def load(folder: Path, environ: Mapping[str, str], python: Declarations | None = None) -> Definition:
    """Reads and checks app.yaml and workflows/*.yaml. Raises InvalidApp with every problem."""
    problems = Problems()
    return load_nodes(read_files(folder, problems, optional=python is not None), environ, python, problems)


def load_nodes(
    roots: Sequence[Node], environ: Mapping[str, str], python: Declarations | None, problems: Problems
) -> Definition:
    """As `load`, for files that have been read."""
    definition = _compile(assemble(roots, python, problems), environ, problems, is_new=True)
    if python:
        python.compare(definition.schema, problems)
        problems.raise_any()
    return definition


def assemble(
    roots: Sequence[Node],
    python: Declarations | None,
    problems: Problems,
    file_form: Form = grammar.APP,
    python_form: Form = grammar.ANY_APP,
) -> Node:
    """Checks the structure of an app's files and of its Python, and returns them as one tree."""
    files = [file_form.conform(root, root.file, problems) for root in roots]
    if python:
        problems.found += python.problems.found
        implied = _not_in(files, python.implied)
        files += [python_form.conform(root, root.file, problems) for root in (python.declared, implied)]
    elif all(root.content == "" for root in roots):
        problems.add(roots[0], "The file is empty. Add `types:` and `workflows:`, or restore it.")
    return _merge(files, problems)


@accepting_long_numbers()
def from_source(source: Source, environ: Mapping[str, str]) -> Definition:
    problems = Problems()
    app = grammar.ANY_APP.conform(to_node(source, "the stored app"), "app", problems)
    return _compile(app, environ, problems, is_new=False)


@accepting_long_numbers()
def compile_version(source: Source, current: Definition) -> Workflow:
    """Compiles a stored version against the current app. Raises InvalidApp where it no longer fits."""
    problems = Problems()
    workflows = read_version(source, current, problems)
    workflow = workflows.compile(source["name"]).workflow
    if name := source.get(NOT_RENAMED):
        problems.add(workflows.nodes[workflow.name], f"`{name}` has come to mean something else.")
    problems.raise_any()
    return workflow


def read_version(
    source: Source, current: Definition, problems: Problems, places: dict[AppPath, Place] | None = None
) -> Workflows:
    """Returns the workflows of a stored version, ready to compile."""
    nodes = {
        name: grammar.ANY_WORKFLOW.conform(to_node(stored, f"workflow {name}", ("workflows", name)), name, problems)
        for name, stored in (source.get("items", {}) | source["workflows"]).items()
    }
    parameters = {name: node.get("parameters") for name, node in nodes.items()}
    for name, stored in source["parameters"].items():
        node = to_node(stored, f"workflow {name}, parameters", ("workflows", name, "parameters"))
        parameters[name] = grammar.PARAMETERS.conform(node, name, problems)
    scope = Scope(current.schema, constants=current.constants, zone=current.settings.zone)
    compiler = Compiler(scope, problems, places=places)
    return Workflows(compiler, current.settings.zone, current.services, nodes, parameters)


def _not_in(files: Sequence[Node], app: Node) -> Node:
    sections = {}
    for key, section in app.entries.items():
        new = {name: node for name, node in section.entries.items() if all(name not in f.section(key) for f in files)}
        sections[key] = replace(section, content=new)
    return replace(app, content=sections)


def _merge(files: Sequence[Node], problems: Problems) -> Node:
    sections: dict[str, Node] = {}
    for file in files:
        for key, section in file.entries.items():
            first = sections[key].entries if key in sections else {}
            for name in filter(first.__contains__, section.entries):
                problems.add(section[name].as_name(), defined_twice(name, first[name]))
            entries = {**first, **section.entries, **first}
            if entries:
                sections[key] = replace(sections.get(key, section), content=entries)
    lost = frozenset(name for file in files for name in file.lost)
    return replace(files[0], content=sections, lost=lost)


def read_surroundings(
    app: Node, environ: Mapping[str, str], problems: Problems, places: dict[AppPath, Place] | None = None
) -> Surroundings:
    constants = read_constants(app.section("constants"), environ, problems)
    compiler = Compiler(Scope(BUILT_IN, constants=constants), problems, places=places)
    compiler = compiler.losing(app.lost.union(app.section("constants").keys() - constants.keys()))
    settings_node = app.get("settings") or replace(app, content={})
    settings = read_settings(compiler, settings_node)
    compiler = replace(compiler, scope=replace(compiler.scope, zone=settings.zone))
    services = {name: read_service(compiler, name, node) for name, node in app.section("services").items()}
    check_no_run_is_needed(compiler)
    compiler = declare_schema(compiler, app)
    return Surroundings(compiler, settings, services, read_api_settings(compiler, settings_node))


def compile_workflows(app: Node, workflows: Workflows, names: Sequence[str], *, is_new: bool) -> dict[str, Endpoint]:
    """Compiles and checks these of an app's workflows, and returns the endpoints among them."""
    nodes, problems = {name: workflows.nodes[name] for name in names}, workflows.compiler.problems
    _check_workflow_names(nodes, app.section("constants"), problems)
    compiled = [workflows.compile(name) for name in names]
    endpoints = read_endpoints(workflows.compiler, nodes, workflows.signatures)
    if is_new:
        _check_inline_guards(compiled, workflows.compiled, problems)
        _check_calendar_amounts(compiled, problems)
    return endpoints


def _compile(app: Node, environ: Mapping[str, str], problems: Problems, *, is_new: bool) -> Definition:
    """Compiles an app. `is_new` adds the checks that an app which is already stored need not pass."""
    nodes = app.section("workflows")
    if is_new:
        check_expansion({name: size_of(node) for name, node in nodes.items()}, problems)
    around = read_surroundings(app, environ, problems)
    compiler, settings = around.compiler, around.settings
    parameters = {name: node.get("parameters") for name, node in nodes.items()}
    workflows = Workflows(compiler, settings.zone, around.services, nodes, parameters)
    endpoints = compile_workflows(app, workflows, list(nodes), is_new=is_new)
    problems.raise_any()

    compiled = {name: workflows.compiled[name] for name in nodes}
    expressions = [*compiler.compiled, *(found for each in compiled.values() for found in each.expressions)]
    terms = (term for _, expression in expressions for term in expression.term.walk())
    source = to_source(app)
    checked = {name: each.workflow for name, each in compiled.items()}
    found = Warnings().find(compiled, compiler.scope.schema, settings.max_depth)
    warnings = (Problem(node.place, message, name) for name, own in found.items() for node, message in own)
    return Definition(
        source=source,
        digest=digest(source),
        settings=settings,
        schema=compiler.scope.schema,
        constants=compiler.scope.constants,
        services=around.services,
        workflows=checked,
        loops=find_loops(checked, find_hops(checked)),
        endpoints=endpoints,
        api=around.api,
        env_names=frozenset(term.detail for term in terms if term.op == "env"),
        warnings=tuple(dict.fromkeys(warnings)),
    )


def _check_calendar_amounts(compiled: Sequence[Compiled], problems: Problems) -> None:
    for node, expression in (found for each in compiled for found in each.expressions):
        for term in expression.term.walk():
            sign, _, unit = term.op.partition(" ")
            if sign in ("+", "-") and unit in ON_THE_CALENDAR and term.operands[1].op == "literal":
                try:
                    whole_amount(unit, term.operands[1].detail or 0)
                except RunFailure as error:
                    problems.add(node, str(error))


def _check_inline_guards(outer: Sequence[Compiled], compiled: Mapping[str, Compiled], problems: Problems) -> None:
    for each in outer:
        for step in () if each.workflow.function else each.workflow.steps:
            match step.action:
                case Use(workflow=Workflow(name=name)) | Python(function=Function(name=name)):
                    if why := compiled[name].workflow.why_not_inside([each.workflow]):
                        problems.add(
                            each.place_of(step).lacking("use" if isinstance(step.action, Use) else "python"), why
                        )


def _check_workflow_names(nodes: Mapping[str, Node], constants: Container[str], problems: Problems) -> None:
    """Checks the names in workflows. A stored version skips this: its names just hide constants added later."""
    for name, node in nodes.items():
        with problems.at(node):
            check_name(name, node)
        results = [step["as"] for step in node.listed("steps") if "as" in step]
        named = [*node.section("parameters").items(), *((part.text, part) for part in results if part.content)]
        for own, part in named:
            if own in constants:
                problems.add(part.as_name(), f"`{own}` already names a constant. Rename one of the two.")
