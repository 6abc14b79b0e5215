"""Making stored data follow a changed type: rename, retype and drop."""

import sys
from typing import Annotated

import typer

from treadle.cli.opening import open_app
from treadle.cli.options import HERE, AsJson, Folder, Rename
from treadle.cli.output import safe, say_result
from treadle.errors import TreadleError
from treadle.values.words import counted

commands = typer.Typer()

TypeName = Annotated[str, typer.Argument(metavar="TYPE", help="The type's name, as it is stored.")]
Field = Annotated[str | None, typer.Option("--field", metavar="FIELD", help="One of its fields, and not the type.")]
Deploy = Annotated[bool, typer.Option("--deploy", help="Load the app from any folder, as `treadle deploy` does.")]


@commands.command()
def rename(
    type_name: Annotated[
        str, typer.Argument(metavar="NAME", help="A type, option set, shape, workflow, service or constant.")
    ],
    new: Annotated[str, typer.Option("--to", metavar="NEW", help="The name that the app file now has.")],
    field: Annotated[
        str | None, typer.Option("--field", "--option", "--parameter", metavar="PART", help="Rename this part of it.")
    ] = None,
    keep_text: Annotated[
        bool,
        typer.Option("--keep-text", help="Go ahead, and leave keys and other text that cannot follow as they are."),
    ] = False,
    deploy: Deploy = False,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Carry data and unfinished work over to a new name.

    Change the app file first.
    """
    with open_app(folder) as app:
        needed = app.data.rename(type_name, field, new, force=deploy, keep_text=keep_text)
        is_type = field is not None or new in app.database.definition().schema.types
    what = _name(type_name, field) if is_type else f"`{type_name}`"
    done = {"type": type_name, "field": field, "to": new}
    if needed is None:
        say_result(as_json, done, f"Renamed {what} to `{new}`.")
    else:
        noted = f"Noted: {what} becomes `{new}` when the app loads, which it cannot yet."
        say_result(as_json, done | {"waits_for": needed}, noted, *needed.splitlines())


@commands.command()
def retype(
    clear_bad: Annotated[bool, typer.Option("--clear-bad", help="Empty the values that do not convert.")] = False,
    deploy: Deploy = False,
    rename: Rename = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Convert the data of fields whose type has changed.

    Change the app file first.
    """
    with open_app(folder) as app:
        converted = app.data.retype(clear_bad=clear_bad, force=deploy, rename=rename)
    lines = [f"Retyped {field} in {counted(count, 'thing')}." for field, count in converted.items()]
    say_result(as_json, converted, *lines or ["Every stored field has the type that the app declares."])


@commands.command()
def drop(
    type_name: TypeName,
    field: Field = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Delete the data of a type or a field that has left the app."""
    what = f"all the data of {_name(type_name, field)}"
    with open_app(folder) as app:
        app.adopt_if_passed_over()
        app.data.require_droppable(type_name, field)
        if not yes and not sys.stdin.isatty():
            raise TreadleError(f"This deletes {what} for good, and there is no terminal to ask in. Add --yes.")
        if not yes and not typer.confirm(safe(f"Delete {what} for good?"), err=True):
            raise TreadleError("Nothing was deleted.")
        app.data.drop(type_name, field)
    say_result(as_json, {"type": type_name, "field": field}, f"Deleted {what}.")


def _name(type_name: str, field: str | None) -> str:
    return f"the type {type_name}" if field is None else f"{type_name}'s `{field}`"
