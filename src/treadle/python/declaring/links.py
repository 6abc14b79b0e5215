"""Which workflows a function can start, as far as its source shows. It is for people to read: no guard rests on it."""

import ast
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from treadle.python.functions import Function, NamedWorkflow

_BY_METHOD = {"use": "uses", "do": "step", "do_each": "step"}
_ENQUEUE = ("enqueue", "aenqueue")  # of a Django task


class Links:
    """Reads functions' sources for `.given(…)`, `.enqueue` and direct calls, also in the plain functions they call."""

    def __init__(self, functions: Sequence[Function[..., Any]]) -> None:
        self._written = [each.written for each in functions]
        self._names = {id(each.written[0]): each.name for each in functions}
        self._modules = {code.__module__ for _, code in self._written}

    def of(self, function: Function[..., Any]) -> dict[str, str]:
        """Returns the names of the workflows, each with a word for how it is started; "" for a plain start."""
        return dict(self._in(function.written[1], set()))

    def _in(self, code: Callable[..., Any], seen: set[object]) -> Iterator[tuple[str, str]]:
        seen.add(code := inspect.unwrap(code))
        try:
            source = inspect.getsource(code)
            tree = ast.parse(f"if True:\n{source}" if source[0].isspace() else source)
        except (OSError, TypeError, SyntaxError):  # it has no source, or that has been edited since
            return
        names = dict(code.__globals__)
        for name, cell in zip(code.__code__.co_freevars, code.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                names[name] = cell.cell_contents
        for name in code.__code__.co_varnames:
            names[name] = None
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                names |= {alias.asname or alias.name: self._imported(alias.name) for alias in node.names}
        parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        uses = (node for node in ast.walk(tree) if isinstance(node, ast.Call | ast.Attribute))
        for call in sorted(uses, key=lambda node: (node.lineno, node.col_offset)):
            if isinstance(call, ast.Attribute):  # which need not be called here, as in `on_commit(task.enqueue)`
                if call.attr in _ENQUEUE and (task := self._names.get(id(_value(call.value, names)))):
                    yield task, ""
            elif isinstance(call.func, ast.Attribute) and call.func.attr == "given":
                if isinstance(target := _value(call.func.value, names), Function | NamedWorkflow):
                    yield target.name, _how(call, parents)
            elif isinstance(target := _value(call.func, names), Function):
                yield target.name, "uses"
            elif inspect.isfunction(target) and target.__module__ in self._modules and target not in seen:
                yield from self._in(target, seen)
            for word in call.keywords if isinstance(call, ast.Call) else ():
                if word.arg == "undo" and isinstance(undo := _value(word.value, names), Function):
                    yield undo.name, "undo"

    def _imported(self, name: str) -> object:
        """Returns the function that an import inside a body names, unless several have that name."""
        found = [declared for declared, code in self._written if code.__name__ == name]
        return found[0] if len(found) == 1 else None


def _value(node: ast.expr, names: Mapping[str, Any]) -> object:
    """Returns what a name, a module's attribute or `app.workflow("…")` stands for. It runs none of the app's code."""
    match node:
        case ast.Name(name):
            return names.get(name)
        case ast.Attribute(owner, name) if inspect.ismodule(module := _value(owner, names)):
            return vars(module).get(name)
        case ast.Call(ast.Attribute(attr="workflow"), [ast.Constant(str(name))]):
            return NamedWorkflow(name)
        case ast.Call(ast.Attribute(task, "using")):
            return _value(task, names)
    return None


def _how(call: ast.Call, parents: Mapping[ast.AST, ast.AST]) -> str:
    parent = parents[call]
    while isinstance(parent, ast.IfExp | ast.BoolOp):
        parent = parents[parent]
    if isinstance(parent, ast.keyword) and parent.arg in ("then", "undo"):
        return parent.arg
    if any(_called(each) in ("each", "batches") for each in (*call.args, *(word.value for word in call.keywords))):
        return "for each"
    return "returns" if isinstance(parent, ast.Return) else _BY_METHOD.get(_called(parent), "")


def _called(node: ast.AST) -> str:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)):
            return name
    return ""
