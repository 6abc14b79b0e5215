"""The runs of an import's triggers, in a temporary table from which one statement puts them in the queue."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import orjson

from treadle.store.backends.base import Row
from treadle.store.backends.dialect import listed
from treadle.store.codec import encode
from treadle.store.journal import Journal
from treadle.store.queue import runs
from treadle.store.records import Run
from treadle.store.staging.copying import written_table
from treadle.store.staging.tables import StagedType, sized_pages
from treadle.store.table import insert
from treadle.store.transaction import Transaction
from treadle.values.dates import from_millis
from treadle.values.types import Value

_NOW = '{"":["now"]}'  # no user's text is encoded so, since its quotes would be escaped
NOW = orjson.Fragment(_NOW)  # among arguments, the time of the write


class StagedRuns:
    """The runs for one type's rows. A run's `number` orders them by line, and then by its place among the triggers."""

    def __init__(self, staged: StagedType, triggers: int) -> None:
        self._staged, self._triggers, self._table = staged, triggers, f"{staged.table}_runs"
        columns = f"number {staged.journal.dialect.serial}, inputs TEXT, arguments TEXT"
        staged.journal.execute(f"CREATE TEMP TABLE {self._table} ({columns})")
        self._insert = insert(self._table, ("number", "inputs", "arguments"))

    def add(self, journal: Journal, line: int, place: int, arguments: Value, inputs: Value) -> None:
        """Stages a run. With `inputs`, which are a value of `once_per` or some arguments, it is undecided."""
        row = line * self._triggers + place, inputs and encode(inputs), encode(arguments)
        journal.write(self._table, self._insert, row)

    def drop_lines(self, journal: Journal, table: str) -> None:
        """Removes the runs of the lines that a table has."""
        for place in range(self._triggers):
            numbers = f"SELECT line * {self._triggers} + {place} FROM {table}"
            journal.execute(f"DELETE FROM {self._table} WHERE number {journal.dialect.among.format(numbers)}")

    def drop_unwritten(self, journal: Journal) -> None:
        written = f"SELECT 1 FROM {written_table(self._staged)} WHERE line = number / {self._triggers}"
        journal.execute(f"DELETE FROM {self._table} WHERE NOT EXISTS ({written})")

    def drop(self, journal: Journal, numbers: Collection[int]) -> None:
        if numbers:
            journal.execute(f"DELETE FROM {self._table} WHERE number {journal.dialect.among_ids}", listed(numbers))

    def count(self, journal: Journal) -> tuple[int, int]:
        """Returns how many there are, and how many of them are undecided."""
        [(every, undecided)] = journal.query(f"SELECT count(*), count(inputs) FROM {self._table}")
        return every, undecided

    def count_by_place(self, journal: Journal) -> list[Row]:
        """Returns each trigger's place and its number of runs, in the order of their first runs."""
        own = [f"FILTER (WHERE number % {self._triggers} = {place})" for place in range(self._triggers)]
        cells = ", ".join(f"min(number) {each}, count(*) {each}" for each in own)
        [row] = journal.query(f"SELECT {cells} FROM {self._table}")
        found = sorted((first, count) for first, count in zip(row[::2], row[1::2], strict=True) if count)
        return [(first % self._triggers, count) for first, count in found]

    def pages(self, tx: Transaction) -> Iterator[list[tuple[int, int, Value]]]:
        """Yields each run's number, its trigger's place, and its inputs if it is undecided."""
        decode, cells = tx.codec.decode, [_dated(tx, "inputs")]
        for page in sized_pages(tx.journal, "number", cells, ["inputs"], f"{self._table} WHERE TRUE"):
            yield [(number, number % self._triggers, decode(inputs)) for number, inputs in page]

    def enqueue(self, tx: Transaction, models: Sequence[Run]) -> None:
        """Puts all in the queue, each as its trigger's model has it. Their ids count up from the models' own."""
        by_place = f"CASE number % {self._triggers} {' '.join(f'WHEN {n} THEN ?' for n in range(len(models)))} END"
        number = f"{models[0].id - 1} + row_number() OVER (ORDER BY number)"
        cells = runs.COLUMNS.as_sql(replace(models[0], counted_from=tx.millis))
        cells |= {"last": number, "id": number, "arguments": _dated(tx, "arguments")}
        cells |= {"workflow": by_place, "version": by_place, "lane": by_place}
        sql = f"INSERT INTO {runs.TABLE} ({', '.join(cells)}) SELECT {', '.join(cells.values())} FROM {self._table}"
        tx.journal.execute(sql, *(getattr(run, name) for name in ("workflow", "version", "lane") for run in models))


def _dated(tx: Transaction, column: str) -> str:
    return f"replace({column}, '{_NOW}', '{encode(from_millis(tx.data.millis))}')"
