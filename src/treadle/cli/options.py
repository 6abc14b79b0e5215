"""The arguments and options that several commands share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

HERE = Path()


def filled(text: str | None) -> str | None:
    """Refuses empty text, so that an unset shell variable does not pass for an option that was left out."""
    if text == "":
        raise typer.BadParameter("It is empty. Give it a value, or leave it out.")
    return text


Folder = Annotated[
    Path, typer.Option("--app", metavar="DIR", show_default=False, help="The app's folder, if it is not this one.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Rename = Annotated[
    bool | None,
    typer.Option("--rename/--no-rename", help="Where Treadle has asked: make the renames that it listed, or none."),
]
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
At = Annotated[
    str | None, typer.Option("--at", metavar="DATE", help="When it is due. Without a zone, it is in the app's.")
]
Key = Annotated[
    str | None, typer.Option("--key", metavar="KEY", callback=filled, help="Replace the waiting run with this key.")
]
Priority = Annotated[
    int | None,
    typer.Option("--priority", metavar="N", min=-100, max=100, help="For the whole job. Higher goes first."),
]
QueueNames = Annotated[
    list[str] | None,  # a list, so that a second one adds to the first
    typer.Option("--queues", metavar="A,B", help="Take only the runs in these queues, and not those in all."),
]
Grace = Annotated[
    str | None,
    typer.Option("--grace", metavar="DURATION", help="The longest that a stop waits for open calls, such as 25s."),
]
Calls = Annotated[
    int | None, typer.Option("--calls", metavar="N", min=1, help="The most emails and HTTP calls open at once.")
]


@dataclass(frozen=True, slots=True)
class JobOptions:
    """The job to start, as it was typed."""

    workflow: Annotated[str, typer.Argument(metavar="WORKFLOW", help="The workflow's name.")]
    arguments: Arguments = None
    at: At = None
    for_each: ForEach = None
    interval: Interval = None
    key: Key = None
    user: AsUser = None
    priority: Priority = None


def with_job_options(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer, which has no groups of options, the fields of `JobOptions` in place of the first parameter."""
    shared, (_, *own) = signature(JobOptions).parameters, signature(command).parameters.values()

    @wraps(command)
    def gathered(**given: Any) -> None:
        command(JobOptions(**{name: given.pop(name) for name in shared}), **given)

    gathered.__signature__ = Signature([*shared.values(), *own])  # type: ignore[attr-defined]
    return gathered
