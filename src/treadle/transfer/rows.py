"""A row's cells as the values of a thing."""

from collections.abc import Collection, Iterator, Mapping

from treadle.definition.model import Definition
from treadle.errors import BadValue, TreadleError, quoted
from treadle.transfer.columns import Ambiguous, Column
from treadle.transfer.model import Cell, ImportOptions, Table
from treadle.transfer.names import ColumnNames
from treadle.values.types import CREATED, CREATOR, ID, MODIFIED, Value

ADMIN = "(App admin)"  # as Bubble exports the creator of a thing that no user made
_KEPT_WHEN_EMPTY = (CREATED, MODIFIED)  # every thing has these


class RowReader:
    """Reads rows. Raises BadValue for a bad row, and TreadleError for what is wrong with the file as a whole."""

    def __init__(self, definition: Definition, table: Table, names: ColumnNames, options: ImportOptions) -> None:
        self.type, self.table, self._options = names.type, table, options
        self._definition, self._names = definition, names
        self._columns: dict[str, Column] = {}
        self._keys = tuple(table.header)
        self._last_layout = self._lay_out(table.header_line, self._keys)

    def id(self, line: int, cells: Mapping[str, Cell]) -> str | None:
        if (column := self._layout(line, cells).get(ID)) is None:
            return None
        return (self._read(column, line, cells) or "").strip() or None

    def values(self, line: int, cells: Mapping[str, Cell]) -> dict[str, Value]:
        """Returns the values that a row sets, without its id. References are as they are written."""
        columns = self._layout(line, cells)
        values = {field: self._read(column, line, cells) for field, column in columns.items() if field != ID}
        for name in _KEPT_WHEN_EMPTY:
            if values.get(name) is None:
                values.pop(name, None)
        if values.get(CREATOR) == ADMIN:
            del values[CREATOR]
        return values

    def texts(self, line: int, cells: Mapping[str, Cell], fields: Collection[str]) -> Iterator[str]:
        return (str(cells[column.name]) for field, column in self._layout(line, cells).items() if field in fields)

    def column_of(self, field: str) -> str:
        """Returns what the file calls a field."""
        return next((name for name, column in self._columns.items() if column.field.name == field), field)

    def _layout(self, line: int, cells: Mapping[str, Cell]) -> dict[str, Column]:
        """Returns a row's columns, by field."""
        if (keys := tuple(cells)) != self._keys:
            self._keys, self._last_layout = keys, self._lay_out(line, keys)
        return self._last_layout

    def _lay_out(self, line: int, keys: tuple[str, ...]) -> dict[str, Column]:
        columns: dict[str, Column] = {}
        problems, meant = [], self._names.meant(keys)
        for name in keys:
            try:
                field = self._columns[name].field if name in self._columns else self._names.field(meant[name])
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
                self._columns[name] = Column(name, field, self.table, self._definition, self._options)
            columns[field.name] = self._columns[name]
        if problems:
            raise TreadleError("\n".join(f"{self.table.place(line)}: {problem}" for problem in problems))
        return columns

    def _read(self, column: Column, line: int, cells: Mapping[str, Cell]) -> Value:
        try:
            return column.read(cells[column.name])
        except BadValue as error:
            raise BadValue(f"Column `{column.name}`: {error}") from None
        except Ambiguous as error:
            raise TreadleError(f"{self.table.place(line)}: Column `{column.name}`: {error}") from None
