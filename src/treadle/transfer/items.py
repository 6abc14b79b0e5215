"""A list argument from a file: the command line's `name@file`."""

from datetime import tzinfo
from itertools import chain, islice
from pathlib import Path

from treadle.errors import BadValue, TreadleError
from treadle.transfer.json_array import array_items
from treadle.transfer.lines import read_lines
from treadle.values.convert import from_json, from_text
from treadle.values.lists import MAX_ITEMS
from treadle.values.types import Schema, Value, ValueType


def read_items(path: Path, item_type: ValueType, schema: Schema, zone: tzinfo) -> tuple[Value, ...]:
    """Reads a JSON array, or an item a line. Blank lines, and spaces around a line, are left out."""
    lines = enumerate(read_lines(path, "utf-8-sig", "Save the file as UTF-8."), 1)  # once, since it may be a pipe
    filled = ((line, text) for line, text in lines if not text.isspace())
    if (first := next(filled, None)) is None:
        return ()
    if is_array := first[1].lstrip().startswith("["):
        entries = array_items(path, chain(["\n" * (first[0] - 1) + first[1]], (text for _, text in lines)))
    else:
        entries = ((line, text.strip()) for line, text in chain([first], filled))
    found = list(islice(entries, MAX_ITEMS + 1))  # counted before any is converted, for a quick refusal
    if len(found) > MAX_ITEMS:
        raise TreadleError(f"{path}: A list holds at most {MAX_ITEMS:,} items, and this file has more. Split it.")
    convert = from_json if is_array else from_text
    items: list[Value] = []
    for line, entry in found:
        try:
            if isinstance(entry, BadValue):
                raise entry
            items.append(convert(entry, item_type, schema, zone))
        except BadValue as error:
            raise TreadleError(f"{path}, line {line}, item {len(items) + 1}: {error}") from None
    return tuple(items)
