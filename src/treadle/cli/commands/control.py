"""What a person does to jobs and runs: cancel, pause, resume, upgrade and retry."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from treadle.cli.opening import open_app
from treadle.cli.options import HERE, AsJson, Folder
from treadle.cli.output import command_line, say, say_all, say_json
from treadle.errors import BadValue, TreadleError
from treadle.values.words import counted

if TYPE_CHECKING:
    from treadle.app.model import ControlResult, ManualResult

commands = typer.Typer()

Ids = Annotated[list[str] | None, typer.Argument(metavar="ID", help="Ids of jobs or runs.")]
All = Annotated[bool, typer.Option("--all", help="Every job that has not ended, in place of ids.")]


@commands.command()
def cancel(
    ids: Ids = None,
    everything: All = False,
    descendants: Annotated[
        bool, typer.Option("--descendants", help="Also the detached jobs that descend from these jobs.")
    ] = False,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """End jobs or runs for good."""
    with open_app(folder) as app:
        _report("cancelled", app.cancel(_chosen(ids, everything), descendants=descendants), as_json)


@commands.command()
def pause(ids: Ids = None, everything: All = False, folder: Folder = HERE, as_json: AsJson = False) -> None:
    """Hold back jobs until they are resumed.

    --all also holds back work that is scheduled later.
    """
    with open_app(folder) as app:
        outcome = app.pause(_chosen(ids, everything))
    go_on = f"Go on with: {command_line(folder, 'resume', *(ids or ['--all']))}"
    if everything and not as_json:
        say(f"Paused all work: {counted(outcome.jobs, 'job')}, and whatever is scheduled from now on.\n{go_on}")
    else:
        _report("paused", outcome, as_json, go_on)


@commands.command()
def resume(ids: Ids = None, everything: All = False, folder: Folder = HERE, as_json: AsJson = False) -> None:
    """Let paused jobs go on.

    --all ends a pause of all work, and leaves the jobs that were paused singly.
    """
    with open_app(folder) as app:
        was_paused = app.is_paused()
        outcome = app.resume(_chosen(ids, everything))
    if everything and was_paused and not as_json:
        say_all(["Resumed all work.", *outcome.notes, _how_to_work(folder, ids)])
    else:
        _report("resumed", outcome, as_json, _how_to_work(folder, ids))


@commands.command()
def retry(
    ids: Ids = None,
    everything: All = False,
    skip_step: Annotated[bool, typer.Option("--skip-step", help="Pass over the step that each stopped at.")] = False,
    result: Annotated[
        str | None,
        typer.Option("--result", metavar="JSON", help="What a call in doubt returned. It is not made again."),
    ] = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Make failed and held runs wait again."""
    if skip_step and result is not None:
        raise TreadleError("A step is skipped or has a result. Give --skip-step or --result, and not both.")
    given = None if result is None else _read_result(result)
    with open_app(folder) as app:
        outcome = app.retry(_chosen(ids, everything), skip_step=skip_step, result=given)
    _report("retried", outcome, as_json, _how_to_work(folder, ids))


@commands.command()
def upgrade(ids: Ids = None, everything: All = False, folder: Folder = HERE, as_json: AsJson = False) -> None:
    """Move waiting runs to the current version of their workflow."""
    with open_app(folder) as app:
        _report("upgraded", app.upgrade(_chosen(ids, everything)), as_json)


def _chosen(ids: list[str] | None, everything: bool) -> list[str] | None:
    if ids and everything:
        raise TreadleError("Give ids or --all, and not both.")
    if not ids and not everything:
        raise TreadleError("Name jobs or runs, such as job-12 or run-345, or give --all. `treadle jobs` lists them.")
    return ids or None


def _read_result(text: str) -> "ManualResult":
    from treadle.app.model import ManualResult
    from treadle.transfer.json_array import DECODER, JSON_ERRORS

    try:
        return ManualResult(DECODER.decode(text))
    except (*JSON_ERRORS, BadValue) as error:
        raise TreadleError(f"""--result is not JSON: {error}. Write it like --result '{{"code": "ok"}}'.""") from None


def _how_to_work(folder: Path, ids: list[str] | None) -> str:
    words = ("follow", *ids) if ids and len(ids) == 1 else ("work",)
    return f"If no worker is running: {command_line(folder, *words)}"


def _report(did: str, outcome: "ControlResult", as_json: bool, then: str | None = None) -> None:
    if as_json:
        say_json({"jobs": outcome.jobs, "runs": outcome.runs, "notes": outcome.notes})
        return
    counts = [counted(count, noun) for noun, count in (("job", outcome.jobs), ("run", outcome.runs)) if count]
    say(outcome.summary(f"{did.capitalize()} {' and '.join(counts)}." if counts else None, f"Nothing was {did}."))
    say_all(outcome.notes)
    if counts and then:
        say(then)
