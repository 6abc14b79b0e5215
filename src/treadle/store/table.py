"""A record class as the rows of a table."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from operator import attrgetter
from typing import Any, Generic, TypeVar

from treadle.store.codec import Codec, encode
from treadle.store.connection import Row

Record = TypeVar("Record")


def upsert(table: str, columns: Sequence[str], key: Sequence[str]) -> str:
    changes = ", ".join(f"{name} = excluded.{name}" for name in columns if name not in key)
    return f"{insert(table, columns)} ON CONFLICT ({', '.join(key)}) DO UPDATE SET {changes}"


def insert(table: str, columns: Sequence[str]) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


class Columns(Generic[Record]):
    """The leading fields of a dataclass, each in the column of its name."""

    def __init__(self, record: type[Record], until: str | None = None, **as_json: type | None) -> None:
        """A field named in `as_json` holds a record of that class, or with None any value."""
        names = [field.name for field in fields(record)]  # type: ignore[arg-type]
        self.names = names[: names.index(until)] if until else names
        self.list = ", ".join(self.names)
        self._record: Callable[..., Record] = record
        self._get = attrgetter(*self.names)
        self._json = {self.names.index(name): inner for name, inner in as_json.items()}

    def row(self, record: Record) -> Sequence[Any]:
        row = list(self._get(record))
        for place in self._json:
            if row[place] is not None:
                row[place] = encode(row[place])
        return row

    def record(self, row: Row, codec: Codec) -> Record:
        values = list(row)
        for place, inner in self._json.items():
            if values[place] is not None:
                value = codec.decode(values[place])
                values[place] = inner(**value) if inner else value
        return self._record(*values)
