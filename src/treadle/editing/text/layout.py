"""Works out the splices of one change to a document. `changes.py` checks what comes of them.

The text always ends with a line break here.
"""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

from treadle.definition.read.forms import Form
from treadle.definition.read.traps import swallowed_expression, swallowed_value
from treadle.editing.text import writing
from treadle.editing.text.document import Splice, Spot, narrowed
from treadle.editing.text.paths import Bare, Data
from treadle.editing.text.writing import Style

_TO_CONTENT = re.compile(r"(?:\s|#.*|[&!]\S*)*")  # past comments, and an anchor or a tag
_TO_COLON = re.compile(r"\s*:")
_COMMENT = re.compile(r"[ \t]+#.*")
_COMMENT_LINE = re.compile(r"(?:[ \t]*\n)*([ \t]*)#.*\n")
_AFTER_FLOW_ENTRY = re.compile(r"(?:[ \t]*(,))?([ \t]*(?:#.*)?\n)")


def replacing(spot: Spot, value: Data, form: Form | None, style: Style) -> list[Splice]:
    """Writes another value at a spot. A comment on its first line stays."""
    text, node = spot.document.ended, spot.node
    if _is_in_flow(spot):
        new = _like(spot, value, form, in_flow=True) if isinstance(value, str) else writing.flow(value, form)
        before = "" if spot.start < spot.end else ": " if spot.start == spot.key_end else " "
        return [Splice(spot.start, spot.end, before + new)]
    head, after = _head(spot)
    write = style.after_key if node.span.key else style.after_dash
    first, newline, rest = write(value, form, _column(text, head)).partition("\n")
    is_block_scalar = text[_content(spot)] in "|>" and spot.start < spot.end
    if not is_block_scalar and not _is_block(spot) and not newline and first and not isinstance(value, dict | list):
        new, end = _like(spot, value, form, in_flow=False), spot.end
        if node.comment and node.comment.strip() in value:  # YAML had taken this part of the text for a comment
            end += len(node.comment)
        return [Splice(spot.start, end, new if spot.start < spot.end else " " + new)]
    line_end = text.index("\n", after)
    if _is_block(spot) and _heads(spot)[0] > line_end:
        entries = _Lines(spot)
        comment = _COMMENT.search(text, after, line_end)
        end = comment.start() if comment else line_end
        return [Splice(after, end, first), Splice(entries.start, entries.end, rest + newline)]
    end = text.index("\n", spot.end)
    around = text[after : text.index("\n", spot.start) if is_block_scalar else spot.start] + "\n" + text[spot.end : end]
    return [Splice(after, end, first + "".join(_COMMENT.findall(around)) + newline + rest)]


def renaming(spot: Spot, key: str) -> list[Splice]:
    written = spot.document.ended[spot.key_start : spot.key_end]
    return [Splice(spot.key_start, spot.key_end, writing.scalar(key, in_flow=_is_in_flow(spot), quote=_quote(written)))]


def listed_to_keys(spot: Spot, style: Style) -> list[Splice] | None:
    """Makes each item of a list in block style a key with no entries, on the line where it is."""
    if not _is_block(spot):
        return None
    text = spot.document.ended
    indent = " " * (_column(text, _head(spot)[0]) + style.map_indent)
    return [
        Splice(_line_start(text, head), part.end, f"{indent}{text[part.start : part.end]}: {{}}")
        for head, part in zip(_heads(spot), spot.parts, strict=True)
    ]


def entries_of(spot: Spot) -> "Entries":
    """Returns the entries of a list or a map that has some."""
    text, parts = spot.document.ended, spot.parts
    if _is_block(spot):
        return _Lines(spot)
    on_own_lines = all(_starts_line(text, each.key_start) and _AFTER_FLOW_ENTRY.match(text, each.end) for each in parts)
    return _FlowLines(spot) if on_own_lines and spot.start < parts[0].key_start else Entries(spot)


@dataclass(frozen=True)
class _Entry:
    before: str  # its comments, and its indentation
    key: str
    value: str  # with the colon or the dash
    after: str  # the rest of its line, and the comments that are indented under it

    def __str__(self) -> str:
        return self.before + self.key + self.value + self.after


class Entries:
    """The entries of a list or a map as written, to be changed and spliced back. These share lines, in brackets."""

    in_flow = True

    def __init__(self, spot: Spot) -> None:
        self._spot, self._text = spot, spot.document.ended
        found = self._find()
        self._entries = [entry for _, _, entry in found]
        self._gaps = [self._text[one[1] : other[0]] for one, other in pairwise(found)]
        self.start, self.end = found[0][0], found[-1][1]

    def insert(self, index: int, key: str | None, value: Data, form: Form | None, style: Style) -> None:
        self._add(index, self._written(key, value, form, style))

    def copy(self, index: int, key: str | None) -> None:
        entry = self._entries[index]
        self._add(index + 1, entry if key is None else replace(entry, key=writing.scalar(key, in_flow=self.in_flow)))

    def move(self, index: int, to: int) -> None:
        self._entries.insert(to, self._entries.pop(index))

    def delete(self, index: int) -> None:
        del self._entries[index]
        gap = self._gaps.pop(min(index, len(self._gaps) - 1))
        if index == len(self._entries) and "#" in gap:  # the comment is that of the entry before
            self._entries[-1] = replace(self._entries[-1], after=gap)

    def dissolve(self, index: int) -> None:
        """Deletes an entry whose content the others now have."""
        self.delete(index)

    def splices(self) -> list[Splice]:
        old, new = self._text[self.start : self.end], self._joined()
        if self.in_flow and self._spot.start == self._spot.parts[0].key_start:  # in `[a: b]`, a map has no braces
            new = f"{{{new}}}"
        return [narrowed(old, new, self.start)]

    def _find(self) -> list[tuple[int, int, _Entry]]:
        return [(each.key_start, each.end, self._entry(each, each.key_start, "", "")) for each in self._spot.parts]

    def _entry(self, part: Spot, head: int, before: str, after: str) -> _Entry:
        key_end = part.key_end if part.node.span.key else head
        blank = " " if self.in_flow and part.start == part.end > key_end else ""  # YAML reads `a:,` as one word
        return _Entry(before, self._text[head:key_end], self._text[key_end : part.end] + blank, after)

    def _written(self, key: str | None, value: Data, form: Form | None, style: Style) -> _Entry:
        return _Entry("", "", writing.flow(value, form) if key is None else writing.flow_entry(key, value, form), "")

    def _add(self, index: int, entry: _Entry) -> None:
        self._entries.insert(index, entry)
        self._gaps.insert(min(index, len(self._gaps)), self._new_gap(index))

    def _new_gap(self, index: int) -> str:
        return ", "

    def _joined(self) -> str:
        return "".join(f"{entry}{gap}" for entry, gap in zip(self._entries, [*self._gaps, ""], strict=True))


class _Lines(Entries):
    """Entries in block style. Each has the comments just above it, and those indented under it."""

    in_flow = False

    def delete(self, index: int) -> None:
        del self._entries[index]
        around = self._gaps[max(index - 1, 0) : index + 1]
        remarks = [gap for gap in around if gap.strip()]
        if len(around) == 2:
            self._gaps[index - 1 : index + 1] = ["".join(remarks) or max(around)]
            return
        self._gaps.pop(0 if index == 0 else -1)
        if remarks and index == 0:
            self._entries[0] = replace(self._entries[0], before=remarks[0].lstrip("\n") + self._entries[0].before)
        elif remarks:
            self._entries[-1] = replace(self._entries[-1], after=self._entries[-1].after + remarks[0].rstrip() + "\n")

    def dissolve(self, index: int) -> None:
        entry = self._entries[index]
        self.delete(index)
        comments = "".join(f"{' ' * self._column}{each}\n" for each in re.findall("#.*", entry.before + entry.after))
        self._entries[0] = replace(self._entries[0], before=comments + self._entries[0].before)

    def _find(self) -> list[tuple[int, int, _Entry]]:
        text, spot = self._text, self._spot
        found: list[tuple[int, int, _Entry]] = []
        heads = _heads(spot)
        self._column = _column(text, heads[0])
        self._lead = text[heads[0] - self._column : heads[0]]  # has a dash, if the first entry is on an item's line
        floor = text.index("\n", spot.start if self.in_flow else _head(spot)[1]) + 1 if spot.parent else 0
        for head, part in zip(heads, spot.parts, strict=True):
            start, column = _line_start(text, head), _column(text, head)
            # What stands above a file's first key is about the file.
            while (
                start > floor
                and (spot.parent or found)
                and text[_line_start(text, start - 1) : start].lstrip()[:1] == "#"
            ):
                start = _line_start(text, start - 1)
            end = text.index("\n", part.end) + 1
            while (comment := _COMMENT_LINE.match(text, end)) and len(comment[1]) > column:
                end = comment.end()
            before = text[start : head - column] + " " * column
            found.append((start, end, self._entry(part, head, before, text[part.end : end])))
            floor = end
        return found

    def _written(self, key: str | None, value: Data, form: Form | None, style: Style) -> _Entry:
        if key is None:
            dash = re.match(r"- +(?=[^\s#])", self._entries[0].value)
            lines = style.item(value, form, self._column, dash.end() if dash else 2)
        else:
            lines = style.entry(key, value, form, self._column)
        return _Entry(lines[: self._column], "", lines[self._column : -1], "\n")

    def _new_gap(self, index: int) -> str:
        if not self._gaps:
            return "\n" if self._spot.node.path in ((), ("workflows",)) else ""
        near = self._gaps[min(max(index - 1, 0), len(self._gaps) - 1)]
        return near[: len(near) - len(near.lstrip("\n"))]

    def _joined(self) -> str:
        if self._lead.strip():
            first = self._entries[0]
            self._entries[0] = replace(first, before=first.before[: len(first.before) - self._column] + self._lead)
        return super()._joined()


class _FlowLines(_Lines):
    """Entries in brackets that each have lines of their own."""

    in_flow = True

    def _written(self, key: str | None, value: Data, form: Form | None, style: Style) -> _Entry:
        return replace(Entries._written(self, key, value, form, style), before=" " * self._column, after="\n")

    def _joined(self) -> str:
        ends_in_comma = self._text[self._spot.parts[-1].end :].lstrip(" \t").startswith(",")
        for index, entry in enumerate(self._entries):
            comma = "," if ends_in_comma or index < len(self._entries) - 1 else ""
            self._entries[index] = replace(entry, after=comma + re.sub(r"^[ \t]*,", "", entry.after))
        return super()._joined()


def _like(spot: Spot, value: str, form: Form | None, *, in_flow: bool) -> str:
    """Returns a scalar with the quotes that the one before it had without needing them."""
    node, quote = spot.node, ""
    if node.quoted and not isinstance(value, Bare) and isinstance(node.content, str):
        is_needless = not _quote(writing.scalar(node.content, form, in_flow=in_flow))
        quote = _quote(node.written) if is_needless else ""
    bare = replace(node, content=value)
    if not quote and node.comment.strip() not in value and (swallowed_value(bare) or swallowed_expression(bare)):
        quote = '"'
    return writing.scalar(value, form, in_flow=in_flow, quote=quote)


def _quote(written: str) -> str:
    return written[0] if written.startswith(("'", '"')) else ""


def _content(spot: Spot) -> int:
    return _skip(spot.document.ended, spot.start) if spot.start < spot.end else spot.start


def _skip(text: str, position: int) -> int:
    found = _TO_CONTENT.match(text, position)
    return min(found.end() if found else position, len(text) - 1)


def _is_block(spot: Spot) -> bool:
    return bool(spot.node.span.parts) and spot.document.ended[_content(spot)] not in "[{" and not _is_in_flow(spot)


def _is_in_flow(spot: Spot) -> bool:
    return spot.parent is not None and not _is_block(spot.parent)


def _heads(spot: Spot) -> list[int]:
    """Returns where each entry starts: at its key or its dash."""
    parts = spot.parts
    if parts[0].node.span.key or not _is_block(spot):
        return [part.key_start for part in parts]
    return [_skip(spot.document.ended, position) for position in (spot.start, *(part.end for part in parts[:-1]))]


def _head(spot: Spot) -> tuple[int, int]:
    """Returns where a value's key or dash starts, and the end of its colon or dash."""
    assert spot.parent is not None
    if spot.node.span.key:
        colon = _TO_COLON.match(spot.document.ended, spot.key_end)
        return spot.key_start, colon.end() if colon else spot.key_end
    dash = max(head for head in _heads(spot.parent) if head < spot.start)
    return dash, dash + 1


def _line_start(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1


def _column(text: str, position: int) -> int:
    return position - _line_start(text, position)


def _starts_line(text: str, position: int) -> bool:
    return not text[_line_start(text, position) : position].strip()
