"""Imports an app's modules, and says where one of them goes wrong."""

import importlib
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from treadle.definition import InvalidApp
from treadle.definition.model import Problem
from treadle.definition.read.nodes import Node
from treadle.errors import TreadleError
from treadle.outside import scrub_urls


def place(folder: Path, file: str, line: int) -> Node:
    path = Path(file).absolute()
    return Node(str(path.relative_to(folder)) if path.is_relative_to(folder) else file, line, None)


def import_module(name: str, folder: Path) -> ModuleType:
    with explaining(name, folder):
        return importlib.import_module(name)


@contextmanager
def explaining(module: str, folder: Path) -> Iterator[None]:
    """Turns whatever the module raises into InvalidApp, at the last line of the app's own that was reached."""
    try:
        yield
    except InvalidApp:
        raise
    except (Exception, SystemExit) as error:
        lines = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        cause = str(error) if isinstance(error, TreadleError) else f"{type(error).__name__}: {error}"
        if isinstance(error, SyntaxError):
            lines, cause = [*lines, (error.filename or module, error.lineno)], f"SyntaxError: {error.msg}"
        own = [place(folder, file, line or 0) for file, line in lines if _is_own(Path(file), folder)]
        message = f"`{module}` cannot be imported. {scrub_urls(cause)}"
        raise InvalidApp([Problem(own[-1].place if own else module, message)]) from error


def _is_own(path: Path, folder: Path) -> bool:
    is_library = "site-packages" in path.parts or path.is_relative_to(Path(__file__).parents[2])
    return path.is_relative_to(folder) and not is_library
