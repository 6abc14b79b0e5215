"""An app's things: eval, import and export."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from treadle.cli.files import whole_file, whole_stdout
from treadle.cli.opening import open_app
from treadle.cli.options import HERE, AsJson, AsUser, Folder, filled
from treadle.cli.output import command_line, say, say_all, say_json, say_result, warn
from treadle.errors import TreadleError
from treadle.values.words import counted

if TYPE_CHECKING:
    from treadle.app import Engine
    from treadle.transfer import Imported, ImportOptions

commands = typer.Typer()

Format = Annotated[
    Literal["csv", "xlsx", "jsonl"] | None, typer.Option("--format", help="Where the file's name does not say.")
]


@commands.command("eval")
def evaluate(
    expression: Annotated[str, typer.Argument(metavar="EXPRESSION", help="Such as 'search for Task:count'.")],
    user: AsUser = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Read data with an expression."""
    from treadle.cli.views.things import result_lines

    with open_app(folder) as app:
        if as_json:
            say_json(app.data.evaluate_as_json(expression, user=user))
        else:
            say_all(result_lines(app.data.describe(expression, user=user), app.definition.settings.zone))


@commands.command("import")
def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV, xlsx or JSON, or a folder of them.")],
    type_name: Annotated[
        str | None, typer.Option("--type", metavar="TYPE", callback=filled, help="The type of a file's things.")
    ] = None,
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Import the good rows, and list the others.")
    ] = False,
    ignore_columns: Annotated[
        list[str] | None, typer.Option("--ignore-column", metavar="NAME", help="Leave a column out. Once for each.")
    ] = None,
    clear_missing_references: Annotated[
        bool, typer.Option("--clear-missing-references", help="Leave out references to things that are not there.")
    ] = False,
    format: Format = None,
    encoding: Annotated[
        str | None,
        typer.Option("--encoding", metavar="NAME", callback=filled, help="For text that is not UTF-8, as cp1252."),
    ] = None,
    sheet: Annotated[
        str | None, typer.Option("--sheet", metavar="NAME", callback=filled, help="Which sheet of a workbook.")
    ] = None,
    decimal_mark: Annotated[
        Literal[".", ","] | None, typer.Option("--decimal-mark", help="Settles numbers like 1.234.")
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, typer.Option("--date-order", help="Settles dates like 01/02/2024.")
    ] = None,
    list_separator: Annotated[
        str | None,
        typer.Option("--list-separator", metavar="TEXT", callback=filled, help="What is between a list's items."),
    ] = None,
    add_type: Annotated[
        bool, typer.Option("--add-type", help="If the app lacks the type, add one that fits the file to app.yaml.")
    ] = False,
    triggers: Annotated[bool, typer.Option("--triggers", help="Fire the type's triggers.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be imported.")] = False,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Create or change things from a file or a folder."""
    from treadle.transfer import ImportOptions, MissingTypes

    options = ImportOptions(
        skip_bad_rows=skip_bad_rows,
        clear_missing_references=clear_missing_references,
        ignore_columns=tuple(ignore_columns or ()),
        format=format,
        encoding=encoding or ImportOptions().encoding,
        sheet=sheet,
        date_order=date_order,
        decimal_mark=decimal_mark,
        list_separator=list_separator,
    )
    if type_name is None and not file.is_dir():
        raise TreadleError(f"{file} is not a folder. For one file, say what it holds with --type.")
    if type_name is not None and file.is_dir():
        raise TreadleError(f"{file} is a folder, where each file's name shows its type. Leave out --type.")

    if add_type and dry_run:
        raise TreadleError("--add-type writes to the app. To only see the type, leave it out.")
    ask = _ask_about_duplicates if sys.stdin.isatty() and sys.stderr.isatty() and not (dry_run or as_json) else None

    def run(app: "Engine") -> tuple[list[tuple[Path, str, "Imported"]], str | None]:
        if type_name is None:
            return app.data.import_folder(file, options, triggers=triggers, dry_run=dry_run, on_duplicates=ask)
        imported, job = app.data.import_file(
            file, type_name, options, triggers=triggers, dry_run=dry_run, on_duplicates=ask
        )
        return [(file, type_name, imported)], job

    with open_app(folder) as app:
        try:
            files, job = run(app)
        except MissingTypes as missing:
            if not add_type:
                raise
            from treadle.editing.new_types import add_types

            names = " and ".join(add_types(app, missing.proposal.types))
            warn("\n".join([f"Added to {names}:\n\n{missing.proposal}\n", *missing.proposal.notes]))
            files, job = run(app)
    for _, _, imported in files:
        for remark in imported.remarks:
            warn(str(remark))
    if as_json:
        result: dict[str, object] = {**_counts([imported for _, _, imported in files], options)}
        if type_name is None:
            result["files"] = [
                {"file": path.name, "type": name, **_counts([each], options)} for path, name, each in files
            ]
        say_json(result | ({"job": job} if triggers else {}))
        return
    for path, name, imported in files:
        say(f"{name if type_name else f'{name}, from {path.name}'}: {imported}.")
    if dry_run:
        say("That is what would happen. Nothing was imported.")
    if job:
        say(f"The triggers are {job}. If no worker is running: {command_line(folder, 'follow', job)}")


def _ask_about_duplicates(notes: list[str]) -> None:
    warn("\n".join(notes))
    if not typer.confirm("Import them again?", err=True):
        raise TreadleError("Nothing was imported.")


def _counts(results: list["Imported"], options: "ImportOptions") -> dict[str, int]:
    counts = {"created": sum(each.created for each in results), "changed": sum(each.changed for each in results)}
    if options.skip_bad_rows:
        counts["skipped"] = sum(len(each.skipped) for each in results)
    if options.clear_missing_references or any(each.unresolved for each in results):
        counts["unresolved"] = sum(len(each.unresolved) for each in results)
    for name in ("unknown_creators", "duplicates"):
        if count := sum(getattr(each, name) for each in results):
            counts[name] = count
    return counts


@commands.command()
def export(
    type_name: Annotated[str, typer.Argument(metavar="TYPE", help="The type's name.")],
    file: Annotated[Path | None, typer.Argument(metavar="FILE", help="Where to write, if not to stdout.")] = None,
    format: Format = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Write all things of a type as CSV, xlsx or JSON Lines.

    On stdout it is CSV, or with --json, JSON Lines.
    """
    from treadle.transfer import format_of

    if file is None:
        if format == "xlsx" and sys.stdout.isatty():
            raise TreadleError("A workbook cannot be shown in a terminal. Name a file, such as things.xlsx.")
        with whole_stdout() as out, open_app(folder) as app:
            app.data.export(type_name, out, format or ("jsonl" if as_json else "csv"))
        return
    format = format or format_of(file)
    with whole_file(file) as out, open_app(folder) as app:
        count = app.data.export(type_name, out, format)
    say_result(as_json, {"exported": count, "file": str(file)}, f"Wrote {counted(count, 'thing')} to {file}.")
