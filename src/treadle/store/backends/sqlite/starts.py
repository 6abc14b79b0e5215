"""The statement that adds a start. It takes its ids without writing the counters' row, which would be a second page."""

from collections.abc import Callable, Sequence
from typing import Any

from treadle.store.backends.base import USUAL, NewStart

LAST_ID = "max(last_{0}, coalesce((SELECT {0} FROM treadle_start ORDER BY job DESC LIMIT 1), 0))"


class StartStatement:
    """With another app or migration, or an app that is `redefined`, the run's id is NULL, and so the row is ignored."""

    def __init__(self, around_run: str = "", end: str = "") -> None:
        """`around_run` names an SQL function that the run's id passes through."""
        job = f"SELECT {LAST_ID.format('job')} + 1 FROM treadle_state"
        run = f"SELECT {LAST_ID.format('run')} + 1 FROM treadle_state, treadle_migration"
        ids = f"({job}), {around_run}(({run} WHERE app = ? AND redefined IS NULL AND version_num = ?))"
        self._usual, self._whole = (
            f"INSERT OR IGNORE INTO treadle_start VALUES ({ids}{', ?' * 7}, {seldom}{', NULL' * 5}) {end}"
            for seldom in ("NULL, NULL, NULL, '', NULL, NULL", ", ".join("?" * len(USUAL)))
        )

    def of(
        self, app: str, revision: str, clock: Callable[[], int] | None, start: NewStart
    ) -> tuple[str, Sequence[Any]]:
        """Returns the statement and its values. It binds no None or False if it can help it, since that is slow."""
        assert clock is not None
        created, due, dated = start.times(clock())
        values = (app, revision, created, due, 1 if dated else 0) + start.cells  # noqa: RUF005 (quicker than a `*`)
        return (self._usual, values) if start.seldom == USUAL else (self._whole, values + start.seldom)
