"""How one of the app's names, or a text, is written in an expression."""

from collections.abc import Iterable
from functools import cache

from treadle.expression.syntax.parser import phrases
from treadle.expression.syntax.tokens import is_plain, tokenize, words

_NEARBY = 250  # characters on each side: more than any name or phrase has
_ESCAPED = str.maketrans(
    {"\n": "\\n", "\t": "\\t", "\r": "\\r"} | {mark: f"\\{mark}" for mark in '\\"\u201c\u201d\u201e'}
)


def spelled(name: str, before: str = "", after: str = "", among: Iterable[str] = ()) -> str:
    """Returns a name as it must stand between two texts: in backticks, if it could be read as anything else there.

    `among` are the other names that could stand in its place.
    """
    own = words(name)
    if not is_plain(name) or (next(tokenize(name)).kind == "number" and not before.endswith(".")):
        return f"`{name}`"
    before, after = before[-_NEARBY:], after[:_NEARBY]
    earlier, onward = _values(before), own + _values(after)
    runs_together = before[-2:-1].isdigit() and before[-1] == "." and name[0].isdigit()
    longer = any(len(words(other)) > len(own) and onward[: len(words(other))] == words(other) for other in among)
    return f"`{name}`" if runs_together or longer or _joins_a_phrase(earlier, len(own), onward) else name


def quoted_text(text: str) -> str:
    return f'"{text.translate(_ESCAPED)}"'


def _values(text: str) -> tuple[str, ...]:
    return tuple("" if token.kind in ("text", "name") else token.value for token in tokenize(text))


def _joins_a_phrase(earlier: tuple[str, ...], size: int, onward: tuple[str, ...]) -> bool:
    """Returns whether a phrase of the language would take in a name's first word. A name wins over a shorter one."""
    earlier, onward = tuple(map(str.lower, earlier[-8:])), tuple(map(str.lower, onward))
    return any(
        onward[: len(tail)] == tail and (earlier[-len(head) :] == head if head else len(tail) > size)
        for head, tail in _splits().get(onward[0], ())
    )


@cache
def _splits() -> dict[str, list[tuple[tuple[str, ...], tuple[str, ...]]]]:
    """Returns each way to cut a phrase in two, by the first word after the cut."""
    splits: dict[str, list[tuple[tuple[str, ...], tuple[str, ...]]]] = {}
    for phrase in phrases():
        parts = words(phrase.lower())
        for cut, word in enumerate(parts):
            splits.setdefault(word, []).append((parts[:cut], parts[cut:]))
    return splits
