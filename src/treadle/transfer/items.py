"""A list argument from a file: the command line's `name@file`."""

import json
from collections.abc import Iterator
from datetime import tzinfo
from itertools import chain, islice
from pathlib import Path
from typing import Any

from treadle.errors import BadValue, TreadleError
from treadle.transfer.jsonl_file import DECODER, JSON_ERRORS
from treadle.transfer.lines import read_lines
from treadle.values.convert import from_json, from_text
from treadle.values.lists import MAX_ITEMS
from treadle.values.types import Schema, Value, ValueType

_ARRAY = 'A file that starts with `[` holds one JSON array, like ["a", "b"].'


def read_items(path: Path, item_type: ValueType, schema: Schema, zone: tzinfo) -> tuple[Value, ...]:
    """Reads a JSON array, or an item a line. Blank lines, and spaces around a line, are left out."""
    lines = enumerate(read_lines(path, "utf-8-sig", "Save the file as UTF-8."), 1)
    filled = ((line, text.strip()) for line, text in lines if not text.isspace())
    if (first := next(filled, None)) is None:
        return ()
    if is_array := first[1].startswith("["):
        entries = _array_entries(path, "\n".join(chain([first[1]], (text.rstrip() for _, text in lines))), first[0])
    else:
        entries = chain([first], filled)
    found = list(islice(entries, MAX_ITEMS + 1))  # counted before any is converted, for a quick refusal
    if len(found) > MAX_ITEMS:
        raise TreadleError(f"{path}: A list holds at most {MAX_ITEMS:,} items, and this file has more. Split it.")
    convert = from_json if is_array else from_text
    items: list[Value] = []
    for line, entry in found:
        try:
            items.append(convert(entry, item_type, schema, zone))
        except BadValue as error:
            raise TreadleError(f"{path}, line {line}, item {len(items) + 1}: {error}") from None
    return tuple(items)


def _array_entries(path: Path, text: str, line: int) -> Iterator[tuple[int, Any]]:
    """Yields each entry with its line. Parsing the whole array would allow neither lines nor an early stop."""
    counted = 0
    position = _skip_space(text, 1)
    try:
        more = not text.startswith("]", position)
        while more:
            line += text.count("\n", counted, position)
            counted = position
            entry, end = DECODER.raw_decode(text, position)
            yield line, entry
            position = _skip_space(text, end)
            if more := text.startswith(",", position):
                position = _skip_space(text, position + 1)
        if text[position:].rstrip() != "]":
            raise json.JSONDecodeError("Expecting `,` or a final `]`", text, position)
    except json.JSONDecodeError as error:
        line += text.count("\n", counted, error.pos)
        raise TreadleError(f"{path}, line {line}: {error.msg} at character {error.colno}. {_ARRAY}") from None
    except BadValue as error:
        raise TreadleError(f"{path}, line {line}: {error}") from None
    except JSON_ERRORS:
        raise TreadleError(f"{path}, line {line}: An item is nested too deeply, or is too long a number.") from None


def _skip_space(text: str, position: int) -> int:
    while text[position : position + 1].isspace():
        position += 1
    return position
