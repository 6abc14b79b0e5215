"""Finds a type's things by name."""

from collections.abc import Iterable

from treadle.store.backends.dialect import Dialect, listed
from treadle.store.queries.paging import Condition, Key, Page, scan
from treadle.store.transaction import Transaction
from treadle.values.folding import pattern
from treadle.values.names import ID_END, name_fields, unnamed
from treadle.values.types import ID

LONGEST_PATTERN = 200  # characters. A longer text is compared as it is, since PostgreSQL limits a regular expression


def reads_as(dialect: Dialect, cell: str, text: str, *, whole: bool) -> Condition:
    """Returns the test that a cell is a text, or else has it as a part, without regard to case and accents."""
    if len(text) > LONGEST_PATTERN:
        return f"{cell} = ?" if whole else f"{dialect.find_text}({cell}, ?) > 0", text
    return f"{cell} {dialect.matches} ?", pattern(text, whole=whole)


def either(conditions: Iterable[Condition]) -> Condition:
    every = list(conditions)
    return " OR ".join(f"({each[0]})" for each in every), *(value for each in every for value in each[1:])


class Names:
    """The names of one type's things."""

    def __init__(self, tx: Transaction, type_name: str) -> None:
        columns, self._journal = tx.catalog.columns(type_name), tx.journal
        self._columns = [columns[name] for name in name_fields(tx.catalog.schema.types[type_name])]
        self._table, self._id = columns[ID].table, columns[ID].sql
        start = f"CASE WHEN length({self._id}) > {ID_END} THEN length({self._id}) - {ID_END - 1} ELSE 1 END"
        names = [*(column.sql for column in self._columns), f"CAST(? AS TEXT) || substr({self._id}, {start})"]
        self._name, self._prefix = f"coalesce({', '.join(names)}, '')", unnamed(type_name, "")  # `_name` takes it

    def of(self, things: Iterable[str]) -> dict[str, str]:
        """Returns the name of each of these things that exists."""
        among = self._journal.dialect.values("TEXT")
        sql = f"SELECT {self._id}, {self._name} FROM {self._table} WHERE {self._id} IN ({among})"
        return {row[0]: row[1] for row in self._journal.query(sql, self._prefix, listed(things))}

    def identified(self, text: str) -> str | None:
        """Returns the thing whose id is the text, or ends it as in `Acme #ID`."""
        given = [text.strip(), text.rpartition(" #")[2].strip()]
        found = self.of(given)
        return next((thing for thing in given if thing in found), None)

    def where(self, condition: Condition, most: int) -> list[str]:
        sql = f"SELECT {self._id} FROM {self._table} WHERE {condition[0]} LIMIT {most}"
        return self._journal.column(sql, *condition[1:])

    def exactly(self, name: str) -> Condition:
        """Returns the test for a name as it is written, which an index on the field answers."""
        if name.startswith(self._prefix) or not self._columns:
            return f"{self._name} = ?", self._prefix, name
        return either((column.equals, *column.twice(name)) for column in self._columns)

    def like(self, text: str, *, whole: bool) -> Condition:
        sql, value = reads_as(self._journal.dialect, self._name, text, whole=whole)
        return sql, self._prefix, value

    def called(self, text: str, most: int) -> list[str]:
        """Returns the thing with this id; or else those with this name; or else those with it in another spelling."""
        if thing := self.identified(text):
            return [thing]
        return self.where(self.exactly(text), most) or self.where(self._any_field(text, whole=True), most)

    def search(self, text: str, limit: int, after: Key | None) -> Page[str]:
        """Returns the things with a text in their names, newest first, after those that it names exactly."""
        first = []
        if text and not after:
            first = [thing] if (thing := self.identified(text)) else self.where(self.exactly(text), limit + 1)
        page = scan(
            self._journal, self._table, key=["seq"], columns=[self._id], order="seq DESC", limit=limit,
            indexed=[("seq < ?", after[0])] if after else [],
            tests=[self._any_field(word, whole=False) for word in text.split()[:5]],
        )  # fmt: skip
        return Page(list(dict.fromkeys([*first, *(thing for _, thing in page.items)])), page.next, page.window)

    def name_of(self, cell: str) -> Condition:
        """Returns SQL for the name of the thing whose id is in a cell, which must be given with its table."""
        return f"(SELECT {self._name} FROM {self._table} WHERE {self._id} = {cell})", self._prefix

    def holds_for(self, cell: str, condition: Condition) -> Condition:
        """Returns the test that a condition holds for the thing whose id is in such a cell."""
        return f"(SELECT {condition[0]} FROM {self._table} WHERE {self._id} = {cell})", *condition[1:]

    def _any_field(self, text: str, *, whole: bool) -> Condition:
        others = [reads_as(self._journal.dialect, column.sql, text, whole=whole) for column in self._columns[1:]]
        return either([self.like(text, whole=whole), *others])
