"""The one place where a command gets its Engine."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING

from treadle.cli.logs import logging_to_stderr

if TYPE_CHECKING:
    from treadle.app import Engine


@contextmanager
def open_app(folder: Path, *, timed_log: bool = False) -> Iterator["Engine"]:
    """Opens the app, and sends its log to stderr. `timed_log` is for a worker or a server."""
    from treadle.python.opening import open_engine

    with open_engine(folder) as app, logging_to_stderr(app.environment, timed=timed_log):
        app.database.logs, app.database.loader.origin.is_command = timed_log, not timed_log
        yield app


def zone_of(app: "Engine") -> tzinfo:
    """Returns the app's time zone or, while its files are broken, that of the app that was last loaded."""
    from treadle.app.view import View
    from treadle.definition import InvalidApp

    try:
        return app.definition.settings.zone
    except InvalidApp:
        with app.database.view(View) as view:
            return view.definition.settings.zone
