"""A JSON array, read an item at a time, since a file may hold all of it on one line."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from treadle.errors import BadValue, TreadleError, quoted

_SPACE = re.compile(r"\s*")
_MARGIN = 16  # characters. What ends or fails so near the end of a block may only have been cut off
_ONE_ARRAY = "A file that starts with `[` holds one JSON array, with a comma between its items."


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


def starts_array(blocks: Iterator[str]) -> bool:
    return next(filter(None, map(str.lstrip, blocks)), "").startswith("[")


def array_items(path: Path, blocks: Iterator[str]) -> Iterator[tuple[int, Any]]:
    """Yields each item with the line that it starts on. An item that repeats a key comes as a BadValue."""
    text = _Window(blocks)
    try:
        text.take("[")
        more = not text.take("]")
        while more:
            yield text.item()
            if not (more := text.take(",")) and not text.take("]"):
                raise text.error("Expecting `,` or a final `]`")
        if text.peek():
            raise text.error("Expecting nothing after the final `]`")
    except json.JSONDecodeError as error:
        line, character = text.place(error.pos)
        cause = error.msg.removesuffix(" at")
        raise TreadleError(f"{path}, line {line}: {cause} at character {character}. {_ONE_ARRAY}") from None
    except JSON_ERRORS:
        raise TreadleError(
            f"{path}, line {text.line}: An item is nested too deeply, or is too long a number."
        ) from None


class _Window:
    """The part of a text that is being parsed."""

    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks, self._text, self._at = blocks, "", 0
        self.line, self._counted = 1, 0  # the line at that position
        self._line_start = 0  # its position, which is negative once it has left the window

    def peek(self) -> str:
        """Returns the next character that is not a space, or "" at the end."""
        while (found := self._text[self._at : self._at + 1]).isspace() or not found:
            if found and (spaces := _SPACE.match(self._text, self._at)):
                self._at = spaces.end()
            elif not self._extend():
                break
        return found

    def take(self, mark: str) -> bool:
        if found := self.peek() == mark:
            self._at += 1
        return found

    def item(self) -> tuple[int, Any]:
        self.peek()
        line, _ = self.place(self._at)
        try:
            return line, self._decode(DECODER)
        except BadValue as error:
            self._decode(json.JSONDecoder())  # to find its end
            return line, error

    def error(self, message: str) -> json.JSONDecodeError:
        return json.JSONDecodeError(message, self._text, self._at)

    def place(self, position: int) -> tuple[int, int]:
        """Returns the line and the character of a position, which is not before the last one that was asked for."""
        if lines := self._text.count("\n", self._counted, position):
            self.line += lines
            self._line_start = self._text.rindex("\n", self._counted, position) + 1
        self._counted = position
        return self.line, position - self._line_start + 1

    def _decode(self, decoder: json.JSONDecoder) -> Any:
        while True:
            try:
                item, end = decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                is_cut = error.pos + _MARGIN > len(self._text) or error.msg.startswith("Unterminated string")
                if not (is_cut and self._extend()):
                    raise
            else:
                if end + _MARGIN <= len(self._text) or not self._extend():
                    self._at = end
                    return item

    def _extend(self) -> bool:
        """Drops what has been parsed, and at least doubles the rest. Returns False, and does neither, at the end."""
        added, wanted = [], len(self._text) - self._at
        for block in self._blocks:
            added.append(block)
            if (wanted := wanted - len(block)) < 0:
                break
        if added:
            self.place(self._at)
            self._line_start -= self._at
            self._text, self._at, self._counted = "".join([self._text[self._at :], *added]), 0, 0
        return bool(added)
