"""The state of limits, which all workers share. A run that a limit holds back waits at that limit's gate."""

from dataclasses import dataclass
from typing import Literal

from treadle.store.journal import Journal
from treadle.store.table import Columns, upsert

TABLE = "treadle_gate"
LOCK = "gates"
_IN_LINE = f"SELECT 1 FROM treadle_queue WHERE gate = {TABLE}.name"


@dataclass(slots=True)
class Gate:
    name: str
    for_calls: bool  # what waits here also needs room for a call in its worker
    passed: int = 0  # when it last let a run through, if it has a rate
    gap: int = 0
    paused_until: int = 0  # after a 429
    wake: int | None = None  # when to try the next in line; None where nobody waits or only an ending run can help
    last_root: int = 0  # whose turn it was

    @property
    def opens(self) -> int:
        return max(self.passed + self.gap, self.paused_until)


_COLUMNS = Columns(Gate)
_SAVE = upsert(TABLE, _COLUMNS.names, ["name"])


class Gates:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def find(self, name: str) -> Gate | None:
        self._journal.locks.name(LOCK)
        row = self._journal.one(f"SELECT {_COLUMNS.list} FROM {TABLE} WHERE name = ?", name)
        return Gate(*row) if row else None

    def save(self, gate: Gate) -> None:
        self._journal.write(TABLE, _SAVE, _COLUMNS.row(gate))

    def nudge(self, name: str, now: int) -> None:
        """Has the line looked at again, as when a run gives up its place."""
        self._journal.locks.name(LOCK)
        self._journal.write(TABLE, f"UPDATE {TABLE} SET wake = ? WHERE name = ? AND wake IS NULL", (now, name))

    def nudge_all(self, now: int) -> None:
        self._journal.all(f"UPDATE {TABLE} SET wake = ?", now)

    def open_all(self, now: int) -> None:
        """Forgets every wait, for a copy of the database whose clock starts somewhere else."""
        self._journal.all(f"UPDATE {TABLE} SET wake = ?, passed = 0, paused_until = 0", now)

    def served(self, name: str, root: int, now: int) -> None:
        """Notes whose turn it was, and puts the gate behind the others that are open."""
        later = "CASE WHEN wake < ? THEN ? ELSE wake END"
        self._journal.write(
            TABLE, f"UPDATE {TABLE} SET last_root = ?, wake = {later} WHERE name = ?", (root, now, now, name)
        )

    def any_due(self) -> bool:
        """Whether a run waits for nothing but a gate's time."""
        return bool(
            self._journal.value(f"SELECT 1 FROM {TABLE} WHERE wake IS NOT NULL AND EXISTS ({_IN_LINE}) LIMIT 1")
        )

    def has_line(self, name: str) -> bool:
        return bool(self._journal.value("SELECT 1 FROM treadle_queue WHERE gate = ? LIMIT 1", name))

    def holders(self, column: Literal["holds", "service"], name: str) -> int:
        return int(self._journal.value(f"SELECT count(*) FROM treadle_queue WHERE {column} = ?", name))

    def soonest(self, root: int | None, room_for_calls: bool, limit: int) -> list[Gate]:
        where, values = (f"AND EXISTS ({_IN_LINE} AND root = ?)", [root]) if root is not None else ("", [])
        if not room_for_calls:
            where += " AND NOT for_calls"
        sql = f"SELECT {_COLUMNS.list} FROM {TABLE} WHERE wake IS NOT NULL {where} ORDER BY wake LIMIT ?"
        return [Gate(*row) for row in self._journal.all(sql, *values, limit)]

    def sweep(self, now: int) -> None:
        """Forgets the gates that hold nothing back, since `per` makes one for every key."""
        idle = f"FROM {TABLE} WHERE passed + gap <= ? AND paused_until <= ? AND NOT EXISTS ({_IN_LINE})"
        if self._journal.value(f"SELECT 1 {idle} LIMIT 1", now, now):
            self._journal.locks.name(LOCK)
            self._journal.all(f"DELETE {idle}", now, now)
