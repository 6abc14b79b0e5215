"""Merges two changed copies of one text, line by line."""

from difflib import SequenceMatcher
from typing import Literal, NamedTuple, TypeAlias

Side: TypeAlias = Literal["draft", "disk"]


class _Hunk(NamedTuple):
    start: int  # the lines of the base that it replaces
    end: int
    lines: list[str]
    side: Side


def merged(base: str, draft: str, disk: str, prefer: Side | None = None) -> str | None:
    """Returns the text with both sides' changes. Where they change the same lines, it is `prefer`'s, or else None."""
    old = _lines(base)
    hunks = sorted([*_hunks(old, draft, "draft"), *_hunks(old, disk, "disk")])
    result: list[str] = []
    position = 0
    while hunks:
        group = [hunks.pop(0)]
        start, end = group[0][:2]
        while hunks and (hunks[0].start < end or hunks[0][:2] == (start, end)):
            end = max(end, hunks[0].end)
            group.append(hunks.pop(0))
        versions = {hunk.side: _applied(old, start, end, [h for h in group if h.side == hunk.side]) for hunk in group}
        if len(set(versions.values())) == 1:
            chosen = versions[group[0].side]
        elif prefer:
            chosen = versions[prefer]
        else:
            return None
        result += [*old[position:start], chosen]
        position = end
    return "".join([*result, *old[position:]])


def _lines(text: str) -> list[str]:
    return text.splitlines(keepends=True)


def _hunks(old: list[str], text: str, side: Side) -> list[_Hunk]:
    new = _lines(text)
    found = SequenceMatcher(None, old, new).get_opcodes()
    return [_Hunk(start, end, new[first:last], side) for kind, start, end, first, last in found if kind != "equal"]


def _applied(old: list[str], start: int, end: int, hunks: list[_Hunk]) -> str:
    lines: list[str] = []
    for hunk in hunks:
        lines += [*old[start : hunk.start], *hunk.lines]
        start = hunk.end
    return "".join([*lines, *old[start:end]])
