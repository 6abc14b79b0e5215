"""Reads the words that a person typed, and schedules the job that they describe."""

import os
import re
from datetime import datetime, timedelta, tzinfo
from pathlib import Path
from typing import NamedTuple

from treadle.app import Engine
from treadle.app.data import about
from treadle.app.model import Started
from treadle.cli.options import JobOptions
from treadle.cli.output import warn
from treadle.definition.lanes import Queues, read_queues
from treadle.definition.model import Definition, Problem, Workflow
from treadle.definition.start_options import OptionConflict
from treadle.errors import BadValue, TreadleError, quoted, suggest
from treadle.transfer import read_items
from treadle.values.convert import from_text
from treadle.values.dates import parse_date, parse_duration
from treadle.values.types import Kind, Value, ValueType, list_of

_ARGUMENT = re.compile(r"(.+?)(:=|=|@)(.*)", re.DOTALL)


class Argument(NamedTuple):
    """One typed word: name=literal, name:=expression or name@file."""

    name: str
    sign: str
    text: str


def start(app: Engine, job: JobOptions) -> Started:
    """Schedules the job, and prints the warnings of the workflows that it can reach."""
    app.adopt_if_passed_over()
    name, key, user = job.workflow, job.key, job.user
    workflow = app.workflow(name)
    given, lists = ([_split(word, workflow) for word in each or ()] for each in (job.arguments, job.for_each))
    _refuse_clashes(given, lists)
    due = read_date("--at", job.at, app.definition.settings.zone)
    gap = read_duration("--interval", job.interval)
    types = {name: parameter.type for name, parameter in workflow.parameters.items()}
    values = {argument.name: _read(app, argument, types[argument.name], user) for argument in given}
    items = [(argument.name, _read(app, argument, list_of(types[argument.name]), user)) for argument in lists]
    try:
        started = app.schedule(
            name,
            values,
            for_each=next(iter(items), None),
            at=due,
            interval=gap,
            key=key,
            user=user,
            priority=job.priority,
        )
    except OptionConflict as conflict:
        raise TreadleError(conflict.message(key="--key", interval="--interval", for_each="--for-each")) from None
    for warning in _warnings_within_reach(app.definition, name):
        warn(f"{warning.place}: warning: {warning.message}")
    return started


def taken_queues(texts: list[str] | None) -> Queues:
    with about("--queues"):
        return read_queues(",".join(texts)) if texts else None


def read_date(flag: str, text: str | None, zone: tzinfo) -> datetime | None:
    with about(flag):
        return None if text is None else parse_date(text, zone)


def read_duration(flag: str, text: str | None) -> timedelta | None:
    with about(flag):
        return None if text is None else parse_duration(text)


def _split(word: str, workflow: Workflow) -> Argument:
    if (found := _ARGUMENT.fullmatch(word)) is None:
        raise TreadleError(
            f"{quoted(word)} is not an argument. Write name=literal, name:=expression or name@file, "
            "in quotes if it holds spaces."
        )
    argument = Argument(*found.groups())
    if argument.name not in workflow.parameters:
        raise TreadleError(
            f"`{workflow.name}` has no parameter {quoted(argument.name)}. {suggest(argument.name, workflow.parameters)}"
        )
    return argument


def _refuse_clashes(given: list[Argument], lists: list[Argument]) -> None:
    names = [argument.name for argument in (*given, *lists)]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise TreadleError(f"`{repeated[0]}` is given more than once. Keep one.")
    if len(lists) > 1:
        raise TreadleError("A job goes over one list. Keep one --for-each.")


def _read(app: Engine, argument: Argument, wanted: ValueType, user: str | None) -> Value:
    name, text, schema, zone = argument.name, argument.text, app.definition.schema, app.definition.settings.zone
    with about(f"Argument `{name}`"):
        if wanted.single.kind is Kind.LIST:
            raise BadValue(f"It takes a whole {wanted.single}, and not one item. Give it without --for-each.")
        if argument.sign == ":=":
            return app.data.evaluate(text, wanted, user=user)
        if argument.sign == "=":
            value = from_text(text, wanted, schema, zone)
        elif wanted.kind is Kind.LIST:
            path = Path(os.path.expanduser(text))  # noqa: PTH111 (a shell leaves this `~`; Path's would raise)
            value = read_items(path, wanted.single, schema, zone)
        else:
            raise BadValue(
                f"A file holds a list, and this is one {wanted}. "
                f"Write {name}=VALUE, or for a run with each item, --for-each {name}@{text}."
            )
        app.data.require_things(value, wanted)
        return value


def _warnings_within_reach(definition: Definition, name: str) -> list[Problem]:
    reached = [name]
    for each in reached:
        workflow = definition.workflows[each]
        reached += workflow.schedules.union(workflow.source["workflows"]).difference(reached)
    return [warning for warning in definition.warnings if warning.workflow in reached]
