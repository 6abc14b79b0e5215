"""Statements that write rows, and a record class as the rows of a table."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from operator import attrgetter
from typing import Any, Generic, TypeVar

from treadle.store.backends.base import Row
from treadle.store.codec import Codec, encode

Record = TypeVar("Record")

# Fields whose columns were released under other names.
_STORED_AS = {"fan_out": "spread", "limiter": "gate", "then": "afterwards", "last_at_limiter": "last_at_gate"}


_SQL_TYPES = {"int": "BIGINT", "float": "DOUBLE PRECISION", "bool": "BOOLEAN"}


class Write(str):
    """A statement that writes one row, and knows its parts, so that a connection can send many as one."""

    table: str
    columns: Sequence[str]  # in the order of its values; empty for a delete
    key: Sequence[str]  # empty for a plain insert
    on_conflict: str | None  # the end of an insert; None for an update


def insert(table: str, columns: Sequence[str], replacing: Sequence[str] = ()) -> Write:
    """Returns an insert. It replaces any row that has the same values in the columns of `replacing`."""
    changes = ", ".join(f"{name} = excluded.{name}" for name in columns if name not in replacing)
    end = f" ON CONFLICT ({', '.join(replacing)}) DO UPDATE SET {changes}" if replacing else ""
    write = Write(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))}){end}")
    write.table, write.columns, write.key, write.on_conflict = table, columns, replacing, end
    return write


def update(table: str, columns: Sequence[str], key: str) -> Write:
    write = Write(f"UPDATE {table} SET {', '.join(f'{name} = ?' for name in columns)} WHERE {key} = ?")
    write.table, write.columns, write.key, write.on_conflict = table, [*columns, key], [key], None
    return write


def delete(table: str, key: str) -> Write:
    """Returns a delete by a key that is a whole number."""
    write = Write(f"DELETE FROM {table} WHERE {key} = ?")
    write.table, write.columns, write.key, write.on_conflict = table, [], [key], None
    return write


class Columns(Generic[Record]):
    """The leading fields of a dataclass, each in a column."""

    def __init__(self, record: type[Record], until: str | None = None, **as_json: type | None) -> None:
        """A field named in `as_json` holds a record of that class, or with None any value."""
        names = [field.name for field in fields(record)]  # type: ignore[arg-type]
        names = names[: names.index(until)] if until else names
        self.names = [_STORED_AS.get(name, name) for name in names]
        self.list = ", ".join(self.names)
        self.encoded = [_STORED_AS.get(name, name) for name in as_json]  # which retention searches for references
        self._record: Callable[..., Record] = record
        self._get = attrgetter(*names)
        self._fields = {column: (name, as_json.get(name)) for column, name in zip(self.names, names, strict=True)}
        self._json = {names.index(name): inner for name, inner in as_json.items()}

    def row(self, record: Record) -> Sequence[Any]:
        row = list(self._get(record))
        for place in self._json:
            if row[place] is not None:
                row[place] = encode(row[place])
        return row

    def as_sql(self, record: Record, verbatim: type | None = None) -> dict[str, str]:
        """Returns a record's columns as SQL, each a constant unless it is of the class `verbatim`."""
        # SQLite uses the indexes under a UNION only where the types of both sides are the same.
        types = {field.name: str(field.type).split(" |")[0] for field in fields(record)}  # type: ignore[arg-type]
        cells: dict[str, str] = {}
        for column, cell in zip(self.names, self.row(record), strict=True):
            constant = f"'{cell}'" if isinstance(cell, str) else encode(cell)
            kind = _SQL_TYPES.get(types[self._fields[column][0]], "TEXT")
            cells[column] = str(cell) if type(cell) is verbatim else f"CAST({constant} AS {kind})"
        return cells

    def record(self, row: Row, codec: Codec) -> Record:
        values = list(row)
        for place, inner in self._json.items():
            if values[place] is not None:
                values[place] = codec.decode(values[place], inner)
        return self._record(*values)

    def fields(self, cells: Iterable[tuple[str, Any]], codec: Codec) -> dict[str, Any]:
        """Returns fields by name, from the names and the values of some of the columns."""
        found = {}
        for column, cell in cells:
            name, inner = self._fields[column]
            found[name] = codec.decode(cell, inner) if column in self.encoded else cell
        return found
