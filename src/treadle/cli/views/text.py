"""Values, dates and tables as text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, tzinfo
from itertools import chain, islice

from rich.cells import cell_len, set_cell_size

from treadle.app.model import Sample
from treadle.cli.output import one_line
from treadle.definition.lanes import DEFAULT_QUEUE
from treadle.values.convert import to_text
from treadle.values.dates import local
from treadle.values.lists import ListView
from treadle.values.types import Value

MEASURED_ROWS = 500


def date_text(date: datetime | None, zone: tzinfo) -> str:
    return "" if date is None else f"{local(date, zone):%Y-%m-%d %H:%M:%S %Z}"


def counts_text(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)


def value_text(value: Value, zone: tzinfo) -> str:
    """Returns a value as one line of text."""
    match value:
        case None:
            return "empty"
        case datetime():
            return date_text(value, zone)
        case Sample():
            return f"[{', '.join(value_text(item, zone) for item in value.first)}, … {value.count:,} in all]"
        case tuple() | list() | ListView():
            return f"[{', '.join(value_text(item, zone) for item in value)}]"
        case dict():
            return "{" + ", ".join(f"{one_line(name)}: {value_text(each, zone)}" for name, each in value.items()) + "}"
    return one_line(to_text(value, zone))


def clipped(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text[:width], width - 1) + "…"


def columns(rows: Iterable[Sequence[str]], indent: str = "") -> Iterator[str]:
    """Lines up rows as they come, by the widths of the first few hundred. Rich's tables would hold them all."""
    cleaned = ([one_line(cell) for cell in row] for row in rows)
    first = list(islice(cleaned, MEASURED_ROWS))
    widths = [max(map(cell_len, column)) for column in zip(*first, strict=True)]
    for row in chain(first, cleaned):
        sizes = [len(cell) if cell.isascii() else cell_len(cell) for cell in row]
        widths[:-1] = map(max, widths[:-1], sizes)
        padded = (cell + " " * (width - size) for cell, size, width in zip(row[:-1], sizes, widths, strict=False))
        yield (indent + "  ".join([*padded, row[-1]])).rstrip()


def table(header: Sequence[str], rows: Iterable[Sequence[str]], otherwise: str) -> Iterator[str]:
    rest = iter(rows)
    first = next(rest, None)
    return iter([otherwise]) if first is None else columns(chain([header, first], rest))


def lane_facts(queue: str, priority: int) -> dict[str, str | None]:
    """Returns a queue and a priority for `facts`, which leaves out the default ones."""
    return {"queue": None if queue == DEFAULT_QUEUE else queue, "priority": str(priority) if priority else None}


def facts(named: Mapping[str, str | None]) -> Iterator[str]:
    """Returns a line for each fact that is not empty."""
    return columns(((name, fact) for name, fact in named.items() if fact), "  ")
