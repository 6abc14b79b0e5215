"""Making a folder's files the current app: deploy."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from treadle.cli.opening import open_app
from treadle.cli.options import HERE, AsJson, Folder
from treadle.cli.output import say_result
from treadle.values.words import counted

if TYPE_CHECKING:
    from treadle.app.deploying import DeployReport

MOST_SHOWN = 20  # of the runs that would be held

commands = typer.Typer()


@commands.command()
def deploy(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would change.")] = False,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Make these files the current app, and list what changes.

    It works from any folder, and also goes back to an earlier app.
    """
    from treadle.app import deploying

    with open_app(folder) as app:
        report = (deploying.preview if dry_run else deploying.deploy)(app.database)
    say_result(as_json, report.to_json(), *_lines(report, dry_run))


def _lines(report: "DeployReport", dry_run: bool) -> Iterator[str]:
    yield from map(str, report.changed) if report.changed else ["Nothing differs from the current app."]
    if report.held:
        total = counted(sum(each.count for each in report.held), "waiting run")
        yield f"\n{total} {'would' if dry_run else 'will'} be held:"
        for each in report.held[:MOST_SHOWN]:
            more = f" and {each.count - 1:,} more" if each.count > 1 else ""
            yield f"  {each.run}{more} ({each.workflow}): {each.reason}"
        if len(report.held) > MOST_SHOWN:
            yield "  There are more. `--json` lists them all."
    yield "\nNothing was deployed: this was a dry run." if dry_run else "\nThese files are now the current app."
