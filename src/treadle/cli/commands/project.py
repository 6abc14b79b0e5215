"""An app's files: init, check, schema and deploy."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from treadle.cli.logs import log
from treadle.cli.opening import open_app
from treadle.cli.options import HERE, AsJson, Folder, Rename
from treadle.cli.output import command_line, say, say_json, say_result, warn
from treadle.errors import TreadleError
from treadle.values.words import counted

if TYPE_CHECKING:
    from treadle.app import Engine
    from treadle.app.deploying import DeployReport
    from treadle.definition.model import Problem

STARTER = Path(__file__).parents[1] / "starter" / "app.yaml"
MOST_SHOWN = 20  # of the runs that would be held

commands = typer.Typer()


@commands.command()
def init(
    place: Annotated[Path | None, typer.Argument(metavar="DIR", help="Its folder, if it is not this one.")] = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Make a small app to start from."""
    folder = place or folder
    if (folder / "app.yaml").exists():
        raise TreadleError(f"{folder / 'app.yaml'} is there already, so nothing was written. Name another folder.")
    if folder.exists() and not folder.is_dir():
        raise TreadleError(f"{folder} is a file. Name a folder for the app.")
    written = _write_new(folder, {"app.yaml": STARTER.read_text("utf-8"), "app.schema.json": _schema_text() + "\n"})
    if as_json:
        say_json({"app": str(folder), "files": written})
        return
    say(f"Wrote {', '.join(written)} in {folder.resolve()}. Open it in the editor:")
    say(f"  {command_line(folder, 'serve', '--edit')}")
    say("Or try it here:")
    for words in (("run", "create_tasks", "total=1000"), ("run", "finish_all"), ("eval", "search for Task:last item")):
        say(f"  {command_line(folder, *words)}")


@commands.command()
def check(folder: Folder = HERE, as_json: AsJson = False) -> None:
    """Find an app's problems, each with its file, line and fix."""
    from treadle.bubble.gaps import remaining_gaps
    from treadle.definition import InvalidApp

    with open_app(folder) as app:
        try:
            definition = app.definition
        except InvalidApp as invalid:
            if as_json:
                say_json({"problems": _as_json(invalid.problems), "warnings": []})
            raise TreadleError(f"{invalid}\nThe app has {counted(len(invalid.problems), 'problem')}.") from None
    gaps = [{"place": place, "message": message} for place, message in remaining_gaps(definition)]
    if as_json:
        say_json({"problems": [], "warnings": _as_json(definition.warnings), **({"gaps": gaps} if gaps else {})})
        return
    for gap in gaps:
        warn(f"{gap['place']}: gap: {gap['message']}")
    for warning in definition.warnings:
        warn(f"{warning.place}: warning: {warning.message}")
    warnings = f", with {counted(len(definition.warnings), 'warning')}" if definition.warnings else ""
    parts = f"{counted(len(definition.schema.types), 'type')} and {counted(len(definition.workflows), 'workflow')}"
    if gaps:
        say(f"{counted(len(gaps), 'gap')} from Bubble left in {parts}{warnings}. A run that comes to one fails.")
    else:
        say(f"No problems in {parts}{warnings}.")


@commands.command()
def schema(folder: Folder = HERE, as_json: AsJson = False) -> None:
    """Print the app file's JSON Schema, for editors."""
    say(_schema_text())


@commands.command()
def deploy(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would change.")] = False,
    rename: Rename = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Make these files the current app, and list what changes.

    It works from any folder, and also goes back to an earlier app.
    """
    from treadle.app import deploying

    with open_app(folder) as app:
        report = deploying.deploy(app.database, dry_run=dry_run, bodies=app.caller.bodies, rename=rename)
    say_result(as_json, report.to_json(), *_deploy_lines(report, dry_run))


def begin_app(app: "Engine") -> None:
    """Writes a blank app for the editor, where a folder has none."""
    folder = app.folder
    if app.named != folder or any(folder.glob("app.*")) or any(folder.glob("workflows/*.y*ml")) or folder.is_file():
        return
    if app.has_stored_app():  # a blank app would become the current one, and stop all of its schedules
        raise TreadleError(
            f"{folder} has no app.yaml, and its database already holds an app. "
            "Name that app's folder with --app, or restore the file."
        )
    _write_new(folder, {"app.yaml": STARTER.with_name("blank.yaml").read_text("utf-8")})
    log.info("There was no app in %s, so this wrote a blank app.yaml.", folder.resolve())


def pass_over_problems(app: "Engine") -> str | None:
    """Lets the editor open on files that cannot be loaded, and returns their problems.

    Until they are mended, the app is the one that was last loaded, or else a blank one.
    """
    from treadle.definition import InvalidApp

    try:
        _ = app.definition
    except InvalidApp as invalid:
        if not (app.folder / "app.yaml").is_file() and not any(app.folder.glob("workflows/*.y*ml")):
            raise
        app.adopt_last_loaded()
        log.error("The app's files have problems, so they are not loaded. The editor lists them.\n%s", invalid)
        return str(invalid)
    return None


def _write_new(folder: Path, texts: Mapping[str, str]) -> list[str]:
    """Writes the files of a new app, with a .gitignore, and returns the names of those that were not there."""
    folder.mkdir(parents=True, exist_ok=True)
    written = []
    for name, text in {**texts, ".gitignore": ".env\n"}.items():
        try:
            with (folder / name).open("x", encoding="utf-8") as file:
                file.write(text)
            written.append(name)
        except FileExistsError:
            advice = " Make sure that it lists .env, where secrets go." if name == ".gitignore" else ""
            warn(f"{folder / name} is there already, and is left as it is.{advice}")
    return written


def _schema_text() -> str:
    from treadle.definition import json_schema

    return json.dumps(json_schema(), indent=1)


def _as_json(problems: Iterable["Problem"]) -> list[dict[str, str]]:
    return [{"place": problem.place, "message": problem.message} for problem in problems]


def _deploy_lines(report: "DeployReport", dry_run: bool) -> Iterator[str]:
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
