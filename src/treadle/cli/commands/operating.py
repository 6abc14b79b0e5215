"""Keeping an app running: status, backup and restore."""

import os
from collections.abc import Iterator
from datetime import timedelta, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from treadle.cli.files import whole_file
from treadle.cli.opening import open_app
from treadle.cli.options import HERE, AsJson, Folder
from treadle.cli.output import command_line, say, say_all, say_json, say_result
from treadle.errors import TreadleError
from treadle.values.words import counted, span_text

if TYPE_CHECKING:
    from treadle.app.status import QueueStatus, Status

UNHEALTHY = 1  # the exit code

commands = typer.Typer()


@commands.command()
def status(
    min_workers: Annotated[int, typer.Option("--min-workers", metavar="N", min=0, help="That must be alive.")] = 1,
    max_lag: Annotated[str, typer.Option("--max-lag", metavar="DURATION", help="That due work may wait.")] = "60s",
    max_held: Annotated[int, typer.Option("--max-held", metavar="N", min=0, help="Held runs and jobs.")] = 0,
    max_failed: Annotated[int, typer.Option("--max-failed", metavar="N", min=0, help="Failed runs.")] = 0,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Show workers, backlog, lag and held work.

    It exits with 1 past a threshold, while all work is paused, or while no live worker has the current code.
    """
    from treadle.cli.arguments import read_duration

    lag = (read_duration("--max-lag", max_lag) or timedelta()).total_seconds()
    with open_app(folder) as app:
        found = app.status()
        problems = found.problems(min_workers=min_workers, max_lag=lag, max_held=max_held, max_failed=max_failed)
        if as_json:
            say_json({"ok": not problems, "problems": problems, **found.to_json()})
        else:
            say_all([*_status_lines(found, app.zone), "", *(problems or ["All is well."])])
    if problems:
        raise typer.Exit(UNHEALTHY)


@commands.command()
def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file to write.")],
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Write the whole database to a file.

    Workers may go on meanwhile.
    """
    from treadle.app.backups import back_up, refuse_other_file

    refuse_other_file(file)
    with open_app(folder) as app, whole_file(file) as out:
        os.fchmod(out.fileno(), 0o600)
        made = back_up(app.database, out)
    file.chmod(0o600)  # whatever the file that it replaced had
    say_result(as_json, {"file": str(file), **made.to_json()}, f"Wrote {counted(made.rows, 'row')} to {file}.")


@commands.command()
def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What `treadle backup` wrote.")],
    replace: Annotated[bool, typer.Option("--replace", help="Delete the data that is there.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Let work go on, and do not pause it.")] = False,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Put a backup into the database.

    It may be from SQLite or PostgreSQL. Stop all workers first. It leaves all work paused.
    """
    from treadle.app import backups
    from treadle.cli.views.text import date_text

    if file.exists() and not file.is_file():
        raise TreadleError(f"{file} is a folder, a pipe or a device. Name a file that `treadle backup` wrote.")
    with open_app(folder) as app, file.open("rb") as source:
        done = backups.restore(app.database, source, str(file), replace=replace, resume=resume)
        if as_json:
            say_json(done.to_json())
            return
        say(f"Restored {counted(done.rows, 'row')}, as they were at {date_text(done.taken, app.zone)}.")
    if done.in_doubt:
        say(f"Held, since a call was on its way then: {counted(done.in_doubt, 'run')}.")
        say(f"See which:  {command_line(folder, 'runs', '--state', 'held')}")
    if done.revoked:
        say(f"These tokens stay revoked: {', '.join(done.revoked)}.")
    if done.paused:
        say("All work is paused, since whatever was done after the backup would be done again, emails and calls too.")
        say(f"See what waits, and cancel what must not be repeated:  {command_line(folder, 'jobs')}")
        say(f"Then go on with:  {command_line(folder, 'resume', '--all')}")


def _row(each: "QueueStatus") -> list[str]:
    lag = span_text(each.lag) if each.lag else "none"
    return [each.queue, str(each.priority), f"{each.backlog:,}", lag, f"{each.at_limits:,}", str(each.workers)]


def _status_lines(found: "Status", zone: tzinfo) -> Iterator[str]:
    from treadle.cli.views.text import date_text, facts, table

    heads = ["worker", "host", "state", "last seen", *["queues"] * any(each.queues for each in found.workers)]
    rows = (
        [each.worker, each.host, each.state, date_text(each.seen, zone), ",".join(each.queues or ["all"])][: len(heads)]
        for each in found.workers
    )
    yield from table(heads, rows, "There are no workers.")
    yield ""
    if found.has_lanes:
        yield from table(["queue", "priority", "backlog", "lag", "at limits", "workers"], map(_row, found.queues), "")
        yield ""
    yield from facts(
        {
            "backlog": counted(found.backlog, "run"),
            "lag": span_text(found.lag) if found.lag else "none",
            "at limits": counted(found.at_limits, "run"),
            "running": counted(found.running, "run"),
            "held": f"{counted(found.held, 'run')}, {counted(found.held_jobs, 'whole job')}",
            "failed": counted(found.failed, "run"),
            "paused": "all work" if found.paused else counted(found.paused_jobs, "job"),
            "history": f"kept {found.keep_history}",
        }
    )
    if found.at_least:
        yield "  Counting stopped early, so there may be more."
