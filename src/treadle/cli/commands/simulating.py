"""Trying work out: simulate."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from itertools import cycle
from pathlib import Path
from typing import Annotated

import typer

from treadle.cli.opening import open_app
from treadle.cli.options import HERE, Arguments, AsJson, AsUser, Folder, ForEach, Interval, JobOptions
from treadle.cli.output import say_all, say_json
from treadle.errors import BadValue, TreadleError
from treadle.values.dates import parse_date, parse_duration
from treadle.values.signals import checked_data

commands = typer.Typer()


@commands.command()
def simulate(
    until: Annotated[
        str, typer.Option("--until", metavar="DATE", help="When to end: a date, or a duration such as 30d.")
    ],
    workflow: Annotated[
        str | None, typer.Argument(metavar="WORKFLOW", help="A job to start, beside the work that is there.")
    ] = None,
    arguments: Arguments = None,
    start: Annotated[str | None, typer.Option("--start", metavar="DATE", help="When to begin, if not now.")] = None,
    for_each: ForEach = None,
    interval: Interval = None,
    user: AsUser = None,
    replies: Annotated[
        Path | None, typer.Option("--replies", metavar="FILE", help="YAML or JSON rules that answer HTTP calls.")
    ] = None,
    signals: Annotated[
        list[str] | None, typer.Option("--signal", metavar="KEY=JSON", help="A signal to send. It may be repeated.")
    ] = None,
    signal_times: Annotated[
        list[str] | None,
        typer.Option(
            "--signal-at", metavar="DATE", help="When, if not at the start: once for all signals, or once for each."
        ),
    ] = None,
    max_runs: Annotated[
        int | None, typer.Option("--max-runs", metavar="N", min=1, help="Give up after this many runs.")
    ] = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Show what would happen, on a copy and with nothing sent."""
    from treadle.app.simulation import MOST_RUNS, Simulation
    from treadle.cli import arguments as typed
    from treadle.cli.views.simulation import simulation_lines

    if workflow is None and (for_each or interval or user):
        raise TreadleError("--for-each, --interval and --as-user are for a job. Name its workflow, or leave them out.")
    with open_app(folder) as app:
        zone = app.definition.settings.zone
        first = typed.read_date("--start", start, zone) or datetime.now(UTC)
        last = _time("--until", until, first, zone)
        planned = list(_planned(signals or [], signal_times or [], first, last, zone))
        with Simulation(app, first, replies) as simulation:
            for key, data, at in planned:
                simulation.signal(key, data, at)
            if workflow is not None:
                typed.start(simulation.app, JobOptions(workflow, arguments, None, for_each, interval, user=user))
            report = simulation.run(last, max_runs or MOST_RUNS)
            if as_json:
                say_json(report.to_json())
            else:
                say_all(simulation_lines(report, first, last, zone))


def _planned(
    signals: Sequence[str], times: Sequence[str], first: datetime, last: datetime, zone: tzinfo
) -> Iterator[tuple[str, str, datetime]]:
    """Yields each signal's key, data and time."""
    if len(times) not in (0, min(1, len(signals)), len(signals)):
        raise TreadleError("Give --signal-at once for all signals, or once for each --signal.")
    for signal, text in zip(signals, cycle(times or ["0"])):
        if not first <= (at := _time("--signal-at", text, first, zone)) <= max(first, last):
            raise TreadleError(f"--signal-at {text} is not between --start and --until. Give a time between them.")
        yield *_key_and_data(signal), at


def _key_and_data(signal: str) -> tuple[str, str]:
    """Splits KEY=JSON at the first `=` that JSON or nothing follows, since both sides may have one."""
    if "=" not in signal:
        return signal, "null"
    problems = []
    for sign in re.finditer("=", signal):
        try:
            return signal[: sign.start()], checked_data(signal[sign.end() :] or "null")
        except BadValue as error:
            problems.append(error)
    raise TreadleError(f"--signal: {problems[0]} If all of it is the key, add `=null`.")


def _time(option: str, text: str, start: datetime, zone: tzinfo) -> datetime:
    with suppress(BadValue, OverflowError):
        return start + parse_duration(text)
    try:
        return parse_date(text, zone)
    except BadValue as error:
        raise TreadleError(f"{option}: {error} Or give the time from the start, like 12h, 30d or 52w.") from None
