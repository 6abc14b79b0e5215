"""The one place where a command gets its Engine."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from treadle.cli.launcher import launcher
from treadle.cli.logs import logging_to_stderr

if TYPE_CHECKING:
    from treadle.app import Engine


@contextmanager
def open_app(folder: Path, *, timed_log: bool = False) -> Iterator["Engine"]:
    """Opens the app, and sends its log to stderr. `timed_log` is for a worker or a server."""
    from treadle.python.opening import open_engine

    named = by.app if (by := launcher.get()) and folder == Path() else folder
    with open_engine(named) as app, logging_to_stderr(app.environment, timed=timed_log):
        app.database.in_background, app.database.loader.origin.is_command = timed_log, not timed_log
        yield app
