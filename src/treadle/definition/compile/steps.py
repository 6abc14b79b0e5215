"""A workflow's steps in order, each seeing the results of those before it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from treadle.definition.compile import calls, replies, signals, starts, writes
from treadle.definition.compile.compiler import BROKEN, Compiler, sound
from treadle.definition.compile.names import check_name, check_not_reserved
from treadle.definition.model import Action, Fail, Let, Python, Return, Step, Stop, Use
from treadle.definition.read.nodes import AlreadyReported, Mistake, Node
from treadle.definition.read.source import digest, to_source
from treadle.expression.model import Binding
from treadle.expression.terms import literal_term
from treadle.values.types import EMPTY, TEXT, YES_NO, ValueType

MAX_STEPS = 1000
MAX_RETURNED_FIELDS = 10_000  # a result that holds another several times multiplies its fields with each `use`

_NAMES_ITS_OBJECT = ("create", "change", "delete", "copy", "schedule", "recur", "use", "python")


class StepReader:
    def __init__(self, compiler: Compiler, catalog: starts.Catalog) -> None:
        self.compiler, self.catalog = compiler, catalog
        self.steps: list[Step] = []
        self.returns: dict[str, ValueType] = {}
        self.is_sound = False  # whether `returns` is complete
        self.readers: dict[str, Callable[[Compiler, Node], tuple[Action, ValueType | None]]] = {
            "create": writes.read_create,
            "change": writes.read_change,
            "delete": writes.read_delete,
            "copy": writes.read_copy,
            "schedule": partial(starts.read_schedule, catalog=catalog),
            "recur": partial(starts.read_recur, catalog=catalog),
            "use": partial(starts.read_use, catalog=catalog),
            "python": partial(starts.read_python, catalog=catalog),
            "cancel": starts.read_cancel,
            "cancel_key": starts.read_cancel_key,
            "wait": signals.read_wait,
            "signal": signals.read_signal,
            "email": calls.read_email,
            "http": partial(calls.read_http, services=catalog.services),
            "let": _read_let,
            "reply": replies.read_reply,
            "return": self._read_return,
            "stop": lambda compiler, node: (Stop(), None),
            "fail": lambda compiler, node: (Fail(compiler.value(node["fail"], TEXT)), None),
        }

    def read(self, nodes: Node) -> None:
        if len(nodes.items) > MAX_STEPS:
            raise Mistake(nodes, f"A workflow has at most {MAX_STEPS:,} steps. Move some to a workflow that it uses.")
        for number, node in enumerate(nodes.items, 1):
            step = None
            self.compiler.note(node, "step")
            with self.compiler.problems.at(node):
                step = self._step(number, node)
                self.steps.append(step)
            self._name_result(f"result of step {number}", node, step)
            if step and "undo" in node:  # now that the step's result has its names
                self.steps[-1] = replace(step, undo=starts.read_undo(self.compiler, node["undo"], self.catalog))
        returned = (step.action.values for step in self.steps if isinstance(step.action, Return))
        self.is_sound = len(self.steps) == len(nodes.items) and all(v.keys() <= self.returns.keys() for v in returned)

    def _step(self, number: int, node: Node) -> Step:
        kind = next((key for key in node.entries if key in self.readers), None)
        if kind is None:
            raise AlreadyReported
        only_when = self.compiler.with_env().optional(node, "only_when", YES_NO)
        action, result = self.readers[kind](self.compiler, node)
        used = action.workflow.source["workflows"] if isinstance(action, Use) else None
        written = {key: part for key, part in to_source(node).items() if key != "undo"}  # which a retry may mend
        fingerprint = digest([written, used])
        label, name = _label(kind, node), node["as"].text if "as" in node else None
        return Step(number, f"#{number}", label, fingerprint, action, result, only_when, "on_error" in node, name)

    def _name_result(self, by_number: str, node: Node, step: Step | None) -> None:
        compiler, names, lost = self.compiler, [by_number], set(node.lost)
        if "as" in node:
            with compiler.problems.at(node["as"]):
                name = node["as"].text
                lost.add(name)
                self._check_result_name(name, node["as"], step)
                lost.remove(name)
                names.append(name)
        if step is None:
            lost.update(names)
        elif step.result is not None:
            action = step.action
            from_python = isinstance(action, Python) or (isinstance(action, Use) and bool(action.workflow.function))
            compiler = compiler.naming(dict.fromkeys(names, Binding(step.key, step.result, from_python)))
        self.compiler = compiler.losing(lost)

    def _check_result_name(self, name: str, node: Node, step: Step | None) -> None:
        check_name(name, node)
        check_not_reserved(name, node)
        if name in self.compiler.scope.names:
            raise Mistake(node, f"`{name}` already names a parameter or an earlier result. Choose another name.")
        if step is not None and step.result is None:
            fixes = {Use: "Add a `return` step to that workflow", Python: "Annotate the function's result"}
            fix = fixes.get(type(step.action), "Remove `as`")
            raise Mistake(node, f"The step `{step.label}` returns no result to name. {fix}.")

    def _read_return(self, compiler: Compiler, node: Node) -> tuple[Return, None]:
        """Reads a `return` step. The first step to return a name decides its type."""
        values = {}
        for name, part in node.section("return").items():
            earlier = self.returns.get(name)
            values[name] = compiler.value(part, earlier if earlier and earlier.single != EMPTY else None)
            if earlier == TEXT and values[name] is not BROKEN and values[name].term == literal_term(None, TEXT):
                values[name] = compiler.value(part, None)  # `""` stays text in a reply, and `${empty}` is null
            if values[name] is not BROKEN and (earlier is None or values[name].type != EMPTY):
                if earlier and earlier.item and not values[name].type.item:
                    raise Mistake(part, f"An earlier step returns `{name}` as a list. Return a list here too.")
                self.returns[name] = values[name].type
        if next(islice(_nested_fields(self.returns.values()), MAX_RETURNED_FIELDS, None), None):
            raise Mistake(
                node,
                f"A workflow returns at most {MAX_RETURNED_FIELDS:,} fields, with those of the results inside its own. "
                "Return only the fields that are needed.",
            )
        return Return(values), None


def _nested_fields(types: Iterable[ValueType]) -> Iterator[ValueType]:
    for type_ in types:
        yield type_
        yield from _nested_fields(inner for _, inner in type_.single.fields)


def _read_let(compiler: Compiler, node: Node) -> tuple[Let, ValueType]:
    value = sound(compiler.expression(node["let"]))
    return Let(value), value.type


def _label(kind: str, node: Node) -> str:
    if kind in _NAMES_ITS_OBJECT:
        return " ".join([kind, *node[kind].text.split()])
    if kind == "let":
        return f"let {node['as'].text}"
    if kind == "http":
        return f"http {node['http']['method'].text if 'method' in node['http'] else 'GET'}"
    return kind
