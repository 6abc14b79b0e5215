"""Text as a reader compares it: without regard to case, accents or runs of spaces. Expressions do not use this."""

import re
import unicodedata
from collections import defaultdict
from functools import cache

_ACCENT = "[\u0300-\u036f]"
_SPACE = "[ \t\r\n\u00a0]"
_ACCENTS, _SPACES, _DIGITS = re.compile(_ACCENT), re.compile(f"{_SPACE}+"), re.compile("0*([0-9]+)")
# Unicode does not take these apart into a letter and an accent.
_PLAIN = str.maketrans(dict(zip("øłđðħŧ\u0131æœþ\u2019", [*"olddhti", "ae", "oe", "th", "'"], strict=True)))


def fold(text: str) -> str:
    """Returns the form that `Émile`, `emile` and `EMILE` share."""
    if text.isascii():
        text = text.lower()
    else:
        bare = _ACCENTS.sub("", unicodedata.normalize("NFD", text))
        text = unicodedata.normalize("NFC", bare).casefold().translate(_PLAIN)
    return _SPACES.sub(" ", text) if "  " in text or not text.isprintable() else text


def sort_key(text: str) -> str:
    """Returns what puts `de la Cruz` before `Émile` and `Zoë`, and `Task 9` before `Task 10`."""
    return _DIGITS.sub(lambda number: f"{len(number[1]):03}{number[1]}", fold(text).strip())


def pattern(text: str, *, whole: bool = False) -> str:
    """Returns a regular expression that finds the text in any spelling, and means the same to both databases."""
    letters, pieces, spellings = [fold(each) for each in _SPACES.sub(" ", text) if fold(each)], [], _spellings()
    while letters:
        letter = letters.pop(0)
        if letters and letter + letters[0] in spellings:  # as `ss`, which may be written `ß`
            letter += letters.pop(0)
        apart = "".join(f"{_SPACE}+" if each == " " else f"{_any_of(each)}{_ACCENT}*" for each in letter)
        pieces.append(f"(?:{apart}|{_any_of(letter)})" if len(letter) > 1 else apart)
    return f"^{_SPACE}*{''.join(pieces)}{_SPACE}*$" if whole else "".join(pieces)


def _any_of(folded: str) -> str:
    return f"[{re.escape(_spellings().get(folded, folded))}]"


@cache
def _spellings() -> dict[str, str]:
    """Returns the characters that fold to each text. The range ends after the last alphabet that has case."""
    found: dict[str, str] = defaultdict(str)
    for code in (*range(0x21, 0x2E00), *range(0xA640, 0xAC00), *range(0xFB00, 0xFF60), *range(0x10400, 0x10500)):
        found[fold(chr(code))] += chr(code)
    return dict(found)
