"""A transaction's writes, held back and sent in batches, with marks to undo them to.

Most runs write and never ask a question, so a mark is only a place in the list. It becomes a savepoint when a query
makes the writes go out while the mark is open.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from treadle.store.backends.base import Row, Statements
from treadle.store.backends.errors import Rejected, StoreError
from treadle.store.locks import Locks

MOST_PENDING = 5000

_table, _statement, _values = itemgetter(0), itemgetter(1), itemgetter(2)


class Journal:
    def __init__(self, connection: Statements, locks: Locks) -> None:
        self.connection, self.dialect, self.locks = connection, connection.dialect, locks
        self.written: set[str] = set()  # tables
        self._pending: list[tuple[str, str, Sequence[Any]]] = []
        self._marks: list[int] = []
        self._savepoints: list[int] = []  # the outermost marks have one each; how many locks had been taken by then

    def write(self, table: str, sql: str, values: Sequence[Any]) -> None:
        """The statement may touch no other table: only the order within a table is kept."""
        self._pending.append((table, sql, values))
        if len(self._pending) > MOST_PENDING:
            self.flush()

    def query(self, sql: str, *values: Any) -> list[Row]:
        """Returns a statement's rows. It sees every write so far."""
        self.flush()
        return self.connection.query(sql, values)

    def execute(self, sql: str, *values: Any) -> None:
        """Runs a statement at once, after every write so far."""
        self.query(sql, *values)

    def one(self, sql: str, *values: Any) -> Row | None:
        rows = self.query(sql, *values)
        return rows[0] if rows else None

    def value(self, sql: str, *values: Any) -> Any:
        rows = self.query(sql, *values)
        return rows[0][0] if rows else None

    def stream(self, sql: str, *values: Any) -> Iterator[Row]:
        self.flush()
        return self.connection.stream(sql, values)

    def savepoint(self) -> int:
        self._marks.append(len(self._pending))
        return len(self._marks) - 1

    def release(self, mark: int) -> None:
        """Closes a mark, and those inside it."""
        del self._marks[mark:]
        if len(self._savepoints) > mark:
            self.connection.execute(f"RELEASE mark_{mark}")
            del self._savepoints[mark:]

    def rollback_to(self, mark: int) -> None:
        if self.locks.refused:
            raise self.locks.conflict()
        if len(self._savepoints) > mark:
            if self.locks.taken > self._savepoints[mark]:
                raise self.locks.conflict()  # going back would let go of locks under which something was read
            self._pending.clear()
            self.connection.execute(f"ROLLBACK TO mark_{mark}")
        else:
            del self._pending[self._marks[mark] :]
        self.release(mark)

    def flush(self) -> None:
        sent = 0
        for mark in range(len(self._savepoints), len(self._marks)):
            self._send(sent, self._marks[mark])
            self.connection.execute(f"SAVEPOINT mark_{mark}")
            self._savepoints.append(self.locks.taken)
            sent = self._marks[mark]
        self._send(sent, len(self._pending))
        self._pending.clear()

    def _send(self, start: int, stop: int) -> None:
        if start < stop:
            self.written.update(map(_table, self._pending[start:stop]))
            for sql, writes in groupby(sorted(self._pending[start:stop], key=_table), _statement):
                try:
                    self.connection.execute_many(sql, list(map(_values, writes)))
                except StoreError:
                    raise
                except Exception as error:  # the write may be an earlier run's, so the present one must not catch it
                    raise Rejected(self.connection.place, str(error)) from error
