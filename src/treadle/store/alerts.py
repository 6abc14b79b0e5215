"""Emails about failed and held runs, kept until they have been sent."""

from dataclasses import dataclass

from treadle.store.journal import Journal
from treadle.store.table import Columns, upsert

TABLE = "treadle_alert"


@dataclass(slots=True)
class Alert:
    job: int
    token: str
    subject: str
    body: str
    wake: int
    attempts: int = 0


_COLUMNS = Columns(Alert)
_SAVE = upsert(TABLE, _COLUMNS.names, ["job"])


class Alerts:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def save(self, alert: Alert) -> None:
        self._journal.write(TABLE, _SAVE, _COLUMNS.row(alert))

    def remove(self, job: int) -> None:
        self._journal.write(TABLE, f"DELETE FROM {TABLE} WHERE job = ?", (job,))

    def first(self, job: int | None, *, lock: bool = False) -> Alert | None:
        if lock:
            self._journal.locks.name(TABLE)
        where, values = ("WHERE job = ?", [job]) if job is not None else ("", [])
        row = self._journal.one(f"SELECT {_COLUMNS.list} FROM {TABLE} {where} ORDER BY wake LIMIT 1", *values)
        return Alert(*row) if row else None
