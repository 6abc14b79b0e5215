"""An expression's result as text."""

from collections.abc import Iterator, Sequence
from datetime import tzinfo
from typing import Any

from treadle.cli.views.text import clipped, columns, table, value_text
from treadle.values.types import CREATED, ID, MODIFIED, Value

WIDEST_CELL = 40


def result_lines(value: Value, zone: tzinfo) -> Iterator[str]:
    """Yields a line for each field of a thing, or each item of a list."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from columns((name, _cell(field, zone)) for name, field in value.items())
    elif not isinstance(value, Sequence):
        yield value_text(value, zone)
    elif any(isinstance(item, dict) for item in value):
        yield from _thing_table([item or {} for item in value], zone)
    else:
        yield from (value_text(item, zone) for item in value)


def _thing_table(things: list[dict[str, Any]], zone: tzinfo) -> Iterator[str]:
    """Returns a table without the columns that would only make it wide."""
    filled = {name for thing in things for name, value in thing.items() if not _is_empty(value)}
    fields = [name for name in next(filter(None, things)) if name in filled and name not in (CREATED, MODIFIED)]
    fields.sort(key=lambda name: name != ID)
    rows = ([clipped(_cell(thing.get(name), zone), WIDEST_CELL) for name in fields] for thing in things)
    return table(fields, rows, "") if fields else iter(())


def _cell(value: Value, zone: tzinfo) -> str:
    return "" if _is_empty(value) else value_text(value, zone)


def _is_empty(value: Value) -> bool:
    return value in (None, (), [])
