"""The one place where a command gets its App."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING

from treadle.cli.output import tell

if TYPE_CHECKING:
    from treadle.app import App

log = logging.getLogger("treadle")


class _Teller(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(self.format(record), colour="yellow" if record.levelno >= logging.WARNING else None)


@contextmanager
def open_app(folder: Path, *, timed_log: bool = False) -> Iterator["App"]:
    """While it is open, what it logs goes to stderr."""
    from treadle.app import App

    teller, level = _Teller(), log.level
    if timed_log:
        teller.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    log.addHandler(teller)
    log.setLevel(logging.INFO)
    try:
        with App(folder) as app:
            yield app
    finally:
        log.removeHandler(teller)
        log.setLevel(level)


def zone_of(app: "App") -> tzinfo:
    """While the app's files are broken, the zone of the app that was last loaded."""
    from treadle.definition import InvalidApp

    try:
        return app.definition.settings.zone
    except InvalidApp:
        with app.database.read() as ledger:
            return ledger.plans.definition.settings.zone
