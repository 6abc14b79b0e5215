"""A transaction's writes, held back and sent in batches, with savepoints to undo them to.

Most runs write and never query, so a savepoint is only an index into the list. The database is told of it when a query
sends the writes while it is open.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from treadle.store.backends.base import OnRows, Row, Statements
from treadle.store.backends.errors import Rejected, StoreError
from treadle.store.locks import Locks

MOST_PENDING = 5000

_table, _statement, _values = itemgetter(0), itemgetter(1), itemgetter(2)


class Journal:
    def __init__(self, connection: Statements, locks: Locks) -> None:
        self.connection, self.dialect, self.locks = connection, connection.dialect, locks
        self.written: set[str] = set()  # tables
        self.misses = 0  # queries for things, other than those of a loop that reads them in creation order
        self.sources: Mapping[str, str] = {}  # for a table, the subquery that a listing must read in its place
        self.finds_starts = False  # by id, as jobs and runs; only a reader may, since a writer would save them as such
        self._pending: list[tuple[str, str, Sequence[Any]]] = []
        self._savepoints: list[int] = []  # the open ones, outermost first: how many writes were pending at each
        self._sent: list[int] = []  # those that the database knows of: how many locks had been taken at each
        self._hooks: list[tuple[int, Callable[[], None]]] = []  # each with the number of savepoints that can undo it

    def after_commit(self, hook: Callable[[], None]) -> None:
        """Has `run_hooks` call it, unless a rollback to an open savepoint comes first. It must raise nothing."""
        self._hooks.append((len(self._savepoints), hook))

    def run_hooks(self) -> None:
        for _, hook in self._hooks:
            hook()

    def write(self, table: str, sql: str, values: Sequence[Any]) -> None:
        """Adds a write to send later. It may touch no other table: only the order within a table is kept."""
        self._pending.append((table, sql, values))
        if len(self._pending) > MOST_PENDING:
            self.flush()

    def source(self, table: str, alias: str = "") -> str:
        """Returns what to list a table's rows from. For a reader or a sole write, that includes the starts."""
        return f"{self.sources.get(table, table)} AS {alias or table}"

    def query(self, sql: str, *values: Any) -> list[Row]:
        """Returns a statement's rows. It sees every write so far."""
        self.hand_over()
        return self.connection.query(sql, values)

    def defer(self, sql: str, values: Sequence[Any], then: OnRows) -> None:
        """Has a query go in the round trip of the next, and gives `then` its rows. It sees every write so far."""
        self.hand_over()
        self.connection.defer(sql, values, then)

    def execute(self, sql: str, *values: Any) -> None:
        """Runs a statement at once, after every write so far."""
        self.query(sql, *values)

    def one(self, sql: str, *values: Any) -> Row | None:
        rows = self.query(sql, *values)
        return rows[0] if rows else None

    def value(self, sql: str, *values: Any) -> Any:
        """Returns the first cell, or None if there is no row."""
        rows = self.query(sql, *values)
        return rows[0][0] if rows else None

    def column(self, sql: str, *values: Any) -> list[Any]:
        """Returns the cells of a query that has one column."""
        return [cell for (cell,) in self.query(sql, *values)]

    def stream(self, sql: str, *values: Any) -> Iterator[Row]:
        self.hand_over()
        return self.connection.stream(sql, values)

    def savepoint(self) -> int:
        self._savepoints.append(len(self._pending))
        return len(self._savepoints) - 1

    def release(self, savepoint: int) -> None:
        """Closes a savepoint, and those inside it."""
        del self._savepoints[savepoint:]
        if self._hooks:
            self._hooks += [(savepoint, hook) for hook in self._take_hooks(savepoint)]
        if len(self._sent) > savepoint:
            self.connection.release(savepoint)
            del self._sent[savepoint:]

    def rollback_to(self, savepoint: int) -> None:
        if self.locks.refused:
            raise self.locks.conflict()
        if len(self._sent) > savepoint:
            if self.locks.taken > self._sent[savepoint]:
                raise self.locks.conflict()  # a rollback would release locks under which something was read
            self._pending.clear()
            self.connection.rollback_to(savepoint)
        else:
            del self._pending[self._savepoints[savepoint] :]
        self._take_hooks(savepoint)
        self.release(savepoint)

    def flush(self) -> None:
        """Sends every write so far, and raises what the database says against them."""
        self.hand_over()
        self.connection.send_deferred()

    def push(self) -> None:
        """Has the database begin on every write so far, without waiting for it."""
        self.hand_over()
        self.connection.push()

    def push_if_worth(self) -> None:
        """Pushes where that lets a server write while this process goes on, and costs no round trip."""
        if len(self._pending) in self.connection.worth_pushing:
            self.push()

    def hand_over(self) -> None:
        """Gives every write so far to the connection, which sends them no later than with its next query."""
        sent = 0
        while (savepoint := len(self._sent)) < len(self._savepoints):
            if sent < (before := self._savepoints[savepoint]):
                self._send(self._pending[sent:before])
                sent = before
            self.connection.savepoint(savepoint)
            self._sent.append(self.locks.taken)
        if self._pending:
            self._send(self._pending[sent:])
            self._pending.clear()

    def _take_hooks(self, savepoint: int) -> list[Callable[[], None]]:
        """Removes the hooks that were added inside a savepoint, and returns them."""
        taken = []
        while self._hooks and self._hooks[-1][0] > savepoint:
            taken.append(self._hooks.pop()[1])
        return taken[::-1]

    def _send(self, pending: list[tuple[str, str, Sequence[Any]]]) -> None:
        self.written.update(map(_table, pending))
        for sql, writes in groupby(sorted(pending, key=_table), _statement):
            try:
                self.connection.execute_many(sql, list(map(_values, writes)))
            except StoreError:
                raise
            except Exception as error:  # the write may be an earlier run's, so the current one must not catch it
                raise Rejected(self.connection.place, str(error)) from error
