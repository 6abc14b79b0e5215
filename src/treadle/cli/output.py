"""All that the commands print. Results go to stdout, the rest to stderr, and no control code to either."""

import io
import json
import os
import re
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

import typer

from treadle.cli.launcher import launcher

# Control codes but tab and line feed, the marks that reorder text on the screen, and bytes that were not text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def prepare_streams() -> None:
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # closed, as by `>&-`
            setattr(sys, name, Path(os.devnull).open("r+"))  # noqa: SIM115 (it lasts as long as the process)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def safe(text: str) -> str:
    """Returns the text with its control codes escaped."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return safe(text).replace("\n", "\\n").replace("\t", "\\t")


def say(text: str) -> None:
    print(safe(text))


def say_all(lines: Iterable[str]) -> None:
    for line in lines:
        say(line)


def tell(text: str, *, colour: str | None = None) -> None:
    """Prints to stderr. It never fails: work must not stop because nobody reads about it."""
    text = safe(text)
    if colour and sys.stderr.isatty() and not os.environ.get("NO_COLOR"):
        text = typer.style(text, fg=colour)
    try:
        print(text, file=sys.stderr, flush=True)
    except OSError:
        abandon(sys.stderr)


def warn(text: str) -> None:
    tell(text, colour="yellow")


def say_json(data: Any) -> None:
    print(json.dumps(data))


def say_result(as_json: bool, data: Any, *lines: str) -> None:
    """Prints a command's result: the data with --json, and otherwise the lines."""
    say_all([json.dumps(data)] if as_json else lines)


def say_json_list(entries: Iterable[Any]) -> None:
    """Prints a JSON array with an entry on each line, as they come."""
    before = "[\n"
    for entry in entries:
        print(before, json.dumps(entry), sep="", end="")
        before = ",\n"
    print("[]" if before == "[\n" else "\n]")


def abandon(stream: TextIO) -> None:
    """Points a broken stream at the null device, or Python would fail on its buffer again as it exits."""
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def command_line(folder: Path, *words: str) -> str:
    """Returns a `treadle` command that can be pasted into the shell that this one came from."""
    if (by := launcher.get()) and folder in (Path(), Path(by.app)):
        return shlex.join([*by.words, *words])
    return shlex.join(["treadle", *words, *(() if folder.resolve() == Path.cwd() else ("--app", str(folder)))])
