"""An app's things, from outside any run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from treadle.app.database import Database
from treadle.app.idempotency import IdempotencyKey
from treadle.app.importing import run_import, try_import
from treadle.app.starting import find_user
from treadle.app.things import Writer, expand, require_things, write
from treadle.definition.model import Definition
from treadle.engine.deploy import apply
from treadle.engine.state.reader import Reader
from treadle.errors import BadValue, RunFailure, TreadleError
from treadle.expression.compiler import compile_expression
from treadle.expression.model import ExpressionError, Scope
from treadle.store import Transaction
from treadle.store.deploys import Deploys, Rename
from treadle.store.staging.tables import Staging
from treadle.transfer import Format, Import, Imported, ImportOptions, export_things, types_in
from treadle.values.convert import to_json
from treadle.values.types import Kind, Value, ValueType

T = TypeVar("T")
_DEFAULTS = ImportOptions()
# Is told of the rows that an import would create a second time, before the write. It raises to stop the import.
OnDuplicates = Callable[[list[str]], None]


class AppData:
    """Reads, writes, imports and exports things, and makes stored data follow a changed type."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def evaluate(self, expression: str, expected: ValueType | None = None, *, user: str | None = None) -> Value:
        with self._database.preview() as (tx, definition):
            return _evaluate(tx, definition, expression, expected, user)[0]

    def evaluate_as_json(self, expression: str, *, user: str | None = None) -> Any:
        return to_json(self.describe(expression, user=user))

    def describe(self, expression: str, *, user: str | None = None) -> Value:
        """As `evaluate`, but a thing is a dict of its fields, with its references as ids."""
        with self._database.preview() as (tx, definition):
            value, value_type = _evaluate(tx, definition, expression, None, user)
            return expand(tx, definition.schema, value, value_type) if value_type.single.kind is Kind.THING else value

    def require_things(self, value: Value, value_type: ValueType) -> None:
        """Refuses an id, anywhere in a value that a person gave, that is not that of a thing of its type."""
        if value_type.single.kind in (Kind.THING, Kind.SHAPE):
            with self._database.preview() as (tx, definition):
                require_things(tx, definition.schema, value, value_type)

    def write(self, type_name: str, work: Callable[[Writer], T]) -> tuple[T, int | None]:
        """Commits all that `work` writes, or nothing. Returns its result and the job of the triggers that it fired."""
        return self._database.transact(lambda unit: write(unit, type_name, work))

    def import_file(
        self,
        path: Path,
        type_name: str,
        options: ImportOptions = _DEFAULTS,
        *,
        triggers: bool = False,
        dry_run: bool = False,
        on_duplicates: OnDuplicates | None = None,
        once: tuple[IdempotencyKey, Callable[[Imported, str | None], list[Any]]] | None = None,
    ) -> tuple[Imported, str | None]:
        """Imports a file. Also returns the job of the triggers that it fired, if it was asked to and there were any.

        `once` is a key to commit with it, and what gives the key's outcome. If the key has been used, this raises.
        """

        def stage(staging: Staging, definition: Definition) -> Import:
            return _confirmed(Import(staging, definition, {path: type_name}, options), on_duplicates)

        def finish(tx: Transaction, results: list[Imported], job: str | None) -> tuple[Imported, str | None]:
            if once:  # last, since all keys have one lock
                key, outcome = once
                if key.earlier(tx) is not None:
                    raise TreadleError("This import has already been done.")
                key.claim(tx, outcome(results[0], job))
            return results[0], job

        if dry_run:
            return try_import(self._database, stage)[0], None
        return run_import(self._database, stage, finish, triggers=triggers)

    def import_folder(
        self,
        folder: Path,
        options: ImportOptions = _DEFAULTS,
        *,
        triggers: bool = False,
        dry_run: bool = False,
        on_duplicates: OnDuplicates | None = None,
    ) -> tuple[list[tuple[Path, str, Imported]], str | None]:
        """As `import_file`, for each file with the type that its name or its columns show, in one transaction."""
        types: dict[Path, str] = {}

        def stage(staging: Staging, definition: Definition) -> Import:
            types.clear()
            types.update(types_in(folder, definition.schema, options))
            return _confirmed(Import(staging, definition, types, options, is_whole=True), on_duplicates)

        if dry_run:
            results, job = try_import(self._database, stage), None
        else:
            results, job = run_import(self._database, stage, lambda _, each, job: (each, job), triggers=triggers)
        return list(zip(types, types.values(), results, strict=True)), job

    def export(self, type_name: str, out: BinaryIO, format: Format) -> int:
        """Exports a type as the app's files describe it. It only reads, even if those have yet to be loaded."""
        definition = self._database.previewed()
        with self._database.snapshot() as tx:
            if problem := apply.retyping_needed(tx, definition):
                raise TreadleError(problem)
            return export_things(tx, definition, type_name, out, format)

    # Each of these loads the app itself, since the app may not load until it has been done.
    # `force` loads it from any folder, as `treadle deploy` does.

    def rename(
        self, type_name: str, field: str | None, new: str, *, force: bool = False, keep_text: bool = False
    ) -> str | None:
        """Returns what else the app needs, if it cannot load yet. The rename is then made when it does."""
        rename = Rename(type_name, field, new, keep_text)
        try:
            self._database.change_app(partial(apply.rename, given=rename), force=force, given=[rename])
        except apply.Unsettled as problem:
            with self._database.write(load=False) as unit:
                Deploys(unit.tx).note_rename(rename)
            return str(problem)
        return None

    def retype(self, *, clear_bad: bool = False, force: bool = False, rename: bool | None = None) -> dict[str, int]:
        retype = partial(apply.retype, clear_bad=clear_bad, confirmed=force)
        return self._database.change_app(retype, force=force, rename=rename)

    def require_droppable(self, type_name: str, field: str | None) -> None:
        definition = self._database.definition()
        with self._database.read() as unit:
            apply.require_unused(unit.tx, definition, type_name, field)

    def drop(self, type_name: str, field: str | None) -> None:
        self._database.change_app(partial(apply.drop, type_name=type_name, field=field), force=False)


@contextmanager
def about(place: str) -> Iterator[None]:
    """Puts the place before the message of an error in a value or an expression that a person typed."""
    try:
        yield
    except (BadValue, ExpressionError, RunFailure) as error:
        raise TreadleError(f"{place}: {error}") from None


def _confirmed(staged: Import, on_duplicates: OnDuplicates | None) -> Import:
    if on_duplicates and staged.duplicates:
        on_duplicates(staged.duplicates)
    return staged


def _evaluate(
    tx: Transaction, definition: Definition, text: str, expected: ValueType | None, user: str | None
) -> tuple[Value, ValueType]:
    scope = Scope(definition.schema, constants=definition.constants, zone=definition.settings.zone)
    expression = compile_expression(text, scope, expected)
    return expression.evaluate(Reader(tx, {}, find_user(tx, user) if user else None)), expression.type
