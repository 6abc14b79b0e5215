"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

HERE = Path()


def filled(text: str | None) -> str | None:
    """An unset shell variable must not pass for an option that was left out."""
    if text == "":
        raise typer.BadParameter("It is empty. Give it a value, or leave it out.")
    return text


Folder = Annotated[
    Path, typer.Option("--app", metavar="DIR", show_default=False, help="The app's folder, if it is not this one.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
AsUser = Annotated[
    str | None,
    typer.Option("--as-user", metavar="USER", callback=filled, help="The id or email of `current user`."),
]
Arguments = Annotated[
    list[str] | None, typer.Argument(metavar="ARGUMENT", help="name=literal, name:=expression or name@file.")
]
ForEach = Annotated[
    list[str] | None,  # a list, so that a second one is refused and does not replace the first
    typer.Option(
        "--for-each", metavar="ARGUMENT", help="One run for each item of name:=list, name@file or name=[JSON]."
    ),
]
Interval = Annotated[
    str | None,
    typer.Option("--interval", metavar="DURATION", help="With --for-each: the time from one run to the next, as 2s."),
]
