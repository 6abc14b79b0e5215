"""A row's cells as the values of a thing."""

from collections.abc import Collection, Iterator, Mapping

from treadle.definition.model import Definition, Problem
from treadle.errors import BadValue, TreadleError, quoted
from treadle.store import Transaction
from treadle.transfer.columns import Ambiguous, Column
from treadle.transfer.model import Cell, ImportOptions, Table
from treadle.transfer.names import ColumnNames
from treadle.transfer.references import Directory
from treadle.values.types import CREATED, CREATOR, ID, MODIFIED, Kind, Value

_DELETED = "(deleted thing)"  # as Bubble exports a reference to one
_ADMIN = "(App admin)"  # as Bubble exports the creator of a thing that no user made
_KEPT_WHEN_EMPTY = (CREATED, MODIFIED)  # every thing has these


class _Layout:
    """The columns of rows that have the same names in the same order, sorted by how they are written."""

    def __init__(self, columns: list[Column], linked: Collection[str]) -> None:
        self.columns = columns
        self.id = next((column for column in columns if column.field.name == ID), None)
        references = [column for column in columns if column.field.type.single.kind is Kind.THING]
        self.plain = [column for column in columns if column is not self.id and column not in references]
        self.links = [column for column in references if column.field.type.single.name in linked]
        self.references = [column for column in references if column not in self.links]
        self.modified = next((column for column in columns if column.field.name == MODIFIED), None)


class RowReader:
    """Reads rows. Raises BadValue for a bad row, and TreadleError for what is wrong with the file as a whole.

    A link is a reference to one of the types that are being imported, `linked`. With `is_whole`, the import holds all
    things of those types, so a link to an id that it lacks pointed nowhere before.
    """

    def __init__(
        self,
        tx: Transaction,
        definition: Definition,
        table: Table,
        names: ColumnNames,
        options: ImportOptions,
        linked: Collection[str],
        is_whole: bool,
    ) -> None:
        self.unresolved: list[Problem] = []
        self._linked, self._is_whole = linked, is_whole
        self.type, self.table, self.options = names.type, table, options
        self._tx, self._definition, self._names = tx, definition, names
        self._columns: dict[str, Column] = {}
        self._directories: dict[str, Directory] = {}
        self._left_empty: dict[str, str] = {}  # a note for each field
        self._keys = tuple(table.header)
        self._last_layout = self._lay_out(table.header_line, self._keys)

    def id(self, line: int, cells: Mapping[str, Cell]) -> str | None:
        if (column := self._layout(line, cells).id) is None:
            return None
        return (self._read(column, line, cells) or "").strip() or None

    def values(self, line: int, cells: Mapping[str, Cell]) -> tuple[dict[str, Value], bool]:
        """Returns a row's values without the id and the links, and whether it has links."""
        layout = self._layout(line, cells)
        values = {column.field.name: self._read(column, line, cells) for column in layout.plain}
        for name in _KEPT_WHEN_EMPTY:
            if values.get(name) is None:
                values.pop(name, None)
        self._resolve(layout.references, line, cells, values)
        has_links = False
        for column in layout.links:
            if written := self._read(column, line, cells):
                has_links = True
            else:
                values[column.field.name] = written
        return values, has_links

    def start_linking(self, directories: Mapping[str, Directory]) -> None:
        self._directories.update(directories)

    def links(self, line: int, cells: Mapping[str, Cell]) -> dict[str, Value]:
        """Returns a row's links, with the file's Modified Date, which setting them would otherwise move."""
        layout = self._layout(line, cells)
        values: dict[str, Value] = {}
        self._resolve(layout.links, line, cells, values)
        if layout.modified and (modified := self._read(layout.modified, line, cells)):
            values[MODIFIED] = modified
        return values

    def texts(self, line: int, cells: Mapping[str, Cell], fields: Collection[str]) -> Iterator[str]:
        return (str(cells[column.name]) for column in self._layout(line, cells).columns if column.field.name in fields)

    def may_miss(self, field: str) -> bool:
        return field == CREATOR or self.options.clear_missing_references

    def notes(self) -> tuple[str, ...]:
        return (*self.table.notes, *self._left_empty.values())

    def _layout(self, line: int, cells: Mapping[str, Cell]) -> _Layout:
        if (keys := tuple(cells)) != self._keys:
            self._keys, self._last_layout = keys, self._lay_out(line, keys)
        return self._last_layout

    def _lay_out(self, line: int, keys: tuple[str, ...]) -> _Layout:
        columns: dict[str, Column] = {}
        problems = []
        for name in keys:
            try:
                field = self._columns[name].field if name in self._columns else self._names.field(name)
            except BadValue as error:
                problems.append(str(error))
                continue
            if field is None:
                continue
            if other := columns.get(field.name):
                problems.append(
                    f"The columns {quoted(other.name)} and {quoted(name)} are both `{field.name}`. Keep one."
                )
            if name not in self._columns:
                self._columns[name] = Column(name, field, self.table, self._definition, self.options)
            columns[field.name] = self._columns[name]
        if problems:
            raise TreadleError("\n".join(f"{self.table.place(line)}: {problem}" for problem in problems))
        return _Layout(list(columns.values()), self._linked)

    def _read(self, column: Column, line: int, cells: Mapping[str, Cell]) -> Value:
        try:
            return column.read(cells[column.name])
        except BadValue as error:
            raise BadValue(f"Column `{column.name}`: {error}") from None
        except Ambiguous as error:
            raise TreadleError(f"{self.table.place(line)}: Column `{column.name}`: {error}") from None

    def _resolve(self, columns: list[Column], line: int, cells: Mapping[str, Cell], values: dict[str, Value]) -> None:
        for column in columns:
            written = self._read(column, line, cells)
            try:
                if isinstance(written, tuple):
                    found = ((item, self._find(column, line, item)) for item in written)
                    values[column.field.name] = tuple(id for item, id in found if id or not item)
                elif (id := self._find(column, line, written)) or not written or column.field.name != CREATOR:
                    values[column.field.name] = id  # but a creator that is known is not given up for one that is not
            except BadValue as error:
                raise BadValue(f"Column `{column.name}`: {error}") from None

    def _find(self, column: Column, line: int, reference: str | None) -> str | None:
        if reference is None or (reference == _ADMIN and column.field.name == CREATOR):
            return None
        target = column.field.type.single.name
        if target not in self._directories:
            self._directories[target] = Directory(self._tx, self._definition.schema.types[target])
        directory = self._directories[target]
        if id := directory.find(reference):
            return id
        is_dangling = self._is_whole and target in self._linked and directory.is_dangling(reference)
        if reference != _DELETED and not is_dangling and not self.may_miss(column.field.name):
            first = "Correct it" if target in self._linked else f"Import the {target} things first"
            raise BadValue(
                f"{directory.missing(reference)} {first}, or pass --clear-missing-references to leave it out."
            )
        place = self.table.place(line)
        cause = f"Column `{column.name}`: {quoted(reference)} is not a {target} in this app."
        if reference == _DELETED or column.field.name == CREATOR:  # usual in Bubble's exports, so said once
            self._left_empty.setdefault(
                column.field.name, f"{place}: {cause} It was left out, as were any others like it."
            )
        else:
            self.unresolved.append(Problem(place, f"{cause} It was left out."))
        return None
