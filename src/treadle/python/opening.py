"""Finds the app that `--app` names: a folder, a Python file, or package.module:name."""

import logging
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, ClassVar

from treadle.app import Engine
from treadle.app.database import URL
from treadle.definition import Declarations, InvalidApp
from treadle.definition.model import Definition, Problem
from treadle.outside.bodies import Body
from treadle.python.declaring.importing import explaining, import_module

if TYPE_CHECKING:  # `_app_in` imports it, which saves an app with no Python 45 ms at each command
    from treadle.python.app import App

APP_MODULE = "app.py"

_IN_A_MODULE = re.compile(r"([\w.]+):(\w+)")

log = logging.getLogger("treadle")


@contextmanager
def open_engine(named: str | Path) -> Iterator[Engine]:
    """Opens the app's engine. If its Python cannot be imported, its jobs can still be listed, paused and cancelled."""
    path = Path(named)
    in_module = None if path.exists() else _IN_A_MODULE.fullmatch(str(named))
    file = path if path.suffix == ".py" and path.is_file() else path / APP_MODULE
    with ExitStack() as stack:
        try:
            if in_module or file.is_file():
                app = _from_module(*in_module.groups()) if in_module else _from_file(file.absolute())
                engine = stack.enter_context(app).engine
            else:
                engine = stack.enter_context(Engine(path))
        except InvalidApp as invalid:
            if in_module and not os.environ.get(URL):  # only the module knows where its folder is
                raise
            engine = stack.enter_context(_without_code(Path() if in_module else file.parent, invalid))
        engine.named = path
        yield engine


class _Broken:
    """Stands for a program that cannot be imported: loading it raises the reason."""

    bodies: ClassVar[Mapping[str, Body]] = {}

    def __init__(self, invalid: InvalidApp) -> None:
        self._invalid, self.imported, self.made = invalid, 0, set[str]()

    def links(self) -> Mapping[str, Mapping[str, str]]:
        return {}

    def declarations(self, folder: Path) -> Declarations:
        raise self._invalid

    def bind(self, folder: Path, definition: Definition) -> None:
        raise self._invalid

    def load(self, folder: Path, environ: Mapping[str, str]) -> Definition:
        raise self._invalid


@contextmanager
def _without_code(folder: Path, invalid: InvalidApp) -> Iterator[Engine]:
    with Engine(folder, code=_Broken(invalid)) as engine:
        yield engine
    if not engine.environment.get(URL):
        log.warning("%s\nSo this used the database in .treadle. If the app has a `database_url`, set %s.", invalid, URL)


def _from_module(name: str, attribute: str) -> "App":
    _search_first(Path.cwd())
    module = import_module(name, Path.cwd())
    with explaining(name, Path.cwd()):
        if (found := getattr(module, attribute, None)) is not None:  # which the module may make only now
            setattr(module, attribute, found)
    return _app_in(module, name, attribute)


def _from_file(file: Path) -> "App":
    """Imports a file under its own name, so that the modules beside it can import it too. Returns its app."""
    _search_first(file.parent)
    module = sys.modules[file.stem] = ModuleType(file.stem)
    module.__file__ = str(file)
    with explaining(file.name, file.parent):
        exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return _app_in(module, file.name, None)


def _search_first(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _app_in(module: ModuleType, place: str, attribute: str | None) -> "App":
    from treadle.python.app import App

    apps = {name: each for name, each in vars(module).items() if isinstance(each, App)}
    wanted = attribute or (next(iter(apps)) if len(apps) == 1 else "app")
    if wanted in apps:
        return apps[wanted]
    fix = f"Name it, as in --app {module.__name__}:{next(iter(apps))}" if apps else f"Add `{wanted} = treadle.App()`"
    raise InvalidApp([Problem(place, f"It has no treadle.App called `{wanted}`. {fix}.")])
