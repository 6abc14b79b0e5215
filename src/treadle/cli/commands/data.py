"""An app's things: eval, import and export."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from treadle.cli.files import whole_file, whole_stdout
from treadle.cli.opening import open_app
from treadle.cli.options import HERE, AsJson, AsUser, Folder, filled
from treadle.cli.output import command_line, counted, say, say_all, say_json, warn
from treadle.errors import TreadleError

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
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV, xlsx or JSON Lines.")],
    type_name: Annotated[str, typer.Option("--type", metavar="TYPE", help="The type of its things.")],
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
    triggers: Annotated[bool, typer.Option("--triggers", help="Fire the type's triggers.")] = False,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Create or change things from a file."""
    from treadle.transfer import ImportOptions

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
    with open_app(folder) as app:
        imported, job = app.data.import_file(file, type_name, options, triggers=triggers)
    for left_out in (*imported.notes, *imported.skipped):
        warn(str(left_out))
    if as_json:
        result: dict[str, object] = {"created": imported.created, "changed": imported.changed}
        if skip_bad_rows:
            result["skipped"] = len(imported.skipped)
        if triggers:
            result["job"] = job
        say_json(result)
        return
    skipped = f", {counted(len(imported.skipped), 'bad row')} skipped" if imported.skipped else ""
    say(f"{type_name}: {imported.created:,} created, {imported.changed:,} changed{skipped}.")
    if job:
        say(f"The triggers are {job}. If no worker is running: {command_line(folder, 'follow', job)}")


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
    if as_json:
        say_json({"exported": count, "file": str(file)})
    else:
        say(f"Wrote {counted(count, 'thing')} to {file}.")
