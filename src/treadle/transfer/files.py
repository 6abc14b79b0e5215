"""The files of one import, and their bad rows."""

from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path

from treadle.definition.model import Definition, Problem
from treadle.errors import TreadleError
from treadle.transfer.csv_file import read_csv
from treadle.transfer.json_file import read_json
from treadle.transfer.model import ImportOptions, Table, find_type, format_of
from treadle.transfer.names import ColumnNames
from treadle.transfer.rows import RowReader
from treadle.transfer.xlsx_reader import read_xlsx

SHOWN = 10  # bad rows in one error
_LINES = 10**12  # more than any file has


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
            return read_json(path, options.encoding)


class Files:
    """An import's files. Their lines are numbered as one series, so that a number says which file it is in."""

    def __init__(self, definition: Definition, types: Mapping[Path, str], options: ImportOptions) -> None:
        self.readers: dict[range, RowReader] = {}  # by the numbers of their lines
        self.bad: dict[int, str] = {}  # why, by line
        self._skip = options.skip_bad_rows
        for number, (path, type_name) in enumerate(types.items()):
            names = ColumnNames(find_type(definition.schema, type_name), options.ignore_columns)
            self.readers[_lines(number)] = RowReader(definition, open_table(path, names, options), names, options)

    @property
    def has_enough_to_stop(self) -> bool:
        return not self._skip and len(self.bad) > SHOWN

    def reader(self, line: int) -> RowReader:
        return self.readers[_lines(line // _LINES)]

    def place(self, line: int) -> str:
        return self.reader(line).table.place(line % _LINES)

    def add_bad(self, rows: Iterable[tuple[int, str]]) -> list[int]:
        """Notes rows with why they are bad, and returns their lines. It takes no more than an error would show."""
        new = (row for row in rows if row[0] not in self.bad)
        lines = []
        for line, reason in islice(new, None if self._skip else SHOWN + 1):
            self.bad[line] = reason
            lines.append(line)
        return lines

    def problems(self, lines: range) -> tuple[Problem, ...]:
        return tuple(Problem(self.place(line), self.bad[line]) for line in sorted(self.bad) if line in lines)

    def stop_unless_skipping(self) -> None:
        if self.bad and not self._skip:
            problems = [problem for lines in self.readers for problem in self.problems(lines)]
            rows = "it" if len(problems) == 1 else "these rows" + " and the other bad ones" * (len(problems) > SHOWN)
            advice = f"Nothing was imported. Correct {rows}, or pass --skip-bad-rows to import the rest."
            raise TreadleError("\n".join([*map(str, problems[:SHOWN]), advice]))


def _lines(file: int) -> range:
    return range(file * _LINES, (file + 1) * _LINES)
