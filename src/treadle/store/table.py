"""A record class as the rows of a table."""

from collections.abc import Callable, Collection, Sequence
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

    def __init__(self, record: type[Record], until: str | None = None, as_json: Collection[str] = ()) -> None:
        names = [field.name for field in fields(record)]  # type: ignore[arg-type]
        self.names = names[: names.index(until)] if until else names
        self.list = ", ".join(self.names)
        self._record: Callable[..., Record] = record
        self._get = attrgetter(*self.names)
        self._json = [self.names.index(name) for name in as_json]

    def row(self, record: Record) -> Sequence[Any]:
        row = list(self._get(record))
        for place in self._json:
            if row[place] is not None:
                row[place] = encode(row[place])
        return row

    def record(self, row: Row, codec: Codec) -> Record:
        values = list(row)
        for place in self._json:
            values[place] = codec.decode(values[place])
        return self._record(*values)
