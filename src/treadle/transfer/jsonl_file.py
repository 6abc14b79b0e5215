"""Reading and writing JSON Lines."""

import json
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from treadle.errors import BadValue, TreadleError, quoted
from treadle.transfer.lines import read_lines
from treadle.transfer.model import Cell, Row, Table
from treadle.values.convert import to_json
from treadle.values.types import Value

_ONE_A_LINE = 'Each line holds one whole object, like {"name": "Ann"}, with no comma after it.'


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        last = {key: index for index, (key, _) in enumerate(pairs)}
        twice = next(key for index, (key, _) in enumerate(pairs) if last[key] != index)
        raise BadValue(f"The key {quoted(twice)} is there twice. Keep one.")
    return found


# Decimal, so that a number in a text field keeps its digits.
DECODER = json.JSONDecoder(parse_float=Decimal, object_pairs_hook=_object)
JSON_ERRORS = (ValueError, ArithmeticError, RecursionError)


def read_jsonl(path: Path, encoding: str) -> Table:
    def rows() -> Iterator[Row]:
        for line, text in enumerate(read_lines(path, encoding), 1):
            if not text.isspace():
                yield line, _parse(text)

    if next((text for text in read_lines(path, encoding) if not text.isspace()), "").lstrip().startswith("["):
        raise TreadleError(
            f"{path}: This is a JSON array, not JSON Lines. Put one object on each line, as `jq -c '.[]'` does."
        )
    line, first = next(rows(), (1, {}))
    notes = () if first else (f"{path}: The file is empty.",)  # which is how a type without things is exported
    return Table(f"{path}, line", line, [] if isinstance(first, BadValue) else list(first), rows, notes=notes)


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
