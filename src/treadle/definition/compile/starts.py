"""The steps that start and cancel runs: `schedule`, `recur`, `use`, `python` and `cancel`."""

import re
from collections.abc import Mapping
from typing import Any, Protocol

from treadle.definition.compile.compiler import Compiler, sound
from treadle.definition.compile.conversions import length_of_time, wire_value
from treadle.definition.compile.declarations import Signature, is_set
from treadle.definition.compile.writes import read_for_each
from treadle.definition.model import (
    JOB,
    RESULTS,
    Cancel,
    CancelKey,
    Expressions,
    Python,
    Recur,
    Schedule,
    Service,
    Start,
    Undo,
    Use,
    Workflow,
)
from treadle.definition.read import scalars
from treadle.definition.read.nodes import AlreadyReported, Mistake, Node
from treadle.definition.start_options import OPTIONS, find_conflicts
from treadle.expression.model import Binding
from treadle.expression.syntax.tokens import split_template
from treadle.values.types import DATE, NUMBER, TEXT, YES_NO, Kind, ValueType, list_of, record

_COUNTS = {"done": NUMBER, "failed": NUMBER}
_READS_RESULTS = re.compile(r"(?<!'s )\bjob['\u2019]s\s+results\b")


class Catalog(Protocol):
    """What a step may name outside its own workflow."""

    services: Mapping[str, Service]

    def signature(self, name: Node) -> Signature: ...

    def used(self, name: Node) -> Workflow: ...

    def item(self, name: Node) -> Workflow | None: ...

    def functions(self) -> Mapping[str, Node]: ...


def read_schedule(compiler: Compiler, node: Node, catalog: Catalog) -> tuple[Schedule, ValueType]:
    for conflict in find_conflicts([option for option in OPTIONS if option in node]):
        if not (node.lost and conflict.option in ("batch", "interval")):  # the key that was lost may be `for_each`
            compiler.problems.add(node[conflict.option], str(conflict))
    for_each, per_item = read_for_each(compiler, node)
    then, results = _then(compiler, node, catalog) if "then" in node else (None, None)
    schedule = Schedule(
        start=read_start(per_item, node, catalog),
        at=compiler.optional(node, "at", DATE),
        after=length_of_time(compiler, node["after"]) if "after" in node else None,
        key=wire_value(compiler, node["key"]) if "key" in node else None,
        for_each=for_each,
        batch=compiler.setting(node.get("batch"), scalars.count),
        interval=length_of_time(compiler, node["interval"]) if "interval" in node else None,
        detach=is_set(node, "detach"),
        then=then,
        results=results,
    )
    return schedule, TEXT if for_each is None else list_of(TEXT)


def read_use(compiler: Compiler, node: Node, catalog: Catalog) -> tuple[Use, ValueType | None]:
    arguments = _arguments(compiler, node, node["use"], catalog.signature(node["use"]))
    workflow = catalog.used(node["use"])
    return Use(workflow, arguments), workflow.returns


def read_python(compiler: Compiler, node: Node, catalog: Catalog) -> tuple[Python, ValueType | None]:
    name = node["python"]
    compiler.look_up(name.text, catalog.functions(), name, "a function with `@app.call` or `@app.transaction`")
    arguments = _arguments(compiler, node, name, catalog.signature(name))
    function = catalog.used(name).function
    assert function is not None
    if "safe_to_repeat" in node and not function.is_call:
        raise Mistake(node["safe_to_repeat"], f"`{name.text}` takes effect exactly once. Remove `safe_to_repeat`.")
    safe = is_set(node, "safe_to_repeat") if "safe_to_repeat" in node else None
    return Python(function, arguments, safe), function.returns


def read_recur(compiler: Compiler, node: Node, catalog: Catalog) -> tuple[Recur, None]:
    thing, at = compiler.expression(node["for"]), compiler.optional(node, "at", DATE)
    name, signature = node["recur"].text, catalog.signature(node["recur"])
    if sound(thing).type.kind is not Kind.THING:
        raise Mistake(node["for"], f"`for` needs one thing, and this returns {thing.type}.")
    required = [parameter.type for parameter in signature.parameters.values() if parameter.required]
    if required != [thing.type] and not signature.lost:
        raise Mistake(
            node["recur"],
            f"`recur` passes `{name}` only the thing. It needs exactly one required parameter, of type {thing.type}.",
        )
    every: Any = node["every"].text  # the grammar allows only the choices
    return Recur(name, thing, every, at), None


def read_cancel(compiler: Compiler, node: Node) -> tuple[Cancel, None]:
    runs = sound(compiler.expression(node["cancel"]))
    if runs.type.single != TEXT:
        raise Mistake(
            node["cancel"], f"`cancel` needs the id or ids that `schedule` returned, and this returns {runs.type}."
        )
    return Cancel(runs), None


def read_cancel_key(compiler: Compiler, node: Node) -> tuple[CancelKey, None]:
    return CancelKey(wire_value(compiler, node["cancel_key"])), None


def _then(compiler: Compiler, node: Node, catalog: Catalog) -> tuple[Start, ValueType | None]:
    """Returns a step's `then`, and the type of `job's results` if it reads that."""
    job, results = Binding(JOB, record(_COUNTS)), None
    if place := _reading_results(node["then"].get("with")):
        with compiler.problems.at(place):
            if item := catalog.item(node["schedule"]):
                if item.returns is None:
                    fix = "Annotate the function's result" if item.function else "Add a `return` step to it"
                    raise Mistake(place, f"`{item.name}` returns nothing, so the job has no results. {fix}.")
                results = list_of(item.returns.single)
                job = Binding(JOB, record(_COUNTS | {RESULTS: results}), from_python=item.function is not None)
        if results is None:
            compiler = compiler.losing([JOB])
    return read_start(compiler.naming({JOB: job}), node["then"], catalog), results


def _reading_results(node: Node | None) -> Node | None:
    """Returns the first part of a node in which an expression reads `job's results`."""
    if node is None or node.content is None:
        return None
    if isinstance(node.content, str):
        pieces = split_template(node.content) if _READS_RESULTS.search(node.content) else ()
        return node if any(is_read and _READS_RESULTS.search(piece) for is_read, piece in pieces) else None
    parts = node.content if isinstance(node.content, tuple) else node.content.values()
    return next(filter(None, map(_reading_results, parts)), None)


def read_start(compiler: Compiler, node: Node, catalog: Catalog) -> Start:
    with compiler.problems.at(node):
        name = node["schedule"]
        signature = catalog.signature(name)
        return Start(name.text, signature.parameters, _arguments(compiler, node, name, signature))
    return Start("", {}, {})


def read_undo(compiler: Compiler, node: Node, catalog: Catalog) -> Undo:
    start = read_start(compiler, node, catalog)
    return Undo(start.workflow, start.parameters, start.arguments, compiler.optional(node, "only_when", YES_NO))


def _arguments(compiler: Compiler, node: Node, name: Node, signature: Signature) -> Expressions:
    given, arguments = node.section("with"), {}
    for key, value in given.items():
        with compiler.problems.at(value):
            if key in signature.lost:
                raise AlreadyReported
            parameter = compiler.look_up(key, signature.parameters, value, f"a parameter of `{name.text}`")
            arguments[key] = compiler.value(value, parameter.type)
    missing = [key for key, wanted in signature.parameters.items() if wanted.required and key not in given]
    # A name that was not understood is most likely the missing one.
    if given.keys() <= signature.parameters.keys() and not node.lost:
        for key in missing:
            message = f"`{name.text}` needs `{key}`. Add a value under `with`."
            compiler.problems.add(name.asking_for(node, "with", key), message)
    return arguments
