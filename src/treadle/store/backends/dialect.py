"""The pieces of SQL that differ between SQLite and PostgreSQL."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import orjson


class Fixed(str):
    """A statement that is sent often in these very words, so that a connection may prepare it.

    Its best plan must not depend on its values, nor the types of its values and its result on the app.
    """

    __slots__ = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Dialect:
    """A database's spelling of each, and what its planner needs."""

    name: str  # as SQLAlchemy has it
    now: str = "NULL"  # the server's time in milliseconds; NULL where there is no server
    serial: str
    text: str  # compared and sorted by code point
    clustered: str = ""
    find_text: str
    matches: str
    length: str  # of a text, without sending it
    has_table: str
    columns: str  # the table, name and type of every column of Treadle's
    list_items: str  # see `values`
    list_floats: str
    among: str = "IN ({})"  # a subquery, whose values are looked up in an index
    skip_locked: str = ""
    is_free_job: str = "TRUE"  # no application's open transaction has reserved the root `job`
    is_unused_version: str = "TRUE"  # no start of the version `id` is in an open transaction
    selective: str = ""  # SQLite would sooner scan in creation order than use a range's index
    indexed_length: int | None = None  # an index holds only this much of a text, since a longer entry would be refused
    index_order: str = ""
    index_end: str = ""  # SQLite's indexes end in the row's number by themselves
    for_staging: tuple[str, ...] = ()  # statements that give a connection the memory to write millions of rows at once
    has_booleans: bool  # SQLite returns them as numbers
    keeps_statistics: bool  # by itself
    indexes_all_starts: bool  # by lane; see `store/queue/lanes.py`

    @property
    def among_ids(self) -> str:
        """What follows a column to look up whole numbers in its index. They are bound as one `listed` parameter."""
        return self.among.format(self.values())

    @property
    def among_texts(self) -> str:
        return self.among.format(self.values("TEXT"))

    def values(self, sql_type: str = "BIGINT") -> str:
        """Returns a subquery with one column, `value`, over a list that is bound as one `listed` parameter."""
        return self.list_floats if "DOUBLE" in sql_type else self.list_items.format(sql_type)


def listed(cells: Iterable[Any]) -> str:
    """Returns a list as the parameter that `Dialect.values` reads."""
    return orjson.dumps([repr(cell) if isinstance(cell, float) else cell for cell in cells]).decode()
