"""A file's rows as things.

The first pass writes the rows. References to the type itself can point at rows further down, so a second pass sets
them. Where that finds bad rows which are to be skipped, everything is undone and written again without them.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from treadle.definition.model import Definition, Problem
from treadle.errors import BadValue, RunFailure, TreadleError
from treadle.store import Transaction
from treadle.transfer.csv_file import read_csv
from treadle.transfer.jsonl_file import read_jsonl
from treadle.transfer.model import Cell, Imported, ImportOptions, Table, find_type, format_of
from treadle.transfer.names import ColumnNames, fold
from treadle.transfer.references import name_fields
from treadle.transfer.rows import RowReader
from treadle.transfer.xlsx_reader import read_xlsx
from treadle.values.dates import quoted
from treadle.values.types import ID, MODIFIED, Value

SHOWN = 10  # bad rows in one error


def import_file(
    tx: Transaction, definition: Definition, path: Path, type_name: str, options: ImportOptions
) -> Imported:
    """Creates a thing for each row, or changes the one with its id. After an error, `tx` must be rolled back."""
    names = ColumnNames(find_type(definition.schema, type_name), options.ignore_columns)
    table = _open(path, names, options)
    bad = _BadRows(table, options.skip_bad_rows)
    if not options.skip_bad_rows:
        return _Attempt(tx, RowReader(tx, definition, table, names, options), bad).run()
    while True:
        mark = tx.mark()
        attempt = _Attempt(tx, RowReader(tx, definition, table, names, options), bad)
        imported = attempt.run()
        if not attempt.wrote_bad_rows:
            tx.keep(mark)
            return imported
        tx.undo(mark)


def _open(path: Path, names: ColumnNames, options: ImportOptions) -> Table:
    if not path.exists():
        raise TreadleError(f"{path}: There is no such file. Check the path.")
    if not path.is_file():
        raise TreadleError(f"{path}: This is a folder or a pipe. Name a file, since it is read more than once.")
    match options.format or format_of(path):
        case "csv":
            return read_csv(path, names, options.encoding)
        case "xlsx":
            return read_xlsx(path, names, options.sheet)
        case "jsonl":
            return read_jsonl(path, options.encoding)


class _BadRows:
    def __init__(self, table: Table, skip: bool) -> None:
        self.reasons: dict[int, str] = {}  # by line
        self._table, self._skip = table, skip

    def add(self, line: int, reason: str) -> None:
        if len(self.reasons) == SHOWN and not self._skip:
            self.stop_unless_skipping(more=True)
        self.reasons[line] = reason

    def problems(self) -> tuple[Problem, ...]:
        return tuple(Problem(self._table.place(line), reason) for line, reason in sorted(self.reasons.items()))

    def stop_unless_skipping(self, more: bool = False) -> None:
        if self.reasons and not self._skip:
            rows = "these rows and the other bad ones" if more else "these rows" if len(self.reasons) > 1 else "it"
            advice = f"Nothing was imported. Correct {rows}, or pass --skip-bad-rows to import the rest."
            raise TreadleError("\n".join([*map(str, self.problems()), advice]))


class _Attempt:
    def __init__(self, tx: Transaction, reader: RowReader, bad: _BadRows) -> None:
        self.wrote_bad_rows = False
        self._reader, self._bad = reader, bad
        self._things = tx.things(reader.type.name)
        self._name_fields = name_fields(reader.type)
        self._created = 0
        self._existing: dict[str, bool] = {}  # the things that were there before, and whether each has changed
        self._unlinked: dict[int, str] = {}  # by line, the things that wait for the second pass
        self._skipped_names: set[str] = set()

    def run(self) -> Imported:
        self._write_rows()
        self._bad.stop_unless_skipping()
        if self._unlinked:
            self._link_rows()
            self._bad.stop_unless_skipping()
        return Imported(self._created, sum(self._existing.values()), self._bad.problems(), self._reader.notes())

    def _write_rows(self) -> None:
        first_lines: dict[str, int] = {}
        for line, cells in self._reader.table.rows():
            if isinstance(cells, BadValue):
                self._bad.add(line, str(cells))
                continue
            try:
                id = self._reader.id(line, cells)
                if id is not None and (first := first_lines.setdefault(id, line)) != line:
                    raise BadValue(f"The id {quoted(id)} is also at {self._reader.table.place(first)}. Keep one row.")
                if line not in self._bad.reasons:
                    self._write(line, id, cells)
                    continue
            except (BadValue, RunFailure) as error:
                self._bad.add(line, str(error))
            # A reference that meant this row must not fall to another thing of the same name.
            self._skipped_names.update(map(fold, self._reader.texts(line, cells, self._name_fields)))

    def _write(self, line: int, id: str | None, cells: Mapping[str, Cell]) -> None:
        values, has_links = self._reader.values(line, cells)
        if id is not None and self._things.exists(id):
            self._existing[id] = self._things.change(id, values)
        else:
            id = self._things.create(values if id is None else {**values, ID: id})
            self._created += 1
        if has_links:
            self._unlinked[line] = id

    def _link_rows(self) -> None:
        self._reader.start_linking(self._skipped_names)
        dependents: defaultdict[str, list[int]] = defaultdict(list)
        failed: list[int] = []
        for line, cells in self._reader.table.rows():
            if isinstance(cells, BadValue) or (id := self._unlinked.get(line)) is None:
                continue
            try:
                values = self._reader.links(line, cells)
                changed = self._things.change(id, values)
            except (BadValue, RunFailure) as error:
                self._bad.add(line, str(error))
                failed.append(line)
                continue
            if changed and id in self._existing:
                self._existing[id] = True
            for target in self._needed(values):
                dependents[target].append(line)
        self.wrote_bad_rows = bool(failed)
        self._bad.stop_unless_skipping()
        self._skip_dependents(failed, dependents)

    def _needed(self, values: Mapping[str, Value]) -> Iterable[str]:
        """The things without which a row that has these links would be bad."""
        for name, value in values.items():
            if name != MODIFIED and self._reader.options.skip_bad_rows and not self._reader.may_miss(name):
                yield from filter(None, value if isinstance(value, tuple) else (value,))

    def _skip_dependents(self, failed: list[int], dependents: Mapping[str, list[int]]) -> None:
        """Follows a whole chain at once, where an attempt for each of its rows would take quadratic time."""
        while failed:
            line = failed.pop()
            if (id := self._unlinked[line]) in self._existing:
                continue
            for dependent in dependents.get(id, ()):
                if dependent not in self._bad.reasons:
                    self._bad.add(dependent, f"It refers to {self._reader.table.place(line)}, which was skipped.")
                    failed.append(dependent)
