"""Coming from Bubble: from-bubble."""

from pathlib import Path
from typing import Annotated

import typer

from treadle.cli.options import HERE, AsJson, Folder
from treadle.cli.output import command_line, say, say_json
from treadle.values.words import counted

SHOWN = 3  # gaps of each cause; the report has them all

commands = typer.Typer()


@commands.command("from-bubble")
def from_bubble(
    export: Annotated[Path, typer.Argument(metavar="APP.bubble", help="The file that Bubble exported.")],
    place: Annotated[
        Path | None, typer.Argument(metavar="DIR", help="The new app's folder, if it is not this one.")
    ] = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Make an app from a Bubble app's export."""
    from treadle.bubble import REPORT_FILE, convert

    folder = place or folder
    report = convert(export, folder)
    if as_json:
        say_json({"app": str(folder), **report.as_json()})
        return
    say(report.summary)
    for cause, found in report.causes:
        say(f"{cause.title}: {counted(len(found), 'gap')}")
        for gap in found[:SHOWN]:
            say(f"  {gap.where}: {gap.text}")
    gaps, notes = counted(len(report.gaps), "gap"), counted(len(report.notes), "note")
    say(f"{folder / REPORT_FILE} lists {gaps}, {notes} and {counted(len(report.variables), 'secret')} to set.")
    say(f"To bring the data: {command_line(folder, 'import', 'CSV_FOLDER')}")
