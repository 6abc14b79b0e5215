"""An app's Python: what its decorators have gathered, as a part of the app's one model."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from treadle.app.starting import find_workflow
from treadle.definition import load
from treadle.definition.model import Definition
from treadle.engine.execute.steps.python import not_here
from treadle.errors import BadValue, TreadleError
from treadle.python.binding.tables import Table
from treadle.python.binding.targets import Target
from treadle.python.data import Data
from treadle.python.declaring.declarations import Declaring, place
from treadle.python.declaring.importing import import_modules
from treadle.python.functions import Function, Given
from treadle.python.runtime.bodies import Body
from treadle.python.runtime.calls import Loop
from treadle.python.things import Thing
from treadle.python.types.annotations import Annotations
from treadle.python.types.converters import mismatch
from treadle.store.store import system_clock
from treadle.values.fitting import ValueChecker
from treadle.values.types import Value


class Program:
    def __init__(
        self,
        data: Data,
        origin: tuple[str, int],
        settings: Mapping[str, Any],
        modules: Sequence[str],
    ) -> None:
        """`origin` is the file and line that made the app."""
        self._data, self._origin = data, origin
        self._settings, self._modules = settings, modules
        self._types: list[type[Thing]] = []
        self._functions: list[Function[..., Any]] = []
        self._lock = threading.Lock()
        self._own: Bindings | None = None
        self._bound: dict[str, Bindings] = {}
        self.annotations = Annotations(data)
        self.bodies: dict[str, Body] = {}
        self.loop = Loop()
        self.imported = system_clock()
        self.made: set[str] = set()

    def add(self, declared: type[Thing] | Function[..., Any]) -> None:
        if self._own is not None:
            name = declared.name if isinstance(declared, Function) else declared.__name__
            raise TreadleError(
                f"`{name}` is declared after the app was first used, so workers would not know of it. "
                f'Import its module before that, or name it: App(modules=["{declared.__module__}"]).'
            )
        if isinstance(declared, Function):
            self._functions.append(declared)
        else:
            self._types.append(declared)

    def close(self) -> None:
        self._own = None
        self.loop.close()

    def load(self, folder: Path, environ: Mapping[str, str]) -> Definition:
        """Raises InvalidApp."""
        import_modules(self._modules, folder)
        with self._lock:
            annotations = Annotations(self._data)
            declaring = Declaring(annotations, folder, place(folder, *self._origin))
            definition = load(folder, environ, declaring.declare(self._types, self._functions, self._settings))
            declaring.compare(definition.schema)
            self.annotations = annotations
            self.bodies.update((each.name, Body(self, each, *read)) for each, read in declaring.signatures.items())
            self._bound.clear()
            self._own = self.bind(definition)
            self.made.add(definition.digest)
            return definition

    def bind(self, definition: Definition) -> Bindings:
        if (bindings := self._bound.get(definition.digest)) is None:
            bindings = self._bound[definition.digest] = Bindings(self, definition)
        return bindings

    def own_target(self, given: Given[Any]) -> Target:
        """As this process has it, whatever the database's current app says."""
        assert self._own is not None
        return self._own.target(given)


class Bindings:
    """The program against one definition, which another process may have made the current one."""

    def __init__(self, program: Program, definition: Definition) -> None:
        self._program, self.definition = program, definition
        self._targets: dict[object, Target] = {}
        self._checker = ValueChecker(definition.schema)
        self.table: Callable[[type], Table] = cache(self._table)

    def target(self, given: Given[Any]) -> Target:
        if type(given) is not Given:
            name = getattr(given, "name", "function")
            raise BadValue(f"{mismatch(given, 'a workflow with its arguments')} Write `{name}.given(…)`.")
        key = given.function or given.name
        if (target := self._targets.get(key)) is None:
            target = self._targets[key] = self._target(given)
        return target

    def result(self, name: str, value: Value) -> Any:
        """What a workflow gave, as Python's."""
        workflow, body = self.definition.workflows.get(name), self._program.bodies.get(name)
        if body and (result := body.annotated.result):
            try:
                self._checker.check(value, result.type)
                return None if value is None and result.label != "str" else result.load(value)
            except BadValue as error:
                raise BadValue(f"The result of `{name}` does not fit its annotation: {error}") from None
        if workflow and workflow.returns:
            return self._program.annotations.unannotated(workflow.returns, self.definition.schema).load(value)
        return None

    def _target(self, given: Given[Any]) -> Target:
        body, today = self._program.bodies.get(given.name), self.definition.workflows.get(given.name)
        if given.function and not (body and body.function is given.function):
            raise TreadleError(f"`{given.name}` is a function of another app. Schedule it through that app.")
        if body and not (today and today.function and today.function.signature == body.signature):
            raise not_here(given.name)
        workflow = find_workflow(self.definition, given.name)
        if body:
            return Target(workflow, body.annotated.parameters, body.annotated.defaults)
        unannotated, schema = self._program.annotations.unannotated, self.definition.schema
        converters = {name: unannotated(each.type, schema) for name, each in workflow.parameters.items()}
        return Target(workflow, converters, {})

    def _table(self, cls: type) -> Table:
        if not issubclass(cls, Thing):
            raise BadValue(f"Expected a thing or its class, but got {cls.__name__}.")
        return Table(cls, self._program.annotations, self.definition.schema)
