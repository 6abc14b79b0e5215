"""All that a database holds, in a form that either database can take. Backups and `simulate` are made of it.

A snapshot names the migration that it was taken at. It is put back into the tables of that migration, and migrated from
there, so a later release needs no code for an earlier one's backups.
"""

import re
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from treadle.store.backends.base import Row, Statements, StoreError
from treadle.store.data.catalog import Catalog
from treadle.store.migrations import HEAD, VERSION_TABLE, migrate
from treadle.store.page_size import batch_lengths
from treadle.store.table import insert
from treadle.store.transaction import Transaction
from treadle.values.types import CREATED, Field

THINGS, ITEMS = "treadle_thing_", "treadle_items_"

_NAME = re.compile(r"[a-z0-9_]+")
_KINDS = {"INT": "BIGINT", "DOUBLE": "DOUBLE PRECISION", "BOOL": "BOOLEAN", "TEXT": "TEXT", "CHAR": "TEXT"}
_NOT_DATA = (VERSION_TABLE, "treadle_worker", "treadle_session")  # a restore must not sign anyone back in
_SEQUENCES = ("treadle_run_id", "treadle_job_id")
_SQLITE_COLUMNS = (
    "SELECT tables.name, columns.name, columns.type FROM sqlite_master tables, pragma_table_info(tables.name) columns "
    "WHERE tables.type = 'table' AND tables.name GLOB 'treadle_*' ORDER BY tables.name, cid"
)
_POSTGRESQL_COLUMNS = (
    "SELECT relname, attname, format_type(atttypid, NULL) FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid "
    "WHERE relkind = 'r' AND starts_with(relname, 'treadle_') AND pg_table_is_visible(pg_class.oid) "
    "AND attnum > 0 AND NOT attisdropped ORDER BY relname, attnum"
)


@dataclass(frozen=True, slots=True)
class Header:
    revision: str
    taken: int
    last_ids: Sequence[int]  # of runs and of jobs
    tables: dict[str, dict[str, str]]  # each one's columns, with their types


Page = tuple[str, Sequence[Sequence[Any]]]  # a table, and some of its rows


def take(tx: Transaction, without: Collection[str] = ()) -> tuple[Header, Generator[Page, None, None]]:
    """The pages are read as they are asked for, so the transaction must stay open."""
    connection = tx.journal.connection
    tables = {name: columns for name, columns in _tables(connection).items() if name not in (*_NOT_DATA, *without)}
    if connection.dialect.concurrent:  # a snapshot does not protect a table from being dropped
        connection.execute(f"LOCK TABLE {', '.join(tables)} IN ACCESS SHARE MODE")
        connection.execute(
            "SET LOCAL synchronize_seqscans = off"
        )  # rows must come in the order that they were measured in
    pages = ((name, rows) for name, columns in tables.items() for rows in _pages(connection, name, columns))
    return Header(HEAD, tx.millis, _last_ids(connection), tables), pages


def holds_data(tx: Transaction) -> bool:
    """Whether there is more than loading an app leaves."""
    made_by_loading = (
        "state",
        "app",
        "version",
        "field",
        "schedule",
        "site",
        "retention",
        "clock",
        "deploy",
        "revocation",
    )
    return any(
        tx.journal.value(f"SELECT 1 FROM {name} LIMIT 1")
        for name in _tables(tx.journal.connection).keys() - {*_NOT_DATA, *(f"treadle_{n}" for n in made_by_loading)}
    )


def put(connection: Statements, header: Header, pages: Iterable[Page]) -> None:
    """Replaces all of Treadle's tables. Follow it with `Indexer.index_all`, in the same transaction."""
    last_ids = list(map(max, header.last_ids, _last_ids(connection)))  # an id that was given out is never given again
    [(layout,)] = connection.query("SELECT layout FROM treadle_state")
    _drop_all(connection)
    migrate(connection, header.revision)
    migrated = _tables(connection)
    for name, columns in header.tables.items():
        _check(name, columns)
        connection.execute(f"DELETE FROM {name}" if name in migrated else _creation(connection, name, columns))
    inserts = {name: insert(name, [f'"{column}"' for column in columns]) for name, columns in header.tables.items()}
    for name, rows in pages:
        connection.execute_many(inserts[name], rows)
    migrate(connection)
    connection.execute(
        "UPDATE treadle_state SET layout = layout + ? + 1, deaths = 0", [layout]
    )  # no cached one is right
    if not connection.dialect.concurrent:
        connection.execute("UPDATE treadle_state SET last_run = ?, last_job = ?", last_ids)
        return
    for sequence, last in zip(_SEQUENCES, last_ids, strict=True):
        connection.execute(f"SELECT setval('{sequence}', {last:d})")
    for name in _tables(connection):
        if name.startswith(THINGS):
            connection.execute(f"SELECT setval(pg_get_serial_sequence('{name}', 'seq'), max(seq)) FROM {name}")
        connection.execute(f"ANALYZE {name}")


class Indexer(Catalog):
    def index_all(self) -> None:
        """Returns restored things the indexes that their stored fields name, whether or not the app still has those."""
        for type_name in self.types():
            columns = self.columns(type_name)
            for column in columns.values():
                if column.many:
                    items = column.items_table
                    self._change(f"CREATE INDEX {items}_item ON {items} ({column.key('item')}, owner)")
                field = Field(column.field, column.type, unique=column.index == "unique", index=column.index == "plain")
                self._index(replace(column, index=None), field, columns[CREATED])


def _tables(connection: Statements) -> dict[str, dict[str, str]]:
    tables: dict[str, dict[str, str]] = {}
    sql = _POSTGRESQL_COLUMNS if connection.dialect.concurrent else _SQLITE_COLUMNS
    for table, column, declared in connection.query(sql):
        kind = next((kind for word, kind in _KINDS.items() if word in declared.upper()), declared)
        tables.setdefault(table, {})[column] = kind
    for name, columns in tables.items():
        _check(name, columns)
    return tables


def _check(table: str, columns: dict[str, str]) -> None:
    """These names and types go into statements."""
    plain = table.startswith("treadle_") and all(map(_NAME.fullmatch, [table, *columns]))
    if not (plain and set(columns.values()) <= set(_KINDS.values())):
        raise StoreError(
            f"The table `{table}` is not one that Treadle makes. Names that begin with `treadle_` are kept for its own "
            "tables: rename it. Nothing was changed."
        )


def _pages(connection: Statements, table: str, columns: dict[str, str]) -> Iterator[list[Row]]:
    names = ", ".join(f'"{name}"' for name in columns)
    source = f"FROM {table}{' ORDER BY seq' if table.startswith(THINGS) else ''}"
    select = f"SELECT {names} {source}"
    lengths = batch_lengths(connection, [f'"{name}"' for name, kind in columns.items() if kind == "TEXT"], source)
    if connection.dialect.concurrent:
        connection.execute(f"DECLARE treadle_snapshot NO SCROLL CURSOR FOR {select}")
        yield from iter(lambda: connection.query(f"FETCH {next(lengths)} FROM treadle_snapshot"), [])
        connection.execute("CLOSE treadle_snapshot")
        return
    rows, flags = connection.stream(select), [kind == "BOOLEAN" for kind in columns.values()]
    if any(flags):  # SQLite has them as numbers
        rows = (
            tuple([bool(cell) if flag and cell is not None else cell for cell, flag in zip(row, flags, strict=True)])
            for row in rows
        )
    yield from iter(lambda: list(islice(rows, next(lengths))), [])


def _last_ids(connection: Statements) -> list[int]:
    if not connection.dialect.concurrent:
        return list(connection.query("SELECT last_run, last_job FROM treadle_state")[0])
    last = "SELECT CASE WHEN is_called THEN last_value ELSE last_value - 1 END FROM {}"
    return [connection.query(last.format(sequence))[0][0] for sequence in _SEQUENCES]


def _drop_all(connection: Statements) -> None:
    """Without CASCADE: what an application has built on these tables stops the restore, and is not lost."""
    if connection.dialect.concurrent:
        connection.execute("SET LOCAL lock_timeout = '30s'")  # for readers to finish in
    for name in _tables(connection):
        connection.execute(f"DROP TABLE {name}")
    if connection.dialect.concurrent:
        connection.execute(f"DROP SEQUENCE {', '.join(_SEQUENCES)}; DROP FUNCTION treadle_reserve")


def _creation(connection: Statements, table: str, columns: dict[str, str]) -> str:
    dialect = connection.dialect
    types = {name: dialect.text if kind == "TEXT" else kind for name, kind in columns.items()}
    if table.startswith(THINGS):
        types["seq"] = dialect.serial
    parts = ", ".join(f'"{name}" {kind}' for name, kind in types.items())
    if table.startswith(ITEMS):
        return f"CREATE TABLE {table} ({parts}, PRIMARY KEY (owner, place)) {dialect.clustered}"
    return f"CREATE TABLE {table} ({parts})"
