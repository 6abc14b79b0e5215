"""Reads a function's source to find whether a view of a list could be told from the list. In doubt, it could."""

import ast
import builtins
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, get_type_hints

from treadle.python.functions import Function, NamedWorkflow

# What reaches a variable without naming it, or lets one outlive the function.
_INDIRECT = frozenset({"locals", "vars", "eval", "exec", "f_locals"})
_GETTERS = frozenset({"getattr", "attrgetter", "format"})  # what reads an attribute without naming it
_SCOPES = (ast.ClassDef, ast.Global, ast.Nonlocal)


class Slices(Enum):
    """Which of a view's slices are views too. The others are lists, which the function may use in any way."""

    ALL = auto()
    TAILS = auto()
    NONE = auto()

    def include(self, part: slice) -> bool:
        return self is Slices.ALL or (self is Slices.TAILS and part.start is not None and part.stop is None)


def slices_for(function: Any, lines: Sequence[str], parameter: str) -> Slices | None:
    """Returns the kind of view that the parameter can get, or None if it needs a list. `lines` are of its file."""
    return _widest(function, lines, lambda uses: uses.allow_view(parameter))


def slices_for_field(function: Any, lines: Sequence[str], attribute: str) -> Slices | None:
    """Does the same for the things' list fields that the function reads as this attribute."""
    return _widest(function, lines, lambda uses: uses.allow_field_view(attribute))


def _widest(function: Any, lines: Sequence[str], allows: Callable[["_Uses"], bool]) -> Slices | None:
    definition = _definition(function, "".join(lines)) if type(function) is FunctionType else None
    if definition is None:
        return None
    return next((slices for slices in Slices if allows(_Uses(function, definition, slices))), None)


def _definition(function: FunctionType, source: str) -> ast.FunctionDef | None:
    """Returns the function's definition, provided that the source is what its code was compiled from."""
    code, (definitions, codes) = function.__code__, _compiled(source)
    is_under_test = "@pytest_ar" in function.__globals__  # pytest rewrites `assert`, but only to explain a failure
    return definitions.get((code.co_name, code.co_firstlineno)) if is_under_test or code in codes else None


@lru_cache(maxsize=4)
def _compiled(source: str) -> tuple[dict[tuple[str, int], ast.FunctionDef], list[CodeType]]:
    try:
        module = ast.parse(source)
        codes = [compile(module, "", "exec", dont_inherit=True)]
    except (SyntaxError, ValueError, RecursionError):
        return {}, []
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
    found = [node for node in ast.walk(module) if isinstance(node, ast.FunctionDef)]
    return {(node.name, _first_line(node)): node for node in found}, codes


def _first_line(node: ast.FunctionDef) -> int:
    return node.decorator_list[0].lineno if node.decorator_list else node.lineno


class _Uses:
    """Follows a view through a function: into its slices, its other names, and each `.given(…)` that holds it."""

    def __init__(self, function: FunctionType, definition: ast.FunctionDef, slices: Slices) -> None:
        self._function, self._definition, self._slices = function, definition, slices
        self._parents = {child: node for node in ast.walk(definition) for child in ast.iter_child_nodes(node)}
        self._nodes = [node for statement in definition.body for node in ast.walk(statement)]
        arguments = definition.args
        self._parameters = [each.arg for each in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)]
        self._bound = {name for node in self._nodes for name in _bound_by(node)}
        self._followed: set[str] = set()

    def allow_view(self, parameter: str) -> bool:
        return not self._has(_SCOPES, _INDIRECT) and parameter in self._parameters and self._allows_name(parameter)

    def allow_field_view(self, attribute: str) -> bool:
        reads = [node for node in self._nodes if isinstance(node, ast.Attribute) and node.attr == attribute]
        is_plain = not self._has((*_SCOPES, ast.MatchClass), _INDIRECT | _GETTERS)
        return is_plain and bool(reads) and all(map(self._allows, reads))

    def _has(self, kinds: tuple[type, ...], names: frozenset[str]) -> bool:
        return any(
            isinstance(node, kinds) or getattr(node, "id", getattr(node, "attr", None)) in names for node in self._nodes
        )

    def _allows_name(self, name: str) -> bool:
        if name in self._followed:
            return True
        self._followed.add(name)
        return all(
            self._allows(node) if isinstance(node.ctx, ast.Load) else not isinstance(self._parents[node], ast.AugAssign)
            for node in self._nodes
            if isinstance(node, ast.Name) and node.id == name
        )

    def _allows(self, node: ast.AST) -> bool:
        """Returns whether what is done with this expression's value is the same for a view as for a list."""
        match parent := self._parents[node]:
            case ast.If() | ast.While() | ast.UnaryOp(op=ast.Not()) | ast.For() | ast.comprehension():
                return True
            case ast.Assert(test=test) | ast.IfExp(test=test) if test is node:
                return True
            case ast.BoolOp() | ast.IfExp():
                return self._allows(parent)
            case ast.Compare(comparators=[ast.Constant(None) | ast.List(elts=[])], ops=[operator]):
                return isinstance(operator, ast.Is | ast.IsNot | ast.Eq | ast.NotEq)
            case ast.Subscript(value=value, slice=index, ctx=ast.Load()) if value is node:
                return self._allows_subscript(parent, index)
            case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
                return self._allows_name(name)
            case ast.NamedExpr(target=ast.Name(name)):
                return self._allows_name(name) and self._allows(parent)
            case ast.Tuple(elts=values):
                target = _target_of(self._parents[parent], values, node)
                return isinstance(target, ast.Name) and self._allows_name(target.id)
            case ast.Return():
                return self._is_own(parent)
            case ast.Call(func=called) if called is not node:
                return self._allows_argument(parent)
            case ast.keyword(arg=str()):
                return isinstance(call := self._parents[parent], ast.Call) and self._allows_argument(call)
        return False

    def _allows_subscript(self, node: ast.Subscript, index: ast.expr) -> bool:
        if not isinstance(index, ast.Slice):  # it may still be a `slice` object
            return self._slices is Slices.NONE or self._is_number(index) or self._allows(node)
        if self._slices is Slices.NONE:
            return index.upper is not None  # a loop would copy its tail in each run
        is_list = self._slices is Slices.TAILS and (index.lower is None or self._is_number(index.upper))
        return is_list or self._allows(node)

    def _allows_argument(self, call: ast.Call) -> bool:
        match call.func:
            case ast.Attribute(ast.Name(name), "schedule" | "use" | "change" | "add" | "remove"):
                return name == self._parameters[0] and name not in self._bound
            case ast.Attribute(workflow, "given"):
                return self._is_workflow(workflow) and self._allows(call)
        return any(self._value(call.func) is harmless for harmless in (len, bool, list))

    def _is_workflow(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Call) and inspect.isfunction(called := self._value(node.func)):
            return called.__module__.startswith("treadle.") and get_type_hints(called).get("return") is NamedWorkflow
        return isinstance(self._value(node), Function | NamedWorkflow)

    def _is_number(self, node: ast.expr | None) -> bool:
        """Returns whether an index is surely neither None nor a `slice` object."""
        if not isinstance(node, ast.Name):
            return _is_arithmetic(node)
        if node.id in self._parameters and self._function.__annotations__.get(node.id) not in (int, "int"):
            return False
        if node.id in self._parameters or node.id in self._bound:
            return all(self._gets_number(each) for each in self._nodes if node.id in _bound_by(each))
        return type(self._value(node)) is int

    def _gets_number(self, target: ast.AST) -> bool:
        match self._parents[target]:
            case ast.For(iter=ast.Call(called)) | ast.comprehension(iter=ast.Call(called)):
                return self._value(called) is range
            case ast.Assign(value=value) | ast.AugAssign(value=value):
                return _is_arithmetic(value)
        return False

    def _is_own(self, node: ast.AST) -> bool:
        while not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node = self._parents[node]
        return node is self._definition

    def _value(self, node: ast.expr) -> Any:
        """Returns what a name from outside the function stands for, or else None."""
        function = self._function
        match node:
            case ast.Attribute(owner, name):
                return inspect.getattr_static(self._value(owner), name, None)
            case ast.Name(name) if name not in self._bound and name not in self._parameters:
                cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
                if name not in cells:
                    return function.__globals__.get(name, getattr(builtins, name, None))
                with suppress(ValueError):  # it has no value yet
                    return cells[name].cell_contents
        return None


def _is_arithmetic(node: ast.expr | None) -> bool:
    match node:
        case ast.Constant(int()) | ast.UnaryOp() | ast.BinOp():
            return True
    return False


def _target_of(statement: ast.AST, values: list[ast.expr], value: ast.AST) -> ast.expr | None:
    """Returns what one value is assigned to, in a statement such as `first, rest = items[0], items[1:]`."""
    match statement:
        case ast.Assign(targets=[ast.Tuple(elts=targets)]) if len(targets) == len(values):
            if not any(isinstance(each, ast.Starred) for each in (*targets, *values)):
                return next(target for target, each in zip(targets, values, strict=True) if each is value)
    return None


def _bound_by(node: ast.AST) -> Iterator[str]:
    """Yields the variables that it may give a value to."""
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    elif not isinstance(node, ast.keyword):
        names = (getattr(node, field, None) for field in ("arg", "name", "asname", "rest"))
        yield from (name.partition(".")[0] for name in names if isinstance(name, str))
