"""Looking at work: jobs, runs and recurring. None of them needs the app's files to be in order."""

from typing import Annotated

import typer

from treadle.cli.opening import open_app
from treadle.cli.options import HERE, AsJson, Folder, filled
from treadle.cli.output import command_line, say, say_all, say_json, say_json_list, say_result
from treadle.errors import TreadleError

LATEST = 20

commands = typer.Typer()


@commands.command()
def jobs(
    job: Annotated[str | None, typer.Argument(metavar="JOB", help="One job to show in full.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Leave out no job. --json never does.")] = False,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """List jobs, or show one."""
    from treadle.app.engine import MOST_UNFINISHED
    from treadle.cli.views.jobs import advice_lines, job_lines, job_table

    with open_app(folder) as app:
        report = None if job is None else app.job(job)
        found = app.jobs(parent=job, latest=None if everything or as_json else LATEST)
        if as_json and report:
            say_json(report.to_json() | {"children": [child.job for child in found]})
            return
        if as_json:
            say_json_list(each.to_json() for each in found)
            return
        if report:
            say_all(job_lines(report, app.zone))
        if report and found:
            say("\nChild jobs")
        if found or not report:
            say_all(job_table(app, found, everything=everything))
        if len(found) >= LATEST and not everything:
            others = f"up to {MOST_UNFINISHED} each of the unfinished, the failed or held, and the next due"
            shown = f"the first {LATEST}" if report else f"the latest {LATEST}, and {others}"
            say(f"These are {shown}. For all: {command_line(folder, 'jobs', *([job] if job else []), '--all')}")
        if report and (advice := list(advice_lines(app, report))):
            say_all(["", *advice])


@commands.command()
def runs(
    run: Annotated[str | None, typer.Argument(metavar="RUN", help="One run to show in full.")] = None,
    job: Annotated[
        str | None, typer.Option("--job", metavar="JOB", callback=filled, help="Only this job's and its child jobs'.")
    ] = None,
    state: Annotated[
        str | None,
        typer.Option("--state", metavar="STATE", help="Only waiting, running, done, failed, held or cancelled ones."),
    ] = None,
    after: Annotated[str | None, typer.Option("--after", metavar="DATE", help="Only those due after this.")] = None,
    failed_steps: Annotated[
        bool, typer.Option("--failed-steps", help="Only those with a step that failed under `on_error: continue`.")
    ] = False,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """List runs, oldest first, or show one step by step."""
    from treadle.cli.arguments import read_date
    from treadle.cli.views.runs import run_lines, run_table

    if run is not None and (job, state, after, failed_steps) != (None, None, None, False):
        raise TreadleError("--job, --state, --after and --failed-steps narrow a list. Leave them out to see one run.")
    with open_app(folder) as app:
        zone = app.zone
        if run is None:
            found = app.runs(job=job, state=state, after=read_date("--after", after, zone), failed_steps=failed_steps)
            if as_json:
                say_json_list(each.to_json() for each in found)
            else:
                say_all(run_table(found, zone))
        else:
            detail = app.run(run)
            say_result(as_json, detail.to_json(), *run_lines(detail, zone))


@commands.command()
def recurring(folder: Folder = HERE, as_json: AsJson = False) -> None:
    """List cron lines and recurrences, with their next times."""
    from treadle.cli.views.runs import recurring_table

    with open_app(folder) as app:
        if as_json:
            say_json_list(each.to_json() for each in app.recurring())
        else:
            say_all(recurring_table(app.recurring(), app.zone))
