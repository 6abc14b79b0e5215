"""Files' rows as things.

The slow work needs no lock: the rows are read, converted and staged in temporary tables, and checked there all
together. Only the copy from those tables is a write, which first looks whether other writers have made a row bad.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import UTC
from pathlib import Path

from treadle.definition.model import Definition
from treadle.errors import BadValue, quoted
from treadle.store import Transaction
from treadle.store.staging.copying import Copier, compare_lists, is_out_of_date
from treadle.store.staging.duplicates import count_duplicates
from treadle.store.staging.tables import Staging
from treadle.store.staging.uniques import clashes
from treadle.transfer.files import Files
from treadle.transfer.model import Imported, ImportOptions
from treadle.transfer.proposals import require_types
from treadle.transfer.references import References, name_fields, name_key
from treadle.transfer.rows import RowReader
from treadle.values.convert import to_text
from treadle.values.types import ID, Kind
from treadle.values.words import counted


class Import:
    """Files whose rows have been read and checked. Each row creates a thing, or changes the one with its id."""

    def __init__(
        self,
        staging: Staging,
        definition: Definition,
        types: Mapping[Path, str],
        options: ImportOptions,
        *,
        is_whole: bool = False,
    ) -> None:
        """`is_whole` says that the files hold all the things of their types."""
        self._staging, self._schema = staging, definition.schema
        require_types(staging, definition, types, options, in_folder=is_whole)
        self._files = Files(definition, types, options)
        self._references = References(staging, self._files, definition.schema, options, is_whole)
        self._is_out_of_date = False  # it stays so, since a rollback undoes a later check
        for lines, reader in self._files.readers.items():
            self._stage(lines, reader)
        for staged in staging.types.values():
            staged.close()
        self._find_repeated_ids()
        self._check()

    @property
    def duplicates(self) -> list[str]:
        """A sentence for each file with rows that would create a thing which is there already."""
        found = ((reader, self._findings[lines].duplicates) for lines, reader in self._files.readers.items())
        return [_describe_duplicates(reader, count) for reader, count in found if count]

    def lock(self, tx: Transaction) -> bool:
        """Begins the write, on the connection that staged the rows. Returns whether they had to be checked again."""
        for name in sorted(self._staging.types):
            tx.things(name).reserve()
        self._is_out_of_date = self._is_out_of_date or is_out_of_date(self._staging)
        if self._is_out_of_date:
            self._check()
        return self._is_out_of_date

    def write(self, tx: Transaction) -> list[Imported]:
        """Writes the rows, after `lock`. Returns each file's result. Both can be tried again."""
        copiers = {name: Copier(tx, staged) for name, staged in self._staging.types.items()}
        results = []
        for lines, reader in self._files.readers.items():
            created, changed = copiers[reader.type.name].copy(lines)
            results.append(replace(self._findings[lines], created=created, changed=changed))
        return results

    def _stage(self, lines: range, reader: RowReader) -> None:
        files, staged = self._files, self._staging.of(reader.type.name, name_key)
        for line, cells in () if files.has_enough_to_stop else reader.table.rows():
            thing = None
            try:
                if isinstance(cells, BadValue):
                    raise cells
                thing = reader.id(line, cells)
                values = reader.values(line, cells)
            except BadValue as error:
                files.bad[lines[line]], values = str(error), {}  # it is staged all the same, for its id
                if not isinstance(cells, BadValue):
                    self._references.lose(reader.type.name, reader.texts(line, cells, name_fields(reader.type)))
            staged.add(lines[line], thing, values)
            if files.has_enough_to_stop:
                return

    def _find_repeated_ids(self) -> None:
        files = self._files
        for lines, reader in files.readers.items():
            files.add_bad(
                (line, f"The id {quoted(thing)} is also at {files.place(first)}. Keep one row.")
                for line, thing, first in self._staging.types[reader.type.name].repeated_ids(lines)
            )

    def _check(self) -> None:
        """Resolves the references, and discards the bad rows or else raises."""
        files, references = self._files, self._references
        self._discard(files.bad)
        self._discard(files.add_bad(references.resolve(references.columns(links=False))))
        self._discard(files.add_bad(self._clashes(of_links=False)))
        files.stop_unless_skipping()
        # A row that is skipped may be another's link, or would have given up a unique value that another takes.
        while links := references.columns(links=True):
            failed = files.add_bad(references.resolve(links)) or files.add_bad(self._clashes(of_links=True))
            files.stop_unless_skipping()
            if not failed:
                break
            self._discard(failed + files.add_bad(references.needing(failed)))
        for staged in self._staging.types.values():
            compare_lists(staged)
        self._findings = {lines: self._found_in(lines, reader) for lines, reader in files.readers.items()}

    def _found_in(self, lines: range, reader: RowReader) -> Imported:
        """Returns a file's result, but for what the write counts."""
        table, type_name = reader.table, reader.type.name
        notes, creators = self._references.counted(lines)
        if duplicates := count_duplicates(self._staging.types[type_name], lines):
            notes.append(_describe_duplicates(reader, duplicates))
        elif table.from_bubble and ID not in table.header:
            notes.append(
                f"{table.name}: To import this file again would create its things twice. "
                f"To avoid that, add `{ID}` to the view in Bubble before you export."
            )
        unresolved = self._references.unresolved(lines)
        return Imported(0, 0, self._files.problems(lines), (*table.notes, *notes), unresolved, creators, duplicates)

    def _clashes(self, *, of_links: bool) -> Iterator[tuple[int, str]]:
        types = self._staging.types
        for name, staged in types.items():
            columns = [it for it in staged.uniques if of_links or it.kind is not Kind.THING or it.target not in types]
            for line, field, value, holder in clashes(staged, columns):
                if isinstance(holder, int):
                    cause, fix = f"{self._files.place(holder)} also has", "Keep one row, or give another value."
                else:
                    cause, fix = f"{holder} already has", "Give another value, or that thing's unique id to change it."
                yield line, f"{name}'s `{field}` is unique, and {cause} {quoted(to_text(value, UTC))}. {fix}"

    def _discard(self, lines: Collection[int]) -> None:
        for name, staged in self._staging.types.items():
            self._references.lose(name, staged.discard(lines, [ID, *name_fields(self._schema.types[name])]))


def _describe_duplicates(reader: RowReader, count: int) -> str:
    return (
        f"{reader.table.name}: {counted(count, 'row')} without a `{ID}` had the values of a {reader.type.name} that "
        "was already there. Has this file been imported before? Such a row creates a second thing."
    )
