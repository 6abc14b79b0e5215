"""All things of a type, as a file that `import` reads back exactly."""

from itertools import count
from typing import BinaryIO

from treadle.definition.model import Definition
from treadle.store import Transaction
from treadle.transfer.csv_file import write_csv
from treadle.transfer.jsonl_file import write_jsonl
from treadle.transfer.model import Format, find_type
from treadle.transfer.xlsx_writer import write_xlsx


def export_things(tx: Transaction, definition: Definition, type_name: str, out: BinaryIO, format: Format) -> int:
    """Writes every field of every thing, in creation order. Returns the number of things."""
    names = list(find_type(definition.schema, type_name).fields)
    taken = count()
    rows = (row for row, _ in zip(tx.things(type_name).scan(names), taken, strict=False))
    match format:
        case "csv":
            write_csv(names, rows, out)
        case "xlsx":
            write_xlsx(names, rows, out, definition.settings.zone)
        case "jsonl":
            write_jsonl(names, rows, out)
    return next(taken)
