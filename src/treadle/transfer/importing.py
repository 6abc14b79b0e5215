"""Files' rows as things.

The first pass writes the rows. A reference to a type that is being imported can point at a row that comes later, so a
second pass sets those. Where that finds bad rows which are to be skipped, everything is undone and written again
without them.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from treadle.definition.model import Definition, Problem
from treadle.errors import BadValue, RunFailure, TreadleError, quoted
from treadle.store import Transaction
from treadle.transfer.csv_file import read_csv
from treadle.transfer.jsonl_file import read_jsonl
from treadle.transfer.model import Cell, Imported, ImportOptions, Table, find_type, format_of
from treadle.transfer.names import ColumnNames, fold
from treadle.transfer.references import Directory, name_fields
from treadle.transfer.rows import RowReader
from treadle.transfer.xlsx_reader import read_xlsx
from treadle.values.types import ID, MODIFIED, ThingType, Value

SHOWN = 10  # bad rows in one error


def import_file(
    tx: Transaction, definition: Definition, path: Path, type_name: str, options: ImportOptions
) -> Imported:
    return import_files(tx, definition, {path: type_name}, options)[0]


def import_files(
    tx: Transaction,
    definition: Definition,
    types: Mapping[Path, str],
    options: ImportOptions,
    *,
    is_whole: bool = False,
) -> list[Imported]:
    """Creates a thing for each row, or changes the one with its id. After an error, `tx` must be rolled back."""
    files = [_File(path, find_type(definition.schema, name), options) for path, name in types.items()]
    bad, linked = _BadRows(files, options.skip_bad_rows), set(types.values())
    while True:
        mark = tx.savepoint() if options.skip_bad_rows else None
        attempts = [
            _Attempt(tx, RowReader(tx, definition, file.table, file.names, options, linked, is_whole), file, bad)
            for file in files
        ]
        for attempt in attempts:
            attempt.write_rows()
        bad.stop_unless_skipping()
        wrote_bad_rows = _link(tx, attempts, bad)
        if mark is not None:
            (tx.rollback_to if wrote_bad_rows else tx.release)(mark)
        if not wrote_bad_rows:
            return [attempt.result() for attempt in attempts]


def open_table(path: Path, names: ColumnNames, options: ImportOptions) -> Table:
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


class _File:
    def __init__(self, path: Path, type: ThingType, options: ImportOptions) -> None:
        self.names = ColumnNames(type, options.ignore_columns)
        self.table = open_table(path, self.names, options)
        self.bad: dict[int, str] = {}  # why, by line

    def problems(self) -> tuple[Problem, ...]:
        return tuple(Problem(self.table.place(line), reason) for line, reason in sorted(self.bad.items()))


class _BadRows:
    """Collects the bad rows of all files, and stops the import unless they are to be skipped."""

    def __init__(self, files: Sequence[_File], skip: bool) -> None:
        self._files, self._skip = files, skip

    def add(self, file: _File, line: int, reason: str) -> None:
        if not self._skip and sum(len(each.bad) for each in self._files) == SHOWN:
            self.stop_unless_skipping(more=True)
        file.bad[line] = reason

    def stop_unless_skipping(self, more: bool = False) -> None:
        if not self._skip and (problems := [problem for file in self._files for problem in file.problems()]):
            rows = "these rows and the other bad ones" if more else "these rows" if len(problems) > 1 else "it"
            advice = f"Nothing was imported. Correct {rows}, or pass --skip-bad-rows to import the rest."
            raise TreadleError("\n".join([*map(str, problems), advice]))


class _Attempt:
    """One try at one file."""

    def __init__(self, tx: Transaction, reader: RowReader, file: _File, bad: _BadRows) -> None:
        self.reader, self.file, self._bad = reader, file, bad
        self.existing: dict[str, bool] = {}  # the things that were there before, and whether each has changed
        self.unlinked: dict[int, str] = {}  # by line, the things that wait for the second pass
        self.skipped_names: set[str] = set()
        self._things = tx.things(reader.type.name)
        self._name_fields = [ID, *name_fields(reader.type)]
        self._created = 0

    def result(self) -> Imported:
        changed, reader = sum(self.existing.values()), self.reader
        return Imported(self._created, changed, self.file.problems(), reader.notes(), tuple(reader.unresolved))

    def write_rows(self) -> None:
        first_lines: dict[str, int] = {}
        for line, cells in self.file.table.rows():
            if isinstance(cells, BadValue):
                self._bad.add(self.file, line, str(cells))
                continue
            try:
                id = self.reader.id(line, cells)
                if id is not None and (first := first_lines.setdefault(id, line)) != line:
                    raise BadValue(f"The id {quoted(id)} is also at {self.file.table.place(first)}. Keep one row.")
                if line not in self.file.bad:
                    self._write(line, id, cells)
                    continue
            except (BadValue, RunFailure) as error:
                self._bad.add(self.file, line, str(error))
            # A reference that meant this row must not fall to another thing of the same name.
            self.skipped_names.update(map(fold, self.reader.texts(line, cells, self._name_fields)))

    def link_rows(self, dependents: "_Dependents") -> list[int]:
        """Returns the lines that turn out to be bad, and notes which rows need which things."""
        failed = []
        for line, cells in self.file.table.rows() if self.unlinked else ():
            if isinstance(cells, BadValue) or (id := self.unlinked.get(line)) is None:
                continue
            try:
                values = self.reader.links(line, cells)
                changed = self._things.change(id, values)
            except (BadValue, RunFailure) as error:
                self._bad.add(self.file, line, str(error))
                failed.append(line)
                continue
            if changed and id in self.existing:
                self.existing[id] = True
            for target in self._needed(values):
                dependents[target].append((self, line))
        return failed

    def _write(self, line: int, id: str | None, cells: Mapping[str, Cell]) -> None:
        values, has_links = self.reader.values(line, cells)
        if id is not None and self._things.exists(id):
            self.existing[id] = self._things.change(id, values)
        else:
            id = self._things.create(values if id is None else {**values, ID: id})
            self._created += 1
        if has_links:
            self.unlinked[line] = id

    def _needed(self, values: Mapping[str, Value]) -> Iterable[tuple[str, str]]:
        """Yields the things without which a row that has these links would be bad."""
        for name, value in values.items():
            if name != MODIFIED and self.reader.options.skip_bad_rows and not self.reader.may_miss(name):
                target = self.reader.type.fields[name].type.single.name
                yield from ((target, id) for id in (value if isinstance(value, tuple) else (value,)) if id)


_Dependents = defaultdict[tuple[str, str], list[tuple[_Attempt, int]]]  # by type and id, the rows that need a thing


def _link(tx: Transaction, attempts: Sequence[_Attempt], bad: _BadRows) -> bool:
    """Sets the links, in the second pass. Returns whether it found bad rows, which the first has written by then."""
    skipped_names: defaultdict[str, set[str]] = defaultdict(set)
    for attempt in attempts:
        skipped_names[attempt.reader.type.name] |= attempt.skipped_names
    types = {attempt.reader.type.name: attempt.reader.type for attempt in attempts}
    directories = {name: Directory(tx, type, skipped_names[name]) for name, type in types.items()}
    dependents: _Dependents = defaultdict(list)
    failed = []
    for attempt in attempts:
        attempt.reader.start_linking(directories)
        failed += [(attempt, line) for line in attempt.link_rows(dependents)]
    bad.stop_unless_skipping()
    # The list grows as it is read: a whole chain at once, where an attempt for each row would take quadratic time.
    for attempt, line in failed:
        if (id := attempt.unlinked[line]) not in attempt.existing:
            for other, row in dependents.get((attempt.reader.type.name, id), ()):
                if row not in other.file.bad:
                    bad.add(other.file, row, f"It refers to {attempt.file.table.place(line)}, which was skipped.")
                    failed.append((other, row))
    return bool(failed)
