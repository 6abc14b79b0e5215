"""All things of a type, as a file that `import` reads back exactly."""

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
    rows = tx.things(type_name).scan(names)
    match format:
        case "csv":
            return write_csv(names, rows, out)
        case "xlsx":
            return write_xlsx(names, rows, out, definition.settings.zone)
        case "jsonl":
            return write_jsonl(names, rows, out)
