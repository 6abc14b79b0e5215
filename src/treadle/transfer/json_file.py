"""Reading a JSON array or JSON Lines, and writing JSON Lines."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import orjson

from treadle.errors import BadValue, quoted
from treadle.transfer.json_array import DECODER, JSON_ERRORS, array_items, starts_array
from treadle.transfer.lines import read_blocks, read_lines
from treadle.transfer.model import Cell, Row, Table
from treadle.transfer.names import has_built_in, is_bubbles
from treadle.values.convert import to_json
from treadle.values.types import Value

_ONE_A_LINE = 'Each line holds one whole object, like {"name": "Ann"}, with no comma after it.'
_AN_OBJECT = 'This is not an object with fields. Write each item like {"name": "Ann"}.'


def read_json(path: Path, encoding: str) -> Table:
    def lines() -> Iterator[Row]:
        for line, text in enumerate(read_lines(path, encoding), 1):
            if not text.isspace():
                yield line, _parse(text)

    def items() -> Iterator[Row]:
        for number, (_, item) in enumerate(array_items(path, read_blocks(path, encoding)), 1):
            yield number, item if item and isinstance(item, dict | BadValue) else BadValue(_AN_OBJECT)

    rows, unit = (items, "item") if starts_array(read_blocks(path, encoding)) else (lines, "line")
    line, first = next(rows(), (1, {}))
    notes = () if first else (f"{path}: The file is empty.",)  # which is how a type without things is exported
    cells = {} if isinstance(first, BadValue) else first
    untouched = has_built_in(cells) and all(isinstance(cell, str) for cell in cells.values())  # as Bubble writes them
    from_bubble = untouched and is_bubbles(cells)
    return Table(f"{path}, {unit}", line, list(cells), rows, untouched, from_bubble, keeps_spaces=True, notes=notes)


def _parse(text: str) -> dict[str, Cell] | BadValue:
    try:
        data = DECODER.decode(text)
    except BadValue as error:
        return error
    except json.JSONDecodeError as error:
        return BadValue(f"{quoted(text.strip())} is not JSON from character {error.pos + 1} on. {_ONE_A_LINE}")
    except JSON_ERRORS:
        return BadValue("The JSON is nested too deeply, or holds too long a number. Correct it, or delete the line.")
    if not data or not isinstance(data, dict):
        return BadValue(f"{quoted(text.strip())} is not an object with fields. {_ONE_A_LINE}")
    return data


def write_jsonl(names: Sequence[str], rows: Iterable[Sequence[Value]], out: BinaryIO) -> None:
    for row in rows:
        out.write(orjson.dumps(dict(zip(names, map(to_json, row), strict=True)), option=orjson.OPT_APPEND_NEWLINE))
