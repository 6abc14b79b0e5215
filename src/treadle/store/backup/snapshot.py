"""All that a database holds, in a form that either database can take. Backups and `simulate` are made of it.

A snapshot names the migration that it was taken at. It is put back into the tables of that migration, and migrated from
there, so a later release needs no code for an earlier one's backups.
"""

import re
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Final

from treadle.store.backends.base import Row, Statements
from treadle.store.backends.errors import StoreError
from treadle.store.migrations import HEAD, VERSION_TABLE, migrate
from treadle.store.page_size import batch_lengths
from treadle.store.table import insert
from treadle.store.transaction import Transaction

THINGS, ITEMS = "treadle_thing_", "treadle_items_"

_NAME = re.compile(r"[a-z0-9_]+")
_KINDS = {"INT": "BIGINT", "DOUBLE": "DOUBLE PRECISION", "BOOL": "BOOLEAN", "TEXT": "TEXT", "CHAR": "TEXT"}
# A restore must not sign anyone back in.
_NOT_DATA = (VERSION_TABLE, "treadle_worker", "treadle_session", "treadle_selection")
_SERIES: Final = ("run", "job")
_MADE_BY_LOADING = "state app version field schedule site retention clock deploy revocation"


@dataclass(frozen=True, slots=True)
class Header:
    """What a snapshot holds besides its rows."""

    revision: str
    taken: int
    last_ids: Sequence[int]  # of runs and of jobs
    tables: dict[str, dict[str, str]]  # each one's columns, with their types


TableRows = tuple[str, Sequence[Sequence[Any]]]  # a table, and some of its rows


def take(tx: Transaction, without: Collection[str] = ()) -> tuple[Header, Generator[TableRows, None, None]]:
    """Returns a snapshot. Its pages are read as they are asked for, so the transaction must stay open."""
    connection = tx.journal.connection
    tables = {name: columns for name, columns in _tables(connection).items() if name not in (*_NOT_DATA, *without)}
    connection.backend.begin_backup(connection, tables)
    pages = ((name, rows) for name, columns in tables.items() for rows in _pages(connection, name, columns))
    last_ids = [connection.backend.ids(connection, series).last() for series in _SERIES]
    return Header(HEAD, tx.millis, last_ids, tables), pages


def holds_data(tx: Transaction) -> bool:
    """Returns whether there is more than loading an app leaves."""
    tables = _tables(tx.journal.connection).keys() - {*_NOT_DATA, *(f"treadle_{n}" for n in _MADE_BY_LOADING.split())}
    return any(tx.journal.value(f"SELECT 1 FROM {name} LIMIT 1") for name in tables)


def delete_data(tx: Transaction) -> None:
    """Deletes all that `holds_data` looks at, and the recurrences and the recorded time."""
    kept = {VERSION_TABLE, *(f"treadle_{name}" for name in _MADE_BY_LOADING.split())}
    for series in _SERIES:  # no id is ever used twice
        ids = tx.journal.connection.backend.ids(tx.journal.connection, series)
        ids.keep()
        ids.finish()
    for name in _tables(tx.journal.connection).keys() - kept:
        tx.journal.execute(f"DELETE FROM {name}")
    tx.journal.execute("DELETE FROM treadle_schedule")
    tx.clock.forget()
    tx.state.paused, tx.state.deaths = False, 0
    tx.state.layout += 1  # outdates caches


def put(connection: Statements, header: Header, pages: Iterable[TableRows]) -> None:
    """Replaces all of Treadle's tables. Follow it with `Catalog.index_all`, in the same transaction."""
    backend, series = connection.backend, [connection.backend.ids(connection, name) for name in _SERIES]
    last_ids = list(map(max, header.last_ids, [ids.last() for ids in series]))  # no id is ever used twice
    [(layout,)] = connection.query("SELECT layout FROM treadle_state")
    backend.drop_tables(connection, _tables(connection))
    migrate(connection, header.revision)
    migrated = _tables(connection)
    for name, columns in header.tables.items():
        _check(name, columns)
        connection.execute(f"DELETE FROM {name}" if name in migrated else _creation(connection, name, columns))
    inserts = {name: insert(name, [f'"{column}"' for column in columns]) for name, columns in header.tables.items()}
    for name, rows in pages:
        connection.execute_many(inserts[name], rows)
    migrate(connection)
    connection.execute("UPDATE treadle_state SET layout = layout + ? + 1, deaths = 0", [layout])  # outdates caches
    for ids, last in zip(series, last_ids, strict=True):
        ids.set_last(last)
    tables = _tables(connection)
    backend.finish_restore(connection, tables, [name for name in tables if name.startswith(THINGS)])


def _tables(connection: Statements) -> dict[str, dict[str, str]]:
    tables: dict[str, dict[str, str]] = {}
    for table, column, declared in connection.query(connection.dialect.columns):
        kind = next((kind for word, kind in _KINDS.items() if word in declared.upper()), declared)
        tables.setdefault(table, {})[column] = kind
    for name, columns in tables.items():
        _check(name, columns)
    return tables


def _check(table: str, columns: dict[str, str]) -> None:
    """Refuses names and types that are not safe to write into a statement."""
    plain = table.startswith("treadle_") and all(map(_NAME.fullmatch, [table, *columns]))
    if not (plain and set(columns.values()) <= set(_KINDS.values())):
        raise StoreError(
            f"The table `{table}` is not one that Treadle makes. Names that begin with `treadle_` are kept for its own "
            "tables: rename it. Nothing was changed."
        )


def _pages(connection: Statements, table: str, columns: dict[str, str]) -> Iterator[list[Row]]:
    names = ", ".join(f'"{name}"' for name in columns)
    source = f"FROM {table}{' ORDER BY seq' if table.startswith(THINGS) else ''}"
    lengths = batch_lengths(connection, [f'"{name}"' for name, kind in columns.items() if kind == "TEXT"], source)
    flags = [kind == "BOOLEAN" and not connection.dialect.has_booleans for kind in columns.values()]
    for rows in connection.pages(f"SELECT {names} {source}", lengths):
        yield [_with_booleans(row, flags) for row in rows] if any(flags) else rows


def _with_booleans(row: Row, flags: Sequence[bool]) -> Row:
    return tuple([bool(cell) if flag and cell is not None else cell for cell, flag in zip(row, flags, strict=True)])


def _creation(connection: Statements, table: str, columns: dict[str, str]) -> str:
    dialect = connection.dialect
    types = {name: dialect.text if kind == "TEXT" else kind for name, kind in columns.items()}
    if table.startswith(THINGS):
        types["seq"] = dialect.serial
    parts = ", ".join(f'"{name}" {kind}' for name, kind in types.items())
    if table.startswith(ITEMS):
        return f"CREATE TABLE {table} ({parts}, PRIMARY KEY (owner, place)) {dialect.clustered}"
    return f"CREATE TABLE {table} ({parts})"
