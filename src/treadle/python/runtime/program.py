"""An app's Python: what its decorators have gathered, as a part of the app's one model."""

import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from treadle.definition import Declarations, load
from treadle.definition.model import Definition
from treadle.errors import TreadleError
from treadle.python.binding.bindings import Bindings
from treadle.python.data import DataAccess
from treadle.python.declaring.declarations import Declaring
from treadle.python.declaring.importing import import_module, place
from treadle.python.declaring.links import Links
from treadle.python.functions import Function
from treadle.python.runtime.bodies import Body
from treadle.python.runtime.calls import Loop
from treadle.python.runtime.flows import FlowBody
from treadle.python.runtime.framework import Framework
from treadle.python.runtime.processes import Processes
from treadle.python.things import Thing
from treadle.python.types.annotations import Annotations
from treadle.store.store import system_clock


class Program:
    """An app's classes and functions, which the engine loads together with the app's files."""

    bindings: Bindings  # to the definition that `load` last returned, or that `bind` was given

    def __init__(
        self,
        source: DataAccess,
        origin: tuple[str, int],
        settings: Mapping[str, Any],
        modules: Iterable[str],
        framework: Framework | None = None,
    ) -> None:
        self._source, self._settings, self._modules = source, settings, modules
        self._framework = framework
        self._origin = origin  # the file and line that made the app
        self._types: list[type[Thing]] = []
        self._functions: list[Function[..., Any]] = []
        self._lock = threading.Lock()
        self._is_loaded = False
        self.bodies: dict[str, Body] = {}
        self._links: dict[str, dict[str, str]] = {}
        self.loop = Loop()
        self.processes = Processes(self._declaring_modules, framework.set_up if framework else None)
        self.imported = system_clock()
        self.made: set[str] = set()

    def add(self, declared: type[Thing] | Function[..., Any]) -> None:
        if self._is_loaded:
            name = declared.name if isinstance(declared, Function) else declared.__name__
            raise TreadleError(
                f"`{name}` is declared after the app was first used, so workers would not know of it. "
                f'Import its module before that, or name it: App(modules=["{declared.__module__}"]).'
            )
        if isinstance(declared, Function):
            self._functions.append(declared)
        else:
            self._types.append(declared)

    def may_declare(self, function: str) -> bool:
        """Tells without loading, so a framework, which adds its functions only then, may have any."""
        return self._framework is not None or any(each.name == function for each in self._functions)

    def links(self) -> Mapping[str, Mapping[str, str]]:
        with self._lock:
            if self._links.keys() != self.bodies.keys():
                found = Links([body.function for body in self.bodies.values()])
                self._links = {name: found.of(body.function) for name, body in self.bodies.items()}
            return self._links

    def close(self) -> None:
        self._is_loaded = False
        self.loop.close()
        self.processes.close()

    def declarations(self, folder: Path) -> Declarations:
        """Returns its part of the app, and binds nothing."""
        modules = [import_module(module, folder) for module in self._modules]
        with self._lock:
            return self._declare(folder, modules)[0]

    def load(self, folder: Path, environ: Mapping[str, str]) -> Definition:
        """Returns the definition that it makes together with the files in the folder. Raises InvalidApp."""
        modules = [import_module(module, folder) for module in self._modules]
        with self._lock:
            declarations, declaring, annotations = self._declare(folder, modules)
            definition = load(folder, environ, declarations)
            self._bind(declaring, annotations, definition)
            self.made.add(definition.digest)
            return definition

    def bind(self, folder: Path, definition: Definition) -> None:
        """Fills in `bodies` without reading the files. Raises InvalidApp if the Python itself has problems."""
        modules = [import_module(module, folder) for module in self._modules]
        with self._lock:
            declarations, declaring, annotations = self._declare(folder, modules)
            declarations.problems.raise_any()
            self._bind(declaring, annotations, definition)

    def _bind(self, declaring: Declaring, annotations: Annotations, definition: Definition) -> None:
        bindings = self.bindings = Bindings(annotations, declaring.signatures, definition, imported=self.imported)
        for name, each in declaring.signatures.items():
            body = FlowBody if each.function.is_flow else Body
            self.bodies[name] = body(each, bindings, self._source, self.loop, self.processes, self._framework)
        self._is_loaded = True

    def _declare(self, folder: Path, modules: list[ModuleType]) -> tuple[Declarations, Declaring, Annotations]:
        functions = [*self._functions, *(self._framework.functions(modules) if self._framework else ())]
        annotations = Annotations(self._source, self._framework.converter if self._framework else None)
        declaring = Declaring(annotations, folder, place(folder, *self._origin))
        return declaring.declare(self._types, functions, self._settings), declaring, annotations

    def _declaring_modules(self) -> list[str]:
        declared = [*self._types, *(function.body for function in self._functions)]
        return list(dict.fromkeys(each.__module__ for each in declared))
