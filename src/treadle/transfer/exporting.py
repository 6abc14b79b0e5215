"""All things of a type, as a file that `import` reads back exactly."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import BinaryIO

from treadle.definition.model import Definition
from treadle.store import Transaction
from treadle.transfer.csv_file import write_csv
from treadle.transfer.json_file import write_jsonl
from treadle.transfer.model import Format, find_type
from treadle.transfer.xlsx_writer import write_xlsx
from treadle.values.types import ThingType, Value


def export_things(tx: Transaction, definition: Definition, type_name: str, out: BinaryIO, format: Format) -> int:
    """Writes every field of every thing, in creation order. Returns the number of things."""
    thing_type, taken = find_type(definition.schema, type_name), count()
    names = list(thing_type.fields)
    rows = (row for row, _ in zip(_rows(tx, thing_type), taken, strict=False))
    match format:
        case "csv":
            write_csv(names, rows, out)
        case "xlsx":
            write_xlsx(names, rows, out, definition.settings.zone)
        case "jsonl":
            write_jsonl(names, rows, out)
    return next(taken)


def _rows(tx: Transaction, thing_type: ThingType) -> Iterable[Sequence[Value]]:
    """Returns the things' fields. A type or a field that is not stored yet is empty."""
    columns, fields = tx.catalog.columns(thing_type.name), thing_type.fields
    stored = [name for name, field in fields.items() if name in columns and columns[name].type == field.type]
    rows = tx.things(thing_type.name).scan(stored) if stored else ()
    if len(stored) == len(fields):
        return rows
    empty = {name: field.type.empty for name, field in fields.items()}
    return (list((empty | dict(zip(stored, row, strict=True))).values()) for row in rows)
