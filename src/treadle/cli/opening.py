"""The one place where a command gets its App."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING

from treadle.cli.logs import told

if TYPE_CHECKING:
    from treadle.app import Engine

log = logging.getLogger("treadle")


@contextmanager
def open_app(folder: Path, *, timed_log: bool = False) -> Iterator["Engine"]:
    """While it is open, what it logs goes to stderr. `timed_log` is for a worker or a server."""
    from treadle.python.opening import open_engine

    with open_engine(folder) as app, told(app.environment, timed=timed_log):
        app.database.logs, app.database.loader.origin.is_command = timed_log, not timed_log
        yield app


def zone_of(app: "Engine") -> tzinfo:
    """While the app's files are broken, the zone of the app that was last loaded."""
    from treadle.definition import InvalidApp

    try:
        return app.definition.settings.zone
    except InvalidApp:
        with app.database.read() as unit:
            return unit.deployment.definition.settings.zone
